//! Flushes a file to disk while it is still being written, so that little is left to do when it must be durable.

use std::fs::File;
use std::io;
use std::sync::Arc;

use tokio::task::{JoinHandle, spawn_blocking};

/// The least number of new bytes that is worth a flush.
const FLUSH_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flushing {
    /// For a file that is going to be stored on this disk.
    Early,
    Never,
}

pub struct Flusher {
    file: Arc<File>,
    /// The file's length when the last flush began.
    flushed: u64,
    running: Option<JoinHandle<io::Result<()>>>,
}

impl Flusher {
    pub fn new(file: &File) -> io::Result<Self> {
        Ok(Self { file: file.try_clone()?.into(), flushed: 0, running: None })
    }

    /// Starts a flush if the last has ended and the file has grown enough. It never waits for the disk.
    pub async fn advance_to(&mut self, length: u64) -> io::Result<()> {
        if length - self.flushed >= FLUSH_BYTES && self.running.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait().await?;
            let file = self.file.clone();
            (self.flushed, self.running) = (length, Some(spawn_blocking(move || file.sync_data())));
        }
        Ok(())
    }

    /// Returns the outcome of the last flush. It must be looked at, since the system reports a failed write only once.
    pub async fn wait(&mut self) -> io::Result<()> {
        match self.running.take() {
            Some(running) => running.await?,
            None => Ok(()),
        }
    }
}
