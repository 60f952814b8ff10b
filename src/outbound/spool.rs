//! Streams a batch to a file, hashing it on the way.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};
use tokio::task::spawn_blocking;

use crate::contract::finish_digest;

/// How much is gathered for one trip to a blocking thread.
const WRITE_BYTES: usize = 512 << 10;
const LOCK: &str = "lock";

/// This process's folder for files in passing.
pub struct Spool {
    folder: TempDir,
    _lock: File,
}

/// The file is deleted when this is dropped, so a request that is given up leaves nothing behind.
pub struct Spooled {
    pub file: NamedTempFile,
    pub bytes: u64,
    pub digest: String,
}

#[derive(Debug)]
pub enum SpoolError<E> {
    TooLarge,
    /// The stream broke off.
    Source(E),
    Disk(io::Error),
}

impl<E> From<io::Error> for SpoolError<E> {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

impl Spool {
    /// Also clears away the folders of processes that were killed.
    pub fn open(data_folder: &Path) -> io::Result<Self> {
        let parent = private_folder(data_folder.join("spool"))?;
        for other in fs::read_dir(&parent)?.flatten() {
            if File::open(other.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(other.path());
            }
        }
        let folder = TempDir::new_in(parent)?;
        // Locked before it gets its name, or another process could take the folder for abandoned.
        let lock = NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub async fn receive<E>(
        &self,
        stream: impl Stream<Item = Result<Bytes, E>>,
        limit: u64,
    ) -> Result<Spooled, SpoolError<E>> {
        let mut stream = std::pin::pin!(stream.fuse());
        let mut writer = Writer { folder: self.folder().to_owned(), file: None, hasher: Sha256::new() };
        let mut bytes = 0;
        while !stream.is_done() {
            let (mut gathered, before) = (Vec::new(), bytes);
            while bytes - before < WRITE_BYTES as u64
                && let Some(piece) = stream.next().await.transpose().map_err(SpoolError::Source)?
            {
                bytes += piece.len() as u64;
                gathered.push(piece);
            }
            if bytes > limit {
                return Err(SpoolError::TooLarge);
            }
            writer = spawn_blocking(move || writer.write(&gathered)).await.map_err(io::Error::other)??;
        }
        let file = writer.file.ok_or_else(|| io::Error::other("nothing was spooled"))?;
        Ok(Spooled { file, bytes, digest: finish_digest(writer.hasher) })
    }
}

struct Writer {
    folder: PathBuf,
    file: Option<NamedTempFile>,
    hasher: Sha256,
}

impl Writer {
    fn write(mut self, pieces: &[Bytes]) -> io::Result<Self> {
        let mut file = self.file.take().map_or_else(|| NamedTempFile::new_in(&self.folder), Ok)?;
        for piece in pieces {
            self.hasher.update(piece);
            file.write_all(piece)?;
        }
        Ok(Self { file: Some(file), ..self })
    }
}

/// Creates a folder that other users cannot read, since batches hold their owners' data.
pub fn private_folder(path: PathBuf) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(&path).map(|()| path)
}
