//! Streams a batch to a file, hashing it on the way.

use std::fs::{self, DirBuilder, File};
use std::io::{self, IoSlice, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use sluice_contract::model::{finish_digest, start_digest};
use tempfile::{NamedTempFile, TempDir};
use tokio::task::spawn_blocking;

use super::flusher::{Flusher, Flushing};
use super::stage::Stage;

/// How many bytes are buffered before they are passed to a blocking thread.
const WRITE_BYTES: usize = 2 << 20;
const LOCK: &str = "lock";

/// This process's folder for temporary files.
pub struct Spool {
    folder: TempDir,
    _lock: File,
}

/// A temporary file with its size and digest. Dropping it deletes the file, so a cancelled request leaves nothing
/// behind.
pub struct Spooled {
    pub file: NamedTempFile,
    pub bytes: u64,
    pub digest: String,
}

impl Spooled {
    /// Reads the whole file to compute its size and digest.
    pub fn of(file: NamedTempFile) -> io::Result<Self> {
        let (bytes, digest) = size_and_digest([file.path()])?;
        Ok(Self { file, bytes, digest })
    }
}

#[derive(Debug)]
pub enum SpoolError<E> {
    TooLarge,
    /// The source stream failed.
    Source(E),
    Disk(io::Error),
}

impl<E> From<io::Error> for SpoolError<E> {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

impl Spool {
    /// Creates this process's folder, and deletes the folders of processes that were killed.
    pub fn open(data_folder: &Path) -> io::Result<Self> {
        let parent = private_folder(data_folder.join("spool"))?;
        for other in fs::read_dir(&parent)?.flatten() {
            if File::open(other.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(other.path());
            }
        }
        let folder = TempDir::new_in(parent)?;
        // The file is locked before it gets its name, or another process could treat the folder as abandoned.
        let lock = NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a stream to a temporary file. Receiving, hashing and writing run concurrently.
    pub(super) async fn receive<E>(
        &self,
        stream: impl Stream<Item = Result<Bytes, E>>,
        limit: u64,
        flushing: Flushing,
    ) -> Result<Spooled, SpoolError<E>> {
        let (mut stream, folder) = (std::pin::pin!(stream.fuse()), self.folder().to_owned());
        let file = spawn_blocking(move || NamedTempFile::new_in(folder)).await.map_err(io::Error::other)??;
        let mut flusher = (flushing == Flushing::Early).then(|| Flusher::new(file.as_file())).transpose()?;
        let mut writing = Stage::new(file, write_chunks);
        let mut hashing = Stage::new(start_digest(), |hasher, chunks| {
            chunks.iter().for_each(|chunk| hasher.update(chunk));
            Ok(())
        });
        let mut bytes = 0;
        while !stream.is_done() {
            let (mut gathered, before) = (Vec::new(), bytes);
            while bytes - before < WRITE_BYTES as u64
                && let Some(chunk) = stream.next().await.transpose().map_err(SpoolError::Source)?
            {
                bytes += chunk.len() as u64;
                gathered.push(chunk);
            }
            if bytes > limit {
                return Err(SpoolError::TooLarge);
            }
            writing.feed(gathered.clone()).await?;
            hashing.feed(gathered).await?;
            if let Some(flusher) = &mut flusher {
                flusher.advance_to(bytes).await?;
            }
        }
        if let Some(flusher) = &mut flusher {
            flusher.wait().await?;
        }
        Ok(Spooled { file: writing.finish().await?, bytes, digest: finish_digest(hashing.finish().await?) })
    }
}

/// Writes with as few system calls as possible, because the kernel then allocates its page cache in larger pages.
fn write_chunks(file: &mut NamedTempFile, chunks: &[Bytes]) -> io::Result<()> {
    let mut slices: Vec<_> = chunks.iter().filter(|chunk| !chunk.is_empty()).map(|chunk| IoSlice::new(chunk)).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match file.as_file_mut().write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut rest, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Returns the size and digest of the concatenation of `files`.
pub fn size_and_digest<'a>(files: impl IntoIterator<Item = &'a Path>) -> io::Result<(u64, String)> {
    size_and_digest_with(files, &[])
}

/// As [`size_and_digest`], but the digest also covers `suffix`.
pub fn size_and_digest_with<'a>(files: impl IntoIterator<Item = &'a Path>, suffix: &[u8]) -> io::Result<(u64, String)> {
    let (mut hasher, mut bytes, mut buffer) = (start_digest(), 0, vec![0; 128 << 10]);
    for path in files {
        let mut file = File::open(path)?;
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
            bytes += length as u64;
        }
    }
    hasher.update(suffix);
    Ok((bytes, finish_digest(hasher)))
}

/// Creates a folder that other users cannot read, since batches hold their owners' data.
pub fn private_folder(path: PathBuf) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(&path).map(|()| path)
}
