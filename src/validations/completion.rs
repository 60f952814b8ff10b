//! What follows from a validation's end, in the transaction that stores its report: its partition, alerts and lineage.

use std::sync::Arc;

use sluice_contract::model::versions::lifecycle::Status;
use sluice_contract::model::versions::version;
use sluice_contract::report::partition::{Decision, Delivery};
use sluice_contract::report::{Report, State, Summary, Verdict};

use crate::alerts::payload::{Alert, AlertData, BatchAlert, EventType, LastGood};
use crate::alerts::store::webhooks::{Webhook, WebhookFormat};
use crate::alerts::{lineage, slack};
use crate::app::service::{Result, Service};
use crate::postgres::Tx;

/// Those who hear of one validation.
pub struct Consequences {
    listeners: Arc<[Webhook]>,
}

/// The types under which a run can be told, the most telling first.
fn event_types(summary: &Summary, holds: bool) -> &'static [EventType] {
    match summary.verdict {
        Some(Verdict::Failed | Verdict::Unreadable) if holds => &[EventType::Held, EventType::Failed],
        Some(Verdict::Failed | Verdict::Unreadable) => &[EventType::Failed],
        Some(Verdict::Degraded) => &[EventType::Degraded],
        None if summary.state == State::Errored && holds => &[EventType::Errored, EventType::Held],
        None if summary.state == State::Errored => &[EventType::Errored],
        None if holds => &[EventType::Held],
        _ => &[],
    }
}

fn first_heard(webhook: &Webhook, types: &[EventType]) -> Option<EventType> {
    types.iter().copied().find(|kind| webhook.events.contains(kind))
}

impl Service {
    /// None if nothing follows, as for most batches. A draft's runs are nobody's business.
    pub async fn consequences_of(&self, summary: &Summary) -> Result<Option<Consequences>> {
        if summary.version_status == Some(Status::Draft) {
            return Ok(None);
        }
        let listeners =
            self.database.listeners((summary.contract.name.clone(), summary.contract.owner.clone())).await?;
        let hears = |webhook: &Webhook| {
            webhook.format == WebhookFormat::Openlineage || first_heard(webhook, event_types(summary, false)).is_some()
        };
        Ok((summary.batch.partition.is_some() || listeners.iter().any(hears)).then_some(Consequences { listeners }))
    }

    /// Commits `tx`, in which the report has been stored.
    pub async fn commit_with(
        &self,
        mut tx: Tx,
        report: &Report,
        Consequences { listeners }: Consequences,
    ) -> Result<()> {
        let (summary, mut holds) = (&report.summary, false);
        if let Some((key, delivery)) = Delivery::of(summary) {
            tx.lock_partition(&key).await?;
            tx.add_delivery(&key, &delivery).await?;
            self.record_delivery(&mut tx, report, &delivery).await?;
            holds = tx.refresh_holds(&key).await?.open_hold() == Some(summary.id);
        }
        let types = event_types(summary, holds);
        if listeners.iter().any(|webhook| first_heard(webhook, types).is_some()) {
            let data = self.news_of(&mut tx, report).await?;
            self.alert(&mut tx, &listeners, types, data.each_ref()).await?;
        }
        for webhook in listeners.iter().filter(|webhook| webhook.format == WebhookFormat::Openlineage) {
            for ((kind, event), (_, discreet)) in
                lineage::events(report).into_iter().zip(lineage::events(&report.without_values()))
            {
                let bodies = [if webhook.values { &event } else { &discreet }, &discreet];
                tx.add_message(webhook.id, kind, Some(summary.id), bodies).await?;
            }
        }
        tx.commit().await?;
        self.message_arrived.notify_one();
        Ok(())
    }

    async fn record_delivery(
        &self,
        tx: &mut Tx,
        Report { summary, trace, .. }: &Report,
        delivery: &Delivery,
    ) -> Result<()> {
        let Some(trace) = trace else { return Ok(()) };
        tx.add_trace(summary.id, trace).await?;
        if summary.weakened.is_empty() {
            tx.add_marks(summary, &trace.marks).await?;
        }
        if delivery.passed_in_full() {
            let length = tx.add_acceptance(summary, &trace.news, self.now()).await?;
            if trace.depends_on_history && summary.pinned.as_ref().and_then(|pinned| pinned.history) != Some(length) {
                return Err(crate::app::service::ServiceError::HistoryConflict);
            }
        }
        Ok(())
    }

    pub fn link(&self, route: &str) -> String {
        format!("{}{route}", self.config.public_url.trim_end_matches('/'))
    }

    /// With its cell values, and without.
    async fn news_of(&self, tx: &mut Tx, report: &Report) -> Result<[AlertData; 2]> {
        let (summary, contract) = (&report.summary, &report.summary.contract);
        let (version, link) =
            (contract.version.clone().unwrap_or_default(), |id| self.link(&format!("/validations/{id}")));
        let last_good = tx.last_good(summary, &version::line_of(&version)).await?.map(|good| LastGood {
            validation: good.id,
            partition: good.batch.partition,
            digest: good.batch.digest,
            submitted_at: good.submitted_at,
            link: link(good.id),
        });
        Ok([report, &report.without_values()].map(|report| AlertData {
            contract: contract.name.clone(),
            version: version.clone(),
            owner: contract.owner.clone(),
            batch: Some(BatchAlert::of(report, last_good.clone())),
            link: link(summary.id),
            ..AlertData::default()
        }))
    }

    pub async fn tell_of_release(&self, tx: &mut Tx, report: &Report, decision: &Decision) -> Result<()> {
        let data = self.news_of(tx, report).await?.map(|data| AlertData { decision: Some(decision.clone()), ..data });
        let listeners = tx.listeners((data[0].contract.clone(), data[0].owner.clone())).await?;
        self.alert(tx, &listeners, &[EventType::Released], data.each_ref()).await
    }

    /// Writes one message for each listener, under the first of `types` that it wants.
    async fn alert(
        &self,
        tx: &mut Tx,
        listeners: &[Webhook],
        types: &[EventType],
        [data, discreet]: [&AlertData; 2],
    ) -> Result<()> {
        for (webhook, kind) in listeners.iter().filter_map(|webhook| Some((webhook, first_heard(webhook, types)?))) {
            let timestamp = self.now();
            let bodies = [if webhook.values { data } else { discreet }, discreet].map(|data| {
                let alert = Alert { kind, timestamp, data: data.clone() };
                if webhook.format == WebhookFormat::Slack { slack::message(&alert) } else { serde_json::json!(alert) }
            });
            let validation = data.batch.as_ref().map(|batch| batch.validation);
            tx.add_message(webhook.id, &kind.to_string(), validation, bodies.each_ref()).await?;
        }
        Ok(())
    }

    /// For what is no validation's end.
    pub async fn tell(&self, tx: &mut Tx, kind: EventType, data: &AlertData) -> Result<()> {
        let listeners = tx.listeners((data.contract.clone(), data.owner.clone())).await?;
        self.alert(tx, &listeners, &[kind], [data; 2]).await
    }

    pub fn news_of_version(&self, summary: &crate::registry::versions::VersionSummary) -> AlertData {
        let link = self.link(&summary.route());
        AlertData {
            contract: summary.name.clone(),
            version: summary.version.clone(),
            owner: summary.owner.clone(),
            link,
            ..AlertData::default()
        }
    }

    /// A draft is news only once it goes live.
    pub async fn tell_of_new_version(
        &self,
        tx: &mut Tx,
        summary: &crate::registry::versions::VersionSummary,
        diff: Option<&sluice_contract::model::diff::Diff>,
    ) -> Result<()> {
        let changes = diff.iter().flat_map(|diff| diff.changes.iter().take(10)).cloned().collect();
        self.tell(tx, EventType::NewVersion, &AlertData { changes, ..self.news_of_version(summary) }).await
    }
}
