//! Keeps CPU-bound work away from the threads that serve requests.

use crate::error::{Result, ServiceError};

/// Runs short CPU-bound work, such as reading a contract, away from the request threads.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| ServiceError::Internal(panic.into()))
}
