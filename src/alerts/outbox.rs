//! Adds messages to the outbox, in the transaction of the event that they report.

use std::sync::Arc;

use sluice_contract::report::Report;

use super::payload::{Alert, AlertData, EventType};
use super::store::webhooks::{Webhook, WebhookFormat};
use super::{Alerts, lineage, slack, store};
use crate::error::Result;
use crate::postgres::Tx;

/// An alert's data for the webhooks that may see cell values, and for those that may not.
pub struct Payloads {
    pub with_values: AlertData,
    pub masked: AlertData,
}

/// The first of `types` that the webhook subscribes to.
pub fn subscribed_type(webhook: &Webhook, types: &[EventType]) -> Option<EventType> {
    types.iter().copied().find(|kind| webhook.events.contains(kind))
}

impl Alerts {
    /// The public URL of a route.
    pub fn link(&self, route: &str) -> String {
        format!("{}{route}", self.public_url.trim_end_matches('/'))
    }

    /// The enabled webhooks that cover a contract with this owner.
    pub async fn webhooks_for(&self, contract: &str, owner: Option<&str>) -> Result<Arc<[Webhook]>> {
        Ok(self.webhook_lookups.ask((contract.to_owned(), owner.map(str::to_owned))).await?)
    }

    /// Enqueues an alert that holds no cell values.
    pub async fn enqueue_alert(&self, tx: &mut Tx, kind: EventType, data: &AlertData) -> Result<()> {
        self.enqueue_payloads(tx, &[kind], &Payloads { with_values: data.clone(), masked: data.clone() }).await
    }

    /// Enqueues an alert for every webhook that covers its contract.
    pub async fn enqueue_payloads(&self, tx: &mut Tx, types: &[EventType], payloads: &Payloads) -> Result<()> {
        let contract_and_owner = (payloads.masked.contract.clone(), payloads.masked.owner.clone());
        let webhooks = store::webhooks::webhooks_covering(tx, vec![contract_and_owner]).await?.remove(0);
        self.enqueue_for(tx, &webhooks, types, payloads).await
    }

    /// Enqueues one message for each of the `webhooks`, under the first of `types` that it subscribes to.
    pub async fn enqueue_for(
        &self,
        tx: &mut Tx,
        webhooks: &[Webhook],
        types: &[EventType],
        payloads: &Payloads,
    ) -> Result<()> {
        for webhook in webhooks {
            let Some(kind) = subscribed_type(webhook, types) else { continue };
            let timestamp = self.clock.now();
            let render = |data: &AlertData| {
                let alert = Alert { kind, timestamp, data: data.clone() };
                if webhook.format == WebhookFormat::Slack { slack::message(&alert) } else { serde_json::json!(alert) }
            };
            let body = render(if webhook.values { &payloads.with_values } else { &payloads.masked });
            let validation = payloads.masked.batch.as_ref().map(|batch| batch.validation);
            store::messages::add_message(
                tx,
                webhook.id,
                &kind.to_string(),
                validation,
                &body,
                &render(&payloads.masked),
            )
            .await?;
        }
        Ok(())
    }

    /// Enqueues a validation's OpenLineage events for those of the `webhooks` that take them.
    pub async fn enqueue_lineage(&self, tx: &mut Tx, webhooks: &[Webhook], report: &Report) -> Result<()> {
        for webhook in webhooks.iter().filter(|webhook| webhook.format == WebhookFormat::Openlineage) {
            for ((kind, event), (_, masked)) in
                lineage::events(report).into_iter().zip(lineage::events(&report.without_values()))
            {
                let body = if webhook.values { &event } else { &masked };
                store::messages::add_message(tx, webhook.id, kind, Some(report.summary.id), body, &masked).await?;
            }
        }
        Ok(())
    }
}
