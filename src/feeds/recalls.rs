//! Finds the validations that relied on a delivery which has been recalled.

use std::collections::{BTreeMap, HashSet};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::{Summary, Verdict};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Feeds, store};
use crate::auth::rights::{Caller, Right};
use crate::error::Result;
use crate::gate;

const MAX_LISTED: usize = 1000;
/// A validation may have waited in the queue since before the delivery was accepted.
const LONGEST_WAIT: TimeDelta = TimeDelta::days(7);

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Dependents {
    /// The validations that relied on the recalled delivery, oldest first. Their verdicts are unchanged.
    pub validations: Vec<Dependent>,
    /// How many more there are, beyond the first 1000 or in contracts that the caller may not read.
    pub unlisted: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Dependent {
    pub validation: Uuid,
    #[schema(example = "positions")]
    pub contract: String,
    pub dataset: String,
    pub partition: Option<String>,
    pub verdict: Option<Verdict>,
    #[serde(rename = "as")]
    pub reliance: Reliance,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reliance {
    Reference,
    /// It was in the history that a check compared the batch with.
    History,
    /// It accepted the same batch for another major version, and has to be recalled too.
    SameBatch,
}

impl Reliance {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Reference => "used it as a reference",
            Self::History => "compared its batch with it",
            Self::SameBatch => "accepted the same batch, and needs its own recall",
        }
    }
}

impl Feeds {
    /// `deliveries` are copies of one batch, which are recalled together.
    pub async fn dependents_of(&self, deliveries: &[Summary], caller: &Caller) -> Result<Dependents> {
        let mut seen: HashSet<_> = deliveries.iter().map(|delivery| delivery.id).collect();
        let (mut listed, mut unlisted) = (BTreeMap::new(), 0);
        for delivery in deliveries {
            let Some((place, accepted_at)) = store::recalls::acceptance_of(&self.database, delivery.id).await? else {
                continue;
            };
            let mut cursor = (accepted_at - LONGEST_WAIT, Uuid::nil());
            while let page @ [.., last] =
                &store::recalls::validations_with_state(&self.database, delivery, cursor).await?[..]
            {
                for other in page {
                    let Some(reliance) = self.reliance(other, delivery, place as u64).await? else { continue };
                    if !seen.insert(other.id) {
                        continue;
                    }
                    if listed.len() == MAX_LISTED || !caller.may(Right::Read, &other.contract.name) {
                        unlisted += 1;
                        continue;
                    }
                    let dependent = Dependent {
                        validation: other.id,
                        contract: other.contract.name.clone(),
                        dataset: other.contract.dataset.clone(),
                        partition: other.batch.partition.clone(),
                        verdict: other.verdict,
                        reliance,
                    };
                    listed.insert((other.submitted_at, other.id), dependent);
                }
                cursor = (last.submitted_at, last.id);
            }
        }
        Ok(Dependents { validations: listed.into_values().collect(), unlisted })
    }

    /// `place` is the delivery's position in its feed's history.
    async fn reliance(&self, other: &Summary, delivery: &Summary, place: u64) -> Result<Option<Reliance>> {
        let (Some(pinned), feed) = (&other.pinned, delivery.feed()) else { return Ok(None) };
        let batch_of = |summary: &Summary| summary.primary.unwrap_or(summary.id);
        if batch_of(other) == batch_of(delivery) {
            let decisions = gate::store::partitions::decisions(&self.database, other.id).await?;
            let is_accepted = Delivery::of(other).is_some_and(|(_, own)| Delivery { decisions, ..own }.is_accepted());
            return Ok((is_accepted && other.id != delivery.id).then_some(Reliance::SameBatch));
        }
        if pinned.references.iter().any(|pin| pin.validation == Some(delivery.id)) {
            return Ok(Some(Reliance::Reference));
        }
        let inherited = pinned.inherited.iter().find(|earlier| earlier.feed(&other.contract.name) == feed);
        let length = if other.feed() == feed { pinned.history } else { inherited.map(|earlier| earlier.history) };
        if length < Some(place) {
            return Ok(None);
        }
        let version = self.registry.version_of(other).await?;
        let checks = &version.stored.contract.dataset(Some(&other.contract.dataset))?.checks;
        Ok(checks.iter().any(|check| check.active && check.rule.reads_history()).then_some(Reliance::History))
    }
}
