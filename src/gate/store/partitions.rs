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
use crate::postgres::{self, Connection, Database, Result, column, from_bytes, to_bytes};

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
        r#"SELECT wanted.partition AS "partition!", d.delivery AS "delivery!", ARRAY(
               SELECT decision FROM decisions
               WHERE validation_id = d.validation_id AND decided_at <= coalesce($5::timestamptz, 'infinity')
               ORDER BY id
           ) AS "decisions!"
           -- The subquery hides the array's length, so that PostgreSQL reuses one plan.
           FROM unnest((SELECT $4::text[])) AS wanted (partition), partition_deliveries($1, $2, $3, wanted.partition) AS d
           WHERE ended_at <= coalesce($5::timestamptz, 'infinity')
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

/// Returns the deliveries of each partition, in the order of `keys`. Those must be distinct, and of one feed.
async fn deliveries_of(executor: impl PgExecutor<'_>, keys: &[PartitionKey]) -> Result<Vec<Vec<Delivery>>> {
    let names: Vec<_> = keys.iter().map(|key| key.partition.as_str()).collect();
    let mut deliveries = deliveries_by_partition(executor, &keys[0].feed(), &names, None).await?;
    Ok(names.into_iter().map(|name| deliveries.remove(name).unwrap_or_default()).collect())
}

/// Returns a partition as its ended deliveries leave it, so it is never pending.
pub async fn partition(database: &Database, key: &PartitionKey) -> Result<Partition> {
    Ok(Partition::of(key.clone(), deliveries_of(database, std::slice::from_ref(key)).await?.remove(0)))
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

/// Locks partitions of one feed until the transaction ends, and returns the deliveries of each, newest first.
pub async fn lock_partitions(tx: &mut Connection, keys: &[PartitionKey]) -> Result<Vec<Vec<Delivery>>> {
    postgres::lock_all(tx, keys).await?;
    deliveries_of(&mut *tx, keys).await
}

/// Adds each delivery to the partition at the same place in `keys`, which must be of one feed.
pub async fn add_deliveries(tx: &mut Connection, keys: &[PartitionKey], deliveries: &[&Delivery]) -> Result<()> {
    sqlx::query!(
        "INSERT INTO deliveries
             (contract, dataset, line, partition, validation_id, submitted_at, ended_at, accepted, delivery)
         SELECT $1, $2, $3, *
         FROM unnest($4::text[], $5::uuid[], $6::timestamptz[], $7::timestamptz[], $8::boolean[], $9::bytea[])",
        keys[0].contract,
        keys[0].dataset,
        keys[0].line,
        column(keys, |key| key.partition.as_str()) as _,
        column(deliveries, |delivery| delivery.validation) as _,
        column(deliveries, |delivery| delivery.submitted_at) as _,
        column(deliveries, |delivery| delivery.finished_at) as _,
        column(deliveries, |delivery| delivery.passed_in_full()) as _,
        deliveries.iter().map(to_bytes).collect::<Result<Vec<_>>>()? as _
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

/// Recomputes the open holds of partitions of one feed, after deliveries or decisions were added. The caller must hold
/// the partitions' locks.
pub async fn refresh_holds(tx: &mut Connection, keys: &[PartitionKey]) -> Result<Vec<Partition>> {
    let deliveries = deliveries_of(&mut *tx, keys).await?;
    let all: Vec<_> = deliveries.iter().flatten().map(|delivery| delivery.validation).collect();
    let partitions: Vec<_> = keys.iter().zip(deliveries).map(|(key, own)| Partition::of(key.clone(), own)).collect();

    let query = sqlx::query!(
        "WITH closed AS (
             DELETE FROM open_holds WHERE validation_id = ANY($1) AND validation_id <> ALL($2)
         )
         INSERT INTO open_holds SELECT unnest($2::uuid[]) ON CONFLICT DO NOTHING",
        &all,
        &partitions.iter().filter_map(Partition::open_hold).collect::<Vec<_>>()
    );
    query.execute(&mut *tx).await?;
    Ok(partitions)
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
