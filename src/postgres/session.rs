//! Opens the pool's sessions with PostgreSQL, and checks each before it is used again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection};

/// A session that was used this recently is not pinged, which saves a round trip.
const PING_AFTER: Duration = Duration::from_millis(100);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// Sessions are replaced now and then, so that they follow a host name that has moved.
const MAX_AGE: Duration = Duration::from_secs(1800);

#[derive(Debug)]
pub struct Session {
    pub connection: PgConnection,
    /// Whether the server's default isolation level is the one that Sluice relies on.
    pub is_read_committed: bool,
    pub last_used: Instant,
    generation: u64,
    current_generation: Arc<AtomicU64>,
}

impl Session {
    /// Makes the pool replace every session that is as old as this one. What breaks one session, such as a failover or
    /// a firewall, has usually broken the others, and finding that out one at a time would take too long.
    pub fn expire_generation(&self) {
        self.current_generation.fetch_max(self.generation + 1, Ordering::Relaxed);
    }
}

#[derive(Debug)]
pub struct SessionManager {
    options: PgConnectOptions,
    generation: Arc<AtomicU64>,
}

impl SessionManager {
    pub fn new(options: PgConnectOptions) -> Self {
        // PgBouncer refuses `extra_float_digits`, which has no effect on the binary protocol.
        Self { options: options.extra_float_digits(None).disable_statement_logging(), generation: Arc::default() }
    }
}

impl Manager for SessionManager {
    type Type = Session;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<Session> {
        let generation = self.generation.load(Ordering::Relaxed);
        let mut connection = self.options.connect().await?;
        let server = sqlx::query!(
            r#"SELECT current_setting('transaction_read_only') = 'on'             AS "is_read_only!",
                      current_setting('transaction_isolation') = 'read committed' AS "is_read_committed!""#
        )
        .fetch_one(&mut connection)
        .await?;
        // A standby is not even read from: it may lag, and then show a held partition as one that may be loaded.
        if server.is_read_only {
            let _ = connection.close().await;
            return Err(read_only());
        }
        // Otherwise a statement that waits for a lock outlives its dropped connection, and such statements pile up. Not every
        // server has this setting.
        let _ = connection.execute("SET client_connection_check_interval = 1000").await;
        Ok(Session {
            connection,
            is_read_committed: server.is_read_committed,
            last_used: Instant::now(),
            generation,
            current_generation: self.generation.clone(),
        })
    }

    async fn recycle(&self, session: &mut Session, metrics: &Metrics) -> RecycleResult<sqlx::Error> {
        if session.generation < self.generation.load(Ordering::Relaxed) || metrics.age() > MAX_AGE {
            return Err(RecycleError::message("the session has expired"));
        }
        if session.last_used.elapsed() < PING_AFTER {
            return Ok(());
        }
        match tokio::time::timeout(PING_TIMEOUT, session.connection.ping()).await {
            Ok(answer) => Ok(answer?),
            Err(_) => {
                session.expire_generation();
                Err(RecycleError::message("the session does not answer"))
            }
        }
    }
}

pub fn read_only() -> sqlx::Error {
    std::io::Error::other("the server is read-only").into()
}
