//! Where quarantined rows go. A validation's dead letters are one object under its id, so a retry writes them once.

use std::path::Path;

use tempfile::NamedTempFile;
use uuid::Uuid;

use super::{Result, Service, ServiceError};
use crate::contract::gate::RowPolicy;
use crate::outbound::batches::LocalBatch;
use crate::outbound::spool::{Spooled, size_and_digest};
use crate::report::{DeadLetters, Summary, segment};

impl Service {
    /// For before any data is read.
    pub(super) fn require_dead_letter_target(&self, policy: &RowPolicy) -> Result<()> {
        let target = policy.dead_letter_target()?.filter(|target| *target != RowPolicy::OWN_STORE);
        target.map_or(Ok(()), |prefix| self.sinks.allow(prefix).map(drop).map_err(|_| ServiceError::SinkRefused))
    }

    pub async fn keep_dead_letters(
        &self,
        summary: &Summary,
        rows: u64,
        file: NamedTempFile,
    ) -> anyhow::Result<DeadLetters> {
        let path = file.path().to_owned();
        let (bytes, digest) = tokio::task::spawn_blocking(move || size_and_digest([Path::new(&path)])).await??;
        let location = match summary.gate.dead_letters.as_deref().filter(|target| *target != RowPolicy::OWN_STORE) {
            Some(prefix) => {
                // Slashes and percent signs, encoded or not, have no place in an object's name.
                let folder = segment(&summary.contract.name).replace('%', "_");
                let url = format!("{}/{folder}/{}.ndjson", prefix.trim_end_matches('/'), summary.id);
                self.sinks.allow(&url)?.put(file.path()).await?;
                url
            }
            None => {
                self.dead_letters.keep(summary.id, Spooled { file, bytes, digest: digest.clone() }).await?;
                self.dead_letters.settle(summary.id).await?;
                format!("/v1/validations/{}/dead-letters", summary.id)
            }
        };
        Ok(DeadLetters { rows, location, digest })
    }

    pub async fn own_dead_letters(&self, id: Uuid) -> Result<LocalBatch> {
        match self.report(id).await?.summary.dead_letters {
            Some(letters) if letters.location.starts_with('/') => {
                Ok(self.dead_letters.fetch(id, Some(&letters.digest), &self.spool).await?)
            }
            Some(letters) => Err(ServiceError::NotFound(format!("its dead letters are at {}", letters.location))),
            None => Err(ServiceError::NotFound("the validation has no dead letters".to_owned())),
        }
    }
}
