//! Stores the messages to webhooks. The table is both the outbox and the record of the attempts to send them.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::alerts::client::{Address, SendOutcome};
use crate::postgres::{Connection, Database, Result, from_bytes, from_name, to_bytes};
use crate::queue;
use crate::queue::job::{Attempt, JobKind, Lease};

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

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = WebhookAlertAttempts)]
pub struct MessageRecord {
    /// Its `webhook-id`, in every attempt.
    pub id: Uuid,
    #[schema(example = "partition.held")]
    pub event: String,

    pub validation: Option<Uuid>,
    pub created_at: DateTime<Utc>,
    pub attempts: i32,
    pub last_attempt_at: Option<DateTime<Utc>>,
    /// The receiver's HTTP status.
    pub last_status: Option<i32>,
    pub last_error: Option<String>,
    pub next_attempt_at: Option<DateTime<Utc>>,
}

/// The data that one attempt to send a message needs.
pub struct OutgoingMessage {
    pub webhook: Uuid,
    pub attempt: i32,
    pub address: Address,
    pub body: Vec<u8>,
}

/// Stores a message and its job. `masked` is the body without cell values. Does nothing if the webhook has just been
/// deleted.
pub async fn add_message(
    tx: &mut Connection,
    webhook: Uuid,
    event: &str,
    validation: Option<Uuid>,
    body: &Value,
    masked: &Value,
) -> Result<()> {
    let (id, masked) = (Uuid::now_v7(), (masked != body).then(|| to_bytes(masked)).transpose()?);
    let added = sqlx::query!(
        "INSERT INTO webhook_messages (id, webhook_id, event, validation_id, body, discreet_body)
         SELECT $1, id, $3, $4, $5, $6 FROM webhooks WHERE id = $2 FOR KEY SHARE",
        id,
        webhook,
        event,
        validation,
        to_bytes(body)?,
        masked
    )
    .execute(&mut *tx)
    .await?;
    if added.rows_affected() == 1 {
        queue::store::enqueue(tx, JobKind::WebhookMessage, id, &webhook.to_string()).await?;
    }
    Ok(())
}

/// Lists a webhook's messages, newest first, or just the message `only`. Bodies are masked unless `shows_values`.
pub async fn messages(
    database: &Database,
    webhook: Uuid,
    shows_values: bool,
    only: Option<Uuid>,
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<Message>> {
    let rows = sqlx::query!(
        r#"SELECT m.*, j.available_at AS "next_attempt_at?"
       FROM webhook_messages m LEFT JOIN jobs j USING (id)
       WHERE webhook_id = $1 AND id = coalesce($2, id) AND id < $3
       ORDER BY id DESC
       LIMIT $4"#,
        webhook,
        only,
        before.unwrap_or(Uuid::max()),
        limit as i64
    )
    .fetch_all(database)
    .await?;
    let mut messages = Vec::new();
    for row in rows {
        let record = MessageRecord {
            id: row.id,
            event: row.event,
            validation: row.validation_id,
            created_at: row.created_at,
            attempts: row.attempts,
            last_attempt_at: row.last_attempt_at,
            last_status: row.last_status,
            last_error: row.last_error,
            next_attempt_at: row.next_attempt_at,
        };
        let body = row.discreet_body.filter(|_| !shows_values).unwrap_or(row.body);
        messages.push(Message { record, state: from_name(&row.state)?, body: from_bytes(&body)? });
    }
    Ok(messages)
}

/// Holds back all of a webhook's messages, including those that are added meanwhile.
pub async fn pause_webhook(database: &Database, webhook: Uuid, pause: Duration) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE webhooks SET paused_until = now() + make_interval(secs => $2) WHERE id = $1",
        webhook,
        pause.as_secs_f64()
    );
    query.execute(database).await?;
    Ok(())
}

/// Returns how much longer a message's webhook is paused, if it is.
pub async fn remaining_pause(database: &Database, message: Uuid) -> Result<Option<Duration>> {
    let query = sqlx::query_scalar!(
        r#"SELECT extract(epoch FROM paused_until - now())::float8 AS "seconds!"
           FROM webhook_messages m JOIN webhooks w ON w.id = m.webhook_id
           WHERE m.id = $1 AND paused_until > now()"#,
        message
    );
    Ok(query.fetch_optional(database).await?.map(Duration::from_secs_f64))
}

/// Counts an attempt to send a message, and loads the message. Returns None if it is no longer pending.
pub async fn start_attempt(database: &Database, id: Uuid) -> Result<Option<OutgoingMessage>> {
    let row = sqlx::query!(
        "UPDATE webhook_messages m SET attempts = attempts + 1, last_attempt_at = now()
     FROM webhooks w
     WHERE m.id = $1 AND m.state = 'pending' AND w.id = m.webhook_id
     RETURNING m.webhook_id, m.attempts, w.address, m.body",
        id
    )
    .fetch_optional(database)
    .await?;
    row.map(|row| {
        Ok(OutgoingMessage {
            webhook: row.webhook_id,
            attempt: row.attempts,
            address: from_bytes(&row.address)?,
            body: row.body,
        })
    })
    .transpose()
}

/// Stores the outcome of an attempt, unless the lease was lost. A failed attempt without a `retry_in` is the last one.
pub async fn record_attempt(
    database: &Database,
    lease: Lease,
    outcome: &SendOutcome,
    retry_in: Option<Duration>,
) -> Result<()> {
    let mut tx = database.begin().await?;
    if !queue::store::lock(&mut tx, lease).await? {
        return Ok(());
    }
    let state = match (&outcome.error, retry_in) {
        (Some(_), Some(delay)) => {
            queue::store::release(&mut *tx, lease, delay, Attempt::Counted).await.map(|_| "pending")?
        }
        (Some(_), None) => queue::store::remove(&mut tx, lease.id).await.map(|()| "failed")?,
        (None, _) => queue::store::remove(&mut tx, lease.id).await.map(|()| "delivered")?,
    };
    sqlx::query!(
        "UPDATE webhook_messages SET state = $2, last_status = $3, last_error = $4 WHERE id = $1",
        lease.id,
        state,
        outcome.status.map(i32::from),
        outcome.error
    )
    .execute(&mut *tx)
    .await?;
    Ok(tx.commit().await?)
}

/// Disables a webhook, and fails its pending messages.
pub async fn disable_webhook(database: &Database, webhook: Uuid) -> Result<()> {
    let mut tx = database.begin().await?;
    queue::store::remove_group(&mut tx, JobKind::WebhookMessage, &webhook.to_string()).await?;
    sqlx::query!(
        "WITH disabled AS (
             UPDATE webhooks SET disabled_at = now() WHERE id = $1
         )
         UPDATE webhook_messages
         SET state = 'failed',  last_error = 'the webhook is disabled'
         WHERE webhook_id = $1 AND state = 'pending'",
        webhook
    )
    .execute(&mut *tx)
    .await?;
    Ok(tx.commit().await?)
}

/// Queues a message to be sent at once, whatever its state, and enables its webhook again.
pub async fn resend_message(database: &Database, webhook: Uuid, id: Uuid) -> Result<()> {
    let mut tx = database.begin().await?;
    // The job comes first, since a worker that ends an attempt takes its locks in the same order.
    queue::store::enqueue(&mut tx, JobKind::WebhookMessage, id, &webhook.to_string()).await?;
    let resent = sqlx::query!(
        "WITH message AS (
             UPDATE webhook_messages SET state = 'pending'
             WHERE webhook_id = $1 AND id = $2
             RETURNING webhook_id
         )
         UPDATE webhooks SET disabled_at = NULL, paused_until = NULL FROM message WHERE id = message.webhook_id",
        webhook,
        id
    )
    .execute(&mut *tx)
    .await?;
    if resent.rows_affected() == 1 {
        tx.commit().await?;
    }
    Ok(())
}

/// Deletes the messages older than `age`, except pending ones and those about a retained validation.
pub async fn delete_old_messages(database: &Database, age: Duration) -> Result<()> {
    sqlx::query!(
        "DELETE FROM webhook_messages m
         WHERE state <> 'pending' AND created_at < now() - make_interval(secs => $1)
           AND NOT EXISTS (SELECT FROM retained r WHERE r.validation_id = m.validation_id)",
        age.as_secs_f64()
    )
    .execute(database)
    .await?;
    Ok(())
}
