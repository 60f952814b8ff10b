//! Stored validations and their reports.

use chrono::{DateTime, Utc};
use sqlx::{FromRow, Postgres, QueryBuilder};
use uuid::Uuid;

use super::jobs::Instructions;
use super::{Database, Result, from_bytes, to_bytes};
use crate::report::{Findings, Progress, Report, Sample, State, Summary, Verdict};

/// A caller's key for a request, and a digest of what the request was.
#[derive(Debug, Clone)]
pub struct Idempotency {
    pub key: String,
    pub fingerprint: String,
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub contract: Option<String>,
    /// An exact version, or a line of them.
    pub version: Option<String>,
    pub state: Option<State>,
    pub verdict: Option<Verdict>,
    pub partition: Option<String>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

/// A summary is written at submission and at the end. In between, the job says how things stand.
#[derive(FromRow)]
struct SummaryRow {
    summary: Vec<u8>,
    state: String,
    started_at: Option<DateTime<Utc>>,
    rows_judged: Option<i64>,
    fraction: Option<f64>,
}

impl SummaryRow {
    fn into_summary(self) -> Result<Summary> {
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
}

impl Database {
    /// Records a validation together with its job. False if its idempotency key is taken.
    pub async fn enqueue(
        &self,
        summary: &Summary,
        version_id: i64,
        instructions: &Instructions,
        idempotency: Option<&Idempotency>,
    ) -> Result<bool> {
        let inserted = sqlx::query(
            "WITH validation AS (
                 INSERT INTO validations (id, version_id, contract, version, partition, state, submitted_by,
                                          submitted_at, idempotency_key, fingerprint, summary)
                 VALUES ($1, $2, $3, $4, $5, 'queued', $6, $7, $8, $9, $10)
                 ON CONFLICT (submitted_by, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
                 RETURNING id
             ), batch AS (
                 INSERT INTO kept_batches (validation_id, reading) SELECT id, $12 FROM validation WHERE $12 IS NOT NULL
             )
             INSERT INTO jobs (validation_id, instructions) SELECT id, $11 FROM validation",
        )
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
        .execute(&self.pool)
        .await?;
        Ok(inserted.rows_affected() == 1)
    }

    /// The validation that a caller started under `key`, and that request's fingerprint.
    pub async fn started_under(&self, caller: &str, key: &str) -> Result<Option<(Uuid, String)>> {
        let query =
            sqlx::query_as("SELECT id, fingerprint FROM validations WHERE submitted_by = $1 AND idempotency_key = $2");
        Ok(query.bind(caller).bind(key).fetch_optional(&self.pool).await?)
    }

    pub async fn report(&self, id: Uuid) -> Result<Option<Report>> {
        let row: Option<ReportRow> = sqlx::query_as(
            "SELECT v.summary, v.state, v.findings, s.samples, j.started_at, j.rows_judged, j.fraction
             FROM validations v
             LEFT JOIN samples s ON s.validation_id = v.id
             LEFT JOIN jobs j ON j.validation_id = v.id
             WHERE v.id = $1",
        )
        .bind(id)
        .fetch_optional(&self.pool)
        .await?;
        let Some(row) = row else { return Ok(None) };
        let mut findings: Findings = row.findings.as_deref().map(from_bytes).transpose()?.unwrap_or_default();
        let samples: Vec<Vec<Sample>> = row.samples.as_deref().map(from_bytes).transpose()?.unwrap_or_default();
        findings.samples_mut().zip(samples).for_each(|(place, samples)| *place = samples);
        Ok(Some(Report { findings, ..row.summary.into_summary()?.into() }))
    }

    /// Newest first, starting behind `after`.
    pub async fn summaries(
        &self,
        filter: &Filter,
        after: Option<(DateTime<Utc>, Uuid)>,
        limit: usize,
    ) -> Result<Vec<Summary>> {
        let mut query = QueryBuilder::<Postgres>::new(
            "SELECT v.summary, v.state, j.started_at, j.rows_judged, j.fraction
             FROM validations v
             LEFT JOIN jobs j ON j.validation_id = v.id
             WHERE true",
        );
        let equalities = [
            (" AND v.contract = ", filter.contract.clone()),
            (" AND v.partition = ", filter.partition.clone()),
            (" AND v.state = ", filter.state.map(|state| state.to_string())),
            (" AND v.verdict = ", filter.verdict.map(|verdict| verdict.to_string())),
        ];
        for (condition, value) in equalities.into_iter().filter(|(_, value)| value.is_some()) {
            query.push(condition).push_bind(value);
        }
        if let Some(version) = &filter.version {
            query.push(" AND starts_with(v.version || '.', ").push_bind(format!("{version}.")).push(")");
        }
        let bounds = [(" AND v.submitted_at >= ", filter.since), (" AND v.submitted_at < ", filter.until)];
        for (condition, time) in bounds.into_iter().filter(|(_, time)| time.is_some()) {
            query.push(condition).push_bind(time);
        }
        if let Some((time, id)) = after {
            query.push(" AND (v.submitted_at, v.id) < (").push_bind(time).push(", ").push_bind(id).push(")");
        }
        query.push(" ORDER BY v.submitted_at DESC, v.id DESC LIMIT ").push_bind(limit as i64);
        let rows: Vec<SummaryRow> = query.build_query_as().fetch_all(&self.pool).await?;
        rows.into_iter().map(SummaryRow::into_summary).collect()
    }

    /// Stores the final report and removes the job, both or neither. With a `claim`, only if that
    /// is still the job's latest. False if there was no such job.
    pub async fn end_validation(&self, report: &Report, claim: Option<i32>) -> Result<bool> {
        let mut findings = report.findings.clone();
        let samples: Vec<_> = findings.samples_mut().map(std::mem::take).collect();
        let has_samples = samples.iter().any(|samples| !samples.is_empty());
        let ended: i64 = sqlx::query_scalar(
            "WITH job AS (
                 DELETE FROM jobs
                 WHERE validation_id = $1 AND claims = coalesce($2, claims)
                 RETURNING validation_id
             ), validation AS (
                 UPDATE validations
                 SET state = $3, verdict = $4, summary = $5, findings = $6
                 FROM job
                 WHERE id = job.validation_id
                 RETURNING id
             ), cells AS (
                 INSERT INTO samples (validation_id, samples)
                 SELECT id, $7 FROM validation WHERE $7 IS NOT NULL
             )
             SELECT count(*) FROM validation",
        )
        .bind(report.summary.id)
        .bind(claim)
        .bind(report.summary.state.to_string())
        .bind(report.summary.verdict.map(|verdict| verdict.to_string()))
        .bind(to_bytes(&report.summary)?)
        .bind(to_bytes(&findings)?)
        .bind(has_samples.then(|| to_bytes(&samples)).transpose()?)
        .fetch_one(&self.pool)
        .await?;
        Ok(ended == 1)
    }
}
