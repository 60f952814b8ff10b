//! A feed's history of accepted deliveries.

use chrono::{DateTime, Utc};
use sluice_contract::report::state::{Feed, FormatProfile, HistoryEntry, InheritedHistory, StateDelta};
use sluice_contract::report::{BatchInfo, Summary};
use sluice_engine::history::prior_state::Accepted;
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

/// A file with the values that one accepted delivery added to a value history.
#[derive(Debug, Clone)]
pub struct ValueHistoryFile {
    pub file: Uuid,
    pub digest: String,
    pub acceptance: Acceptance,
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

/// Returns the latest accepted delivery of each recent partition except `other_than`, newest first.
pub async fn recent_acceptances(
    database: &Database,
    feed: &Feed,
    length: u64,
    other_than: Option<&str>,
) -> Result<Vec<Accepted>> {
    let query = sqlx::query!(
        r#"SELECT partition, submitted_at, rows AS "rows!" FROM (
               SELECT DISTINCT ON (partition) partition, submitted_at, rows
               FROM acceptances
               WHERE (contract, dataset, line) = ($1, $2, $3) AND place BETWEEN $4::bigint - 2000 AND $4
                 AND rows IS NOT NULL AND partition IS DISTINCT FROM $5
               ORDER BY partition, submitted_at DESC, place DESC
           ) AS standing
           ORDER BY submitted_at DESC, partition DESC"#,
        feed.contract,
        feed.dataset,
        feed.line,
        length.cast_signed(),
        other_than
    )
    .map(|row| (row.partition, row.submitted_at, row.rows));
    let rows: Vec<(_, _, i64)> = query.fetch_all(database).await?;
    Ok(rows
        .into_iter()
        .map(|(partition, submitted_at, rows)| Accepted { partition, submitted_at, rows: rows as u64 })
        .collect())
}

/// Searches the first `length` acceptances. Returns the last one's format profile, and another partition that was
/// delivered with the same bytes as `batch`.
pub async fn last_format_and_duplicate(
    database: &Database,
    feed: &Feed,
    length: u64,
    batch: &BatchInfo,
) -> Result<(Option<FormatProfile>, Option<String>)> {
    let query = sqlx::query!(
        "WITH history AS NOT MATERIALIZED (
             SELECT * FROM acceptances WHERE (contract, dataset, line) = ($1, $2, $3) AND place <= $4
         )
         SELECT (SELECT writing FROM history JOIN delivery_traces USING (validation_id)
             ORDER BY place DESC LIMIT 1),
                (SELECT max(partition) FROM history WHERE digest = $5 AND partition IS DISTINCT FROM $6) AS same_bytes",
        feed.contract,
        feed.dataset,
        feed.line,
        length.cast_signed(),
        batch.digest,
        batch.partition
    )
    .map(|row| (row.writing, row.same_bytes));

    let (format_profile, same_bytes): (Option<Vec<u8>>, _) = query.fetch_one(database).await?;
    Ok((format_profile.as_deref().map(from_bytes).transpose()?, same_bytes))
}

/// Returns the files of the value history named `memory` from the first `length` acceptances, oldest first.
pub async fn value_history_files(
    database: &Database,
    feed: &Feed,
    length: u64,
    memory: &str,
) -> Result<Vec<ValueHistoryFile>> {
    let query = sqlx::query!(
        "SELECT f.file, f.digest, place, validation_id, partition, accepted_at
         FROM acceptances
         JOIN remembered_files f USING (validation_id)
         WHERE (contract, dataset, line) = ($1, $2, $3) AND place <= $4 AND memory = $5
         ORDER BY place, file",
        feed.contract,
        feed.dataset,
        feed.line,
        length.cast_signed(),
        memory
    )
    .map(|row| ValueHistoryFile {
        file: row.file,
        digest: row.digest,
        acceptance: Acceptance {
            place: row.place,
            validation_id: row.validation_id,
            partition: row.partition,
            accepted_at: row.accepted_at,
        },
    });
    Ok(query.fetch_all(database).await?)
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
               (contract, dataset, line, place, validation_id, partition, submitted_at, accepted_at, rows, digest)
           SELECT $1, $2, $3, coalesce(max(place), 0) + 1, $4, $5, $6, $7, $8, $9
           FROM acceptances
           WHERE (contract, dataset, line) = ($1, $2, $3)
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
        deltas.iter().map(|delta| delta.digest.as_str()).collect::<Vec<_>>() as _
    );
    let before = query.fetch_one(&mut *tx).await?;
    Ok(before as u64)
}
