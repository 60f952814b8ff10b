//! The versions of reference tables. Their files are in the batch store.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_engine::input::Label;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::audit::{Attribution, Event, Kind};
use crate::postgres::{Database, Result, from_bytes, like, to_bytes};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Reference {
    #[schema(example = "instruments")]
    pub name: String,
    /// Counted from 1.
    #[schema(example = 1)]
    pub version: u64,
    pub digest: String,
    pub bytes: u64,
    pub rows: u64,
    /// Empty once it has been erased.
    #[schema(example = json!(["isin", "currency"]))]
    pub columns: Vec<String>,
    pub sheet: Option<String>,
    pub stored_by: String,
    pub stored_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredReference {
    pub reference: Reference,
    pub file: Uuid,
    pub label: Label,
}

/// Decodes pairs of a record and its column names. If the names are not stored separately, the record contains them.
fn decode_rows(rows: &[(Vec<u8>, Option<Vec<u8>>)]) -> Result<Vec<StoredReference>> {
    let with_columns = |(record, columns): &(Vec<u8>, Option<Vec<u8>>)| {
        let mut stored: StoredReference = from_bytes(record)?;
        stored
            .reference
            .columns
            .extend(columns.as_deref().map(from_bytes::<Vec<String>>).transpose()?.unwrap_or_default());
        Ok(stored)
    };
    rows.iter().map(with_columns).collect()
}

/// Returns a reference's versions, newest first. If given, `latest` is the highest version to return, and `before`
/// excludes versions stored at or after that time.
pub async fn reference_versions(
    database: &Database,
    name: &str,
    latest: Option<u64>,
    before: Option<DateTime<Utc>>,
    limit: usize,
) -> Result<Vec<StoredReference>> {
    let query = sqlx::query!(
        r#"SELECT reference, columns AS "columns?"
           FROM reference_versions LEFT JOIN reference_columns USING (file)
           WHERE name = $1 AND version <= $2 AND stored_at < coalesce($3::timestamptz, 'infinity')
           ORDER BY version DESC
           LIMIT $4"#,
        name,
        latest.map_or(i64::MAX, u64::cast_signed),
        before,
        limit as i64
    )
    .map(|row| (row.reference, row.columns));
    decode_rows(&query.fetch_all(database).await?)
}

/// Returns the latest version of each reference that matches `patterns`, ordered by name.
pub async fn references(
    database: &Database,
    patterns: &[&str],
    after: Option<String>,
    limit: usize,
) -> Result<Vec<StoredReference>> {
    let query = sqlx::query!(
        r#"SELECT DISTINCT ON (name) reference, columns AS "columns?"
           FROM reference_versions LEFT JOIN reference_columns USING (file)
           WHERE name > coalesce($1, '') AND name LIKE ANY($3)
           ORDER BY name, version DESC
           LIMIT $2"#,
        after,
        limit as i64,
        like(patterns) as _
    )
    .map(|row| (row.reference, row.columns));
    decode_rows(&query.fetch_all(database).await?)
}

/// Stores a version of a reference with its audit event. Returns false if the version number is taken.
pub async fn add_reference(database: &Database, stored: &StoredReference) -> Result<bool> {
    let Reference { name, version, stored_at, stored_by, .. } = &stored.reference;
    let mut sealed = stored.clone();
    let columns = to_bytes(&std::mem::take(&mut sealed.reference.columns))?;
    let record = to_bytes(&sealed)?;
    let event =
        Event::new(Kind::Reference, stored.file, Attribution { at: *stored_at, by: stored_by }, &sealed.reference)
            .with_document("record", &record);
    let query = sqlx::query!(
        "WITH stored AS (
             INSERT INTO reference_versions (name, version, stored_at, reference, file) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT DO NOTHING
             RETURNING file
         ), headings AS (
             INSERT INTO reference_columns (file, columns) SELECT file, $7 FROM stored
         ), claimed AS (
             DELETE FROM loose_files WHERE file IN (SELECT file FROM stored)
         )
         INSERT INTO audit_events (kind, subject, event) SELECT 'reference', file, $6 FROM stored",
        name,
        version.cast_signed(),
        stored_at,
        record,
        stored.file,
        to_bytes(&event)?,
        columns
    );

    Ok(query.execute(database).await?.rows_affected() == 1)
}

pub async fn is_reference_erased(database: &Database, file: Uuid) -> Result<bool> {
    let query =
        sqlx::query_scalar!(r#"SELECT EXISTS (SELECT FROM erased_references WHERE file = $1) AS "exists!""#, file);
    Ok(query.fetch_one(database).await?)
}
