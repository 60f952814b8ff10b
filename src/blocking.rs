//! Keeps CPU-bound work away from the threads that serve requests.

use tokio::sync::Semaphore;

use crate::error::{Result, ServiceError};

/// Runs short CPU-bound work, such as reading a contract, away from the request threads.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| ServiceError::Internal(panic.into()))
}

/// Like [`run_blocking`], for parsing or comparing a caller's documents. That takes about a hundred times their size in
/// memory, so only two run at a time.
pub async fn run_parser<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    static PARSERS: Semaphore = Semaphore::const_new(2);
    let permit = PARSERS.acquire().await.expect("the semaphore is never closed");
    // The permit goes with the work, which continues if the caller hangs up.
    run_blocking(move || (work(), permit).0).await
}
