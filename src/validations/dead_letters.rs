//! Stores and fetches quarantined rows. A validation's dead letters are one object under its id, so a retry does not
//! duplicate them.

use sluice_contract::model::gate::RowPolicy;
use sluice_contract::report::{DeadLetters, Summary};
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::{Validations, store};
use crate::blob::batches::LocalBatch;
use crate::blob::spool::Spooled;
use crate::blob::store::loose_files::BlobKind;
use crate::error::{Result, ServiceError};

impl Validations {
    pub async fn store_dead_letters(
        &self,
        summary: &Summary,
        rows: u64,
        file: NamedTempFile,
    ) -> anyhow::Result<DeadLetters> {
        let letters = tokio::task::spawn_blocking(move || Spooled::of(file)).await??;
        let digest = letters.digest.clone();
        let location = match summary.gate.dead_letters.as_deref().filter(|target| *target != RowPolicy::OWN_STORE) {
            Some(prefix) => {
                self.blobs
                    .put_in_sink(prefix, (&summary.contract.name, &format!("{}.ndjson", summary.id)), &letters)
                    .await?
            }
            None => {
                self.blobs.store_file(BlobKind::DeadLetters, summary.id, letters).await?;
                format!("/v1/validations/{}/dead-letters", summary.id)
            }
        };
        Ok(DeadLetters { rows, location, digest })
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
