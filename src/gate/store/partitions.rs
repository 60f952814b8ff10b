//! Stores deliveries, decisions and open holds.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::versions::version;
use sluice_contract::report::Summary;
use sluice_contract::report::partition::{Action, Decision, Delivery, Partition, PartitionKey};
use sqlx::PgExecutor;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::audit::{self, Attribution, Event, Kind};
use crate::postgres::{self, Connection, Database, Result, from_bytes, to_bytes};

/// A delivery that holds its partition and waits for a decision.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    #[serde(flatten)]
    pub key: PartitionKey,
    #[serde(flatten)]
    pub delivery: Delivery,
}

/// Parses a stored delivery and the decisions on it.
pub fn parse_delivery((delivery, decisions): (Vec<u8>, Vec<Vec<u8>>)) -> Result<Delivery> {
    Ok(Delivery {
        decisions: decisions.iter().map(|decision| from_bytes(decision)).collect::<Result<_>>()?,
        ..from_bytes(&delivery)?
    })
}

/// Returns a partition's deliveries, newest first, as they were at the time `at` if it is given.
async fn deliveries_of(
    executor: impl PgExecutor<'_>,
    key: &PartitionKey,
    at: Option<DateTime<Utc>>,
) -> Result<Vec<Delivery>> {
    let query = sqlx::query!(
        r#"SELECT delivery, ARRAY(
               SELECT decision FROM decisions
               WHERE validation_id = d.validation_id AND decided_at <= coalesce($5::timestamptz, 'infinity')
               ORDER BY id
           ) AS "decisions!"
           FROM deliveries d
           WHERE (contract, dataset, line, partition) = ($1, $2, $3, $4) AND ended_at <= coalesce($5::timestamptz, 'infinity')
           ORDER BY submitted_at DESC, validation_id DESC"#,
        key.contract,
        key.dataset,
        key.line,
        key.partition,
        at
    )
    .map(|row| (row.delivery, row.decisions));

    query.fetch_all(executor).await?.into_iter().map(parse_delivery).collect()
}

pub async fn partition(database: &Database, key: &PartitionKey, at: Option<DateTime<Utc>>) -> Result<Partition> {
    Ok(Partition::of(key.clone(), deliveries_of(database, key, at).await?))
}

/// Returns the submission time and id of each of the partition's validations that is queued or running, or was at the
/// time `at`.
pub async fn in_progress_deliveries(
    database: &Database,
    key: &PartitionKey,
    at: Option<DateTime<Utc>>,
) -> Result<Vec<(DateTime<Utc>, Uuid)>> {
    let query = sqlx::query_scalar!(
        "SELECT summary FROM validations
         WHERE submitted_at <= coalesce($5::timestamptz, 'infinity')
           AND id IN (
               SELECT id FROM validations
               WHERE partition = $4 AND outcome IN ('queued', 'running') AND (contract, dataset) = ($1, $2)
               UNION ALL
               SELECT validation_id FROM deliveries
               WHERE (contract, dataset, line, partition) = ($1, $2, $3, $4) AND ended_at > $5
           )",
        key.contract,
        key.dataset,
        key.line,
        key.partition,
        at
    );

    let summaries =
        query.fetch_all(database).await?.iter().map(|row| from_bytes(row)).collect::<Result<Vec<Summary>>>()?;
    let own = summaries.into_iter().filter(|summary| PartitionKey::of(summary).as_ref() == Some(key));
    Ok(own.map(|summary| (summary.submitted_at, summary.id)).collect())
}

/// Returns when a partition of this name was first submitted to each dataset and major version of the contract.
pub async fn first_submissions(
    database: &Database,
    key: &PartitionKey,
) -> Result<HashMap<(String, String), DateTime<Utc>>> {
    let query = sqlx::query!(
        r#"SELECT dataset, version, min(submitted_at) AS "first!" FROM validations
           WHERE partition = $2 AND contract = $1 AND NOT shadow
           GROUP BY dataset, version
           ORDER BY min(submitted_at) DESC"#,
        key.contract,
        key.partition
    )
    .map(|row| (row.dataset, row.version, row.first));
    let rows = query.fetch_all(database).await?;
    // The rows are newest first, so the earliest time of each major version overwrites the others.
    Ok(rows.into_iter().map(|(dataset, number, first)| ((dataset, version::line_of(&number)), first)).collect())
}

pub async fn decisions(database: &Database, validation: Uuid) -> Result<Vec<Decision>> {
    let query = sqlx::query_scalar!("SELECT decision FROM decisions WHERE validation_id = $1 ORDER BY id", validation);
    query.fetch_all(database).await?.iter().map(|decision| from_bytes(decision)).collect()
}

/// Lists the open holds of the `contracts`, or of all contracts if that is None, newest first.
pub async fn open_holds(
    database: &Database,
    contracts: Option<&[String]>,
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<Hold>> {
    let query = sqlx::query!(
        r#"SELECT contract, dataset, line, partition, delivery,
                  ARRAY(SELECT decision FROM decisions WHERE validation_id = d.validation_id ORDER BY id) AS "decisions!"
           FROM open_holds
           JOIN deliveries d USING (validation_id)
           WHERE ($1::text[] IS NULL OR contract = ANY($1)) AND validation_id < $2
           ORDER BY validation_id DESC
           LIMIT $3"#,
        contracts as _,
        before.unwrap_or(Uuid::max()),
        limit as i64
    )
    .map(|row| (row.contract, row.dataset, row.line, row.partition, row.delivery, row.decisions));
    let rows = query.fetch_all(database).await?;
    let hold = |(contract, dataset, line, partition, delivery, decisions)| {
        Ok(Hold {
            key: PartitionKey { contract, dataset, line, partition },
            delivery: parse_delivery((delivery, decisions))?,
        })
    };
    rows.into_iter().map(hold).collect()
}

/// Locks the partition until the transaction ends, and returns its deliveries, newest first.
pub async fn lock_partition(tx: &mut Connection, key: &PartitionKey) -> Result<Vec<Delivery>> {
    postgres::lock(tx, key).await?;
    deliveries_of(&mut *tx, key, None).await
}

pub async fn add_delivery(tx: &mut Connection, key: &PartitionKey, delivery: &Delivery) -> Result<()> {
    sqlx::query!(
        "INSERT INTO deliveries
             (validation_id, contract, dataset, line, partition, submitted_at, ended_at, accepted, delivery)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        delivery.validation,
        key.contract,
        key.dataset,
        key.line,
        key.partition,
        delivery.submitted_at,
        delivery.finished_at,
        delivery.passed_in_full(),
        to_bytes(delivery)?
    )
    .execute(&mut *tx)
    .await?;
    Ok(())
}

pub async fn add_decision(tx: &mut Connection, contract: &str, decision: &Decision) -> Result<()> {
    let record = to_bytes(decision)?;
    let query = sqlx::query_scalar!(
        "INSERT INTO decisions (validation_id, decided_at, releases, false_alarm, decision)
         VALUES ($1, $2, $3, $4, $5)
         RETURNING id",
        decision.validation,
        decision.decided_at,
        decision.effective && decision.action == Action::Release,
        decision.false_alarm,
        record
    );
    let id: i64 = query.fetch_one(&mut *tx).await?;
    let event =
        Event::new(Kind::Decision, id, Attribution { at: decision.decided_at, by: &decision.decided_by }, decision);
    audit::log(tx, &event.of_contract(contract).with_document("record", &record)).await
}

/// Recomputes the partition's open hold after a delivery or decision was added. The caller must hold the partition's
/// lock.
pub async fn refresh_holds(tx: &mut Connection, key: &PartitionKey) -> Result<Partition> {
    let deliveries = deliveries_of(&mut *tx, key, None).await?;
    let all: Vec<_> = deliveries.iter().map(|delivery| delivery.validation).collect();
    let partition = Partition::of(key.clone(), deliveries);

    let query = sqlx::query!(
        "WITH closed AS (
             DELETE FROM open_holds WHERE validation_id = ANY($1) AND validation_id IS DISTINCT FROM $2
         )
         INSERT INTO open_holds SELECT $2 WHERE $2 IS NOT NULL ON CONFLICT DO NOTHING",
        &all,
        partition.open_hold()
    );
    query.execute(&mut *tx).await?;
    Ok(partition)
}

/// Returns the summary of the feed's latest accepted delivery among those submitted before the validation `of`, or else
/// of its last batch that passed before it.
pub async fn last_good(tx: &mut Connection, of: &Summary, line: &str) -> Result<Option<Summary>> {
    let query = sqlx::query_scalar!(
        "SELECT summary FROM validations WHERE id = coalesce((
             SELECT validation_id FROM history($1, $2, $3, $5, $5)
             WHERE submitted_at < $4
             ORDER BY day DESC, dated_name DESC, submitted_at DESC
             LIMIT 1
         ), (
             SELECT id FROM validations
             WHERE contract = $1 AND outcome = 'passed' AND submitted_at < $4 AND dataset = $2 AND in_full
               AND NOT EXISTS (SELECT FROM recalls WHERE validation_id = id)
             ORDER BY submitted_at DESC
             LIMIT 1
         ))",
        of.contract.name,
        of.contract.dataset,
        line,
        of.submitted_at,
        i64::MAX
    );

    query.fetch_optional(&mut *tx).await?.map(|summary| from_bytes(&summary)).transpose()
}
