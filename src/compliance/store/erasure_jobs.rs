//! The records of erasures by value, from which their callers learn the outcome.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::postgres::{Connection, Database, Result, from_bytes, to_bytes};

pub async fn put_record(tx: &mut Connection, id: Uuid, record: &impl Serialize) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO erasures (id, record) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = excluded.record",
        id,
        to_bytes(record)?
    );
    query.execute(tx).await?;
    Ok(())
}

pub async fn record<T: DeserializeOwned>(database: &Database, id: Uuid) -> Result<Option<T>> {
    let query = sqlx::query_scalar!("SELECT record FROM erasures WHERE id = $1", id);
    query.fetch_optional(database).await?.as_deref().map(from_bytes).transpose()
}

/// Deletes the records of ended erasures that are older than `age`. Their entries in the audit log stay.
pub async fn delete_old_records(database: &Database, age: Duration) -> Result<()> {
    let query = sqlx::query!(
        "DELETE FROM erasures e
         WHERE created_at < now() - make_interval(secs => $1) AND NOT EXISTS (SELECT FROM jobs j WHERE j.id = e.id)",
        age.as_secs_f64()
    );
    query.execute(database).await?;
    Ok(())
}
