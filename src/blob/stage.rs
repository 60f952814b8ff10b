//! Runs blocking work on a stream's chunks. The work may lag a little behind the stream, and occupies a thread only
//! while there are chunks to process.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

/// How many groups of chunks may be queued.
const BACKLOG: usize = 4;

pub struct Stage<T> {
    sender: Option<mpsc::Sender<Vec<Bytes>>>,
    result: JoinHandle<io::Result<T>>,
}

impl<T: Send + 'static> Stage<T> {
    pub fn new(mut state: T, work: impl Fn(&mut T, &[Bytes]) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let ((sender, mut receiver), work) = (mpsc::channel::<Vec<Bytes>>(BACKLOG), Arc::new(work));
        let result = tokio::spawn(async move {
            while let Some(first) = receiver.recv().await {
                let work = work.clone();
                let catch_up = move || {
                    let mut backlog = std::iter::once(first).chain(std::iter::from_fn(|| receiver.try_recv().ok()));
                    backlog.try_for_each(|chunks| work(&mut state, &chunks)).map(|()| (state, receiver))
                };
                (state, receiver) = spawn_blocking(catch_up).await??;
            }
            Ok(state)
        });
        Self { sender: Some(sender), result }
    }

    /// Queues chunks for the work. If the work has failed, this returns its error.
    pub async fn feed(&mut self, chunks: Vec<Bytes>) -> io::Result<()> {
        match &self.sender {
            Some(sender) if sender.send(chunks).await.is_ok() => Ok(()),
            _ => self.finish().await.and(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    /// Waits until all queued chunks are processed, and returns the final state.
    pub async fn finish(&mut self) -> io::Result<T> {
        self.sender = None;
        (&mut self.result).await?
    }
}
