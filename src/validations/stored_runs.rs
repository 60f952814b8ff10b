//! Getting a validation's batch back.

use sluice_contract::report::Summary;
use sluice_engine::Settings;
use sluice_engine::input::Part;

use crate::app::service::{Result, Service, ServiceError};
use crate::blob::batches::LocalBatch;
use crate::blob::store::kept_batches::KeptBatch;
use crate::runner::options::Prepared;

impl Service {
    /// What it takes to judge a validation's batch as it was judged then. The batch must outlive its parts.
    pub async fn as_judged(&self, summary: &Summary) -> Result<(LocalBatch, Vec<Part>, Prepared, Settings)> {
        if summary.batch.via == sluice_contract::report::Via::Spark {
            return Err(ServiceError::NoRows("the batch was judged on Spark, and its rows never left it".to_owned()));
        }
        let (batch, kept) = self.kept_batch(summary).await?.ok_or(ServiceError::BatchGone)?;
        let prepared = self
            .prepare_again(self.version_of(summary).await?.stored.contract.clone(), kept.steps, summary.scope())
            .await?;
        let (parts, settings) =
            (kept.contents.parts(batch.path()), self.settings_as_then(&prepared.plan, summary).await?);
        Ok((batch, parts, prepared, settings))
    }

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
