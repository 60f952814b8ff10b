//! Gives a backup a snapshot of the database, and keeps the files that it names from being deleted meanwhile.

use sqlx::{Executor, PgConnection};
use uuid::Uuid;

use super::loose_files::BlobKind;
use crate::postgres::{Database, Result, from_name};

pub struct Snapshot {
    /// The name by which `pg_dump` finds the snapshot.
    pub name: String,
    /// Every file of the batch store that a record refers to.
    pub files: Vec<(BlobKind, Uuid)>,
    /// Whether the audit log has been signed, so that there is a key to back up.
    pub is_signed: bool,
}

/// The snapshot and the lock last until the connection is closed.
pub async fn begin_backup(connection: &mut PgConnection) -> Result<Snapshot> {
    sqlx::query!("SELECT FROM pg_advisory_lock(hashtextextended('backup', 0))").execute(&mut *connection).await?;
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let name = sqlx::query_scalar!(r#"SELECT pg_export_snapshot() AS "name!""#).fetch_one(&mut *connection).await?;
    let is_signed = sqlx::query_scalar!(r#"SELECT EXISTS (SELECT FROM audit_checkpoints) AS "is_signed!""#)
        .fetch_one(&mut *connection)
        .await?;
    // A backup is also taken before an upgrade, so this must work on the tables of every released format.
    let rows = sqlx::query!(
        r#"          SELECT 'batches' AS "kind!", validation_id AS "file!" FROM kept_batches WHERE content IS NULL
           UNION ALL SELECT 'dead_letters',       validation_id            FROM kept_dead_letters
           UNION ALL SELECT 'remembered',         file                     FROM remembered_files
           UNION ALL SELECT 'references',         file                     FROM reference_versions
                                                 WHERE file NOT IN (SELECT file FROM erased_references)"#
    )
    .fetch_all(connection)
    .await?;
    let files = rows.into_iter().map(|row| Ok((from_name(&row.kind)?, row.file))).collect::<Result<_>>()?;
    Ok(Snapshot { name, files, is_signed })
}

/// A backup that begins after this has returned false needs no file that was loose before the call.
pub async fn is_backup_running(database: &Database) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT NOT pg_try_advisory_xact_lock_shared(hashtextextended('backup', 0)) AS "is_running!""#
    );
    Ok(query.fetch_one(database).await?)
}
