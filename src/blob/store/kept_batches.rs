//! Which batches the batch store still holds, and how to read each again.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::blob::batches::Contents;
use crate::postgres::{Database, Result, from_bytes, to_bytes};

/// What is needed, besides the report, to validate a stored batch again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredBatch {
    pub contents: Contents,
    /// The text of the extra steps that were submitted with the request.
    pub steps: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table_source: Option<TableSource>,
}

/// Where a table is read again, since Sluice stores no copy.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableSource {
    /// The table's URL, without credentials.
    pub url: String,
    /// The prefixes that the submitting key was limited to. They still apply, since the metadata may have been changed.
    pub key_sources: Option<Vec<String>>,
}

impl StoredBatch {
    pub fn new(contents: Contents, steps: Option<String>) -> Self {
        Self { contents, steps, table_source: None }
    }
}

/// Records a batch that was fetched from a URL. An upload is recorded when it is queued instead.
///
/// A table has no stored file. Its record has empty content, so that backups and erasures look for none.
pub async fn record_stored_batch(database: &Database, id: Uuid, batch: &StoredBatch) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO kept_batches (validation_id, reading, content) VALUES ($1, $2, $3)
         ON CONFLICT (validation_id) DO UPDATE SET reading = excluded.reading, content = excluded.content",
        id,
        to_bytes(batch)?,
        batch.contents.is_table().then_some(&[][..])
    );
    query.execute(database).await?;
    Ok(())
}

/// Returns the record of a stored batch, and its compressed content if that is stored in the database.
pub async fn stored_batch(database: &Database, id: Uuid) -> Result<Option<(StoredBatch, Option<Vec<u8>>)>> {
    let query = sqlx::query!("SELECT reading, content FROM kept_batches WHERE validation_id = $1", id)
        .map(|row| (row.reading, row.content));
    let row = query.fetch_optional(database).await?;
    row.map(|(reading, content)| Ok((from_bytes(&reading)?, content))).transpose()
}
