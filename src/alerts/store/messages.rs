//! The messages to webhooks: an outbox that is also the record of each attempt.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::FromRow;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::alerts::client::{Address, Receipt};
use crate::postgres::{Database, Result, Tx, from_bytes, from_name, to_bytes};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = WebhookAlertState)]
pub enum MessageState {
    Pending,
    Delivered,
    /// It ran out of attempts, or its receiver answered 410.
    Failed,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = WebhookAlert)]
pub struct Message {
    #[serde(flatten)]
    pub record: MessageRecord,
    pub state: MessageState,
    pub body: Value,
}

#[derive(Debug, Clone, FromRow, Serialize, ToSchema)]
#[schema(as = WebhookAlertAttempts)]
pub struct MessageRecord {
    /// Its `webhook-id`, in every attempt.
    pub id: Uuid,
    #[schema(example = "partition.held")]
    pub event: String,
    #[sqlx(rename = "validation_id")]
    pub validation: Option<Uuid>,
    pub created_at: DateTime<Utc>,
    pub attempts: i32,
    pub last_attempt_at: Option<DateTime<Utc>>,
    /// The receiver's HTTP status.
    pub last_status: Option<i32>,
    pub last_error: Option<String>,
    pub next_attempt_at: Option<DateTime<Utc>>,
}

#[derive(FromRow)]
struct MessageRow {
    #[sqlx(flatten)]
    record: MessageRecord,
    state: String,
    body: Vec<u8>,
    discreet_body: Option<Vec<u8>>,
}

pub struct ClaimedMessage {
    pub id: Uuid,
    pub webhook: Uuid,
    pub attempt: i32,
    pub address: Address,
    pub body: Vec<u8>,
}

impl Tx {
    /// `discreet` is the body without cell values. Does nothing if the webhook has just been deleted.
    pub async fn add_message(
        &mut self,
        webhook: Uuid,
        event: &str,
        validation: Option<Uuid>,
        [body, discreet]: [&Value; 2],
    ) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO webhook_messages (id, webhook_id, event, validation_id, body, discreet_body)
             SELECT $1, id, $3, $4, $5, $6 FROM webhooks WHERE id = $2 FOR KEY SHARE",
        );
        query
            .bind(Uuid::now_v7())
            .bind(webhook)
            .bind(event)
            .bind(validation)
            .bind(to_bytes(body)?)
            .bind((discreet != body).then(|| to_bytes(discreet)).transpose()?)
            .execute(&mut *self.0)
            .await?;
        Ok(())
    }
}

impl Database {
    /// Newest first; with `only`, just that one.
    pub async fn messages(
        &self,
        (webhook, shows_values): (Uuid, bool),
        only: Option<Uuid>,
        before: Option<Uuid>,
        limit: usize,
    ) -> Result<Vec<Message>> {
        let query = sqlx::query_as(
            "SELECT * FROM webhook_messages
             WHERE webhook_id = $1 AND id = coalesce($2, id) AND id < $3 ORDER BY id DESC LIMIT $4",
        );
        let rows = query
            .bind(webhook)
            .bind(only)
            .bind(before.unwrap_or(Uuid::max()))
            .bind(limit as i64)
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter()
            .map(|MessageRow { record, state, body, discreet_body }| {
                let body = discreet_body.filter(|_| !shows_values).unwrap_or(body);
                Ok(Message { record, state: from_name(&state)?, body: from_bytes(&body)? })
            })
            .collect()
    }

    /// The one that has been due longest, but for the `busy` webhooks'. The attempt counts from here.
    pub async fn claim_message(&self, busy: &[Uuid], lease: Duration) -> Result<Option<ClaimedMessage>> {
        let query = sqlx::query_as::<_, (Uuid, Uuid, i32, Vec<u8>, Vec<u8>)>(
            "WITH next AS (
                 SELECT id FROM webhook_messages
                 WHERE state = 'pending' AND next_attempt_at <= now() AND webhook_id <> ALL($1)
                 ORDER BY next_attempt_at, id
                 LIMIT 1
                 FOR UPDATE SKIP LOCKED
             )
             UPDATE webhook_messages m
             SET attempts = attempts + 1, last_attempt_at = now(), next_attempt_at = now() + make_interval(secs => $2)
             FROM next, webhooks w
             WHERE m.id = next.id AND w.id = m.webhook_id
             RETURNING m.id, w.id, m.attempts, w.address, m.body",
        );
        let row = query.bind(busy).bind(lease.as_secs_f64()).fetch_optional(&self.pool).await?;
        row.map(|(id, webhook, attempt, address, body)| {
            Ok(ClaimedMessage { id, webhook, attempt, address: from_bytes(&address)?, body })
        })
        .transpose()
    }

    /// A failed attempt without a `wait` was the last.
    pub async fn record_attempt(&self, id: Uuid, receipt: &Receipt, wait: Option<Duration>) -> Result<()> {
        let query = sqlx::query(
            "UPDATE webhook_messages
             SET state = CASE WHEN $3 IS NULL THEN 'delivered' WHEN $4 IS NULL THEN 'failed' ELSE 'pending' END,
                 next_attempt_at = CASE WHEN $3 IS NOT NULL THEN now() + make_interval(secs => $4) END,
                 last_status = $2, last_error = $3
             WHERE id = $1 AND state = 'pending'",
        );
        let query = query.bind(id).bind(receipt.status.map(i32::from)).bind(&receipt.error);
        query.bind(wait.map(|wait| wait.as_secs_f64())).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn disable_webhook(&self, webhook: Uuid) -> Result<()> {
        let query = sqlx::query(
            "WITH disabled AS (
                 UPDATE webhooks SET disabled_at = now() WHERE id = $1
             )
             UPDATE webhook_messages
             SET state = 'failed', next_attempt_at = NULL, last_error = 'the webhook is disabled'
             WHERE webhook_id = $1 AND state = 'pending'",
        );
        query.bind(webhook).execute(&self.pool).await?;
        Ok(())
    }

    /// Makes it due at once, whatever its state, and enables its webhook again.
    pub async fn resend_message(&self, webhook: Uuid, id: Uuid) -> Result<()> {
        let query = sqlx::query(
            "WITH message AS (
                 UPDATE webhook_messages SET state = 'pending', next_attempt_at = now()
                 WHERE webhook_id = $1 AND id = $2
                 RETURNING webhook_id
             )
             UPDATE webhooks SET disabled_at = NULL FROM message WHERE id = message.webhook_id",
        );
        query.bind(webhook).bind(id).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn forget_old_messages(&self, age: Duration) -> Result<()> {
        sqlx::query(
            "DELETE FROM webhook_messages m
             WHERE state <> 'pending' AND created_at < now() - make_interval(secs => $1)
               AND NOT EXISTS (SELECT FROM retained r WHERE r.validation_id = m.validation_id)",
        )
        .bind(age.as_secs_f64())
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
