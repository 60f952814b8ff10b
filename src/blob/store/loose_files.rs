//! Tracks loose files: files in the batch store that no database record refers to, either not yet or no longer.

use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use uuid::Uuid;

use crate::postgres::{Database, Result, from_name};

/// The parts of the batch store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlobKind {
    Batches,
    DeadLetters,
    References,
    Remembered,
}

impl BlobKind {
    pub const ALL: [Self; 4] = [Self::Batches, Self::DeadLetters, Self::References, Self::Remembered];

    /// The folder within the batch store. Batches lie at its top.
    pub fn folder(self) -> Option<&'static str> {
        match self {
            Self::Batches => None,
            Self::DeadLetters => Some("dead-letters"),
            Self::References => Some("references"),
            Self::Remembered => Some("remembered"),
        }
    }
}

impl std::fmt::Display for BlobKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Registers a file that is about to be written. It is deleted unless a record claims it within a day.
pub async fn add_loose_file(executor: impl PgExecutor<'_>, blob_kind: BlobKind, file: Uuid) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO loose_files (shelf, file, delete_after) VALUES ($1, $2, now() + interval '1 day')
         ON CONFLICT (file, shelf) DO UPDATE SET delete_after = excluded.delete_after",
        blob_kind.to_string(),
        file
    );
    query.execute(executor).await?;
    Ok(())
}

/// Returns up to 1,000 loose files that are due for deletion.
pub async fn loose_files(database: &Database) -> Result<Vec<(BlobKind, Uuid)>> {
    let query = sqlx::query!("SELECT shelf, file FROM loose_files WHERE delete_after <= now() LIMIT 1000")
        .map(|row| (row.shelf, row.file));
    query.fetch_all(database).await?.into_iter().map(|(blob_kind, file)| Ok((from_name(&blob_kind)?, file))).collect()
}

/// Records that the object store retains a version of a deleted file.
pub async fn add_remaining_version(database: &Database, blob_kind: BlobKind, file: Uuid, location: &str) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO remaining_versions (shelf, file, location) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        blob_kind.to_string(),
        file,
        location
    );
    query.execute(database).await?;
    Ok(())
}

/// Returns the file id and location of each version of `files` that the object store retained after deletion.
pub async fn remaining_versions(database: &Database, files: &[Uuid]) -> Result<Vec<(Uuid, String)>> {
    let query =
        sqlx::query!("SELECT file, location FROM remaining_versions WHERE file = ANY($1) ORDER BY location", files)
            .map(|row| (row.file, row.location));
    Ok(query.fetch_all(database).await?)
}

/// Counts the retained versions of the contract's deleted batches and dead letters.
pub async fn count_remaining_versions(database: &Database, contract: &str) -> Result<i64> {
    let query = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM remaining_versions JOIN validations ON id = file WHERE contract = $1"#,
        contract
    );
    Ok(query.fetch_one(database).await?)
}

/// Removes the rows of files that have been deleted from the store.
pub async fn remove_loose_files(database: &Database, deleted: &[(BlobKind, Uuid)]) -> Result<()> {
    let (shelves, files): (Vec<_>, Vec<_>) =
        deleted.iter().map(|(blob_kind, file)| (blob_kind.to_string(), *file)).unzip();

    let query = sqlx::query!(
        "DELETE FROM loose_files WHERE (shelf, file) IN (SELECT * FROM unnest($1::text[], $2::uuid[]))",
        &shelves,
        &files
    );
    query.execute(database).await?;
    Ok(())
}

pub async fn erasure_count(database: &Database) -> Result<i64> {
    Ok(sqlx::query_scalar!("SELECT count FROM erasure_count").fetch_one(database).await?)
}
