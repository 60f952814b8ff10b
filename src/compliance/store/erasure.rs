//! Deletes cell values. Files are only marked for deletion here, and are removed after the transaction commits.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::feeds::store::references::StoredReference;
use crate::postgres::{Connection, Database, Result, from_bytes};

/// What is kept of a validation's data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    Batch,
    /// With the other cell values of its report and its alerts.
    Samples,
    DeadLetters,
}

impl Kept {
    pub const ALL: [Self; 3] = [Self::Batch, Self::Samples, Self::DeadLetters];
}

/// A value history file, and the delivery that added it.
#[derive(Debug, Clone)]
pub struct HistoryFileRef {
    pub file: Uuid,
    pub digest: String,
    pub validation_id: Uuid,
}

/// Returns the next page of the contract's validations that have erasable data or are still queued or running.
pub async fn validations_with_data(database: &Database, contract: &str, after: Uuid) -> Result<Vec<Uuid>> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM validations
         WHERE contract = $1 AND id > $2
           AND (   EXISTS (SELECT FROM kept_batches      WHERE validation_id = id)
                OR EXISTS (SELECT FROM samples           WHERE validation_id = id)
                OR EXISTS (SELECT FROM kept_dead_letters WHERE validation_id = id)
                OR EXISTS (SELECT FROM jobs              WHERE jobs.id = validations.id))
         ORDER BY id
         LIMIT 1000",
        contract,
        after
    );
    Ok(query.fetch_all(database).await?)
}

pub async fn history_files(database: &Database, contract: &str) -> Result<Vec<HistoryFileRef>> {
    let query = sqlx::query_as!(
        HistoryFileRef,
        "SELECT file, f.digest, validation_id
         FROM remembered_files f
         JOIN acceptances USING (validation_id)
         WHERE contract = $1",
        contract
    );
    Ok(query.fetch_all(database).await?)
}

/// Returns every reference version that has not been erased, each with whether it is its reference's latest.
pub async fn unerased_references(database: &Database) -> Result<Vec<(StoredReference, bool)>> {
    let query = sqlx::query!(
        r#"SELECT reference, is_latest AS "is_latest!"
           FROM (SELECT *, version = max(version) OVER (PARTITION BY name) AS is_latest
               FROM reference_versions) AS stored
           WHERE NOT EXISTS (SELECT FROM erased_references e WHERE e.file = stored.file)
           ORDER BY name, version"#
    )
    .map(|row| (row.reference, row.is_latest));
    query
        .fetch_all(database)
        .await?
        .into_iter()
        .map(|(stored, is_latest)| Ok((from_bytes(&stored)?, is_latest)))
        .collect()
}

/// Returns the contract and id of up to 1000 validations whose `kept` data is older than `age`. The view `retained`
/// exempts those under a legal hold, those that hold a partition, and those whose batch a job still needs.
pub async fn expired(tx: &mut Connection, kept: Kept, age: Duration, exempt: &[Uuid]) -> Result<Vec<(String, Uuid)>> {
    let query = sqlx::query!(
        "SELECT DISTINCT v.contract, v.id
     FROM (          SELECT validation_id, kept_at FROM kept_batches      WHERE $2
           UNION ALL SELECT validation_id, kept_at FROM samples           WHERE $3
           UNION ALL SELECT validation_id, kept_at FROM delivery_profiles WHERE $3 AND with_values IS NOT NULL
           UNION ALL SELECT validation_id, kept_at FROM kept_dead_letters WHERE $4) AS k
     JOIN validations v ON v.id = k.validation_id
     WHERE kept_at < now() - make_interval(secs => $1) AND v.id <> ALL($5)
       AND NOT EXISTS (SELECT FROM retained r WHERE r.validation_id = k.validation_id)
     LIMIT 1000",
        age.as_secs_f64(),
        kept == Kept::Batch,
        kept == Kept::Samples,
        kept == Kept::DeadLetters,
        exempt
    );
    Ok(query.map(|row| (row.contract, row.id)).fetch_all(tx).await?)
}

pub async fn erase(tx: &mut Connection, kept: Kept, validations: &[Uuid], at: DateTime<Utc>) -> Result<()> {
    let query = match kept {
        Kept::Batch => {
            sqlx::query!(
                "WITH gone AS (
                 DELETE FROM kept_batches WHERE validation_id = ANY($1)
                 RETURNING validation_id, content IS NULL AS is_file
             )
             INSERT INTO loose_files (shelf, file, delete_after)
             SELECT 'batches', validation_id, least(now(), $2) FROM gone WHERE is_file
             ON CONFLICT DO NOTHING",
                validations,
                at
            )
        }
        Kept::DeadLetters => {
            sqlx::query!(
                "WITH gone AS (
                 DELETE FROM kept_dead_letters WHERE validation_id = ANY($1) RETURNING validation_id
                 ), never_listed AS (
                     UPDATE loose_files SET delete_after = now() WHERE shelf = 'dead_letters' AND file = ANY($1)
                 )
             INSERT INTO loose_files (shelf, file, delete_after)
             SELECT 'dead_letters', validation_id, least(now(), $2) FROM gone
             ON CONFLICT DO NOTHING",
                validations,
                at
            )
        }
        Kept::Samples => {
            sqlx::query!(
                "WITH gone AS (
                 DELETE FROM samples WHERE validation_id = ANY($1) RETURNING validation_id
             ), alerts AS (
                 UPDATE webhook_messages SET body = discreet_body, discreet_body = NULL
                 WHERE validation_id = ANY($1) AND discreet_body IS NOT NULL
             )
             INSERT INTO erased_samples (validation_id, erased_at) SELECT validation_id, $2 FROM gone",
                validations,
                at
            )
        }
    };
    query.execute(&mut *tx).await?;
    Ok(())
}

/// Replaces a value history file with `new`, or removes it if `new` is None. Returns false if another erasure came
/// first.
pub async fn replace_history_file(tx: &mut Connection, old: Uuid, new: Option<&(Uuid, String)>) -> Result<bool> {
    let (file, digest) = new.cloned().unzip();
    let query = sqlx::query!(
        "WITH gone AS (
             DELETE FROM remembered_files WHERE file = $1 RETURNING *
         ), successor AS (
             INSERT INTO remembered_files (file, validation_id, memory, digest)
             SELECT $2::uuid, validation_id, memory, $3 FROM gone WHERE $2 IS NOT NULL
         ), claimed AS (
             DELETE FROM loose_files WHERE file = $2 AND EXISTS (SELECT FROM gone)
         )
         INSERT INTO loose_files (shelf, file, delete_after) SELECT 'remembered', file, now() FROM gone",
        old,
        file,
        digest
    );
    Ok(query.execute(&mut *tx).await?.rows_affected() == 1)
}

pub async fn erase_reference(tx: &mut Connection, file: Uuid) -> Result<()> {
    let query = sqlx::query!(
        "WITH gone AS (
             INSERT INTO erased_references (file) VALUES ($1) ON CONFLICT DO NOTHING RETURNING file
         ), headings AS (
             DELETE FROM reference_columns WHERE file = $1
         )
         INSERT INTO loose_files (shelf, file, delete_after) SELECT 'references', file, now() FROM gone",
        file
    );
    query.execute(&mut *tx).await?;
    Ok(())
}

/// Increments the counter that makes every process empty its file cache.
pub async fn increment_erasure_count(tx: &mut Connection) -> Result<()> {
    sqlx::query!("UPDATE erasure_count SET count = count + 1").execute(&mut *tx).await?;
    Ok(())
}
