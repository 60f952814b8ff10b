//! Orders to keep data, whatever its age and whoever asks for its erasure.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::log::Attribution;
use crate::audit::{Event, Kind};
use crate::postgres::{Database, Result, Tx, from_bytes, to_bytes};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LegalHold {
    pub id: Uuid,
    #[schema(example = "trades")]
    pub contract: String,
    /// If null, all of the contract's that were submitted in the span, future ones too.
    pub validation: Option<Uuid>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    pub reason: String,
    pub placed_by: String,
    pub placed_at: DateTime<Utc>,
    pub lifted_by: Option<String>,
    pub lifted_at: Option<DateTime<Utc>>,
}

impl Database {
    /// Newest first; with `only`, just that one.
    pub async fn legal_holds(
        &self,
        (only, contracts): (Option<Uuid>, Option<&[String]>),
        before: Option<Uuid>,
        limit: usize,
    ) -> Result<Vec<LegalHold>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT record FROM legal_holds
             WHERE id = coalesce($1, id) AND ($2::text[] IS NULL OR contract = ANY($2)) AND id < $3
             ORDER BY id DESC
             LIMIT $4",
        );
        let query = query.bind(only).bind(contracts).bind(before.unwrap_or(Uuid::max())).bind(limit as i64);
        query.fetch_all(&self.pool).await?.iter().map(|record| from_bytes(record)).collect()
    }
}

impl Tx {
    /// Holds and deletions take turns from here on, so that none overtakes the other.
    pub async fn lock_deletions(&mut self) -> Result<()> {
        self.lock(&"deletions").await
    }

    pub async fn put_legal_hold(&mut self, hold: &LegalHold, attribution: Attribution<'_>) -> Result<()> {
        self.lock_deletions().await?;
        let query = sqlx::query(
            "INSERT INTO legal_holds (id, contract, validation_id, since, until, lifted, record)
             VALUES ($1, $2, $3, coalesce($4, '-infinity'::timestamptz), coalesce($5, 'infinity'::timestamptz), $6, $7)
             ON CONFLICT (id) DO UPDATE SET lifted = excluded.lifted, record = excluded.record",
        );
        let record = to_bytes(hold)?;
        let query = query.bind(hold.id).bind(&hold.contract).bind(hold.validation).bind(hold.since).bind(hold.until);
        query.bind(hold.lifted_at.is_some()).bind(&record).execute(&mut *self.0).await?;
        self.log(
            &Event::new(Kind::LegalHold, hold.id, attribution, hold)
                .of_contract(&hold.contract)
                .with_document("record", &record),
        )
        .await
    }

    /// Those of `validations` that are under a hold, each with the hold.
    pub async fn legally_held(&mut self, validations: &[Uuid]) -> Result<Vec<(Uuid, Uuid)>> {
        let query = sqlx::query_as("SELECT validation_id, hold_id FROM legally_held WHERE validation_id = ANY($1)");
        Ok(query.bind(validations).fetch_all(&mut *self.0).await?)
    }
}
