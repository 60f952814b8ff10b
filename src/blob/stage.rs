//! Blocking work on a stream's pieces that may lag a little behind the stream, and holds a thread only while it has work.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

/// How many handfuls of pieces may wait.
const BACKLOG: usize = 4;

pub struct Stage<T> {
    handfuls: Option<mpsc::Sender<Vec<Bytes>>>,
    result: JoinHandle<io::Result<T>>,
}

impl<T: Send + 'static> Stage<T> {
    pub fn new(mut state: T, work: impl Fn(&mut T, &[Bytes]) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let ((handfuls, mut waiting), work) = (mpsc::channel::<Vec<Bytes>>(BACKLOG), Arc::new(work));
        let result = tokio::spawn(async move {
            while let Some(first) = waiting.recv().await {
                let work = work.clone();
                let catch_up = move || {
                    let mut backlog = std::iter::once(first).chain(std::iter::from_fn(|| waiting.try_recv().ok()));
                    backlog.try_for_each(|pieces| work(&mut state, &pieces)).map(|()| (state, waiting))
                };
                (state, waiting) = spawn_blocking(catch_up).await??;
            }
            Ok(state)
        });
        Self { handfuls: Some(handfuls), result }
    }

    pub async fn feed(&mut self, pieces: Vec<Bytes>) -> io::Result<()> {
        match &self.handfuls {
            Some(handfuls) if handfuls.send(pieces).await.is_ok() => Ok(()),
            _ => self.finish().await.and(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    pub async fn finish(&mut self) -> io::Result<T> {
        self.handfuls = None;
        (&mut self.result).await?
    }
}
