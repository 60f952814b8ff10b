//! A batch's bytes, read by position so that threads need not share a cursor.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use polars_buffer::Buffer;

use super::unpack::{LazyWriter, PIECE_BYTES, Pieces};
use super::{Scratch, Stop, unreadable};

pub enum Source {
    /// A byte range of a file.
    OnDisk(File, Range<u64>),
    InMemory(Bytes),
    /// A temporary file that is filled on demand from another source, which the stream reads.
    Lazy(File, Mutex<LazyWriter>, Stream),
}

/// Some bytes of the source, and whether they reach its end.
pub struct Window {
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

impl Source {
    pub fn open(path: &Path, extent: Option<Range<u64>>) -> io::Result<Self> {
        Self::of_file(File::open(path)?, extent)
    }

    pub fn of_file(file: File, extent: Option<Range<u64>>) -> io::Result<Self> {
        let extent = extent.map_or_else(|| file.metadata().map(|metadata| 0..metadata.len()), Ok)?;
        Ok(Self::OnDisk(file, extent))
    }

    pub fn lazy(origin: Stream, pieces: Pieces, scratch: &Scratch) -> Result<Self, Stop> {
        Ok(Self::Lazy(scratch.file()?, Mutex::new(LazyWriter::new(pieces, scratch)), origin))
    }

    /// Returns the number of bytes available. A lazy source is first filled beyond `wanted`, or to its end.
    fn available(&self, wanted: u64) -> Result<u64, Stop> {
        match self {
            Self::OnDisk(_, extent) => Ok(extent.end - extent.start),
            Self::InMemory(bytes) => Ok(bytes.len() as u64),
            Self::Lazy(file, writer, _) => writer.lock().unwrap_or_else(PoisonError::into_inner).fill(file, wanted),
        }
    }

    /// Returns the total length. A lazy source has to be unpacked completely for this.
    pub fn length(&self) -> Result<u64, Stop> {
        self.available(u64::MAX)
    }

    /// Whether the end can be read without unpacking much more.
    pub fn is_unpacked(&self) -> Result<bool, Stop> {
        let Self::Lazy(_, writer, _) = self else { return Ok(true) };
        self.available(PIECE_BYTES as u64)?;
        Ok(writer.lock().unwrap_or_else(PoisonError::into_inner).is_finished())
    }

    /// Returns up to `max_bytes` from the end, but none before `from`, and the offset at which they start.
    pub fn tail(&self, from: u64, max_bytes: usize) -> Result<(u64, Vec<u8>), Stop> {
        let start = self.length()?.saturating_sub(max_bytes as u64).max(from);
        Ok((start, self.window(start, max_bytes)?.bytes))
    }

    /// Drops everything from `length` on.
    pub fn truncate(&mut self, length: u64) -> Result<(), Stop> {
        let length = self.length()?.min(length);
        match self {
            Self::OnDisk(_, extent) => extent.end = extent.start + length,
            Self::InMemory(bytes) => bytes.truncate(length as usize),
            Self::Lazy(file, ..) => *self = Self::OnDisk(file.try_clone()?, 0..length),
        }
        Ok(())
    }

    pub fn window(&self, offset: u64, max_bytes: usize) -> Result<Window, Stop> {
        let left = self.available(offset.saturating_add(max_bytes as u64))?.saturating_sub(offset);
        let length = usize::try_from(left).map_or(max_bytes, |left| left.min(max_bytes));
        let mut bytes = vec![0; length];
        self.read_exact_at(&mut bytes, offset)?;
        Ok(Window { is_last: length as u64 == left, bytes })
    }

    /// The bytes must be available, unless `buffer` is empty.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            _ if buffer.is_empty() => {}
            Self::OnDisk(file, extent) => file.read_exact_at(buffer, extent.start + offset)?,
            Self::InMemory(bytes) => buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]),
            Self::Lazy(file, ..) => file.read_exact_at(buffer, offset)?,
        }
        Ok(())
    }

    /// Memory-maps a range, so that only the bytes that are accessed are read. Returns `None` if the range lies outside
    /// the source.
    pub fn mapped(&self, range: Range<u64>) -> Result<Option<Buffer<u8>>, Stop> {
        if range.start > range.end || range.end > self.length()? {
            return Ok(None);
        }
        let (file, base) = match self {
            Self::OnDisk(file, extent) => (file, extent.start),
            Self::InMemory(bytes) => {
                return Ok(Some(Buffer::from_owner(bytes.slice(range.start as usize..range.end as usize))));
            }
            Self::Lazy(file, ..) => (file, 0),
        };
        let mut options = memmap2::MmapOptions::new();
        options.offset(base + range.start).len((range.end - range.start) as usize);
        // SAFETY: the range lies within the file, and a batch is not written to while it is validated.
        Ok(Some(Buffer::from_owner(unsafe { options.map(file) }?)))
    }

    /// Calls `find` with growing windows until one holds a whole record. It fails once the limit on a record's size is
    /// exceeded.
    pub fn read_whole_records<T>(
        &self,
        (offset, line): (u64, u64),
        (first_try, record_limit): (usize, usize),
        mut find: impl FnMut(&Window) -> Result<Option<T>, Stop>,
    ) -> Result<(Vec<u8>, T), Stop> {
        // Leave room for the line end, which is not part of the record.
        let largest = record_limit.saturating_add(2);
        let mut size = first_try.clamp(1, largest);
        loop {
            let window = self.window(offset, size)?;
            match find(&window)? {
                Some(found) => return Ok((window.bytes, found)),
                None if size < largest => size = size.saturating_mul(4).min(largest),
                None => {
                    return unreadable(format!(
                        "the record on line {line} is longer than {record_limit} bytes (SLUICE_MAX_RECORD_BYTES); is a quote left open?"
                    ));
                }
            }
        }
    }

    /// Returns the fraction of the source that lies before `offset`. For a lazy source, this is an estimate.
    pub fn fraction(&self, offset: u64) -> f64 {
        match self {
            Self::OnDisk(..) | Self::InMemory(_) => offset as f64 / self.length().unwrap_or(0).max(1) as f64,
            Self::Lazy(_, writer, origin) => {
                let written = writer.lock().unwrap_or_else(PoisonError::into_inner).written;
                offset as f64 / written.max(1) as f64 * origin.source.fraction(origin.position())
            }
        }
    }
}

/// Adapts a source for libraries that need `Read` and `Seek`. Its clones share its position, and its errors wrap a
/// [`Stop`].
#[derive(Clone)]
pub struct Stream {
    source: Arc<Source>,
    position: Arc<AtomicU64>,
}

impl Stream {
    pub fn new(source: Arc<Source>) -> Self {
        Self { source, position: Arc::default() }
    }

    pub fn position(&self) -> u64 {
        self.position.load(Ordering::Relaxed)
    }

    /// Reads up to `max_bytes` bytes and advances the position.
    pub fn take_window(&self, max_bytes: usize) -> Result<Window, Stop> {
        let window = self.source.window(self.position(), max_bytes)?;
        self.position.fetch_add(window.bytes.len() as u64, Ordering::Relaxed);
        Ok(window)
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (offset, wanted) = (self.position(), buffer.len().min(1 << 20) as u64);
        let available = self.source.available(offset.saturating_add(wanted)).map_err(io::Error::other)?;
        let length = available.saturating_sub(offset).min(wanted);
        self.source
            .read_exact_at(&mut buffer[..length as usize], offset)
            .map_err(|error| io::Error::other(Stop::Io(error)))?;
        self.position.fetch_add(length, Ordering::Relaxed);
        Ok(length as usize)
    }
}

impl Seek for Stream {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position().checked_add_signed(step),
            SeekFrom::End(step) => self.source.length().map_err(io::Error::other)?.checked_add_signed(step),
        };
        let position = position.ok_or(io::ErrorKind::InvalidInput)?;
        self.position.store(position, Ordering::Relaxed);
        Ok(position)
    }
}

/// Counts the line ends in `bytes`, whether they are LF, CRLF or CR.
pub fn line_ends(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Returns the offset just after the line end at `at`.
pub fn past_line_end(bytes: &[u8], at: usize) -> usize {
    if bytes[at..].starts_with(b"\r\n") { at + 2 } else { (at + 1).min(bytes.len()) }
}

impl Window {
    /// Returns the prefix in which a block may end. It has at most `max_lines` lines, and never ends between CR and LF.
    pub fn first_lines(&self, max_lines: usize) -> &[u8] {
        let bytes = if self.is_last { &self.bytes } else { self.bytes.strip_suffix(b"\r").unwrap_or(&self.bytes) };
        if bytes.len() <= max_lines || line_ends(bytes) <= max_lines as u64 {
            return bytes;
        }
        let last = memchr::memchr2_iter(b'\n', b'\r', bytes).nth(max_lines - 1);
        last.map_or(bytes, |last| &bytes[..past_line_end(bytes, last)])
    }
}
