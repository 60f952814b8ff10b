//! Stores the status of versions, subscriptions, and the events that record changes to either.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::versions::lifecycle::Standing;
use sqlx::PgExecutor;
use utoipa::ToSchema;

use super::contracts::ContractLock;
use crate::audit::{self, Attribution};
use crate::postgres::{Database, Result, from_bytes, to_bytes};

/// A consumer's statement that it depends on a major version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Subscription {
    #[schema(example = "risk")]
    pub consumer: String,
    #[schema(example = "1")]
    pub line: String,
    #[schema(example = "risk-oncall@example.org")]
    pub contact: Option<String>,
    pub subscribed_by: String,
    pub subscribed_at: DateTime<Utc>,
    /// When it agreed that the major version may be retired before its sunset.
    pub agreed_at: Option<DateTime<Utc>>,
    pub agreed_by: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = LifecycleAction)]
pub enum Action {
    Registered,
    ShadowChanged,
    Activated,
    Deprecated,
    Retired,
    Subscribed,
    Unsubscribed,
    Agreed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = LifecycleEvent)]
pub struct Event {
    pub action: Action,
    pub at: DateTime<Utc>,
    #[schema(example = "admin")]
    pub by: String,
    #[schema(example = "1")]
    pub line: String,
    pub versions: Vec<String>,
    pub consumer: Option<String>,
    pub sunset: Option<DateTime<Utc>>,
    pub reason: Option<String>,
    /// What stood against it, and was overridden by an administrator.
    pub overrode: Vec<String>,
}

impl Event {
    pub fn at(at: DateTime<Utc>, action: Action, by: &str, line: String) -> Self {
        let by = by.to_owned();
        Self {
            action,
            at,
            by,
            line,
            versions: Vec::new(),
            consumer: None,
            sunset: None,
            reason: None,
            overrode: Vec::new(),
        }
    }
}

async fn subscriptions_of(executor: impl PgExecutor<'_>, name: &str) -> Result<Vec<Subscription>> {
    let query = sqlx::query_scalar!(
        "SELECT s.subscription
         FROM subscriptions s
         JOIN contracts c ON c.id = s.contract_id
         WHERE c.name = $1
         ORDER BY s.line, s.consumer",
        name
    );
    query.fetch_all(executor).await?.iter().map(|bytes| from_bytes(bytes)).collect()
}

pub async fn subscriptions(database: &Database, name: &str) -> Result<Vec<Subscription>> {
    subscriptions_of(database, name).await
}

/// Lists a contract's lifecycle events with their ids, newest first.
pub async fn lifecycle_events(
    database: &Database,
    name: &str,
    before: Option<i64>,
    limit: usize,
) -> Result<Vec<(i64, Event)>> {
    let query = sqlx::query!(
        "SELECT e.id, e.event
         FROM lifecycle_events e
         JOIN contracts c ON c.id = e.contract_id
         WHERE c.name = $1 AND e.id < $2
         ORDER BY e.id DESC
         LIMIT $3",
        name,
        before.unwrap_or(i64::MAX),
        limit as i64
    )
    .map(|row| (row.id, row.event));
    let rows = query.fetch_all(database).await?;
    rows.into_iter().map(|(id, event)| Ok((id, from_bytes(&event)?))).collect()
}

impl ContractLock {
    pub async fn subscribers(&mut self, line: &str) -> Result<Vec<Subscription>> {
        let all = subscriptions_of(&mut *self.tx, &self.name).await?;
        Ok(all.into_iter().filter(|subscription| subscription.line == line).collect())
    }

    pub async fn set_standing(&mut self, version_id: i64, standing: Standing) -> Result<()> {
        sqlx::query!(
            "INSERT INTO version_standings (version_id, status, shadow, activated_at, deprecated_at, sunset)
             VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (version_id) DO UPDATE
             SET status = $2, shadow = $3, activated_at = $4, deprecated_at = $5, sunset = $6",
            version_id,
            standing.status.to_string(),
            standing.shadow,
            standing.activated_at,
            standing.deprecated_at,
            standing.sunset
        )
        .execute(&mut *self.tx)
        .await?;
        Ok(())
    }

    pub async fn put_subscription(&mut self, subscription: &Subscription) -> Result<()> {
        let query = sqlx::query!(
            "INSERT INTO subscriptions (contract_id, line, consumer, subscription) VALUES ($1, $2, $3, $4)
             ON CONFLICT (contract_id, line, consumer) DO UPDATE SET subscription = $4",
            self.contract_id,
            subscription.line,
            subscription.consumer,
            to_bytes(subscription)?
        );

        query.execute(&mut *self.tx).await?;
        Ok(())
    }

    pub async fn delete_subscription(&mut self, subscription: &Subscription) -> Result<()> {
        let query = sqlx::query!(
            "DELETE FROM subscriptions WHERE contract_id = $1 AND line = $2 AND consumer = $3",
            self.contract_id,
            subscription.line,
            subscription.consumer
        );

        query.execute(&mut *self.tx).await?;
        Ok(())
    }

    /// Records `event` and commits, so that no change under the lock takes effect without its event.
    pub async fn commit(mut self, event: &Event) -> Result<()> {
        let record = to_bytes(event)?;
        let query = sqlx::query_scalar!(
            "INSERT INTO lifecycle_events (contract_id, event) VALUES ($1, $2) RETURNING id",
            self.contract_id,
            record
        );
        let id: i64 = query.fetch_one(&mut *self.tx).await?;
        // `add_version` has already written the audit entry of a registration.
        if event.action != Action::Registered {
            let logged =
                audit::Event::new(audit::Kind::Lifecycle, id, Attribution { at: event.at, by: &event.by }, event);
            audit::log(&mut self.tx, &logged.of_contract(&self.name).with_document("record", &record)).await?;
        }
        Ok(self.tx.commit().await?)
    }
}
