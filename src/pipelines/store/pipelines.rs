//! Pipelines' versions and their runs.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::report::pipeline::{PipelineRun, RunState};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::audit::{self, Attribution, Event, Kind};
use crate::postgres::{self, Connection, Database, Result, from_bytes, like, to_bytes};
use crate::queue;
use crate::queue::job::{JobKind, Lease};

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
    /// An exact version, a major version, or `latest`.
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

/// Locks the name against other registrations until the transaction ends, and returns the pipeline's latest version.
pub async fn lock_pipeline(tx: &mut Connection, name: &str) -> Result<Option<PipelineVersion>> {
    postgres::lock(tx, &("pipeline", name)).await?;

    let query =
        sqlx::query_scalar!("SELECT record FROM pipeline_versions WHERE name = $1 ORDER BY version DESC LIMIT 1", name);
    query.fetch_optional(&mut *tx).await?.map(|record| from_bytes(&record)).transpose()
}

pub async fn add_pipeline(tx: &mut Connection, version: &PipelineVersion, source: &[u8]) -> Result<()> {
    let record = to_bytes(version)?;
    sqlx::query!(
        "INSERT INTO pipeline_versions (id, name, version, record, source) VALUES ($1, $2, $3, $4, $5)",
        version.id,
        version.name,
        version.version,
        record,
        source
    )
    .execute(&mut *tx)
    .await?;
    let attribution = Attribution { at: version.registered_at, by: &version.registered_by };
    let event = Event::new(Kind::Pipeline, version.id, attribution, version);
    audit::log(tx, &event.with_document("record", &record).with_document("text", source)).await
}

pub async fn add_run(tx: &mut Connection, StoredRun { run, version_id, output_prefix }: &StoredRun) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO pipeline_runs (id, pipeline, version_id, state, record, output_prefix)
         VALUES ($1, $2, $3, $4, $5, $6)",
        run.id,
        run.pipeline,
        version_id,
        run.state.to_string(),
        to_bytes(run)?,
        output_prefix.as_deref()
    );

    query.execute(&mut *tx).await?;
    queue::store::enqueue(tx, JobKind::PipelineRun, run.id, "").await
}

/// Stores a run under a worker's `lease`, or without one if the run is waiting. Returns whether it was stored.
/// A run has a job exactly while its state is `running`.
pub async fn update_run(tx: &mut Connection, run: &PipelineRun, lease: Option<Lease>) -> Result<bool> {
    if let Some(lease) = lease
        && !queue::store::lock(tx, lease).await?
    {
        return Ok(false);
    }
    let (record, expected) = (to_bytes(run)?, if lease.is_some() { RunState::Running } else { RunState::Waiting });
    let updated = sqlx::query!(
        "UPDATE pipeline_runs SET state = $2, record = $3 WHERE id = $1 AND state = $4",
        run.id,
        run.state.to_string(),
        record,
        expected.to_string()
    )
    .execute(&mut *tx)
    .await?;
    let is_stored = updated.rows_affected() == 1;
    match (is_stored, run.state, lease) {
        (true, RunState::Running, None) => queue::store::enqueue(tx, JobKind::PipelineRun, run.id, "").await?,
        (true, RunState::Running, Some(_)) | (false, ..) => {}
        (true, ..) => queue::store::remove(tx, run.id).await?,
    }
    if let Some(end) = run.finished_at.filter(|_| is_stored) {
        let validations: Vec<_> = run.sides().filter_map(|side| side.validation).collect();
        let details = serde_json::json!({
            "pipeline": run.pipeline, "passed": run.passed, "validations": validations, "output": run.output,
        });
        let event = Event::new(Kind::PipelineRun, run.id, Attribution { at: end, by: &run.submitted_by }, &details)
            .with_document("record", &record);
        audit::log(tx, &Event { contract: run.sides().last().map(|side| side.contract.clone()), ..event }).await?;
    }
    Ok(is_stored)
}

/// Returns the version `id` with its text, or the latest version of `name` if `id` is None.
pub async fn pipeline(database: &Database, name: &str, id: Option<Uuid>) -> Result<Option<(PipelineVersion, Vec<u8>)>> {
    let query = sqlx::query!(
        "SELECT record, source FROM pipeline_versions
         WHERE name = $1 AND id = coalesce($2, id) ORDER BY version DESC LIMIT 1",
        name,
        id
    )
    .map(|row| (row.record, row.source));
    query.fetch_optional(database).await?.map(|(record, source)| Ok((from_bytes(&record)?, source))).transpose()
}

/// Returns the latest version of each pipeline that matches `patterns`, newest first.
pub async fn pipelines(
    database: &Database,
    patterns: &[&str],
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<PipelineVersion>> {
    let query = sqlx::query_scalar!(
        "SELECT record
         FROM (SELECT DISTINCT ON (name) id, record FROM pipeline_versions
             WHERE name LIKE ANY($1) ORDER BY name, version DESC) AS latest
         WHERE id < $2
         ORDER BY id DESC
         LIMIT $3",
        like(patterns) as _,
        before.unwrap_or(Uuid::max()),
        limit as i64
    );

    query.fetch_all(database).await?.iter().map(|record| from_bytes(record)).collect()
}

pub async fn run(database: &Database, id: Uuid) -> Result<Option<StoredRun>> {
    let query = sqlx::query!("SELECT record, version_id, output_prefix FROM pipeline_runs WHERE id = $1", id)
        .map(|row| (row.record, row.version_id, row.output_prefix));
    query.fetch_optional(database).await?.map(stored_run).transpose()
}

/// Returns a page of a pipeline's runs, newest first.
pub async fn runs(database: &Database, pipeline: &str, before: Option<Uuid>, limit: usize) -> Result<Vec<PipelineRun>> {
    let query = sqlx::query_scalar!(
        "SELECT record FROM pipeline_runs WHERE pipeline = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        pipeline,
        before.unwrap_or(Uuid::max()),
        limit as i64
    );

    query.fetch_all(database).await?.iter().map(|record| from_bytes(record)).collect()
}
