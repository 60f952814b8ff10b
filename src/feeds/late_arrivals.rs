//! Tells the webhooks that the batch of a missed window has come after all.

use sluice_contract::model::Tz;
use sluice_contract::report::segment;
use sluice_contract::report::state::Feed;
use sluice_contract::report::window::{Arrival, WindowRecord};

use super::{Feeds, store};
use crate::alerts::payload::{AlertData, EventType};
use crate::error::Result;
use crate::postgres::Tx;

impl Feeds {
    /// Alerts once for the missed window that an accepted delivery belongs to, if there is one. The caller holds the
    /// feed's lock. `about` names the contract, and `zone` is that of its calendar.
    pub async fn alert_if_late(
        &self,
        tx: &mut Tx,
        (feed, zone): (&Feed, Tz),
        arrival: &Arrival,
        about: AlertData,
    ) -> Result<()> {
        let missed = store::windows::unanswered_windows(tx, feed).await?;
        let Some(window) = arrival.missed_window(&missed, zone) else { return Ok(()) };
        if store::windows::add_late_window(tx, feed, window, arrival.validation).await? {
            let window = Some(WindowRecord { late: vec![arrival.validation], ..window.clone() });
            let link = self.alerts.link(&format!("/v1/contracts/{}/windows", segment(&feed.contract)));
            self.alerts.enqueue_alert(tx, EventType::Late, &AlertData { window, link, ..about }).await?;
        }
        Ok(())
    }
}
