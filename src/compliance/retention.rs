//! Deletes data that is past its retention period. Reports are never deleted.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::erasure::ErasureDetails;
use super::store::erasure::Kept;
use super::{Compliance, store};
use crate::audit::{self, Attribution, Event, Kind, SYSTEM};
use crate::error::Result;
use crate::{alerts, feeds};

/// How long the outcome of an erasure by value can be asked for.
const ERASURE_RECORDS: Duration = Duration::from_secs(35 * 86_400);

/// How long each kind of data is retained. None means for ever.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub batches: Duration,
    pub samples: Option<Duration>,
    pub dead_letters: Option<Duration>,
    pub alerts: Duration,
}

impl Compliance {
    pub async fn apply_retention(&self) -> Result<()> {
        let Retention { batches, samples, dead_letters, alerts } = self.retention;
        alerts::store::messages::delete_old_messages(&self.database, alerts).await?;
        store::erasure_jobs::delete_old_records(&self.database, ERASURE_RECORDS).await?;
        let references = self.validations.feeds.batches_in_use_as_references().await?;
        for (kept, age) in [(Kept::Batch, Some(batches)), (Kept::Samples, samples), (Kept::DeadLetters, dead_letters)] {
            while let Some(age) = age
                && self.expire_page(kept, age, if kept == Kept::Batch { &references } else { &[] }).await?
            {}
        }
        Ok(self.blobs.delete_loose_files().await?)
    }

    /// Deletes and logs one page of expired data. Returns false if there was nothing left to delete.
    async fn expire_page(&self, kept: Kept, age: Duration, exempt: &[Uuid]) -> Result<bool> {
        let mut tx = self.database.begin().await?;
        store::legal_holds::lock_deletions(&mut tx).await?;
        let mut by_contract = BTreeMap::<_, Vec<_>>::new();
        store::erasure::expired(&mut tx, kept, age, exempt)
            .await?
            .into_iter()
            .for_each(|(contract, id)| by_contract.entry(contract).or_default().push(id));
        for (contract, ids) in &by_contract {
            store::erasure::erase(&mut tx, kept, ids, self.clock.now()).await?;
            if kept == Kept::Samples {
                feeds::store::profiles::erase_values(&mut tx, ids).await?;
            }
            let mut erased = ErasureDetails {
                reason: format!("kept for {} days", age.as_secs() / 86_400),
                ..ErasureDetails::default()
            };
            ids.clone_into(match kept {
                Kept::Batch => &mut erased.batches,
                Kept::Samples => &mut erased.validations,
                Kept::DeadLetters => &mut erased.dead_letters,
            });
            audit::log(
                &mut tx,
                &Event::new(Kind::Erasure, Uuid::now_v7(), Attribution { at: self.clock.now(), by: SYSTEM }, &erased)
                    .of_contract(contract),
            )
            .await?;
        }
        tx.commit().await?;
        Ok(!by_contract.is_empty())
    }
}
