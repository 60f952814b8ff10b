//! The SQL of the job queue.
//!
//! Leases run on the database's clock. An attempt counts from its claim, so a job that kills its worker still runs out
//! of attempts.

use std::time::Duration;

use sluice_contract::report::Progress;
use sqlx::PgExecutor;
use uuid::Uuid;

use super::job::{Attempt, Job, JobKind, Lane, Lease};
use crate::postgres::{Connection, Database, Result};

/// Adds a job, or makes it available at once if it is already in the queue.
pub async fn enqueue(tx: &mut Connection, kind: JobKind, id: Uuid, group: &str) -> Result<()> {
    sqlx::query!(
        "INSERT INTO jobs (kind, id, group_key) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET available_at = now()",
        kind.name(),
        id,
        group
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// Leases the next available job of `kind` that belongs to none of the `busy_groups`.
pub async fn claim(
    database: &Database,
    kind: JobKind,
    lane: Lane,
    busy_groups: &[String],
    lease: Duration,
) -> Result<Option<Job>> {
    let row = sqlx::query!(
        "WITH next AS (
             SELECT id FROM jobs
             WHERE kind = $1 AND available_at <= now() AND group_key <> ALL($2) AND (may_be_small OR $4)
               AND NOT EXISTS (SELECT FROM jobs AS earlier WHERE earlier.id = jobs.waits_for)
             ORDER BY turn, available_at, id
             LIMIT 1
             FOR UPDATE SKIP LOCKED
         )
         UPDATE jobs
         SET attempts = attempts + 1, claims = claims + 1, started_at = now(),
             available_at = now() + make_interval(secs => $3), rows_done = 0, fraction = 0
         FROM next
         WHERE jobs.id = next.id
           -- The disk may be busy with an upload, and a claim that a crash loses is simply made again.
           AND set_config('synchronous_commit', 'off', true) IS NOT NULL
         RETURNING jobs.id, claims, attempts, group_key, instructions",
        kind.name(),
        busy_groups,
        lease.as_secs_f64(),
        lane == Lane::General
    )
    .fetch_optional(database)
    .await?;
    Ok(row.map(|row| Job {
        lease: Lease { id: row.id, claim: row.claims },
        attempt: row.attempts,
        group: row.group_key,
        lane,
        instructions: row.instructions,
    }))
}

/// Extends a lease by `length`. Returns false if the job was cancelled or went to another worker.
pub async fn renew(database: &Database, lease: Lease, length: Duration, progress: Progress) -> Result<bool> {
    let renewed = sqlx::query!(
        "UPDATE jobs SET available_at = now() + make_interval(secs => $3), rows_done = $4, fraction = $5
         WHERE id = $1 AND claims = $2",
        lease.id,
        lease.claim,
        length.as_secs_f64(),
        progress.rows.cast_signed(),
        progress.fraction
    )
    .execute(database)
    .await?;
    Ok(renewed.rows_affected() == 1)
}

/// Puts a job back, to be claimed again after `delay`. Returns false if the lease was lost.
pub async fn release(executor: impl PgExecutor<'_>, lease: Lease, delay: Duration, attempt: Attempt) -> Result<bool> {
    let released = sqlx::query!(
        "UPDATE jobs
         SET available_at = now() + make_interval(secs => $3), attempts = attempts - $4, claims = claims + 1
         WHERE id = $1 AND claims = $2",
        lease.id,
        lease.claim,
        delay.as_secs_f64(),
        i32::from(attempt == Attempt::Refunded)
    )
    .execute(executor)
    .await?;
    Ok(released.rows_affected() == 1)
}

/// Keeps other workers from claiming the job until the transaction ends. Returns false if the lease was lost.
pub async fn lock(tx: &mut Connection, lease: Lease) -> Result<bool> {
    let query =
        sqlx::query_scalar!("SELECT id FROM jobs WHERE id = $1 AND claims = $2 FOR UPDATE", lease.id, lease.claim);
    Ok(query.fetch_optional(tx).await?.is_some())
}

/// Replaces what the job's worker is to do, from the next attempt on.
pub async fn set_instructions(tx: &mut Connection, id: Uuid, instructions: &[u8]) -> Result<()> {
    sqlx::query!("UPDATE jobs SET instructions = $2 WHERE id = $1", id, instructions).execute(tx).await?;
    Ok(())
}

/// Keeps a job out of the reserved lane from now on.
pub async fn mark_as_large(database: &Database, id: Uuid) -> Result<()> {
    sqlx::query!("UPDATE jobs SET may_be_small = false WHERE id = $1", id).execute(database).await?;
    Ok(())
}

/// Counts the current attempt as the first, for a job that has completed one of many steps. Returns false if the lease
/// was lost.
pub async fn reset_attempts(tx: &mut Connection, lease: Lease) -> Result<bool> {
    let query = sqlx::query!("UPDATE jobs SET attempts = 1 WHERE id = $1 AND claims = $2", lease.id, lease.claim);
    Ok(query.execute(tx).await?.rows_affected() == 1)
}

/// Removes a job, whoever holds its lease. Call it in the transaction that stores the job's result.
pub async fn remove(tx: &mut Connection, id: Uuid) -> Result<()> {
    sqlx::query!("DELETE FROM jobs WHERE id = $1", id).execute(tx).await?;
    Ok(())
}

pub async fn remove_group(tx: &mut Connection, kind: JobKind, group: &str) -> Result<()> {
    sqlx::query!("DELETE FROM jobs WHERE kind = $1 AND group_key = $2", kind.name(), group).execute(tx).await?;
    Ok(())
}

/// Counts the jobs of `kind` that are queued or running.
pub async fn count(database: &Database, kind: JobKind) -> Result<u64> {
    let query = sqlx::query_scalar!(r#"SELECT count(*) AS "count!" FROM jobs WHERE kind = $1"#, kind.name());
    Ok(query.fetch_one(database).await? as u64)
}
