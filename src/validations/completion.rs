//! Completes a validation: stores its report, delivery, alerts and lineage events in one transaction.

use std::sync::Arc;

use sluice_contract::model::versions::lifecycle::Status;
use sluice_contract::model::versions::version;
use sluice_contract::report::partition::{Action, Decision, Delivery, Partition, PartitionStatus};
use sluice_contract::report::{Report, State, Summary, Verdict};
use uuid::Uuid;

use super::Validations;
use super::shared_commits::Completion;
use super::store::reports::{FinalReport, ReportOrigin, store_reports};
use crate::alerts::outbox::{Payloads, subscribed_type};
use crate::alerts::payload::{AlertData, BatchAlert, EventType, LastGood};
use crate::alerts::store::webhooks::{Webhook, WebhookFormat};
use crate::error::Result;
use crate::gate::store::partitions;
use crate::postgres::Tx;
use crate::queue::job::JobKind;

/// Returns the event types under which a validation can be reported, the most specific first. `holds` says whether it
/// puts its partition on hold.
fn event_types(summary: &Summary, holds: bool) -> &'static [EventType] {
    match summary.verdict {
        _ if summary.backfill => &[],
        Some(Verdict::Failed | Verdict::Unreadable) if holds => &[EventType::Held, EventType::Failed],
        Some(Verdict::Failed | Verdict::Unreadable) => &[EventType::Failed],
        Some(Verdict::Degraded) => &[EventType::Degraded],
        None if summary.state == State::Errored && holds => &[EventType::Errored, EventType::Held],
        None if summary.state == State::Errored => &[EventType::Errored],
        None if holds => &[EventType::Held],
        _ => &[],
    }
}

/// Whether an incident has ended. A backfill that held a partition opened none, since it alerted nobody.
pub fn has_cleared(before: &Partition, after: &Partition) -> bool {
    let was_announced =
        |held: &Delivery| !held.backfill || held.decision().is_some_and(|it| it.action == Action::Recall);
    before.status == PartitionStatus::Held
        && before.batch.as_ref().is_some_and(was_announced)
        && after.status.may_be_loaded()
}

impl Validations {
    /// Stores a final report with its delivery and alerts. Returns false if the validation has already ended, the
    /// worker's lease is lost, or the idempotency key is taken.
    pub async fn store_report(self: &Arc<Self>, report: &Report, origin: ReportOrigin) -> Result<bool> {
        let final_report = FinalReport::new(report, origin)?;
        let is_stored = match self.alert_targets(&report.summary).await? {
            // Most reports need nothing else, so those that end together share one commit.
            None => self.report_writer.ask(final_report).await?,
            Some(webhooks) => {
                self.complete_with_others(Completion { report: report.clone(), final_report, webhooks }).await?
            }
        };
        if is_stored {
            self.announce_completion(&report.summary);
        }
        Ok(is_stored)
    }

    /// Returns the webhooks to notify, or None if the validation is not a delivery and no webhook subscribes to it.
    async fn alert_targets(&self, summary: &Summary) -> Result<Option<Arc<[Webhook]>>> {
        // Draft versions record no deliveries and send no alerts.
        if summary.version_status == Some(Status::Draft) {
            return Ok(None);
        }
        let webhooks = self.alerts.webhooks_for(&summary.contract.name, summary.contract.owner.as_deref()).await?;
        let is_subscribed = |webhook: &Webhook| {
            webhook.format == WebhookFormat::Openlineage
                || subscribed_type(webhook, event_types(summary, false)).is_some()
        };
        Ok((summary.batch.partition.is_some() || webhooks.iter().any(is_subscribed)).then_some(webhooks))
    }

    /// Writes reports of one feed, and returns whether each was stored. No two may be for the same partition.
    pub(super) async fn complete(&self, tx: &mut Tx, group: &[Completion]) -> Result<Vec<bool>> {
        let final_reports: Vec<_> = group.iter().map(|completion| &completion.final_report).collect();
        let are_stored = store_reports(tx, &final_reports).await?;
        let stored: Vec<_> =
            group.iter().zip(&are_stored).filter_map(|(one, is_stored)| is_stored.then_some(one)).collect();
        let holds = self.deliver(tx, &stored.iter().map(|one| &one.report).collect::<Vec<_>>()).await?;
        for Completion { report, webhooks, .. } in stored {
            let types = event_types(&report.summary, holds.contains(&report.summary.id));
            if webhooks.iter().any(|webhook| subscribed_type(webhook, types).is_some()) {
                let payloads = self.alert_payload(tx, report).await?;
                self.alerts.enqueue_for(tx, webhooks, types, &payloads).await?;
            }
            self.alerts.enqueue_lineage(tx, webhooks, report).await?;
        }
        Ok(are_stored)
    }

    /// Records those of the reports that are deliveries. Returns the validations that now hold their partitions.
    async fn deliver(&self, tx: &mut Tx, reports: &[&Report]) -> Result<Vec<Uuid>> {
        let (keys, delivered): (Vec<_>, Vec<_>) = reports
            .iter()
            .filter_map(|report| Delivery::of(&report.summary).map(|(key, delivery)| (key, (*report, delivery))))
            .unzip();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let earlier = partitions::lock_partitions(tx, &keys).await?;
        partitions::add_deliveries(tx, &keys, &delivered.iter().map(|(_, delivery)| delivery).collect::<Vec<_>>())
            .await?;
        let refreshed = partitions::refresh_holds(tx, &keys).await?;
        // This locks the whole feed until the commit, so it comes as late as it can.
        self.feeds.record_deliveries(tx, &delivered).await?;
        for (((report, _), after), (key, earlier)) in
            delivered.iter().zip(&refreshed).zip(keys.into_iter().zip(earlier))
        {
            if has_cleared(&Partition::of(key, earlier), after) {
                self.alert_partition(tx, &[EventType::Cleared], report, after.status, None).await?;
            }
        }
        Ok(refreshed.iter().filter_map(Partition::open_hold).collect())
    }

    /// Builds a report's alert in two forms: with its cell values, and with them masked.
    async fn alert_payload(&self, tx: &mut Tx, report: &Report) -> Result<Payloads> {
        let (summary, contract) = (&report.summary, &report.summary.contract);
        let (version, link) =
            (contract.version.clone().unwrap_or_default(), |id| self.alerts.link(&format!("/validations/{id}")));
        let last_good = partitions::last_good(tx, summary, &version::line_of(&version)).await?.map(|good| LastGood {
            validation: good.id,
            partition: good.batch.partition,
            digest: good.batch.digest,
            submitted_at: good.submitted_at,
            link: link(good.id),
        });
        let data = |report: &Report| AlertData {
            batch: Some(BatchAlert::of(report, last_good.clone())),
            link: link(summary.id),
            ..AlertData::about(summary)
        };
        Ok(Payloads { with_values: data(report), masked: data(&report.without_values()) })
    }

    /// Alerts to what a delivery, or a decision on it, has made of its partition.
    pub async fn alert_partition(
        &self,
        tx: &mut Tx,
        types: &[EventType],
        report: &Report,
        status: PartitionStatus,
        decision: Option<&Decision>,
    ) -> Result<()> {
        let mut payloads = self.alert_payload(tx, report).await?;
        for data in [&mut payloads.with_values, &mut payloads.masked] {
            (data.decision, data.status) = (decision.cloned(), Some(status));
        }
        self.alerts.enqueue_payloads(tx, types, &payloads).await
    }

    /// Updates the metrics, wakes whatever waits for the validation, and logs its end.
    pub fn announce_completion(&self, summary: &Summary) {
        if !summary.shadow {
            self.metrics.validation_ended(summary);
        }
        if !summary.companions.is_empty() {
            self.queue.wake(JobKind::Validation);
        }
        self.queue.announce_end(summary.id);
        tracing::info!(
            validation = %summary.id,
            contract = summary.contract.name,
            version = summary.contract.version,
            shadow = summary.shadow.then_some(true),
            state = %summary.state,
            verdict = summary.verdict.map(tracing::field::display),
            rows = summary.rows.total,
            invalid = summary.rows.invalid,
            "a validation ended",
        );
    }
}
