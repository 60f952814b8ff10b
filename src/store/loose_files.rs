//! The files in the batch store that no record names, yet or any more.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Database, Result, from_name};

/// The parts of the batch store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shelf {
    Batches,
    DeadLetters,
    References,
    Remembered,
}

impl std::fmt::Display for Shelf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Database {
    /// For before a file is written. Unless the record that names it claims it within a day, it is deleted.
    pub async fn expect_file(&self, shelf: Shelf, file: Uuid) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO loose_files (shelf, file, delete_after) VALUES ($1, $2, now() + interval '1 day')
             ON CONFLICT (file, shelf) DO UPDATE SET delete_after = excluded.delete_after",
        );
        query.bind(shelf.to_string()).bind(file).execute(&self.pool).await?;
        Ok(())
    }

    /// Some of those that are due.
    pub async fn loose_files(&self) -> Result<Vec<(Shelf, Uuid)>> {
        let query = sqlx::query_as::<_, (String, Uuid)>(
            "SELECT shelf, file FROM loose_files WHERE delete_after <= now() LIMIT 1000",
        );
        query.fetch_all(&self.pool).await?.into_iter().map(|(shelf, file)| Ok((from_name(&shelf)?, file))).collect()
    }

    pub async fn forget_files(&self, deleted: &[(Shelf, Uuid)]) -> Result<()> {
        let (shelves, files): (Vec<_>, Vec<_>) = deleted.iter().map(|(shelf, file)| (shelf.to_string(), *file)).unzip();
        let query = sqlx::query(
            "DELETE FROM loose_files WHERE (shelf, file) IN (SELECT * FROM unnest($1::text[], $2::uuid[]))",
        );
        query.bind(shelves).bind(files).execute(&self.pool).await?;
        Ok(())
    }
}
