//! Connects to PostgreSQL, and provides the errors and helpers that the features' stores share.

pub mod batcher;
pub mod private;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgConnectOptions, PgPool, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection};

use crate::error::ServiceError;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the database is unavailable")]
    Unavailable(#[source] Arc<sqlx::Error>),
    #[error("a database query failed")]
    Query(#[source] Arc<sqlx::Error>),
    #[error("a stored document is malformed")]
    Document(#[from] Arc<serde_json::Error>),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        // These SQLSTATE classes are connection errors, insufficient resources, and a server that is starting or
        // stopping.
        const TRANSIENT_CLASSES: [&str; 3] = ["08", "53", "57"];
        let is_transient = match &error {
            sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
            sqlx::Error::Database(cause) => {
                cause.code().is_some_and(|code| TRANSIENT_CLASSES.iter().any(|class| code.starts_with(class)))
            }
            _ => false,
        };
        if is_transient { Self::Unavailable(error.into()) } else { Self::Query(error.into()) }
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

pub type Database = PgPool;

/// Nothing that is done through a transaction takes effect until it is committed.
pub type Tx = sqlx::Transaction<'static, sqlx::Postgres>;

/// Connects and applies the migrations. Migrations take a lock, so several replicas may start at once.
pub async fn open(options: PgConnectOptions, connections: u32) -> anyhow::Result<Database> {
    let pool = PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(5))
        // A connection that was just used is not pinged, which saves a round trip.
        .test_before_acquire(false)
        .before_acquire(|connection, state| {
            Box::pin(async move { Ok(state.idle_for < Duration::from_millis(100) || connection.ping().await.is_ok()) })
        })
        .connect_with(options.disable_statement_logging())
        .await
        .context("cannot connect to PostgreSQL")?;
    sqlx::migrate!().run(&pool).await.context("cannot migrate the database")?;
    Ok(pool)
}

pub fn parse_url(url: &str) -> anyhow::Result<PgConnectOptions> {
    anyhow::ensure!(url.starts_with("postgres"), "DATABASE_URL must start with postgres://");
    url.parse().context("DATABASE_URL is not a PostgreSQL URL")
}

pub async fn ping(database: &Database) -> Result<()> {
    sqlx::query!("SELECT 1 AS one").fetch_one(database).await?;
    Ok(())
}

/// Takes an advisory lock on `name`, which lasts until the transaction ends.
pub async fn lock(tx: &mut PgConnection, name: &impl Serialize) -> Result<()> {
    let name = serde_json::json!(name).to_string();
    sqlx::query!("SELECT FROM pg_advisory_xact_lock(hashtextextended($1, 0))", name).execute(tx).await?;
    Ok(())
}

impl From<sqlx::Error> for ServiceError {
    fn from(error: sqlx::Error) -> Self {
        StoreError::from(error).into()
    }
}

/// Translates a caller's name patterns into patterns for `LIKE`.
pub fn like(patterns: &[&str]) -> Vec<String> {
    let literal = |text: &str| text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
    let translated =
        |pattern: &&str| pattern.strip_suffix('*').map_or_else(|| literal(pattern), |start| literal(start) + "%");
    patterns.iter().filter(|pattern| !pattern.contains('\0')).map(translated).collect()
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

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(cause) => {
                tracing::warn!(%cause, "the database is unavailable");
                Self::Unavailable("the database is unavailable")
            }
            other => Self::Internal(other.into()),
        }
    }
}
