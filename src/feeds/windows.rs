//! Closes service-level windows, and sends alerts for those whose deliveries were missing or fell short.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use sluice_contract::model::sla::Sla;
use sluice_contract::model::versions::lifecycle::Versions;
use sluice_contract::model::versions::version;
use sluice_contract::report::segment;
use sluice_contract::report::state::Feed;
use sluice_contract::report::window::{WindowRecord, WindowStatus};

use super::store::windows::WindowKey;
use super::{Feeds, store};
use crate::alerts::payload::{AlertData, EventType};
use crate::error::Result;
use crate::http::page::{Page, PageRequest};
use crate::parameters::require_storable;
use crate::queue::job::JobKind;
use crate::registry::versions::StoredVersion;

/// How long a window stays open after its end, so that a batch received at the last moment can reach the database.
const COMMIT_GRACE: TimeDelta = TimeDelta::seconds(2);

fn has_sla(version: &StoredVersion) -> bool {
    version.contract.datasets.iter().any(|dataset| dataset.sla.as_ref().is_some_and(Sla::is_scheduled))
}

impl Feeds {
    /// Records each window that has ended. `unscheduled` caches the ids of the versions without a schedule, which later
    /// calls skip.
    pub async fn close_windows(&self, unscheduled: &mut HashSet<i64>) -> Result<()> {
        let mut scheduled = HashSet::new();
        for (id, name) in store::windows::live_versions(&self.database).await? {
            if !unscheduled.contains(&id) {
                match self.registry.stored_version(id).await {
                    Ok(version) if !has_sla(&version) => _ = unscheduled.insert(id),
                    _ => _ = scheduled.insert(name),
                }
            }
        }
        // An error in one contract must not keep the other contracts' windows open.
        let mut outcome = Ok(());
        for name in scheduled {
            outcome = outcome.and(self.close_windows_of(&name).await);
        }
        outcome
    }

    async fn close_windows_of(&self, name: &str) -> Result<()> {
        let keys = self.registry.known_versions(name).await?;
        for (line, head) in Versions(&keys).heads() {
            let (version, mut since) = (self.registry.stored_version(head.id).await?, self.clock.now());
            // Start from the major version's first service level. Otherwise a new version would lose the window in
            // which it was registered.
            for key in keys.iter().filter(|key| key.standing.status.is_live() && version::line_of(&key.version) == line)
            {
                if has_sla(&*self.registry.stored_version(key.id).await?) {
                    since = since.min(key.standing.activated_at.unwrap_or(since));
                }
            }
            for dataset in &version.contract.datasets {
                let feed = Feed { contract: name.to_owned(), dataset: dataset.name.clone(), line: line.clone() };
                if let Some(sla) = &dataset.sla {
                    self.close_windows_of_feed(&feed, sla, &version, since).await?;
                }
            }
        }
        Ok(())
    }

    async fn close_windows_of_feed(
        &self,
        feed: &Feed,
        sla: &Sla,
        version: &StoredVersion,
        since: DateTime<Utc>,
    ) -> Result<()> {
        let after = store::windows::last_due_time(&self.database, feed).await?.map_or(since, |last| last.max(since));
        for window in sla.windows(after, self.clock.now() - COMMIT_GRACE).take(100).collect::<Vec<_>>() {
            let Some(deliveries) = store::windows::deliveries_in(&self.database, feed, &window).await? else { break };
            let late = store::windows::backlog(&self.database, feed, &window).await?.late_deliveries(
                &deliveries,
                &window,
                &sla.calendar,
            );
            let record = WindowRecord::of(
                window,
                &deliveries,
                late,
                sla.min_rows,
                (&feed.dataset, &version.summary.version),
                self.clock.now(),
            );
            let kind = if record.status == WindowStatus::Missing { EventType::Missing } else { EventType::Short };
            let mut tx = self.database.begin().await?;
            if store::windows::add_window(&mut tx, feed, &record).await? && record.status != WindowStatus::Met {
                tracing::warn!(contract = feed.contract, due = %record.due, status = %record.status, "a window was not met");
                let link = self.alerts.link(&format!("/v1/contracts/{}/windows", segment(&feed.contract)));
                let (about, deadline) = (self.registry.version_alert(&version.summary), record.deadline);
                self.alerts
                    .enqueue_alert(&mut tx, kind, &AlertData { window: Some(record), link, ..about.clone() })
                    .await?;
                // A batch may have come between the deadline and now.
                crate::postgres::lock(&mut tx, feed).await?;
                for arrival in store::windows::arrivals_after(&mut tx, feed, deadline).await? {
                    self.alert_if_late(&mut tx, (feed, sla.calendar.zone), &arrival, about.clone()).await?;
                }
            }
            tx.commit().await?;
            self.queue.wake(JobKind::WebhookMessage);
        }
        Ok(())
    }

    pub async fn list_windows(
        &self,
        name: &str,
        status: Option<WindowStatus>,
        request: &PageRequest,
    ) -> Result<Page<WindowRecord>> {
        self.registry.known_versions(name).await?;
        let after: Option<WindowKey> = request.after()?;
        if let Some((due, dataset, line)) = &after {
            require_storable(&[Some(*due)], &[&Some(format!("{dataset}{line}"))])?;
        }
        Ok(request.page(store::windows::windows(&self.database, name, status, after, request.rows_to_fetch()?).await?))
    }
}
