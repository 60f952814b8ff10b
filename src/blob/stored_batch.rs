//! Fetches a validation's stored batch.

use sluice_contract::model::Dataset;
use sluice_contract::report::Summary;

use super::batches::LocalBatch;
use super::download::{Download, FetchError, FetchRequest, Fetched};
use super::files::storage_error;
use super::store::kept_batches::{StoredBatch, TableSource};
use super::{Blobs, store};
use crate::error::ServiceError;
use crate::tables::Selection;

impl Blobs {
    /// Returns None if the batch was never stored or has been deleted. A secondary validation uses the batch of its
    /// primary validation, but not the steps that were submitted with it. A table is read from its source again.
    pub async fn stored_batch(&self, summary: &Summary) -> Result<Option<(LocalBatch, StoredBatch)>, ServiceError> {
        let primary_id = summary.primary.unwrap_or(summary.id);
        let Some((stored, content)) = store::kept_batches::stored_batch(&self.database, primary_id).await? else {
            return Ok(None);
        };
        let steps = stored.steps.filter(|_| summary.primary.is_none());
        if let Some(TableSource { url, key_sources }) = &stored.table_source {
            let Fetched { spooled, contents, .. } =
                self.fetch_again((url, key_sources.as_deref()), summary, None).await.map_err(|error| match error {
                    FetchError::Unreadable(cause) => ServiceError::TableGone(cause),
                    FetchError::Unavailable(_) => ServiceError::Unavailable("the table's source does not answer"),
                    FetchError::Disk(cause) => storage_error(&cause.into()),
                })?;
            return Ok(Some((LocalBatch::Temporary(spooled), StoredBatch { contents, steps, ..stored })));
        }
        let batch = match content {
            Some(content) => {
                let bytes = zstd::decode_all(&content[..]).map_err(anyhow::Error::from)?;
                LocalBatch::Temporary(self.to_disk(futures::stream::iter([Ok(bytes.into())])).await?)
            }
            None => self.batches.fetch(primary_id, summary.batch.digest.as_deref(), &self.spool).await?,
        };
        Ok(Some((batch, StoredBatch { steps, ..stored })))
    }

    /// Fetches a validation's batch from its URL once more, and fails unless it has the same digest.
    pub async fn fetch_again(
        &self,
        (url, key_sources): (&str, Option<&[String]>),
        summary: &Summary,
        dataset: Option<&Dataset>,
    ) -> Result<Fetched, FetchError> {
        let selection = Selection::pinned_to(&summary.batch);
        let request = FetchRequest { selection: &selection, dataset, as_of: summary.as_of, key_sources };
        let download = Download { spool: &self.spool, limits: &self.limits, request };
        let fetching = tokio::time::timeout(self.time_limit, self.sources.fetch(url, &download));
        let fetched =
            fetching.await.map_err(|_| FetchError::Unavailable("the URL did not answer in time".to_owned()))??;
        match summary.batch.digest.as_ref() == Some(&fetched.spooled.digest) {
            true => Ok(fetched),
            false => Err(FetchError::Unreadable("what is at the URL no longer has the batch's digest".to_owned())),
        }
    }
}
