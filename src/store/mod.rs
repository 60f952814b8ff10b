//! All of Sluice's SQL.

pub mod contracts;
pub mod history;
pub mod jobs;
pub mod kept_batches;
pub mod private;
pub mod validations;

use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgConnectOptions, PgPool, PgPoolOptions};
use sqlx::{ConnectOptions, Connection};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database is unavailable")]
    Unavailable(#[source] sqlx::Error),
    #[error("a database query failed")]
    Query(#[source] sqlx::Error),
    #[error("a stored document is malformed")]
    Document(#[from] serde_json::Error),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        // Connection trouble, too few resources, and a server that is starting or stopping.
        const PASSING_STATES: [&str; 3] = ["08", "53", "57"];
        let will_pass = match &error {
            sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
            sqlx::Error::Database(cause) => {
                cause.code().is_some_and(|code| PASSING_STATES.iter().any(|class| code.starts_with(class)))
            }
            _ => false,
        };
        if will_pass { Self::Unavailable(error) } else { Self::Query(error) }
    }
}

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone)]
pub struct Database {
    pool: PgPool,
}

impl Database {
    /// Connects and applies the migrations, which take a lock so that replicas may race.
    pub async fn open(options: PgConnectOptions, connections: u32) -> anyhow::Result<Self> {
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(5))
            // A connection that has just been used is spared the round trip that tests it.
            .test_before_acquire(false)
            .before_acquire(|connection, state| {
                Box::pin(
                    async move { Ok(state.idle_for < Duration::from_millis(100) || connection.ping().await.is_ok()) },
                )
            })
            .connect_with(options.disable_statement_logging())
            .await
            .context("cannot connect to PostgreSQL")?;
        sqlx::migrate!().run(&pool).await.context("cannot migrate the database")?;
        Ok(Self { pool })
    }

    pub fn parse_url(url: &str) -> anyhow::Result<PgConnectOptions> {
        anyhow::ensure!(url.starts_with("postgres"), "DATABASE_URL must start with postgres://");
        url.parse().context("DATABASE_URL is not a PostgreSQL URL")
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT 1").execute(&self.pool).await?;
        Ok(())
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

fn to_bytes(document: &impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(document)?)
}

fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(bytes)?)
}
