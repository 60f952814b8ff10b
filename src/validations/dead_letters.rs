//! Stores and fetches quarantined rows. A validation's dead letters are one object under its id, so a retry does not
//! duplicate them.

use std::time::Duration;

use sluice_contract::model::gate::RowPolicy;
use sluice_contract::report::{DeadLetters, Summary};
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::{Validations, store};
use crate::blob::batches::LocalBatch;
use crate::blob::sinks::sink_url;
use crate::blob::spool::Spooled;

use crate::error::{Result, ServiceError};
use crate::queue::job::Lease;

const LATE_WRITE_DELAY: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_secs(3600);

/// Returns None if the validation's dead letters go to Sluice's own store.
fn url_in_sink(summary: &Summary) -> Option<String> {
    let prefix = summary.gate.dead_letters.as_deref().filter(|target| *target != RowPolicy::OWN_STORE)?;
    Some(sink_url(prefix, &summary.contract.name, &format!("{}.ndjson", summary.id)))
}

impl Validations {
    /// Returns None, and writes nothing, if the lease is lost. The write is recorded first, so that the letters are deleted
    /// if no report comes to list them.
    pub async fn store_dead_letters(
        &self,
        lease: Lease,
        summary: &Summary,
        rows: u64,
        file: NamedTempFile,
    ) -> anyhow::Result<Option<DeadLetters>> {
        let letters = tokio::task::spawn_blocking(move || Spooled::of(file)).await??;
        let (digest, in_sink) = (letters.digest.clone(), url_in_sink(summary));
        if !store::dead_letters::announce(&self.database, lease, in_sink.as_deref()).await? {
            return Ok(None);
        }
        match &in_sink {
            Some(url) => self.blobs.put_in_sink(url, &letters).await?,
            None => drop(self.blobs.dead_letters.keep(summary.id, letters).await?),
        }
        let location = in_sink.unwrap_or_else(|| format!("/v1/validations/{}/dead-letters", summary.id));
        Ok(Some(DeadLetters { rows, location, digest }))
    }

    /// Has the sink checked once more after an attempt, since a slow write may land after the job's end was dealt with.
    pub async fn check_dead_letters_again(&self, summary: &Summary) -> Result<()> {
        if let Some(url) = url_in_sink(summary) {
            store::dead_letters::check_later(&self.database, summary.id, &url, LATE_WRITE_DELAY).await?;
        }
        Ok(())
    }

    /// Deletes the dead letters in sinks that no report lists, such as those of a cancelled validation.
    pub async fn delete_unlisted_dead_letters(&self) -> Result<()> {
        for unconfirmed in store::dead_letters::due(&self.database).await? {
            let (id, location) = (unconfirmed.validation_id, &unconfirmed.location);
            let is_listed =
                self.report(id).await?.summary.dead_letters.is_some_and(|listed| listed.location == *location);
            if !is_listed && let Err(cause) = async { self.blobs.sinks.allow(location)?.delete().await }.await {
                tracing::warn!(
                    location,
                    cause = format!("{cause:#}"),
                    "cannot delete dead letters that no report lists"
                );
                store::dead_letters::check_later(&self.database, id, location, RETRY_DELAY).await?;
            } else {
                store::dead_letters::remove(&self.database, &unconfirmed).await?;
            }
        }
        Ok(())
    }

    /// Fetches a validation's dead letters from Sluice's own store. Fails if they were written elsewhere.
    pub async fn fetch_dead_letters(&self, id: Uuid) -> Result<LocalBatch> {
        match self.report(id).await?.summary.dead_letters {
            Some(letters) if letters.are_in_own_store() => {
                if !store::validations::has_dead_letters(&self.database, id).await? {
                    return Err(ServiceError::NotFound(
                        "its dead letters were erased, or are past their retention".to_owned(),
                    ));
                }
                Ok(self.blobs.dead_letters.fetch(id, Some(&letters.digest), &self.blobs.spool).await?)
            }
            Some(letters) => Err(ServiceError::NotFound(format!("its dead letters are at {}", letters.location))),
            None => Err(ServiceError::NotFound("the validation has no dead letters".to_owned())),
        }
    }
}
