//! Legal holds, which are orders to retain data regardless of its age and of erasure requests.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::audit::{self, Attribution, Event, Kind};
use crate::postgres::{self, Connection, Database, Result, from_bytes, to_bytes};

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

/// Returns a page of legal holds, newest first. If `only` is given, returns just that hold.
pub async fn legal_holds(
    database: &Database,
    only: Option<Uuid>,
    contracts: Option<&[String]>,
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<LegalHold>> {
    let query = sqlx::query_scalar!(
        "SELECT record FROM legal_holds
         WHERE id = coalesce($1, id) AND ($2::text[] IS NULL OR contract = ANY($2)) AND id < $3
         ORDER BY id DESC
         LIMIT $4",
        only,
        contracts as _,
        before.unwrap_or(Uuid::max()),
        limit as i64
    );

    query.fetch_all(database).await?.iter().map(|record| from_bytes(record)).collect()
}

/// Takes the lock that legal holds and deletions share until the transaction ends, so that they cannot race.
pub async fn lock_deletions(tx: &mut Connection) -> Result<()> {
    postgres::lock(tx, &"deletions").await
}

pub async fn put_legal_hold(tx: &mut Connection, hold: &LegalHold, attribution: Attribution<'_>) -> Result<()> {
    lock_deletions(tx).await?;
    let record = to_bytes(hold)?;
    let query = sqlx::query!(
        "INSERT INTO legal_holds (id, contract, validation_id, since, until, lifted, record)
         VALUES ($1, $2, $3, coalesce($4, '-infinity'::timestamptz), coalesce($5, 'infinity'::timestamptz), $6, $7)
         ON CONFLICT (id) DO UPDATE SET lifted = excluded.lifted, record = excluded.record",
        hold.id,
        hold.contract,
        hold.validation,
        hold.since,
        hold.until,
        hold.lifted_at.is_some(),
        record
    );

    query.execute(&mut *tx).await?;
    audit::log(
        tx,
        &Event::new(Kind::LegalHold, hold.id, attribution, hold)
            .of_contract(&hold.contract)
            .with_document("record", &record),
    )
    .await
}

/// Returns the `validations` that are under a legal hold, each with the hold's id.
pub async fn legally_held(tx: &mut Connection, validations: &[Uuid]) -> Result<Vec<(Uuid, Uuid)>> {
    let query = sqlx::query!(
        r#"SELECT validation_id AS "validation_id!", hold_id AS "hold_id!"
           FROM legally_held WHERE validation_id = ANY($1)"#,
        validations
    )
    .map(|row| (row.validation_id, row.hold_id));
    Ok(query.fetch_all(&mut *tx).await?)
}
