//! Adds a delivery to its feed's history.

use sluice_contract::report::Report;
use sluice_contract::report::partition::Delivery;

use super::{Feeds, store};
use crate::error::{Result, ServiceError};
use crate::postgres::Tx;

impl Feeds {
    /// Stores a delivery's history entry and check outcomes, and appends it to the feed's history if it was accepted.
    ///
    /// Fails with `HistoryConflict` if its verdict depends on the history and another delivery was accepted first.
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
        if delivery.passed_in_full() {
            let length =
                store::acceptances::add_acceptance(tx, summary, &history_entry.deltas, self.clock.now()).await?;
            if history_entry.depends_on_history
                && summary.pinned.as_ref().and_then(|pinned| pinned.history) != Some(length)
            {
                return Err(ServiceError::HistoryConflict);
            }
        }
        Ok(())
    }
}
