//! Fetches a validation's stored batch.

use sluice_contract::report::Summary;

use super::batches::LocalBatch;
use super::store::kept_batches::StoredBatch;
use super::{Blobs, store};
use crate::error::Result;

impl Blobs {
    /// Returns None if the batch was never stored or has been deleted. A secondary validation uses the batch of its
    /// primary validation, but not the steps that were submitted with it.
    pub async fn stored_batch(&self, summary: &Summary) -> Result<Option<(LocalBatch, StoredBatch)>> {
        let primary_id = summary.primary.unwrap_or(summary.id);
        let Some((stored, content)) = store::kept_batches::stored_batch(&self.database, primary_id).await? else {
            return Ok(None);
        };
        let batch = match content {
            Some(content) => {
                let bytes = zstd::decode_all(&content[..]).map_err(anyhow::Error::from)?;
                LocalBatch::Temporary(self.to_disk(futures::stream::iter([Ok(bytes.into())])).await?)
            }
            None => self.batches.fetch(primary_id, summary.batch.digest.as_deref(), &self.spool).await?,
        };
        Ok(Some((batch, StoredBatch { steps: stored.steps.filter(|_| summary.primary.is_none()), ..stored })))
    }
}
