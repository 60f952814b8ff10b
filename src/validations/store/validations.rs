//! Stored validations and their reports.

use chrono::{DateTime, Utc};
use sluice_contract::report::{Findings, Progress, Report, State, Summary};
use sqlx::{FromRow, PgExecutor};
use uuid::Uuid;

use super::jobs::{BatchPlace, Instructions};
use super::report_documents::{ReportDocuments, cell_values};
use crate::postgres::{Database, Result, from_bytes, to_bytes};

/// A caller's key for a request, and a digest of what the request was.
#[derive(Debug, Clone)]
pub struct Idempotency {
    pub key: String,
    pub fingerprint: String,
}

/// A validation that is about to be queued.
pub struct NewJob {
    pub version_id: i64,
    pub summary: Summary,
    /// Each with its version's id.
    pub companions: Vec<(i64, Summary)>,
    pub instructions: Instructions,
}

/// A summary is written at submission and at the end. In between, the job says how things stand.
#[derive(FromRow)]
pub struct SummaryRow {
    summary: Vec<u8>,
    state: String,
    started_at: Option<DateTime<Utc>>,
    rows_judged: Option<i64>,
    fraction: Option<f64>,
}

impl SummaryRow {
    pub fn into_summary(self) -> Result<Summary> {
        let stored: Summary = from_bytes(&self.summary)?;
        if self.state != State::Running.to_string() {
            return Ok(stored);
        }
        let progress =
            self.rows_judged.zip(self.fraction).map(|(rows, fraction)| Progress { rows: rows as u64, fraction });
        Ok(Summary { state: State::Running, started_at: self.started_at, progress, ..stored })
    }
}

#[derive(FromRow)]
struct ReportRow {
    #[sqlx(flatten)]
    summary: SummaryRow,
    findings: Option<Vec<u8>>,
    samples: Option<Vec<u8>>,
    erased_at: Option<DateTime<Utc>>,
}

async fn insert_with_job(
    executor: impl PgExecutor<'_>,
    (version_id, summary): (i64, &Summary),
    instructions: &Instructions,
    idempotency: Option<&Idempotency>,
) -> Result<bool> {
    let query = sqlx::query(
        "WITH validation AS (
             INSERT INTO validations (id, version_id, contract, version, partition, submitted_by, submitted_at,
                                      idempotency_key, fingerprint, summary, primary_id, shadow, dataset, in_full, state)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $13, $14, $15, $16, 'queued')
             ON CONFLICT (submitted_by, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
             RETURNING id
         ), batch AS (
             INSERT INTO kept_batches (validation_id, reading) SELECT id, $12 FROM validation WHERE $12 IS NOT NULL
         ), claimed AS (
             DELETE FROM loose_files WHERE file IN (SELECT id FROM validation)
         )
         INSERT INTO jobs (validation_id, instructions, primary_id, contract, turn)
         SELECT id, $11, $13, $3, (SELECT greatest(min(turn), max(turn + 1) FILTER (WHERE contract = $3), 0) FROM jobs)
         FROM validation",
    );
    let inserted = query
        .bind(summary.id)
        .bind(version_id)
        .bind(&summary.contract.name)
        .bind(&summary.contract.version)
        .bind(&summary.batch.partition)
        .bind(&summary.submitted_by)
        .bind(summary.submitted_at)
        .bind(idempotency.map(|idempotency| &idempotency.key))
        .bind(idempotency.map(|idempotency| &idempotency.fingerprint))
        .bind(to_bytes(summary)?)
        .bind(to_bytes(instructions)?)
        .bind(instructions.kept_upload().as_ref().map(to_bytes).transpose()?)
        .bind(summary.primary)
        .bind(summary.shadow)
        .bind(&summary.contract.dataset)
        .bind(summary.is_in_full())
        .execute(executor)
        .await?;
    Ok(inserted.rows_affected() == 1)
}

impl Database {
    /// False if its idempotency key is taken.
    pub async fn enqueue(&self, job: &NewJob, idempotency: Option<&Idempotency>) -> Result<bool> {
        if job.companions.is_empty() {
            return insert_with_job(&self.pool, (job.version_id, &job.summary), &job.instructions, idempotency).await;
        }
        let mut tx = self.begin().await?;
        let is_new = tx.enqueue(job, idempotency).await?;
        tx.commit().await.map(|()| is_new)
    }

    async fn summaries_of(&self, ids: &[Uuid]) -> Result<Vec<Summary>> {
        let query = sqlx::query_as::<_, SummaryRow>(
            "SELECT v.summary, v.state, j.started_at, j.rows_judged, j.fraction
             FROM validations v
             LEFT JOIN jobs j ON j.validation_id = v.id
             WHERE v.id = ANY($1)
             ORDER BY v.id",
        );
        query.bind(ids).fetch_all(&self.pool).await?.into_iter().map(SummaryRow::into_summary).collect()
    }

    /// The validation that a caller started under `key`, and that request's fingerprint.
    pub async fn started_under(&self, caller: &str, key: &str) -> Result<Option<(Uuid, String)>> {
        let query =
            sqlx::query_as("SELECT id, fingerprint FROM validations WHERE submitted_by = $1 AND idempotency_key = $2");
        Ok(query.bind(caller).bind(key).fetch_optional(&self.pool).await?)
    }

    pub async fn contract_of_validation(&self, id: Uuid) -> Result<Option<String>> {
        Ok(sqlx::query_scalar("SELECT contract FROM validations WHERE id = $1")
            .bind(id)
            .fetch_optional(&self.pool)
            .await?)
    }

    pub async fn report(&self, id: Uuid) -> Result<Option<Report>> {
        let row: Option<ReportRow> = sqlx::query_as(
            "SELECT v.summary, v.state, v.findings, s.samples, e.erased_at, j.started_at, j.rows_judged, j.fraction
             FROM validations v
             LEFT JOIN samples s ON s.validation_id = v.id
             LEFT JOIN erased_samples e ON e.validation_id = v.id
             LEFT JOIN jobs j ON j.validation_id = v.id
             WHERE v.id = $1",
        )
        .bind(id)
        .fetch_optional(&self.pool)
        .await?;
        let Some(row) = row else { return Ok(None) };
        let mut findings: Findings = row.findings.as_deref().map(from_bytes).transpose()?.unwrap_or_default();
        findings.put_values(row.samples.as_deref().map(cell_values).transpose()?.unwrap_or_default());
        let summary = row.summary.into_summary()?;
        let beside =
            if summary.companions.is_empty() { Vec::new() } else { self.summaries_of(&summary.companions).await? };
        let decisions = if summary.batch.partition.is_some() { self.decisions(id).await? } else { Vec::new() };
        Ok(Some(Report { findings, beside, decisions, erased_at: row.erased_at, ..summary.into() }))
    }
}

impl crate::postgres::Tx {
    /// Records a validation and its companions, together with their jobs. False if its idempotency key is taken.
    pub async fn enqueue(&mut self, job: &NewJob, idempotency: Option<&Idempotency>) -> Result<bool> {
        if !insert_with_job(&mut *self.0, (job.version_id, &job.summary), &job.instructions, idempotency).await? {
            return Ok(false);
        }
        let shared = Instructions { batch: BatchPlace::WithPrimary, samples: job.instructions.samples, steps: None };
        for (version_id, summary) in &job.companions {
            insert_with_job(&mut *self.0, (*version_id, summary), &shared, None).await?;
        }
        Ok(true)
    }

    /// Stores the final report and removes the job, both or neither. With a `claim`, only if that
    /// is still the job's latest. False if there was no such job.
    pub async fn end_validation(&mut self, report: &Report, claim: Option<i32>) -> Result<bool> {
        let (rows, invalid, completeness) = super::trend::figures(report);
        let documents = ReportDocuments::of(report)?;
        let ended: i64 = sqlx::query_scalar(
            "WITH job AS (
                 DELETE FROM jobs
                 WHERE validation_id = $1 AND claims = coalesce($2, claims)
                 RETURNING validation_id
             ), validation AS (
                 UPDATE validations
                 SET state = $3, verdict = $4, summary = $5, findings = $6,
                     rows_total = $8, rows_invalid = $9, completeness = $10
                 FROM job
                 WHERE id = job.validation_id
                 RETURNING id
             ), cells AS (
                 INSERT INTO samples (validation_id, samples)
                 SELECT id, $7 FROM validation WHERE $7 IS NOT NULL
             ), letters AS (
                 INSERT INTO kept_dead_letters (validation_id) SELECT id FROM validation WHERE $12
             ), claimed AS (
                 DELETE FROM loose_files WHERE file IN (SELECT id FROM validation) AND $12
             ), logged AS (
                 INSERT INTO audit_events (kind, subject, event) SELECT 'report', id, $11 FROM validation
             )
             SELECT count(*) FROM validation",
        )
        .bind(report.summary.id)
        .bind(claim)
        .bind(report.summary.state.to_string())
        .bind(report.summary.verdict.map(|verdict| verdict.to_string()))
        .bind(documents.summary)
        .bind(documents.findings)
        .bind(documents.values)
        .bind(rows)
        .bind(invalid)
        .bind(completeness)
        .bind(documents.event)
        .bind(report.summary.dead_letters.as_ref().is_some_and(sluice_contract::report::DeadLetters::are_in_own_store))
        .fetch_one(&mut *self.0)
        .await?;
        Ok(ended == 1)
    }
}
