//! Rebuilds the engine run of a stored validation.

use sluice_contract::report::{Summary, Via};
use sluice_engine::Run;

use super::Validations;
use crate::blob::batches::LocalBatch;
use crate::error::{Result, ServiceError};

impl Validations {
    /// Returns a run with the validation's original batch, plan and state. The run reads the returned batch's file, so
    /// the batch must outlive it.
    pub async fn restore_run(&self, summary: &Summary) -> Result<(Run, LocalBatch)> {
        if summary.batch.via == Via::Spark {
            return Err(ServiceError::NoRows(
                "the batch was validated on Spark, so Sluice has none of its rows".to_owned(),
            ));
        }
        let (batch, kept) = self.blobs.stored_batch(summary).await?.ok_or(ServiceError::BatchGone)?;
        let prepared = self
            .runner
            .prepare_from_stored(
                self.registry.version_of(summary).await?.stored.contract.clone(),
                kept.steps,
                summary.scope(),
            )
            .await?;
        let (parts, settings) =
            (kept.contents.parts(batch.path()), self.feeds.original_settings(&prepared.plan, summary).await?);
        Ok((prepared.into_run(parts, settings), batch))
    }
}
