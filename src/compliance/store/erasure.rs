//! Deleting cell values. A file is only marked here, and goes once that is committed.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::feeds::store::references::StoredReference;
use crate::postgres::{Database, Result, Tx, from_bytes};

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

    fn table(self) -> &'static str {
        match self {
            Self::Batch => "kept_batches",
            Self::Samples => "samples",
            Self::DeadLetters => "kept_dead_letters",
        }
    }
}

#[derive(Debug, Clone, FromRow)]
pub struct MemoryFile {
    pub file: Uuid,
    pub digest: String,
    pub validation_id: Uuid,
}

impl Database {
    /// The next of the contract's validations that have anything to erase, or will have.
    pub async fn validations_with_data(&self, contract: &str, after: Uuid) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar(
            "SELECT id FROM validations
             WHERE contract = $1 AND id > $2
               AND (   EXISTS (SELECT FROM kept_batches      WHERE validation_id = id)
                    OR EXISTS (SELECT FROM samples           WHERE validation_id = id)
                    OR EXISTS (SELECT FROM kept_dead_letters WHERE validation_id = id)
                    OR EXISTS (SELECT FROM jobs              WHERE validation_id = id))
             ORDER BY id
             LIMIT 1000",
        );
        Ok(query.bind(contract).bind(after).fetch_all(&self.pool).await?)
    }

    pub async fn has_dead_letters(&self, validation: Uuid) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT EXISTS (SELECT FROM kept_dead_letters WHERE validation_id = $1)");
        Ok(query.bind(validation).fetch_one(&self.pool).await?)
    }

    pub async fn memory_files(&self, contract: &str) -> Result<Vec<MemoryFile>> {
        let query = sqlx::query_as(
            "SELECT file, f.digest, validation_id
             FROM remembered_files f
             JOIN acceptances USING (validation_id)
             WHERE contract = $1",
        );
        Ok(query.bind(contract).fetch_all(&self.pool).await?)
    }

    /// Each with whether it is its name's latest version.
    pub async fn unerased_references(&self) -> Result<Vec<(StoredReference, bool)>> {
        let query = sqlx::query_as::<_, (Vec<u8>, bool)>(
            "SELECT reference, is_latest
             FROM (SELECT *, version = max(version) OVER (PARTITION BY name) AS is_latest
                 FROM reference_versions) AS stored
             WHERE NOT EXISTS (SELECT FROM erased_references e WHERE e.file = stored.file)
             ORDER BY name, version",
        );
        query
            .fetch_all(&self.pool)
            .await?
            .into_iter()
            .map(|(stored, is_latest)| Ok((from_bytes(&stored)?, is_latest)))
            .collect()
    }

    pub async fn is_reference_erased(&self, file: Uuid) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT EXISTS (SELECT FROM erased_references WHERE file = $1)");
        Ok(query.bind(file).fetch_one(&self.pool).await?)
    }

    pub async fn erasure_count(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT count FROM erasure_count").fetch_one(&self.pool).await?)
    }
}

impl Tx {
    /// Some validations, each with its contract, that have had `kept` for longer than `age` and are not exempt.
    pub async fn expired(&mut self, kept: Kept, age: Duration) -> Result<Vec<(String, Uuid)>> {
        let query = sqlx::query_as(sqlx::AssertSqlSafe(format!(
            "SELECT v.contract, v.id
             FROM {} k
             JOIN validations v ON v.id = k.validation_id
             WHERE kept_at < now() - make_interval(secs => $1)
               AND NOT EXISTS (SELECT FROM retained r WHERE r.validation_id = k.validation_id)
             LIMIT 1000",
            kept.table()
        )));
        Ok(query.bind(age.as_secs_f64()).fetch_all(&mut *self.0).await?)
    }

    pub async fn erase(&mut self, kept: Kept, validations: &[Uuid], at: DateTime<Utc>) -> Result<()> {
        let query = sqlx::query(match kept {
            Kept::Batch => {
                "WITH gone AS (
                     DELETE FROM kept_batches WHERE validation_id = ANY($1)
                     RETURNING validation_id, content IS NULL AS is_file
                 )
                 INSERT INTO loose_files (shelf, file, delete_after)
                 SELECT 'batches', validation_id, least(now(), $2) FROM gone WHERE is_file
                 ON CONFLICT DO NOTHING"
            }
            Kept::DeadLetters => {
                "WITH gone AS (
                     DELETE FROM kept_dead_letters WHERE validation_id = ANY($1) RETURNING validation_id
                 )
                 INSERT INTO loose_files (shelf, file, delete_after)
                 SELECT 'dead_letters', validation_id, least(now(), $2) FROM gone
                 ON CONFLICT DO NOTHING"
            }
            Kept::Samples => {
                "WITH gone AS (
                     DELETE FROM samples WHERE validation_id = ANY($1) RETURNING validation_id
                 ), alerts AS (
                     UPDATE webhook_messages SET body = discreet_body, discreet_body = NULL
                     WHERE validation_id = ANY($1) AND discreet_body IS NOT NULL
                 )
                 INSERT INTO erased_samples (validation_id, erased_at) SELECT validation_id, $2 FROM gone"
            }
        });
        query.bind(validations).bind(at).execute(&mut *self.0).await?;
        Ok(())
    }

    /// With what is to take its place, if anything is left of it. False if another erasure came first.
    pub async fn replace_memory_file(&mut self, old: Uuid, new: Option<&(Uuid, String)>) -> Result<bool> {
        let query = sqlx::query(
            "WITH gone AS (
                 DELETE FROM remembered_files WHERE file = $1 RETURNING *
             ), successor AS (
                 INSERT INTO remembered_files (file, validation_id, memory, digest)
                 SELECT $2, validation_id, memory, $3 FROM gone WHERE $2 IS NOT NULL
             ), claimed AS (
                 DELETE FROM loose_files WHERE file = $2 AND EXISTS (SELECT FROM gone)
             )
             INSERT INTO loose_files (shelf, file, delete_after) SELECT 'remembered', file, now() FROM gone",
        );
        let (file, digest) = new.cloned().unzip();
        Ok(query.bind(old).bind(file).bind(digest).execute(&mut *self.0).await?.rows_affected() == 1)
    }

    pub async fn erase_reference(&mut self, file: Uuid) -> Result<()> {
        let query = sqlx::query(
            "WITH gone AS (
                 INSERT INTO erased_references (file) VALUES ($1) ON CONFLICT DO NOTHING RETURNING file
             ), headings AS (
                 DELETE FROM reference_columns WHERE file = $1
             )
             INSERT INTO loose_files (shelf, file, delete_after) SELECT 'references', file, now() FROM gone",
        );
        query.bind(file).execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn count_erasure(&mut self) -> Result<()> {
        sqlx::query("UPDATE erasure_count SET count = count + 1").execute(&mut *self.0).await?;
        Ok(())
    }
}
