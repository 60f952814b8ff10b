//! Deleting what has been kept for long enough. Reports stay.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::erasure::Erased;
use super::store::erasure::Kept;
use crate::app::service::{Result, Service};
use crate::audit::{Event, Kind, SYSTEM};

/// None is for ever.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub batches: Duration,
    pub samples: Option<Duration>,
    pub dead_letters: Option<Duration>,
    pub alerts: Duration,
}

impl Service {
    pub async fn apply_retention(&self) -> Result<()> {
        let Retention { batches, samples, dead_letters, alerts } = self.config.retention;
        self.database.forget_old_messages(alerts).await?;
        for (kept, age) in [(Kept::Batch, Some(batches)), (Kept::Samples, samples), (Kept::DeadLetters, dead_letters)] {
            while let Some(age) = age
                && self.expire_some(kept, age).await?
            {}
        }
        Ok(self.delete_loose_files().await?)
    }

    /// False if there was nothing left.
    async fn expire_some(&self, kept: Kept, age: Duration) -> Result<bool> {
        let mut tx = self.database.begin().await?;
        tx.lock_deletions().await?;
        let mut by_contract = BTreeMap::<_, Vec<_>>::new();
        tx.expired(kept, age)
            .await?
            .into_iter()
            .for_each(|(contract, id)| by_contract.entry(contract).or_default().push(id));
        for (contract, ids) in &by_contract {
            tx.erase(kept, ids, self.now()).await?;
            let mut erased =
                Erased { reason: format!("kept for {} days", age.as_secs() / 86_400), ..Erased::default() };
            ids.clone_into(match kept {
                Kept::Batch => &mut erased.batches,
                Kept::Samples => &mut erased.validations,
                Kept::DeadLetters => &mut erased.dead_letters,
            });
            tx.log(&Event::new(Kind::Erasure, Uuid::now_v7(), (self.now(), SYSTEM), &erased).of_contract(contract))
                .await?;
        }
        tx.commit().await?;
        Ok(!by_contract.is_empty())
    }
}
