//! The deliveries that were taken back, and the validations that may have relied on them.

use chrono::{DateTime, Utc};
use sluice_contract::report::Summary;
use sluice_contract::report::state::Pinned;
use uuid::Uuid;

use crate::postgres::{self, Connection, Database, Result, from_bytes};

/// One lock serves all contracts, since a delivery may be another contract's reference. Recalls are rare.
const LOCK: &str = "recalls";

/// Returns how many of the contract's deliveries have been recalled, earlier than `before` if that is given.
pub async fn recall_count(database: &Database, contract: &str, before: Option<DateTime<Utc>>) -> Result<i64> {
    let query = sqlx::query_scalar!(
        r#"SELECT coalesce(max(number), 0) AS "count!" FROM recalls
           WHERE contract = $1 AND recalled_at < coalesce($2::timestamptz, 'infinity')"#,
        contract,
        before
    );
    Ok(query.fetch_one(database).await?)
}

pub async fn add_recall(tx: &mut Connection, contract: &str, validation: Uuid, at: DateTime<Utc>) -> Result<()> {
    postgres::lock(tx, &LOCK).await?;
    let query = sqlx::query!(
        "INSERT INTO recalls (validation_id, contract, number, recalled_at)
         SELECT $1, $2, coalesce(max(number), 0) + 1, $3 FROM recalls WHERE contract = $2",
        validation,
        contract,
        at
    );
    query.execute(tx).await?;
    Ok(())
}

/// Whether the contract has had a recall since `pinned` was taken, or one of its references was recalled. No recall can
/// follow until the transaction ends.
pub async fn has_recall_since(tx: &mut Connection, contract: &str, pinned: &Pinned) -> Result<bool> {
    postgres::lock_shared(tx, &LOCK).await?;
    let references: Vec<_> = pinned.references.iter().filter_map(|pin| pin.validation).collect();
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM recalls WHERE contract = $1 AND number > $2 OR validation_id = ANY($3)) AS "exists!""#,
        contract,
        pinned.recalls.cast_signed(),
        &references
    );
    Ok(query.fetch_one(tx).await?)
}

/// Returns a delivery's position in its feed's history, and when it was accepted.
pub async fn acceptance_of(database: &Database, validation: Uuid) -> Result<Option<(i64, DateTime<Utc>)>> {
    let query = sqlx::query!("SELECT place, accepted_at FROM acceptances WHERE validation_id = $1", validation);
    Ok(query.map(|row| (row.place, row.accepted_at)).fetch_optional(database).await?)
}

/// Returns the position and id of the contract's deliveries that were accepted after `recalled`, in order.
/// There are none unless `recalled` stored values.
pub async fn accepted_after_values_of(database: &Database, recalled: Uuid) -> Result<Vec<(i64, Uuid)>> {
    let query = sqlx::query!(
        "SELECT later.place, later.validation_id
         FROM acceptances own
         JOIN acceptances later ON later.contract = own.contract AND later.accepted_at >= own.accepted_at
         WHERE own.validation_id = $1
           AND EXISTS (SELECT FROM remembered_files WHERE validation_id = $1)
           AND NOT EXISTS (SELECT FROM recalls WHERE validation_id = later.validation_id)
         ORDER BY later.accepted_at, later.place",
        recalled
    );
    Ok(query.map(|row| (row.place, row.validation_id)).fetch_all(database).await?)
}

/// Returns the next page of the validations since a time that have `delivery` as a reference, or saw any history of
/// its contract.
pub async fn validations_with_state(
    database: &Database,
    delivery: &Summary,
    (since, after): (DateTime<Utc>, Uuid),
) -> Result<Vec<Summary>> {
    let query = sqlx::query_scalar!(
        r#"SELECT summary AS "summary!" FROM (
               SELECT id, submitted_at, summary FROM validations
               WHERE position('"validation":"' IN summary) > 0 AND position($1 IN summary) > 0 AND NOT shadow
               UNION
               SELECT id, submitted_at, summary FROM validations
               WHERE contract = $2 AND outcome IN ('passed', 'degraded', 'failed')
                 AND position('"pinned":{' IN summary) > 0
           ) AS candidates
           WHERE submitted_at >= $3 AND (submitted_at, id) > ($3, $4)
           ORDER BY submitted_at, id
           LIMIT 1000"#,
        delivery.id.to_string().into_bytes(),
        delivery.contract.name,
        since,
        after
    );
    query.fetch_all(database).await?.iter().map(|summary| from_bytes(summary)).collect()
}
