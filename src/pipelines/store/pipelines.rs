//! Pipelines' versions and their runs.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::report::pipeline::PipelineRun;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::audit::{Event, Kind};
use crate::postgres::{Database, Result, Tx, from_bytes, like, to_bytes};
use crate::validations::store::jobs::Lease;

/// One registered version of a pipeline.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PipelineVersion {
    pub id: Uuid,
    pub name: String,
    /// Counted from 1. A run takes the latest.
    pub version: i32,
    pub digest: String,
    pub label: Option<String>,
    /// The sources, and then any target.
    pub sides: Vec<SideContract>,
    pub transform: Option<String>,
    pub registered_by: String,
    pub registered_at: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SideContract {
    pub name: String,
    pub contract: String,
    /// Exact, a line, or `latest`.
    pub version: String,
}

pub struct StoredRun {
    pub run: PipelineRun,
    pub version_id: Uuid,
    pub output_prefix: Option<String>,
}

fn stored_run((record, version_id, output_prefix): (Vec<u8>, Uuid, Option<String>)) -> Result<StoredRun> {
    Ok(StoredRun { run: from_bytes(&record)?, version_id, output_prefix })
}

impl Tx {
    /// Its latest version. Registrations of the name take turns from here on.
    pub async fn lock_pipeline(&mut self, name: &str) -> Result<Option<PipelineVersion>> {
        self.lock(&("pipeline", name)).await?;
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT record FROM pipeline_versions WHERE name = $1 ORDER BY version DESC LIMIT 1",
        );
        query.bind(name).fetch_optional(&mut *self.0).await?.map(|record| from_bytes(&record)).transpose()
    }

    pub async fn add_pipeline(&mut self, version: &PipelineVersion, source: &[u8]) -> Result<()> {
        let (record, query) = (
            to_bytes(version)?,
            sqlx::query(
                "INSERT INTO pipeline_versions (id, name, version, record, source) VALUES ($1, $2, $3, $4, $5)",
            ),
        );
        query
            .bind(version.id)
            .bind(&version.name)
            .bind(version.version)
            .bind(&record)
            .bind(source)
            .execute(&mut *self.0)
            .await?;
        let event = Event::new(Kind::Pipeline, version.id, (version.registered_at, &version.registered_by), version);
        self.log(&event.with_document("record", &record).with_document("text", source)).await
    }

    pub async fn add_run(&mut self, StoredRun { run, version_id, output_prefix }: &StoredRun) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO pipeline_runs (id, pipeline, version_id, state, record, output_prefix)
             VALUES ($1, $2, $3, $4, $5, $6)",
        );
        let query = query.bind(run.id).bind(&run.pipeline).bind(version_id).bind(run.state.to_string());
        query.bind(to_bytes(run)?).bind(output_prefix).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Under a worker's `claim`; without one, only if the run is waiting. Says whether it was stored.
    pub async fn update_run(&mut self, run: &PipelineRun, claim: Option<i32>) -> Result<bool> {
        let query = sqlx::query(
            "UPDATE pipeline_runs
             SET state = $2, record = $3, available_at = CASE WHEN $4 IS NULL THEN now() ELSE available_at END,
                 attempts = CASE WHEN $4 IS NULL THEN 0 ELSE attempts END
             WHERE id = $1 AND CASE WHEN $4 IS NULL THEN state = 'waiting' ELSE state = 'running' AND claims = $4 END",
        );
        let record = to_bytes(run)?;
        let query = query.bind(run.id).bind(run.state.to_string()).bind(&record).bind(claim);
        let is_stored = query.execute(&mut *self.0).await?.rows_affected() == 1;
        if let Some(end) = run.finished_at.filter(|_| is_stored) {
            let validations: Vec<_> = run.sides().filter_map(|side| side.validation).collect();
            let details = serde_json::json!({
                "pipeline": run.pipeline, "passed": run.passed, "validations": validations, "output": run.output,
            });
            let event = Event::new(Kind::PipelineRun, run.id, (end, &run.submitted_by), &details)
                .with_document("record", &record);
            self.log(&Event { contract: run.sides().last().map(|side| side.contract.clone()), ..event }).await?;
        }
        Ok(is_stored)
    }
}

impl Database {
    /// With its text: the version `id`, or else the latest of `name`.
    pub async fn pipeline(&self, name: &str, id: Option<Uuid>) -> Result<Option<(PipelineVersion, Vec<u8>)>> {
        let query = sqlx::query_as::<_, (Vec<u8>, Vec<u8>)>(
            "SELECT record, source FROM pipeline_versions
             WHERE name = $1 AND id = coalesce($2, id) ORDER BY version DESC LIMIT 1",
        );
        query
            .bind(name)
            .bind(id)
            .fetch_optional(&self.pool)
            .await?
            .map(|(record, source)| Ok((from_bytes(&record)?, source)))
            .transpose()
    }

    /// The latest version of each, newest first.
    pub async fn pipelines(
        &self,
        patterns: &[&str],
        before: Option<Uuid>,
        limit: usize,
    ) -> Result<Vec<PipelineVersion>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT record
             FROM (SELECT DISTINCT ON (name) id, record FROM pipeline_versions
                 WHERE name LIKE ANY($1) ORDER BY name, version DESC) AS latest
             WHERE id < $2
             ORDER BY id DESC
             LIMIT $3",
        );
        let query = query.bind(like(patterns)).bind(before.unwrap_or(Uuid::max())).bind(limit as i64);
        query.fetch_all(&self.pool).await?.iter().map(|record| from_bytes(record)).collect()
    }

    pub async fn run(&self, id: Uuid) -> Result<Option<StoredRun>> {
        let query = sqlx::query_as("SELECT record, version_id, output_prefix FROM pipeline_runs WHERE id = $1");
        query.bind(id).fetch_optional(&self.pool).await?.map(stored_run).transpose()
    }

    /// Newest first.
    pub async fn runs(&self, pipeline: &str, before: Option<Uuid>, limit: usize) -> Result<Vec<PipelineRun>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT record FROM pipeline_runs WHERE pipeline = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        );
        let query = query.bind(pipeline).bind(before.unwrap_or(Uuid::max())).bind(limit as i64);
        query.fetch_all(&self.pool).await?.iter().map(|record| from_bytes(record)).collect()
    }

    /// With the number of this attempt.
    pub async fn claim_run(&self, lease: Duration) -> Result<Option<(Lease, i32)>> {
        let query = sqlx::query_as(
            "UPDATE pipeline_runs
             SET available_at = now() + make_interval(secs => $1), claims = claims + 1, attempts = attempts + 1
             WHERE id = (
                 SELECT id FROM pipeline_runs WHERE state = 'running' AND available_at <= now()
                 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
             )
             RETURNING id, claims, attempts",
        );
        Ok(query
            .bind(lease.as_secs_f64())
            .fetch_optional(&self.pool)
            .await?
            .map(|(id, claim, attempt)| (Lease { id, claim }, attempt)))
    }

    /// Keeps other workers from it for `length`. If it is `given_back`, the attempt does not count. False if the lease is void.
    pub async fn defer_run(&self, lease: Lease, length: Duration, given_back: bool) -> Result<bool> {
        let query = sqlx::query(
            "UPDATE pipeline_runs
             SET available_at = now() + make_interval(secs => $3), attempts = attempts - $4, claims = claims + $4
             WHERE id = $1 AND claims = $2 AND state = 'running'",
        );
        let query = query.bind(lease.id).bind(lease.claim).bind(length.as_secs_f64()).bind(i32::from(given_back));
        Ok(query.execute(&self.pool).await?.rows_affected() == 1)
    }
}
