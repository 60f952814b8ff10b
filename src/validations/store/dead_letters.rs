//! Tracks dead letters from just before they are written until a report lists them or they are deleted.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::PgExecutor;
use uuid::Uuid;

use crate::blob::store::loose_files::{BlobKind, add_loose_file};
use crate::postgres::{Database, Result};
use crate::queue;
use crate::queue::job::Lease;

pub struct Unconfirmed {
    pub validation_id: Uuid,
    pub location: String,
    check_after: DateTime<Utc>,
}

/// Records that the job's dead letters are about to be written, to a sink or else to Sluice's own store. Returns false
/// if the lease is lost.
pub async fn announce(database: &Database, lease: Lease, url_in_sink: Option<&str>) -> Result<bool> {
    let mut tx = database.begin().await?;
    if !queue::store::lock(&mut tx, lease).await? {
        return Ok(false);
    }
    match url_in_sink {
        Some(url) => check_later(&mut *tx, lease.id, url, Duration::ZERO).await?,
        None => add_loose_file(&mut *tx, BlobKind::DeadLetters, lease.id).await?,
    }
    tx.commit().await?;
    Ok(true)
}

pub async fn check_later(executor: impl PgExecutor<'_>, validation: Uuid, url: &str, delay: Duration) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO unconfirmed_dead_letters (validation_id, location, check_after)
         VALUES ($1, $2, now() + make_interval(secs => $3))
         ON CONFLICT (validation_id) DO UPDATE SET check_after = excluded.check_after",
        validation,
        url,
        delay.as_secs_f64()
    );
    query.execute(executor).await?;
    Ok(())
}

/// Returns the unconfirmed dead letters whose validations have ended.
pub async fn due(database: &Database) -> Result<Vec<Unconfirmed>> {
    let query = sqlx::query_as!(
        Unconfirmed,
        "SELECT validation_id, location, check_after
         FROM unconfirmed_dead_letters
         WHERE check_after <= now() AND NOT EXISTS (SELECT FROM jobs WHERE id = validation_id)
         LIMIT 10000"
    );
    Ok(query.fetch_all(database).await?)
}

/// Does nothing if another check has been asked for since the row was read.
pub async fn remove(database: &Database, checked: &Unconfirmed) -> Result<()> {
    let query = sqlx::query!(
        "DELETE FROM unconfirmed_dead_letters WHERE validation_id = $1 AND check_after = $2",
        checked.validation_id,
        checked.check_after
    );
    query.execute(database).await?;
    Ok(())
}

pub async fn unconfirmed_location(database: &Database, validation: Uuid) -> Result<Option<String>> {
    let query =
        sqlx::query_scalar!("SELECT location FROM unconfirmed_dead_letters WHERE validation_id = $1", validation);
    Ok(query.fetch_optional(database).await?)
}
