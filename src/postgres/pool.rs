//! The pool of connections, and the migrations that run before it is used.

use std::io;
use std::time::Duration;

use anyhow::Context;
use deadpool::managed::{Manager, Pool, PoolError, QueueMode};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection as _, Execute, PgConnection, Postgres};
use tokio::time::{Instant, sleep, timeout};

use super::connection::{Connection, ResultItem, Tx};
use super::session::{self, SessionManager};

/// How long it may take to get a connection, whether from the pool or a new one.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Database {
    pool: Pool<SessionManager>,
    /// How long a statement may take.
    deadline: Duration,
}

impl Database {
    /// Connects and applies the migrations.
    pub async fn open(options: PgConnectOptions, connections: u32, deadline: Duration) -> anyhow::Result<Self> {
        let manager = SessionManager::new(options);
        let mut connection = first_connection(&manager).await.context("cannot connect to PostgreSQL")?;
        migrate(&mut connection).await.context("cannot migrate the database")?;
        connection.close().await?;
        let pool = Pool::builder(manager).max_size(connections as usize).queue_mode(QueueMode::Lifo).build()?;
        Ok(Self { pool, deadline })
    }

    pub async fn acquire(&self) -> sqlx::Result<Connection> {
        match timeout(ACQUIRE_TIMEOUT, self.pool.get()).await {
            Ok(Ok(session)) => Ok(Connection::new(session, self.deadline)),
            // Whatever keeps a connection from opening is an outage to the caller.
            Ok(Err(PoolError::Backend(cause))) => Err(io::Error::other(cause).into()),
            Ok(Err(_)) => Err(sqlx::Error::PoolClosed),
            Err(_) => Err(sqlx::Error::PoolTimedOut),
        }
    }

    pub async fn begin(&self) -> sqlx::Result<Tx> {
        self.acquire().await?.begin().await
    }

    /// Begins a read-only transaction, all of whose statements see the database as it was at the first.
    pub async fn begin_snapshot(&self) -> sqlx::Result<Tx> {
        self.acquire().await?.begin_snapshot().await
    }

    pub(super) async fn run<'q>(&self, query: impl Execute<'q, Postgres> + 'q) -> sqlx::Result<Vec<ResultItem>> {
        self.acquire().await?.run(query).await
    }

    /// Fails unless the server answers and accepts writes.
    pub async fn require_writable(&self) -> sqlx::Result<()> {
        let mut connection = self.acquire().await?;
        let query = sqlx::query_scalar!(r#"SELECT current_setting('transaction_read_only') = 'on' AS "is_read_only!""#);
        if query.fetch_one(&mut connection).await? {
            connection.expire();
            return Err(session::read_only());
        }
        Ok(())
    }

    pub fn close(&self) {
        self.pool.close();
    }
}

/// Tries for a few seconds, since PostgreSQL is often started together with Sluice.
async fn first_connection(manager: &SessionManager) -> anyhow::Result<PgConnection> {
    let give_up = Instant::now() + ACQUIRE_TIMEOUT;
    loop {
        match timeout(ACQUIRE_TIMEOUT, manager.create()).await.context("it does not answer")? {
            Err(error) if super::error::is_outage(&error) && Instant::now() < give_up => {
                sleep(Duration::from_millis(100)).await
            }
            other => return Ok(other?.connection),
        }
    }
}

/// Applies the migrations in one transaction, under a lock, so that several replicas may start at once. The lock that
/// sqlx would take belongs to a session, and so does not work behind a pooler. Migrations have no deadline.
async fn migrate(connection: &mut PgConnection) -> anyhow::Result<()> {
    let mut tx = connection.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0").await?;
    sqlx::query!("SELECT FROM pg_advisory_xact_lock(hashtextextended('migrations', 0))").execute(&mut *tx).await?;
    sqlx::migrate!().set_locking(false).run_direct(None, &mut *tx, false).await?;
    Ok(tx.commit().await?)
}
