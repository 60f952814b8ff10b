//! Adds accepted deliveries to a feed's history, and finds how long that is.

use chrono::{DateTime, Utc};
use sluice_contract::report::Summary;
use sluice_contract::report::state::{Feed, HistoryEntry, InheritedHistory, StateDelta};

use uuid::Uuid;

use crate::postgres::{self, Connection, Database, Result, from_bytes, to_bytes};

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

pub async fn add_history_entry(tx: &mut Connection, validation: Uuid, entry: &HistoryEntry) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO delivery_traces (validation_id, writing, dropped) VALUES ($1, $2, $3)",
        validation,
        to_bytes(&entry.format_profile)?,
        entry.dropped
    );
    query.execute(&mut *tx).await?;
    Ok(())
}

/// Appends a delivery to its feed's history, and returns the history's previous length. The feed stays locked until the
/// transaction ends.
pub async fn add_acceptance(
    tx: &mut Connection,
    summary: &Summary,
    deltas: &[StateDelta],
    at: DateTime<Utc>,
) -> Result<u64> {
    let feed = summary.feed();
    postgres::lock(tx, &feed).await?;

    let query = sqlx::query_scalar!(
        r#"WITH files AS (
               INSERT INTO remembered_files (validation_id, file, memory, digest)
               SELECT $4, * FROM unnest($10::uuid[], $11::text[], $12::text[])
           ), claimed AS (
               DELETE FROM loose_files WHERE file = ANY($10)
           )
           INSERT INTO acceptances
               (contract, dataset, line, place, validation_id, partition, submitted_at, accepted_at, rows, digest,
                day, dated_name, backfill)
           SELECT $1, $2, $3, coalesce(max(place), 0) + 1, $4, $5, $6, $7, $8, $9, $13, $14, $15
           FROM (
               -- With `max` alone, the planner reads all of a feed that its statistics do not know yet.
               SELECT place FROM acceptances WHERE (contract, dataset, line) = ($1, $2, $3) ORDER BY place DESC LIMIT 1
           ) AS last
           RETURNING place - 1 AS "before!""#,
        feed.contract,
        feed.dataset,
        feed.line,
        summary.id,
        summary.batch.partition,
        summary.submitted_at,
        at,
        summary.was_read().then_some(summary.rows.total.cast_signed()),
        summary.batch.digest,
        deltas.iter().map(|delta| delta.file).collect::<Vec<_>>() as _,
        deltas.iter().map(|delta| delta.memory.as_str()).collect::<Vec<_>>() as _,
        deltas.iter().map(|delta| delta.digest.as_str()).collect::<Vec<_>>() as _,
        summary.batch.date().unwrap_or(summary.submitted_at.date_naive()),
        summary.batch.date().and(summary.batch.partition.as_deref()).unwrap_or_default(),
        summary.backfill
    );
    let before = query.fetch_one(&mut *tx).await?;
    Ok(before as u64)
}
