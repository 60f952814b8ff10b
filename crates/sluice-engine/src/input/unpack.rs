//! Decompresses and transcodes into a temporary file, lazily: only as far as the text has been requested.
//!
//! A decompression bomb is therefore rejected at its first overlong record, before all of it has been written out.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sluice_contract::report::Compression;

use super::read_ahead::ReadAhead;
use super::source::{Source, Stream};
use super::{Stop, unreadable};

/// Where a run's temporary files go, and how much it may unpack.
#[derive(Debug, Clone)]
pub struct Scratch {
    folder: PathBuf,
    limit: u64,
    unpacked: Arc<AtomicU64>,
    cancelled: Arc<AtomicBool>,
}

impl Scratch {
    pub fn new(folder: PathBuf, limit: u64, cancelled: Arc<AtomicBool>) -> Self {
        Self { folder, limit, unpacked: Arc::default(), cancelled }
    }

    pub fn check_cancelled(&self) -> Result<(), Stop> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Stop::Cancelled) } else { Ok(()) }
    }

    pub(super) fn file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.folder)
    }

    pub(super) fn reset_budget(&self) {
        self.unpacked.store(0, Ordering::Relaxed);
    }

    /// Counts decompressed bytes against the limit.
    pub(super) fn spend_budget(&self, bytes: u64) -> Result<(), Stop> {
        if self.unpacked.fetch_add(bytes.min(self.limit.saturating_add(1)), Ordering::Relaxed).saturating_add(bytes)
            > self.limit
        {
            let limit = self.limit;
            return unreadable(format!(
                "the batch is over {limit} bytes when decompressed (SLUICE_MAX_DECOMPRESSED_BYTES)"
            ));
        }
        Ok(())
    }
}

/// Returns the next piece of a source that is derived from another source. An empty piece marks the end.
pub type Pieces = Box<dyn FnMut() -> Result<Vec<u8>, Stop> + Send>;

/// Writes a derived source to its temporary file on demand, and tracks how much has been written.
pub struct LazyWriter {
    pieces: Option<Pieces>,
    pub written: u64,
    /// The first failure is repeated, because a decoder that has failed may go on to report a clean end, and a piece
    /// that could not be written cannot be read again.
    failure: Option<Stop>,
    scratch: Scratch,
}

impl LazyWriter {
    pub fn new(pieces: Pieces, scratch: &Scratch) -> Self {
        Self { pieces: Some(pieces), written: 0, failure: None, scratch: scratch.clone() }
    }

    pub fn is_finished(&self) -> bool {
        self.pieces.is_none()
    }

    /// Writes until the file has more than `wanted` bytes or the source ends, and returns the file's length.
    pub fn fill(&mut self, file: &File, wanted: u64) -> Result<u64, Stop> {
        while self.written <= wanted
            && let Some(next) = &mut self.pieces
        {
            self.scratch.check_cancelled()?;
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            let written = next().and_then(|piece| Ok(file.write_all_at(&piece, self.written).map(|()| piece)?));
            let piece = written.inspect_err(|stop| self.failure = Some(stop.clone()))?;
            self.written += piece.len() as u64;
            if piece.is_empty() {
                self.pieces = None;
            }
        }
        Ok(self.written)
    }
}

pub const PIECE_BYTES: usize = 128 << 10;

pub fn decompressor(compression: Compression, from: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    let from = BufReader::with_capacity(32 << 10, from);
    Ok(match compression {
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(from)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(from)?),
        Compression::Zip => return Err(io::Error::other("a zip archive is not a stream")),
    })
}

/// Removes up to two layers of compression, since a compressed file may also be sent with a `Content-Encoding`.
pub fn unpacked(mut source: Source, scratch: &Scratch) -> Result<(Source, Option<Compression>), Stop> {
    let mut innermost = None;
    for _ in 0..2 {
        let Some(compression) = compression_of(&source)? else { return Ok((source, innermost)) };
        (source, innermost) = (decompressed(source, compression, scratch)?, Some(compression));
    }
    match compression_of(&source)? {
        Some(_) => unreadable("the batch is compressed more than twice"),
        None => Ok((source, innermost)),
    }
}

fn compression_of(source: &Source) -> Result<Option<Compression>, Stop> {
    Ok(match source.window(0, 4)?.bytes[..] {
        [0x1F, 0x8B, ..] => Some(Compression::Gzip),
        // The second pattern is a skippable frame, which parallel compressors write first.
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => Some(Compression::Zstd),
        _ => None,
    })
}

fn decompressed(source: Source, compression: Compression, scratch: &Scratch) -> Result<Source, Stop> {
    let stream = Stream::new(Arc::new(source));
    let (mut decoder, budget) = (decompressor(compression, stream.clone())?, scratch.clone());
    let mut unpacked = ReadAhead::new(move || {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        decoder.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece).map(|_| piece)
    });
    let pieces = move || match unpacked.next_piece().map_err(io::Error::downcast::<Stop>) {
        Ok(piece) => budget.spend_budget(piece.len() as u64).map(|()| piece),
        Err(Ok(stop)) => Err(stop),
        Err(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
            unreadable(format!("the {compression} file is cut short"))
        }
        Err(Err(error)) => unreadable(format!("the {compression} file is damaged: {error}")),
    };
    Source::lazy(stream, Box::new(pieces), scratch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_that_could_not_be_written_is_never_skipped() {
        let scratch = Scratch::new(std::env::temp_dir(), u64::MAX, Arc::default());
        let mut pieces = [b"first".to_vec(), b"second".to_vec()].into_iter();
        let mut writer = LazyWriter::new(Box::new(move || Ok(pieces.next().unwrap_or_default())), &scratch);
        let read_only = File::open("/dev/null").unwrap();
        assert!(matches!(writer.fill(&read_only, 0), Err(Stop::Io(_))));
        assert!(matches!(writer.fill(&scratch.file().unwrap(), 0), Err(Stop::Io(_))));
    }
}
