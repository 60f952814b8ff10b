//! All of Sluice's SQL.

pub mod batcher;
pub mod private;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use batcher::QueryBatcher;
use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgConnectOptions, PgPool, PgPoolOptions};
use sqlx::{ConnectOptions, Connection};

use crate::alerts::store::{messages, webhooks};
use crate::auth::store::{keys, sessions};
use crate::blob::store::{kept_batches, loose_files};
use crate::compliance::store::{erasure, evidence, legal_holds, log as audit};
use crate::feeds::store::{acceptances, marks, references, windows};
use crate::gate::store::{partitions, waivers};
use crate::pipelines::store::{pipelines, verifications};
use crate::postgres::batcher as gather;
use crate::registry::store::{contracts, lifecycle};
use crate::replays::store as replays;
use crate::ui::store as overview;
use crate::validations::store::{history, jobs, report_documents, reports as ended, trend, validations};

pub use crate::validations::store::reports::Ended;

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
        // Connection trouble, too few resources, and a server that is starting or stopping.
        const PASSING_STATES: [&str; 3] = ["08", "53", "57"];
        let will_pass = match &error {
            sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
            sqlx::Error::Database(cause) => {
                cause.code().is_some_and(|code| PASSING_STATES.iter().any(|class| code.starts_with(class)))
            }
            _ => false,
        };
        if will_pass { Self::Unavailable(error.into()) } else { Self::Query(error.into()) }
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone)]
pub struct Database {
    pub pool: PgPool,
    pub version_keys: QueryBatcher<String, Arc<[sluice_contract::model::versions::lifecycle::VersionKey]>>,
    pub keys: QueryBatcher<Option<keys::SecretDigest>, keys::Lookup>,
    pub ended: QueryBatcher<ended::Ended, bool>,
    pub listeners: QueryBatcher<webhooks::Audience, Arc<[webhooks::Webhook]>>,
    pub waivers: QueryBatcher<(String, chrono::DateTime<chrono::Utc>), Vec<sluice_contract::report::state::Waiver>>,
}

/// Nothing that is done through it takes effect until it is committed.
pub struct Tx(pub sqlx::Transaction<'static, sqlx::Postgres>);

impl Tx {
    /// Those who lock the same `name` take turns, until their transactions end.
    pub async fn lock(&mut self, name: &impl Serialize) -> Result<()> {
        let lock = sqlx::query("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))");
        lock.bind(serde_json::json!(name).to_string()).execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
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
        Ok(Self {
            version_keys: QueryBatcher::start(&pool, |on, names| contracts::version_keys_of_all(on, names).boxed()),
            keys: QueryBatcher::start(&pool, |on, digests| keys::look_up_all(on, digests).boxed()),
            ended: QueryBatcher::start(&pool, |on, rows| ended::insert_all(on, rows).boxed()),
            waivers: QueryBatcher::start(&pool, |on, asks| waivers::unended(on, asks).boxed()),
            listeners: QueryBatcher::start(&pool, |on, audiences| webhooks::listening_to(on, audiences).boxed()),
            pool,
        })
    }

    pub fn parse_url(url: &str) -> anyhow::Result<PgConnectOptions> {
        anyhow::ensure!(url.starts_with("postgres"), "DATABASE_URL must start with postgres://");
        url.parse().context("DATABASE_URL is not a PostgreSQL URL")
    }

    pub async fn begin(&self) -> Result<Tx> {
        Ok(Tx(self.pool.begin().await?))
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT 1").execute(&self.pool).await?;
        Ok(())
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

/// A caller's patterns of names, for `LIKE`.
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
