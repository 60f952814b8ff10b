//! Adds a delivery to its feed's history.

use sluice_contract::model::Tz;
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::state::{Pinned, StateDelta};
use sluice_contract::report::window::Arrival;
use sluice_contract::report::{Report, Summary};

use super::{Feeds, store};
use crate::alerts::payload::AlertData;
use crate::error::{Result, ServiceError};
use crate::postgres::Tx;

impl Feeds {
    /// Stores a delivery's history entry and check outcomes, and appends it to the feed's history if it was accepted.
    ///
    /// Fails with `HistoryConflict` if its verdict depends on the history and another delivery was accepted or
    /// recalled first.
    pub async fn record_delivery(
        &self,
        tx: &mut Tx,
        Report { summary, history_entry, .. }: &Report,
        delivery: &Delivery,
    ) -> Result<()> {
        let Some(history_entry) = history_entry else { return Ok(()) };
        store::acceptances::add_history_entry(tx, summary.id, history_entry).await?;
        if summary.weakened.is_empty() {
            store::marks::add_marks(tx, summary, &history_entry.marks).await?;
        }
        if let Some(profile) = &history_entry.profile {
            store::profiles::add_profile(tx, summary.id, profile).await?;
        }
        if delivery.passed_in_full() {
            let length = self.accept(tx, summary, &history_entry.deltas, history_entry.schedule_zone).await?;
            if history_entry.depends_on_history
                && summary.pinned.as_ref().and_then(|pinned| pinned.history) != Some(length)
            {
                return Err(ServiceError::HistoryConflict);
            }
        }
        match summary.pinned.as_ref().filter(|_| history_entry.needs_prior_state) {
            Some(pinned) => require_no_recall_since(tx, &summary.contract.name, pinned).await,
            None => Ok(()),
        }
    }

    /// Appends a delivery to its feed's history, and returns the history's previous length. `schedule_zone` is the time zone
    /// of the feed's windows, if it has any.
    pub async fn accept(
        &self,
        tx: &mut Tx,
        summary: &Summary,
        deltas: &[StateDelta],
        schedule_zone: Option<Tz>,
    ) -> Result<u64> {
        let length = store::acceptances::add_acceptance(tx, summary, deltas, self.clock.now()).await?;
        if let Some((zone, partition)) =
            schedule_zone.zip(summary.batch.partition.clone()).filter(|_| !summary.backfill)
        {
            let arrival = Arrival { validation: summary.id, partition, submitted_at: summary.submitted_at };
            self.alert_if_late(tx, (&summary.feed(), zone), &arrival, AlertData::about(summary)).await?;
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
