//! Being told to stop.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Ends at SIGTERM or SIGINT. Both are caught from this call on, and not only once it is awaited.
pub fn stop_request() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
