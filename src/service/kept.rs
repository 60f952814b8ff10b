//! Getting a validation's batch back.

use super::{Result, Service};
use crate::outbound::batches::LocalBatch;
use crate::report::Summary;
use crate::store::kept_batches::KeptBatch;

impl Service {
    /// None if it is not kept, or no longer. A companion has its primary's batch, without that one's own steps.
    pub async fn kept_batch(&self, summary: &Summary) -> Result<Option<(LocalBatch, KeptBatch)>> {
        let holder = summary.primary.unwrap_or(summary.id);
        let Some((kept, content)) = self.database.kept_batch(holder).await? else { return Ok(None) };
        let batch = match content {
            Some(content) => {
                let bytes = zstd::decode_all(&content[..]).map_err(anyhow::Error::from)?;
                LocalBatch::Passing(self.to_disk(futures::stream::iter([Ok(bytes.into())])).await?)
            }
            None => self.batches.fetch(holder, summary.batch.digest.as_deref(), &self.spool).await?,
        };
        Ok(Some((batch, KeptBatch { steps: kept.steps.filter(|_| summary.primary.is_none()), ..kept })))
    }
}
