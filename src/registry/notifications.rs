//! The alerts about a contract's versions.

use sluice_contract::model::diff::Diff;

use super::Registry;
use super::store::contracts::VersionSummary;
use crate::alerts::payload::{AlertData, EventType};
use crate::error::Result;
use crate::postgres::Tx;

impl Registry {
    pub fn version_alert(&self, summary: &VersionSummary) -> AlertData {
        let link = self.alerts.link(&summary.route());
        AlertData {
            contract: summary.name.clone(),
            version: summary.version.clone(),
            owner: summary.owner.clone(),
            link,
            ..AlertData::default()
        }
    }

    /// Enqueues the alert about a new version. For a draft, call this only when it goes live.
    pub async fn alert_new_version(&self, tx: &mut Tx, summary: &VersionSummary, diff: Option<&Diff>) -> Result<()> {
        let changes = diff.iter().flat_map(|diff| diff.changes.iter().take(10)).cloned().collect();
        self.alerts
            .enqueue_alert(tx, EventType::NewVersion, &AlertData { changes, ..self.version_alert(summary) })
            .await
    }
}
