//! Adds deliveries to their feed's history.

use sluice_contract::report::Report;
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::state::Pinned;
use sluice_contract::report::window::Arrival;

use super::store::acceptances::NewAcceptance;
use super::{Feeds, store};
use crate::alerts::payload::AlertData;
use crate::error::{Result, ServiceError};
use crate::postgres::{Tx, column};

impl Feeds {
    /// Stores the history entries and check outcomes of one feed's deliveries, and appends those that were accepted to its
    /// history.
    ///
    /// Fails with `HistoryConflict` if a verdict depends on the history and another delivery was accepted or recalled
    /// first.
    pub async fn record_deliveries(&self, tx: &mut Tx, deliveries: &[(&Report, Delivery)]) -> Result<()> {
        let (mut entries, mut accepted) = (Vec::new(), Vec::new());
        for (Report { summary, history_entry, .. }, delivery) in deliveries {
            let entry = history_entry.as_ref().map(|entry| (summary, entry));
            entries.extend(entry);
            accepted.extend(entry.filter(|_| delivery.passed_in_full()));
        }
        store::acceptances::add_history_entries(tx, &entries).await?;
        store::marks::add_marks(tx, &entries).await?;
        store::profiles::add_profiles(tx, &entries).await?;
        if !accepted.is_empty() {
            let acceptances = column(&accepted, |(summary, entry)| NewAcceptance {
                summary,
                deltas: &entry.deltas,
                schedule_zone: entry.schedule_zone,
            });
            for (length, (summary, entry)) in (self.accept(tx, &acceptances).await?..).zip(accepted) {
                if entry.depends_on_history && summary.pinned.as_ref().and_then(|pinned| pinned.history) != Some(length)
                {
                    return Err(ServiceError::HistoryConflict);
                }
            }
        }
        for (summary, entry) in entries {
            if let Some(pinned) = summary.pinned.as_ref().filter(|_| entry.needs_prior_state) {
                require_no_recall_since(tx, &summary.contract.name, pinned).await?;
            }
        }
        Ok(())
    }

    /// Appends one or more deliveries to their feed's history, and returns the history's previous length.
    pub async fn accept(&self, tx: &mut Tx, acceptances: &[NewAcceptance<'_>]) -> Result<u64> {
        let length = store::acceptances::add_acceptances(tx, acceptances, self.clock.now()).await?;
        for NewAcceptance { summary, schedule_zone, .. } in acceptances {
            if let Some((zone, partition)) =
                schedule_zone.zip(summary.batch.partition.clone()).filter(|_| !summary.backfill)
            {
                let arrival = Arrival { validation: summary.id, partition, submitted_at: summary.submitted_at };
                self.alert_if_late(tx, (&summary.feed(), zone), &arrival, AlertData::about(summary)).await?;
            }
        }
        Ok(length)
    }
}

pub async fn require_no_recall_since(tx: &mut Tx, contract: &str, pinned: &Pinned) -> Result<()> {
    match store::recalls::has_recall_since(tx, contract, pinned).await? {
        true => Err(ServiceError::HistoryConflict),
        false => Ok(()),
    }
}
