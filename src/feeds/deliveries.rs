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
        Report { summary, trace, .. }: &Report,
        delivery: &Delivery,
    ) -> Result<()> {
        let Some(trace) = trace else { return Ok(()) };
        store::acceptances::add_history_entry(tx, summary.id, trace).await?;
        if summary.weakened.is_empty() {
            store::marks::add_marks(tx, summary, &trace.marks).await?;
        }
        if delivery.passed_in_full() {
            let length = store::acceptances::add_acceptance(tx, summary, &trace.deltas, self.clock.now()).await?;
            if trace.depends_on_history && summary.pinned.as_ref().and_then(|pinned| pinned.history) != Some(length) {
                return Err(ServiceError::HistoryConflict);
            }
        }
        Ok(())
    }
}
