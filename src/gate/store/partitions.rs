//! Stores deliveries, decisions and open holds.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use sluice_contract::model::versions::version;
use sluice_contract::report::Summary;
use sluice_contract::report::partition::{Action, Decision, Delivery, Partition, PartitionKey};
use sluice_contract::report::state::Feed;
use sqlx::PgExecutor;
use uuid::Uuid;

use crate::audit::{self, Attribution, Event, Kind};
use crate::postgres::{self, Connection, Database, Result, from_bytes, to_bytes};

/// Parses a stored delivery and the decisions on it.
pub fn parse_delivery((delivery, decisions): (Vec<u8>, Vec<Vec<u8>>)) -> Result<Delivery> {
    Ok(Delivery {
        decisions: decisions.iter().map(|decision| from_bytes(decision)).collect::<Result<_>>()?,
        ..from_bytes(&delivery)?
    })
}

/// Returns the deliveries of each of the partitions `names`, newest first, as they were at the time `at` if it is given.
pub async fn deliveries_by_partition(
    executor: impl PgExecutor<'_>,
    feed: &Feed,
    names: &[&str],
    at: Option<DateTime<Utc>>,
) -> Result<HashMap<String, Vec<Delivery>>> {
    let query = sqlx::query!(
        r#"SELECT wanted.partition AS "partition!", d.delivery, ARRAY(
               SELECT decision FROM decisions
               WHERE validation_id = d.validation_id AND decided_at <= coalesce($5::timestamptz, 'infinity')
               ORDER BY id
           ) AS "decisions!"
           -- The subquery hides the array's length, so that PostgreSQL reuses one plan.
           FROM unnest((SELECT $4::text[])) AS wanted (partition), LATERAL (
               SELECT validation_id, submitted_at, delivery FROM deliveries
               WHERE (contract, dataset, line, partition) = ($1, $2, $3, wanted.partition)
                 AND ended_at <= coalesce($5::timestamptz, 'infinity')
               OFFSET 0
           ) AS d
           ORDER BY d.submitted_at DESC, d.validation_id DESC"#,
        feed.contract,
        feed.dataset,
        feed.line,
        names as _,
        at
    );
    let mut deliveries = HashMap::<_, Vec<_>>::new();
    for row in query.fetch_all(executor).await? {
        deliveries.entry(row.partition).or_default().push(parse_delivery((row.delivery, row.decisions))?);
    }
    Ok(deliveries)
}

async fn deliveries_of(executor: impl PgExecutor<'_>, key: &PartitionKey) -> Result<Vec<Delivery>> {
    let mut deliveries = deliveries_by_partition(executor, &key.feed(), &[&key.partition], None).await?;
    Ok(deliveries.remove(&key.partition).unwrap_or_default())
}

/// Returns a partition as its ended deliveries leave it, so it is never pending.
pub async fn partition(database: &Database, key: &PartitionKey) -> Result<Partition> {
    Ok(Partition::of(key.clone(), deliveries_of(database, key).await?))
}

/// Returns the validations of the partitions `names` that are queued or running, or were at the time `at`. They may
/// belong to any major version.
pub async fn in_progress_deliveries(
    database: &Database,
    feed: &Feed,
    names: &[&str],
    at: Option<DateTime<Utc>>,
) -> Result<Vec<Summary>> {
    let query = sqlx::query_scalar!(
        "SELECT summary FROM validations
         WHERE submitted_at <= coalesce($5::timestamptz, 'infinity')
           AND id IN (
               SELECT id FROM validations
               WHERE partition = ANY($4) AND outcome IN ('queued', 'running') AND (contract, dataset) = ($1, $2)
               UNION ALL
               SELECT validation_id FROM deliveries
               WHERE (contract, dataset, line) = ($1, $2, $3) AND partition = ANY($4) AND ended_at > $5
           )",
        feed.contract,
        feed.dataset,
        feed.line,
        names as _,
        at
    );
    query.fetch_all(database).await?.iter().map(|row| from_bytes(row)).collect()
}

/// Returns when each of the contract's partitions `names` was first submitted to each dataset and major version.
pub async fn first_submissions(
    database: &Database,
    contract: &str,
    names: &[&str],
) -> Result<BTreeMap<PartitionKey, DateTime<Utc>>> {
    let query = sqlx::query!(
        r#"SELECT dataset, version, partition AS "partition!", min(submitted_at) AS "first!" FROM validations
           WHERE partition = ANY($2) AND contract = $1 AND NOT shadow
           GROUP BY dataset, version, partition
           ORDER BY min(submitted_at) DESC"#,
        contract,
        names as _
    );
    // The rows are newest first, so the earliest time of each major version overwrites the others.
    let mut first_times = BTreeMap::new();
    for row in query.fetch_all(database).await? {
        let (contract, line) = (contract.to_owned(), version::line_of(&row.version));
        first_times.insert(PartitionKey { contract, dataset: row.dataset, line, partition: row.partition }, row.first);
    }
    Ok(first_times)
}

/// Returns the name of each of the feed's partitions that has a delivery, with the time of its first one. It may also
/// return names that only a queued or running validation of the same dataset has.
pub async fn partition_names(database: &Database, feed: &Feed) -> Result<Vec<(String, DateTime<Utc>)>> {
    let query = sqlx::query!(
        r#"SELECT partition AS "name!", min(submitted_at) AS "first!"
           FROM (
               SELECT partition, submitted_at FROM deliveries WHERE (contract, dataset, line) = ($1, $2, $3)
               UNION ALL
               SELECT partition, submitted_at FROM validations
               WHERE contract = $1 AND outcome IN ('queued', 'running') AND dataset = $2 AND partition IS NOT NULL
           ) AS submissions
           GROUP BY partition"#,
        feed.contract,
        feed.dataset,
        feed.line
    )
    .map(|row| (row.name, row.first));
    Ok(query.fetch_all(database).await?)
}

pub async fn decisions(database: &Database, validation: Uuid) -> Result<Vec<Decision>> {
    let query = sqlx::query_scalar!("SELECT decision FROM decisions WHERE validation_id = $1 ORDER BY id", validation);
    query.fetch_all(database).await?.iter().map(|decision| from_bytes(decision)).collect()
}

/// Locks the partition until the transaction ends, and returns its deliveries, newest first.
pub async fn lock_partition(tx: &mut Connection, key: &PartitionKey) -> Result<Vec<Delivery>> {
    postgres::lock(tx, key).await?;
    deliveries_of(&mut *tx, key).await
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
    let deliveries = deliveries_of(&mut *tx, key).await?;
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
