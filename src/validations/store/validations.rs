//! Stored validations and their reports.

use chrono::{DateTime, Utc};
use sluice_contract::report::{Findings, Progress, Report, State, Summary, Via};

use uuid::Uuid;

use super::jobs::{BatchLocation, Instructions};
use super::report_documents::cell_values;
use crate::blob::upload::SMALL_BYTES;
use crate::gate::store::partitions::decisions;
use crate::postgres::{Connection, Database, Result, from_bytes, to_bytes};

/// A caller's idempotency key, and a digest of the request that it came with.
#[derive(Debug, Clone)]
pub struct Idempotency {
    pub key: String,
    pub fingerprint: String,
}

/// A validation that is about to be queued.
pub struct NewJob {
    pub version_id: i64,
    pub summary: Summary,
    /// The secondary validations, each with its version's id.
    pub secondaries: Vec<(i64, Summary)>,
    pub instructions: Instructions,
}

/// A stored summary with its job's progress. The summary is written only at submission and at the end, so the job
/// supplies the state in between.
pub struct SummaryRow {
    pub summary: Vec<u8>,
    pub state: String,
    pub started_at: Option<DateTime<Utc>>,
    pub rows_done: Option<i64>,
    pub fraction: Option<f64>,
}

impl SummaryRow {
    pub fn into_summary(self) -> Result<Summary> {
        let stored: Summary = from_bytes(&self.summary)?;
        if self.state != State::Running.to_string() {
            return Ok(stored);
        }
        let progress =
            self.rows_done.zip(self.fraction).map(|(rows, fraction)| Progress { rows: rows as u64, fraction });
        Ok(Summary { state: State::Running, started_at: self.started_at, progress, ..stored })
    }
}

/// Inserts a queued validation and its job. Returns false if the idempotency key is taken.
async fn insert_with_job(
    tx: &mut Connection,
    version_id: i64,
    summary: &Summary,
    instructions: &Instructions,
    idempotency: Option<&Idempotency>,
) -> Result<bool> {
    let query = sqlx::query!(
        "WITH validation AS (
             INSERT INTO validations (id, version_id, contract, version, partition, submitted_by, submitted_at,
                                      idempotency_key, fingerprint, summary, primary_id, shadow, dataset, in_full, state)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $13, $14, $15, $16, 'queued')
             ON CONFLICT (submitted_by, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
             RETURNING id
         ), batch AS (
             INSERT INTO kept_batches (validation_id, reading) SELECT id, $12::bytea FROM validation WHERE $12 IS NOT NULL
         ), claimed AS (
             DELETE FROM loose_files WHERE file IN (SELECT id FROM validation)
         )
         INSERT INTO jobs (kind, id, instructions, waits_for, group_key, may_be_small, turn)
         SELECT 'validation', id, $11, $13, $3, $17, (
             SELECT greatest(min(turn), max(turn + 1) FILTER (WHERE group_key = $3), 0) FROM jobs WHERE kind = 'validation'
         )
         FROM validation",
        summary.id,
        version_id,
        summary.contract.name,
        summary.contract.version,
        summary.batch.partition,
        summary.submitted_by,
        summary.submitted_at,
        idempotency.map(|idempotency| &idempotency.key),
        idempotency.map(|idempotency| &idempotency.fingerprint),
        to_bytes(summary)?,
        to_bytes(instructions)?,
        instructions.stored_upload().as_ref().map(to_bytes).transpose()?,
        summary.primary,
        summary.shadow,
        summary.contract.dataset,
        summary.is_in_full(),
summary.batch.via != Via::Spark && summary.batch.bytes.is_none_or(|bytes| bytes <= SMALL_BYTES as u64) );
    let inserted = query.execute(tx).await?;
    Ok(inserted.rows_affected() == 1)
}

async fn summaries_of(database: &Database, ids: &[Uuid]) -> Result<Vec<Summary>> {
    let query = sqlx::query_as!(
        SummaryRow,
        r#"SELECT v.summary, v.state, j.started_at, j.rows_done AS "rows_done?", j.fraction AS "fraction?"
       FROM validations v LEFT JOIN jobs j USING (id)
       WHERE id = ANY($1)
       ORDER BY id"#,
        ids
    );
    query.fetch_all(database).await?.into_iter().map(SummaryRow::into_summary).collect()
}

/// Returns the id of the validation that a caller started under `key`, and that request's fingerprint.
pub async fn find_by_idempotency_key(database: &Database, caller: &str, key: &str) -> Result<Option<(Uuid, String)>> {
    let query = sqlx::query!(
        r#"SELECT id, fingerprint AS "fingerprint!" FROM validations WHERE submitted_by = $1 AND idempotency_key = $2"#,
        caller,
        key
    )
    .map(|row| (row.id, row.fingerprint));
    Ok(query.fetch_optional(database).await?)
}

pub async fn contract_of_validation(database: &Database, id: Uuid) -> Result<Option<String>> {
    Ok(sqlx::query_scalar!("SELECT contract FROM validations WHERE id = $1", id).fetch_optional(database).await?)
}

pub async fn report(database: &Database, id: Uuid) -> Result<Option<Report>> {
    let row = sqlx::query!(
        r#"SELECT v.summary, v.state, v.findings, s.samples AS "samples?", e.erased_at AS "erased_at?",
              j.started_at, j.rows_done AS "rows_done?", j.fraction AS "fraction?"
       FROM validations v
       LEFT JOIN samples s        ON s.validation_id = v.id
       LEFT JOIN erased_samples e ON e.validation_id = v.id
       LEFT JOIN jobs j           ON j.id = v.id
       WHERE v.id = $1"#,
        id
    )
    .fetch_optional(database)
    .await?;
    let Some(row) = row else { return Ok(None) };
    let mut findings: Findings = row.findings.as_deref().map(from_bytes).transpose()?.unwrap_or_default();
    findings.put_values(row.samples.as_deref().map(cell_values).transpose()?.unwrap_or_default());
    let summary = SummaryRow {
        summary: row.summary,
        state: row.state,
        started_at: row.started_at,
        rows_done: row.rows_done,
        fraction: row.fraction,
    }
    .into_summary()?;
    let beside =
        if summary.companions.is_empty() { Vec::new() } else { summaries_of(database, &summary.companions).await? };
    let decisions = if summary.batch.partition.is_some() { decisions(database, id).await? } else { Vec::new() };
    Ok(Some(Report { findings, beside, decisions, erased_at: row.erased_at, ..summary.into() }))
}

pub async fn has_dead_letters(database: &Database, validation: Uuid) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM kept_dead_letters WHERE validation_id = $1) AS "exists!""#,
        validation
    );
    Ok(query.fetch_one(database).await?)
}

/// Records a validation and its secondary validations, together with their jobs. Returns false if the idempotency key
/// is taken.
pub async fn enqueue(tx: &mut Connection, job: &NewJob, idempotency: Option<&Idempotency>) -> Result<bool> {
    if !insert_with_job(&mut *tx, job.version_id, &job.summary, &job.instructions, idempotency).await? {
        return Ok(false);
    }
    let shared = Instructions { batch: BatchLocation::WithPrimary, steps: None, ..job.instructions.clone() };
    for (version_id, summary) in &job.secondaries {
        insert_with_job(&mut *tx, *version_id, summary, &shared, None).await?;
    }
    Ok(true)
}
