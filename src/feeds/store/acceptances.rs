//! Adds accepted deliveries to a feed's history, and finds how long that is.

use chrono::{DateTime, Utc};
use sluice_contract::model::Tz;
use sluice_contract::report::Summary;
use sluice_contract::report::state::{Feed, HistoryEntry, InheritedHistory, StateDelta};
use sqlx::PgExecutor;
use uuid::Uuid;

use crate::postgres::{self, Connection, Database, Result, column, from_bytes, to_bytes};

/// An accepted delivery. `place` is its position in the feed's history, counted from 1.
#[derive(Debug, Clone)]
pub struct Acceptance {
    pub place: i64,
    pub validation_id: Uuid,
    pub partition: String,
    pub accepted_at: DateTime<Utc>,
}

/// Returns the feed's last acceptance, among its first `length` and those accepted earlier than `before`, if given.
pub async fn last_acceptance(
    database: &Database,
    feed: &Feed,
    length: Option<u64>,
    before: Option<DateTime<Utc>>,
) -> Result<Option<Acceptance>> {
    let query = sqlx::query_as!(
        Acceptance,
        "SELECT place, validation_id, partition, accepted_at FROM acceptances
         WHERE (contract, dataset, line) = ($1, $2, $3) AND place <= $4 AND accepted_at < coalesce($5::timestamptz, 'infinity')
         ORDER BY place DESC
         LIMIT 1",
        feed.contract,
        feed.dataset,
        feed.line,
        length.map_or(i64::MAX, u64::cast_signed),
        before
    );
    Ok(query.fetch_optional(database).await?)
}

/// Returns how much history `feed` inherits from each of the `earlier` feeds. Both lists are newest first.
///
/// A feed passes on the deliveries submitted before `until` and before any newer feed's first accepted delivery.
pub async fn inherited_histories(
    database: &Database,
    feed: &Feed,
    earlier: &[Feed],
    until: DateTime<Utc>,
) -> Result<Vec<InheritedHistory>> {
    let (datasets, lines): (Vec<_>, Vec<_>) =
        [feed].into_iter().chain(earlier).map(|feed| (&*feed.dataset, &*feed.line)).unzip();
    let query = sqlx::query!(
        r#"WITH feeds AS (
               SELECT f.*, first.submitted_at AS began
               FROM unnest($2::text[], $3::text[]) WITH ORDINALITY AS f (dataset, line, age)
               LEFT JOIN acceptances first
                      ON (first.contract, first.dataset, first.line, first.place) = ($1, f.dataset, f.line, 1)
           ), bounded AS (
               SELECT *, least($4, min(began) OVER newer) AS until
               FROM feeds
               WINDOW newer AS (ORDER BY age ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
           )
           SELECT dataset AS "dataset!", line AS "line!", last.place
           FROM bounded f,
                LATERAL (
                    SELECT place FROM acceptances a
                    WHERE (a.contract, a.dataset, a.line) = ($1, f.dataset, f.line) AND submitted_at < f.until
                    ORDER BY place DESC LIMIT 1
                ) AS last
           WHERE age > 1
           ORDER BY age"#,
        feed.contract,
        datasets as _,
        lines as _,
        until
    )
    .map(|row| (row.dataset, row.line, row.place));
    let rows = query.fetch_all(database).await?;
    Ok(rows
        .into_iter()
        .map(|(dataset, line, length)| InheritedHistory { dataset, line, history: length as u64 })
        .collect())
}

/// Returns the rows that a delivery dropped, as a serialized roaring bitmap.
pub async fn dropped_rows(database: &Database, validation: Uuid) -> Result<Option<Vec<u8>>> {
    let query = sqlx::query_scalar!("SELECT dropped FROM delivery_traces WHERE validation_id = $1", validation);
    Ok(query.fetch_optional(database).await?.flatten())
}

/// Returns the summary of an accepted delivery.
pub async fn accepted_summary(database: &Database, validation: Uuid) -> Result<Summary> {
    from_bytes(
        &sqlx::query_scalar!("SELECT summary FROM validations WHERE id = $1", validation).fetch_one(database).await?,
    )
}

pub async fn add_history_entries(tx: &mut Connection, entries: &[(&Summary, &HistoryEntry)]) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO delivery_traces (validation_id, writing, dropped)
         SELECT * FROM unnest($1::uuid[], $2::bytea[], $3::bytea[])",
        column(entries, |(summary, _)| summary.id) as _,
        entries.iter().map(|(_, entry)| to_bytes(&entry.format_profile)).collect::<Result<Vec<_>>>()? as _,
        column(entries, |(_, entry)| entry.dropped.as_deref()) as _
    );
    query.execute(&mut *tx).await?;
    Ok(())
}

pub struct NewAcceptance<'a> {
    pub summary: &'a Summary,
    pub deltas: &'a [StateDelta],
    /// The time zone of the feed's windows, if it has any.
    pub schedule_zone: Option<Tz>,
}

/// Appends one or more deliveries to their feed's history, and returns the history's previous length. The feed stays
/// locked until the transaction ends.
pub async fn add_acceptances(tx: &mut Connection, all: &[NewAcceptance<'_>], at: DateTime<Utc>) -> Result<u64> {
    let (feed, summaries) = (all[0].summary.feed(), &column(all, |one| one.summary));
    postgres::lock(tx, &feed).await?;

    let query = sqlx::query_scalar!(
        r#"WITH last AS (
               -- With `max`, the planner reads all of a feed that its statistics do not know yet.
               SELECT coalesce((
                   SELECT place FROM acceptances WHERE (contract, dataset, line) = ($1, $2, $3) ORDER BY place DESC LIMIT 1
               ), 0) AS place
           ), added AS (
               INSERT INTO acceptances (
                   contract, dataset, line, accepted_at, place,
                   validation_id, partition, submitted_at, rows, digest, day, dated_name, backfill
               )
               SELECT $1, $2, $3, $4, last.place + number,
                      validation_id, partition, submitted_at, rows, digest, day, dated_name, backfill
               FROM last, unnest(
                   $5::uuid[], $6::text[], $7::timestamptz[], $8::bigint[], $9::text[], $10::date[], $11::text[],
                   $12::boolean[]
               ) WITH ORDINALITY AS given (
                   validation_id, partition, submitted_at, rows, digest, day, dated_name, backfill, number
               )
           )
           SELECT place AS "place!" FROM last"#,
        feed.contract,
        feed.dataset,
        feed.line,
        at,
        column(summaries, |summary| summary.id) as _,
        column(summaries, |summary| summary.batch.partition.as_deref()) as _,
        column(summaries, |summary| summary.submitted_at) as _,
        column(summaries, |summary| summary.was_read().then_some(summary.rows.total.cast_signed())) as _,
        column(summaries, |summary| summary.batch.digest.as_deref()) as _,
        column(summaries, |summary| summary.batch.date().unwrap_or(summary.submitted_at.date_naive())) as _,
        column(summaries, |summary| summary.batch.date().and(summary.batch.partition.as_deref()).unwrap_or_default())
            as _,
        column(summaries, |summary| summary.backfill) as _
    );
    let length = query.fetch_one(&mut *tx).await?;
    for NewAcceptance { summary, deltas, .. } in all.iter().filter(|one| !one.deltas.is_empty()) {
        add_values(&mut *tx, summary.id, deltas).await?;
    }
    Ok(length as u64)
}

/// Adds files of values to a delivery.
pub async fn add_values(executor: impl PgExecutor<'_>, validation: Uuid, deltas: &[StateDelta]) -> Result<()> {
    let query = sqlx::query!(
        "WITH claimed AS (
             DELETE FROM loose_files WHERE file = ANY($2)
         )
         INSERT INTO remembered_files (validation_id, file, memory, digest)
         SELECT $1, * FROM unnest($2::uuid[], $3::text[], $4::text[])",
        validation,
        column(deltas, |delta| delta.file) as _,
        column(deltas, |delta| delta.memory.as_str()) as _,
        column(deltas, |delta| delta.digest.as_str()) as _,
    );
    query.execute(executor).await?;
    Ok(())
}
