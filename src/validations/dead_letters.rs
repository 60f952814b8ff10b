//! Where quarantined rows go. A validation's dead letters are one object under its id, so a retry writes them once.

use sluice_contract::model::gate::RowPolicy;
use sluice_contract::report::{DeadLetters, Summary, segment};
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::app::service::{Result, Service, ServiceError};
use crate::blob::batches::LocalBatch;
use crate::blob::spool::Spooled;

impl Service {
    /// For before any data is read.
    pub fn require_dead_letter_target(&self, policy: &RowPolicy) -> Result<()> {
        let target = policy.dead_letter_target()?.filter(|target| *target != RowPolicy::OWN_STORE);
        target.map_or(Ok(()), |prefix| self.require_sink(prefix))
    }

    pub fn require_sink(&self, prefix: &str) -> Result<()> {
        let is_plain = RowPolicy::target_problem(prefix).is_none();
        self.sinks.allow(prefix).ok().filter(|_| is_plain).map(drop).ok_or(ServiceError::SinkRefused)
    }

    /// Returns its URL.
    pub async fn put_in_sink(
        &self,
        prefix: &str,
        (owner, name): (&str, &str),
        content: &Spooled,
    ) -> anyhow::Result<String> {
        // Slashes and percent signs, encoded or not, have no place in an object's name.
        let url = format!("{}/{}/{name}", prefix.trim_end_matches('/'), segment(owner).replace('%', "_"));
        self.sinks.allow(&url)?.put(content.file.path()).await?;
        Ok(url)
    }

    pub async fn keep_dead_letters(
        &self,
        summary: &Summary,
        rows: u64,
        file: NamedTempFile,
    ) -> anyhow::Result<DeadLetters> {
        let letters = tokio::task::spawn_blocking(move || Spooled::of(file)).await??;
        let digest = letters.digest.clone();
        let location = match summary.gate.dead_letters.as_deref().filter(|target| *target != RowPolicy::OWN_STORE) {
            Some(prefix) => {
                self.put_in_sink(prefix, (&summary.contract.name, &format!("{}.ndjson", summary.id)), &letters).await?
            }
            None => {
                self.keep_file(crate::blob::store::loose_files::BlobKind::DeadLetters, summary.id, letters).await?;
                format!("/v1/validations/{}/dead-letters", summary.id)
            }
        };
        Ok(DeadLetters { rows, location, digest })
    }

    pub async fn own_dead_letters(&self, id: Uuid) -> Result<LocalBatch> {
        match self.report(id).await?.summary.dead_letters {
            Some(letters) if letters.are_in_own_store() => {
                if !self.database.has_dead_letters(id).await? {
                    return Err(ServiceError::NotFound(
                        "its dead letters were erased, or are past their retention".to_owned(),
                    ));
                }
                Ok(self.dead_letters.fetch(id, Some(&letters.digest), &self.spool).await?)
            }
            Some(letters) => Err(ServiceError::NotFound(format!("its dead letters are at {}", letters.location))),
            None => Err(ServiceError::NotFound("the validation has no dead letters".to_owned())),
        }
    }
}
