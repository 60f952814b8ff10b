//! Tells an outage of the database from a fault of Sluice.

use std::sync::Arc;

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

/// Whether the same statement may succeed on a new connection.
pub(super) fn is_outage(error: &sqlx::Error) -> bool {
    /// The starts of SQLSTATE codes.
    const TRANSIENT_CODES: [&str; 6] = [
        "08",    // The connection failed.
        "25006", // The server is read-only.
        "25P03", // The transaction was idle for too long.
        "40",    // A deadlock, or a default isolation level that has changed since the connection was opened.
        "53",    // The server is out of resources.
        "57",    // The server is starting or stopping, or has cancelled the statement.
    ];
    match error {
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
        sqlx::Error::Database(cause) => {
            cause.code().is_some_and(|code| TRANSIENT_CODES.iter().any(|start| code.starts_with(start)))
        }
        _ => false,
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        if is_outage(&error) { Self::Unavailable(error.into()) } else { Self::Query(error.into()) }
    }
}

impl From<sqlx::Error> for ServiceError {
    fn from(error: sqlx::Error) -> Self {
        StoreError::from(error).into()
    }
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
