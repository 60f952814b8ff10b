//! The files in the batch store that no record names, yet or any more.

use serde::{Deserialize, Serialize};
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

impl std::fmt::Display for BlobKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Database {
    /// For before a file is written. Unless the record that names it claims it within a day, it is deleted.
    pub async fn expect_file(&self, shelf: BlobKind, file: Uuid) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO loose_files (shelf, file, delete_after) VALUES ($1, $2, now() + interval '1 day')
             ON CONFLICT (file, shelf) DO UPDATE SET delete_after = excluded.delete_after",
        );
        query.bind(shelf.to_string()).bind(file).execute(&self.pool).await?;
        Ok(())
    }

    /// Some of those that are due.
    pub async fn loose_files(&self) -> Result<Vec<(BlobKind, Uuid)>> {
        let query = sqlx::query_as::<_, (String, Uuid)>(
            "SELECT shelf, file FROM loose_files WHERE delete_after <= now() LIMIT 1000",
        );
        query.fetch_all(&self.pool).await?.into_iter().map(|(shelf, file)| Ok((from_name(&shelf)?, file))).collect()
    }

    pub async fn add_remaining_version(&self, shelf: BlobKind, file: Uuid, location: &str) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO remaining_versions (shelf, file, location) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        query.bind(shelf.to_string()).bind(file).bind(location).execute(&self.pool).await?;
        Ok(())
    }

    /// Each with its file.
    pub async fn remaining_versions(&self, files: &[Uuid]) -> Result<Vec<(Uuid, String)>> {
        let query =
            sqlx::query_as("SELECT file, location FROM remaining_versions WHERE file = ANY($1) ORDER BY location");
        Ok(query.bind(files).fetch_all(&self.pool).await?)
    }

    /// Those of the contract's batches and dead letters.
    pub async fn count_remaining_versions(&self, contract: &str) -> Result<i64> {
        let query = sqlx::query_scalar(
            "SELECT count(*) FROM remaining_versions JOIN validations ON id = file WHERE contract = $1",
        );
        Ok(query.bind(contract).fetch_one(&self.pool).await?)
    }

    pub async fn forget_files(&self, deleted: &[(BlobKind, Uuid)]) -> Result<()> {
        let (shelves, files): (Vec<_>, Vec<_>) = deleted.iter().map(|(shelf, file)| (shelf.to_string(), *file)).unzip();
        let query = sqlx::query(
            "DELETE FROM loose_files WHERE (shelf, file) IN (SELECT * FROM unnest($1::text[], $2::uuid[]))",
        );
        query.bind(shelves).bind(files).execute(&self.pool).await?;
        Ok(())
    }
}
