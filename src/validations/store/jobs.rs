//! The queue. Leases run on the database's clock, and an attempt counts when it is claimed, so
//! that a job which kills its worker still runs out of them.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::report::{Progress, Summary};
use sluice_engine::input::Label;
use uuid::Uuid;

use crate::blob::batches::Contents;
use crate::blob::store::kept_batches::KeptBatch;
use crate::postgres::{Database, Result, from_bytes};

/// What a worker needs beside the validation's summary.
#[derive(Clone, Serialize, Deserialize)]
pub struct Instructions {
    pub batch: BatchPlace,
    pub samples: usize,
    /// The text of the request's own steps.
    pub steps: Option<String>,
}

impl Instructions {
    pub fn kept_upload(&self) -> Option<KeptBatch> {
        let BatchPlace::Kept(label) = self.batch else { return None };
        Some(KeptBatch { contents: Contents::One(label), steps: self.steps.clone() })
    }
}

/// Not `Debug`, so that a URL's secrets cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchPlace {
    /// In the batch store, under the validation's id.
    Kept(Label),
    Url(String),
    /// Kept by the validation that this one is a companion of.
    WithPrimary,
}

/// A worker's hold on a job. It is void once another worker claims the job.
#[derive(Debug, Clone, Copy)]
pub struct Lease {
    pub id: Uuid,
    pub claim: i32,
}

pub struct Job {
    pub lease: Lease,
    /// Counted from 1.
    pub attempt: i32,
    pub version_id: i64,
    pub summary: Summary,
    pub instructions: Instructions,
}

#[derive(sqlx::FromRow)]
struct ClaimedRow {
    id: Uuid,
    claims: i32,
    attempts: i32,
    started_at: DateTime<Utc>,
    version_id: i64,
    summary: Vec<u8>,
    instructions: Vec<u8>,
}

impl Database {
    pub async fn claim_job(&self, lease: Duration) -> Result<Option<Job>> {
        let row: Option<ClaimedRow> = sqlx::query_as(
            "WITH next AS (
                 SELECT validation_id FROM jobs
                 WHERE available_at <= now()
                   AND NOT EXISTS (SELECT FROM jobs AS earlier WHERE earlier.validation_id = jobs.primary_id)
                 ORDER BY turn, validation_id
                 LIMIT 1
                 FOR UPDATE SKIP LOCKED
             ), job AS (
                 UPDATE jobs
                 SET attempts = attempts + 1, claims = claims + 1, started_at = now(),
                     available_at = now() + make_interval(secs => $1), rows_judged = 0, fraction = 0
                 FROM next
                 WHERE jobs.validation_id = next.validation_id
                   -- The disk may be busy with the upload, and a claim that a crash loses is only made again.
                   AND set_config('synchronous_commit', 'off', true) IS NOT NULL
                 RETURNING jobs.*
             )
             UPDATE validations
             SET state = 'running'
             FROM job
             WHERE id = job.validation_id
             RETURNING id, job.claims, job.attempts, job.started_at, version_id, summary, job.instructions",
        )
        .bind(lease.as_secs_f64())
        .fetch_optional(&self.pool)
        .await?;
        let Some(row) = row else { return Ok(None) };
        Ok(Some(Job {
            lease: Lease { id: row.id, claim: row.claims },
            attempt: row.attempts,
            version_id: row.version_id,
            summary: Summary { started_at: Some(row.started_at), ..from_bytes(&row.summary)? },
            instructions: from_bytes(&row.instructions)?,
        }))
    }

    /// False if the job was cancelled or went to another worker.
    pub async fn renew_lease(&self, lease: Lease, length: Duration, progress: Progress) -> Result<bool> {
        let renewed = sqlx::query(
            "UPDATE jobs
             SET available_at = now() + make_interval(secs => $3), rows_judged = $4, fraction = $5
             WHERE validation_id = $1 AND claims = $2",
        )
        .bind(lease.id)
        .bind(lease.claim)
        .bind(length.as_secs_f64())
        .bind(progress.rows as i64)
        .bind(progress.fraction)
        .execute(&self.pool)
        .await?;
        Ok(renewed.rows_affected() == 1)
    }

    /// Puts a job back. Unless the attempt `counts`, it was not the job that failed.
    pub async fn release_job(&self, lease: Lease, pause: Duration, counts: bool) -> Result<()> {
        sqlx::query(
            "WITH job AS (
                 UPDATE jobs
                 SET available_at = now() + make_interval(secs => $3),
                     attempts = attempts - (NOT $4)::integer,
                     claims = claims + 1
                 WHERE validation_id = $1 AND claims = $2
                 RETURNING validation_id
             )
             UPDATE validations SET state = 'queued' FROM job WHERE id = job.validation_id",
        )
        .bind(lease.id)
        .bind(lease.claim)
        .bind(pause.as_secs_f64())
        .bind(counts)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// The jobs of all contracts, those of this one, and whether any other contract is registered.
    pub async fn queue_load(&self, contract: &str) -> Result<(u64, u64, bool)> {
        let query = sqlx::query_as::<_, (i64, i64, bool)>(
            "SELECT count(*), count(*) FILTER (WHERE contract = $1),
             EXISTS (SELECT FROM contracts WHERE name <> $1) FROM jobs",
        );
        let (all, own, has_company) = query.bind(contract).fetch_one(&self.pool).await?;
        Ok((all as u64, own as u64, has_company))
    }

    /// Queued and running.
    pub async fn job_count(&self) -> Result<u64> {
        Ok(sqlx::query_scalar::<_, i64>("SELECT count(*) FROM jobs").fetch_one(&self.pool).await? as u64)
    }
}
