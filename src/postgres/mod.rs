//! Connects to PostgreSQL, and provides the errors and helpers that the features' stores share.

pub mod batcher;
mod connection;
mod error;
mod executor;
pub mod keyed_batcher;
mod pool;
pub mod private;
mod session;

use std::sync::Arc;

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;

use sqlx::postgres::PgConnectOptions;

pub use connection::{Connection, Tx};
pub use error::StoreError;
pub use pool::Database;

pub type Result<T> = std::result::Result<T, StoreError>;

pub fn parse_url(url: &str) -> anyhow::Result<PgConnectOptions> {
    anyhow::ensure!(url.starts_with("postgres"), "DATABASE_URL must start with postgres://");
    url.parse().context("DATABASE_URL is not a PostgreSQL URL")
}

/// Takes an advisory lock on `name`, which lasts until the transaction ends.
pub async fn lock(tx: &mut Connection, name: &impl Serialize) -> Result<()> {
    lock_all(tx, std::slice::from_ref(name)).await
}

/// Like [`lock`], for several names. They are locked in sorted order, so that two callers cannot deadlock.
pub async fn lock_all(tx: &mut Connection, names: &[impl Serialize]) -> Result<()> {
    let mut names: Vec<_> = names.iter().map(|name| serde_json::json!(name).to_string()).collect();
    names.sort();
    let query = sqlx::query!(
        "SELECT FROM unnest((SELECT $1::text[])) AS name, pg_advisory_xact_lock(hashtextextended(name, 0))",
        &names
    );
    query.execute(tx).await?;
    Ok(())
}

/// Like [`lock`], but keeps out only those who take that.
pub async fn lock_shared(tx: &mut Connection, name: &impl Serialize) -> Result<()> {
    let name = serde_json::json!(name).to_string();
    sqlx::query!("SELECT FROM pg_advisory_xact_lock_shared(hashtextextended($1, 0))", name).execute(tx).await?;
    Ok(())
}

/// Translates a caller's name patterns into patterns for `LIKE`.
pub fn like(patterns: &[&str]) -> Vec<String> {
    let literal = |text: &str| text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
    let translated =
        |pattern: &&str| pattern.strip_suffix('*').map_or_else(|| literal(pattern), |start| literal(start) + "%");
    patterns.iter().filter(|pattern| !pattern.contains('\0')).map(translated).collect()
}

/// Returns one field of every row, as a parameter for `unnest`.
pub fn column<'r, Row, Field>(rows: &'r [Row], field: impl Fn(&'r Row) -> Field) -> Vec<Field> {
    rows.iter().map(field).collect()
}

pub fn to_bytes(document: &impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(document).map_err(Arc::new)?)
}

/// Reads an enum that is stored under its JSON name.
pub fn from_name<T: DeserializeOwned>(name: &str) -> Result<T> {
    Ok(serde_json::from_value(name.into()).map_err(Arc::new)?)
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(bytes).map_err(Arc::new)?)
}
