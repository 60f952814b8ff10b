//! A connection from the pool, on which every statement has a deadline and runs at read committed.
//!
//! Sluice's locks rely on that level: a statement that follows a lock must see what the lock's last holder committed.
//! The level is named in each transaction, because a session's settings do not survive a pooler.

use std::io;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use deadpool::managed::Object;
use futures::TryStreamExt;
use sqlx::postgres::{PgQueryResult, PgRow};
use sqlx::{AssertSqlSafe, Either, Execute, Executor, Postgres};

use super::error::is_outage;
use super::session::{Session, SessionManager};

/// A row of a statement's result, or the count that ends it.
pub(super) type ResultItem = Either<PgQueryResult, PgRow>;

/// How much longer the statements of a snapshot may take, since they read the whole audit log.
const SNAPSHOT_DEADLINE_FACTOR: u32 = 40;

#[derive(Debug)]
pub struct Connection {
    /// This is None only while the connection is being dropped.
    session: Option<Object<SessionManager>>,
    deadline: Duration,
    is_in_transaction: bool,
    /// Whether the last statement got no answer, or showed that the server cannot be used.
    is_broken: bool,
}

impl Connection {
    pub(super) fn new(session: Object<SessionManager>, deadline: Duration) -> Self {
        Self { session: Some(session), deadline, is_in_transaction: false, is_broken: false }
    }

    fn session(&mut self) -> &mut Session {
        self.session.as_mut().expect("the session is taken only on drop")
    }

    /// The server gets the deadline too. If the connection goes silent, nothing else would release its locks.
    pub(super) async fn begin(mut self) -> sqlx::Result<Tx> {
        let milliseconds = self.deadline.as_millis();
        self.start_transaction(format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL statement_timeout = {milliseconds};
             SET LOCAL idle_in_transaction_session_timeout = {milliseconds}"
        ))
        .await?;
        Ok(Tx(self))
    }

    pub(super) async fn begin_snapshot(mut self) -> sqlx::Result<Tx> {
        self.start_transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".to_owned()).await?;
        self.deadline *= SNAPSHOT_DEADLINE_FACTOR;
        Ok(Tx(self))
    }

    async fn start_transaction(&mut self, statements: String) -> sqlx::Result<()> {
        self.is_in_transaction = true;
        self.send(AssertSqlSafe(statements)).await.map(drop)
    }

    async fn end_transaction(&mut self, statement: &'static str) -> sqlx::Result<()> {
        self.send(statement).await?;
        self.is_in_transaction = false;
        Ok(())
    }

    pub(super) async fn run<'q>(&mut self, query: impl Execute<'q, Postgres> + 'q) -> sqlx::Result<Vec<ResultItem>> {
        if self.is_in_transaction || self.session().is_read_committed {
            return self.send(query).await;
        }
        self.start_transaction("BEGIN ISOLATION LEVEL READ COMMITTED".to_owned()).await?;
        let result = self.send(query).await;
        self.end_transaction(if result.is_ok() { "COMMIT" } else { "ROLLBACK" }).await.and(result)
    }

    async fn send<'q>(&mut self, query: impl Execute<'q, Postgres> + 'q) -> sqlx::Result<Vec<ResultItem>> {
        // The flag stays set if this future is dropped halfway.
        if std::mem::replace(&mut self.is_broken, true) {
            return Err(io::Error::new(io::ErrorKind::NotConnected, "the connection has failed").into());
        }
        let (deadline, session) = (self.deadline, self.session());
        let answer = tokio::time::timeout(deadline, session.connection.fetch_many(query).try_collect()).await;
        let result = answer.unwrap_or_else(|_| {
            let cause = format!("no answer within {} seconds (SLUICE_DATABASE_TIMEOUT_SECONDS)", deadline.as_secs());
            Err(io::Error::new(io::ErrorKind::TimedOut, cause).into())
        });
        session.last_used = Instant::now();
        match &result {
            Err(error) if is_outage(error) => session.expire_generation(),
            _ => self.is_broken = false,
        }
        result
    }

    async fn roll_back(mut self) {
        self.is_broken = false;
        if self.end_transaction("ROLLBACK").await.is_err() {
            // Otherwise dropping it would try again.
            drop(self.session.take().map(Object::take));
        }
    }

    /// Makes the pool replace this connection and all others that are as old.
    pub(super) fn expire(mut self) {
        self.session().expire_generation();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(session) = self.session.take() else { return };
        match tokio::runtime::Handle::try_current() {
            _ if !self.is_broken && !self.is_in_transaction => {}
            Ok(runtime) if !self.is_broken => {
                // It counts as broken until the task runs, so that it is closed if the runtime stops first.
                runtime.spawn(Self { session: Some(session), is_broken: true, ..*self }.roll_back());
            }
            _ => drop(Object::take(session)),
        }
    }
}

/// Nothing that is done through a transaction takes effect until it is committed.
#[derive(Debug)]
pub struct Tx(Connection);

impl Tx {
    pub async fn commit(mut self) -> sqlx::Result<()> {
        self.0.end_transaction("COMMIT").await
    }
}

impl Deref for Tx {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}
