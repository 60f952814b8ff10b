//! Replays and their batches. A worker holds a replay under a lease, and stores each batch's outcome as it goes.

use sluice_contract::report::State;
use sluice_contract::report::replay::{Replay, ReplayOutcome, ReplayRequest, ReplayedBatch, ReplayedCheckCount};
use uuid::Uuid;

use crate::postgres::{Database, Result, from_bytes, from_name, to_bytes};
use crate::queue;
use crate::queue::job::{JobKind, Lease};

/// Stores and queues a replay with its list of batches. A batch is listed by its primary validation, or by the
/// validation that matches the request's `version` if there is one.
pub async fn add_replay(database: &Database, request: &ReplayRequest, candidate: &[u8]) -> Result<()> {
    let mut tx = database.begin().await?;
    sqlx::query!(
        "WITH replay AS (
             INSERT INTO replays (id, state, request, candidate) VALUES ($1, 'queued', $2, $3)
         )
         INSERT INTO replayed_batches (replay_id, validation_id)
         SELECT $1, id
         FROM validations
         WHERE contract = $4
           AND outcome IN ('passed', 'degraded', 'failed', 'unreadable')
           AND submitted_at >= $5
           AND coalesce(starts_with(version || '.', $6 || '.'), primary_id IS NULL)",
        request.id,
        to_bytes(request)?,
        candidate,
        request.candidate.name,
        request.since,
        request.version
    )
    .execute(&mut *tx)
    .await?;
    queue::store::enqueue(&mut tx, JobKind::Replay, request.id, "").await?;
    Ok(tx.commit().await?)
}

pub async fn replay_request(database: &Database, id: Uuid) -> Result<Option<ReplayRequest>> {
    let query = sqlx::query_scalar!("SELECT request FROM replays WHERE id = $1", id);
    query.fetch_optional(database).await?.as_deref().map(from_bytes).transpose()
}

pub async fn has_replay_ended(database: &Database, id: Uuid) -> Result<Option<bool>> {
    let query = sqlx::query_scalar!(r#"SELECT finished_at IS NOT NULL AS "has_ended!" FROM replays WHERE id = $1"#, id);
    Ok(query.fetch_optional(database).await?)
}

pub async fn replay(database: &Database, id: Uuid) -> Result<Option<Replay>> {
    const LISTED: usize = 500;
    let row = sqlx::query!(
        r#"SELECT request, state, finished_at, counts.*
       FROM replays, LATERAL (
           SELECT count(*)                                          AS "total!",
                  count(*) FILTER (WHERE outcome <> 'unavailable')  AS "replayed!",
                  count(*) FILTER (WHERE outcome = 'newly_failing') AS "newly_failing!",
                  count(*) FILTER (WHERE outcome = 'newly_passing') AS "newly_passing!",
                  count(*) FILTER (WHERE outcome = 'unavailable')   AS "unavailable!"
           FROM replayed_batches WHERE replay_id = id
       ) AS counts
       WHERE id = $1"#,
        id
    )
    .fetch_optional(database)
    .await?;
    let Some(row) = row else { return Ok(None) };
    Ok(Some(Replay {
        request: from_bytes(&row.request)?,
        state: from_name(&row.state)?,
        total: row.total as u64,
        replayed: row.replayed as u64,
        newly_failing: row.newly_failing as u64,
        newly_passing: row.newly_passing as u64,
        unavailable: row.unavailable as u64,
        checks: replayed_checks(database, id).await?,
        batches: replayed_batches(database, id, &ReplayOutcome::ALL[1..], None, LISTED).await?,
        finished_at: row.finished_at,
    }))
}

/// Counts the newly failing and newly passing batches of each check.
async fn replayed_checks(database: &Database, id: Uuid) -> Result<Vec<ReplayedCheckCount>> {
    let count = |(name, failing, passing): (Vec<u8>, i64, i64)| {
        Ok(ReplayedCheckCount {
            check: from_bytes(&name)?,
            newly_failing: failing as u64,
            newly_passing: passing as u64,
        })
    };
    let query = sqlx::query!(
        r#"SELECT name AS "name!",
                  count(*) FILTER (WHERE outcome = 'newly_failing') AS "newly_failing!",
                  count(*) FILTER (WHERE outcome = 'newly_passing') AS "newly_passing!"
           FROM replayed_batches, unnest(checks) AS name
           WHERE replay_id = $1
           GROUP BY name
           ORDER BY count(*) DESC, name
           LIMIT 500"#,
        id
    )
    .map(|row| (row.name, row.newly_failing, row.newly_passing));
    query.fetch_all(database).await?.into_iter().map(count).collect()
}

/// Returns a page of the replayed batches that have one of the `outcomes`, newest first.
pub async fn replayed_batches(
    database: &Database,
    id: Uuid,
    outcomes: &[ReplayOutcome],
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<ReplayedBatch>> {
    let query = sqlx::query_scalar!(
        r#"SELECT result AS "result!" FROM replayed_batches
           WHERE replay_id = $1 AND outcome = ANY($2) AND validation_id < $3
           ORDER BY validation_id DESC
           LIMIT $4"#,
        id,
        outcomes.iter().map(ToString::to_string).collect::<Vec<_>>() as _,
        before.unwrap_or(Uuid::max()),
        limit as i64
    );

    let rows = query.fetch_all(database).await?;
    rows.iter().map(|result| from_bytes(result)).collect()
}

/// Marks a replay as running, and returns its request and the candidate's text. Returns None if it has ended.
pub async fn start_replay(database: &Database, id: Uuid) -> Result<Option<(ReplayRequest, Vec<u8>)>> {
    let row = sqlx::query!(
        "UPDATE replays SET state = 'running' WHERE id = $1 AND finished_at IS NULL RETURNING request, candidate",
        id
    )
    .fetch_optional(database)
    .await?;
    row.map(|row| Ok((from_bytes(&row.request)?, row.candidate))).transpose()
}

/// Returns the oldest validation that the replay has not processed yet.
pub async fn next_to_replay(database: &Database, id: Uuid) -> Result<Option<Uuid>> {
    let query = sqlx::query_scalar!(
        "SELECT validation_id FROM replayed_batches
         WHERE replay_id = $1 AND outcome IS NULL ORDER BY validation_id LIMIT 1",
        id
    );
    Ok(query.fetch_optional(database).await?)
}

/// Stores a batch's outcome. Returns false, and stores nothing, if the lease is lost.
pub async fn record_replayed(database: &Database, lease: Lease, batch: &ReplayedBatch) -> Result<bool> {
    let mut tx = database.begin().await?;
    if !queue::store::reset_attempts(&mut tx, lease).await? {
        return Ok(false);
    }
    let checks = batch.checks.iter().map(|one| to_bytes(&one.check)).collect::<Result<Vec<_>>>()?;
    sqlx::query!(
        "UPDATE replayed_batches SET outcome = $3, result = $4, checks = $5 WHERE replay_id = $1 AND validation_id = $2",
        lease.id,
        batch.validation,
        batch.outcome.to_string(),
        to_bytes(batch)?,
        &checks
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await?;
    Ok(true)
}

/// Ends a replay and removes its job. A replay that has already ended is left unchanged.
pub async fn end_replay(database: &Database, id: Uuid, state: State) -> Result<()> {
    let mut tx = database.begin().await?;
    queue::store::remove(&mut tx, id).await?;
    sqlx::query!(
        "UPDATE replays SET state = $2, finished_at = now() WHERE id = $1 AND finished_at IS NULL",
        id,
        state.to_string()
    )
    .execute(&mut *tx)
    .await?;
    Ok(tx.commit().await?)
}
