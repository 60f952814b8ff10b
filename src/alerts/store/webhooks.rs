//! Stores webhooks, and finds those that cover a contract.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::alerts::client::Address;
use crate::alerts::payload::EventType;
use crate::audit::{self, Attribution, Event, Kind};
use crate::postgres::{Connection, Database, Result, from_bytes, like, to_bytes};
use crate::queue;
use crate::queue::job::JobKind;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WebhookFormat {
    /// An `Alert`.
    #[default]
    Standard,
    Slack,
    /// Run events for every validation, in place of alerts.
    Openlineage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Webhook {
    pub id: Uuid,
    /// Without its credentials and query; for Slack, whose path is its secret, without that too.
    #[schema(example = "https://alerts.example.org/sluice")]
    pub url: String,
    pub format: WebhookFormat,
    /// With neither this nor `owner`, it gets the events of every contract.
    pub contract: Option<String>,
    pub owner: Option<String>,
    pub events: Vec<EventType>,
    /// Whether its messages contain cell values. They do if its creator may see those.
    pub values: bool,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    /// When its receiver answered 410.
    pub disabled_at: Option<DateTime<Utc>>,
}

/// A contract's name and its owner.
pub type ContractAndOwner = (String, Option<String>);

/// Returns, for each of the `contracts`, the enabled webhooks that cover it.
pub async fn webhooks_covering(
    connection: &mut Connection,
    contracts: Vec<ContractAndOwner>,
) -> Result<Vec<Arc<[Webhook]>>> {
    let query = sqlx::query_scalar!(
        // The subquery hides the parameter from the planner, which would otherwise plan the query again on every call.
        "SELECT webhook FROM webhooks
         WHERE disabled_at IS NULL AND (contract IS NULL OR contract = ANY((SELECT $1::text[])::text[]))",
        contracts.iter().map(|(contract, _)| contract.as_str()).collect::<Vec<_>>() as _
    );
    let rows = query.fetch_all(connection).await?;
    let all = rows.iter().map(|webhook| from_bytes(webhook)).collect::<Result<Vec<Webhook>>>()?;
    let webhooks_of = |(contract, owner): &ContractAndOwner| {
        let covers = |webhook: &&Webhook| {
            webhook.contract.as_ref().is_none_or(|own| own == contract)
                && (webhook.owner.is_none() || webhook.owner == *owner)
        };
        all.iter().filter(covers).cloned().collect()
    };
    Ok(contracts.iter().map(webhooks_of).collect())
}

pub async fn add_webhook(tx: &mut Connection, webhook: &Webhook, address: &Address) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO webhooks (id, contract, webhook, address) VALUES ($1, $2, $3, $4)",
        webhook.id,
        webhook.contract,
        to_bytes(webhook)?,
        to_bytes(address)?
    );

    query.execute(&mut *tx).await?;
    log_webhook(tx, "added", webhook, Attribution { at: webhook.created_at, by: &webhook.created_by }).await
}

pub async fn delete_webhook(tx: &mut Connection, webhook: &Webhook, attribution: Attribution<'_>) -> Result<()> {
    queue::store::remove_group(tx, JobKind::WebhookMessage, &webhook.id.to_string()).await?;
    sqlx::query!("DELETE FROM webhooks WHERE id = $1", webhook.id).execute(&mut *tx).await?;
    log_webhook(tx, "deleted", webhook, attribution).await
}

async fn log_webhook(tx: &mut Connection, action: &str, webhook: &Webhook, attribution: Attribution<'_>) -> Result<()> {
    let details = serde_json::json!({"action": action, "webhook": webhook});
    audit::log(
        tx,
        &Event { contract: webhook.contract.clone(), ..Event::new(Kind::Webhook, webhook.id, attribution, &details) },
    )
    .await
}

/// Lists the webhooks whose contract matches one of the `patterns`, newest first, or just the webhook `only`. A webhook
/// that covers every contract matches only the pattern `*`.
pub async fn webhooks(
    database: &Database,
    only: Option<Uuid>,
    patterns: &[&str],
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<Webhook>> {
    let query = sqlx::query!(
        "SELECT webhook, disabled_at FROM webhooks
         WHERE id = coalesce($1, id) AND id < $2 AND coalesce(contract, '') LIKE ANY($4)
         ORDER BY id DESC
         LIMIT $3",
        only,
        before.unwrap_or(Uuid::max()),
        limit as i64,
        like(patterns) as _
    )
    .map(|row| (row.webhook, row.disabled_at));
    let rows = query.fetch_all(database).await?;
    rows.into_iter().map(|(webhook, disabled_at)| Ok(Webhook { disabled_at, ..from_bytes(&webhook)? })).collect()
}
