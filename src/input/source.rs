//! A batch's bytes, read by position so that threads need not share a cursor.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{Stop, unreadable};

const UTF8_MARK: &[u8] = b"\xEF\xBB\xBF";

pub struct Source {
    pub file: File,
    pub length: u64,
}

/// Some bytes of the source, and whether they reach its end.
pub struct Window {
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { length: file.metadata()?.len(), file })
    }

    pub fn window(&self, offset: u64, most: usize) -> io::Result<Window> {
        let left = self.length.saturating_sub(offset);
        let mut bytes = vec![0; usize::try_from(left).map_or(most, |left| left.min(most))];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(Window { is_last: bytes.len() as u64 == left, bytes })
    }

    /// Where the text begins, behind any byte order mark.
    pub fn text_start(&self) -> io::Result<u64> {
        Ok(if self.window(0, UTF8_MARK.len())?.bytes == UTF8_MARK { UTF8_MARK.len() as u64 } else { 0 })
    }

    /// Offers `find` ever larger windows until one holds a whole record, within the limit on records.
    pub fn whole_records<T>(
        &self,
        (offset, line): (u64, u64),
        (first_try, record_limit): (usize, usize),
        mut find: impl FnMut(&Window) -> Result<Option<T>, Stop>,
    ) -> Result<(Vec<u8>, T), Stop> {
        // Room for the line end, which is not part of the record.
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

    pub fn fraction(&self, offset: u64) -> f64 {
        offset as f64 / self.length.max(1) as f64
    }
}

/// Counts line ends of all three kinds.
pub fn line_ends(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// The offset behind the line end at `at`.
pub fn past_line_end(bytes: &[u8], at: usize) -> usize {
    if bytes[at..].starts_with(b"\r\n") { at + 2 } else { (at + 1).min(bytes.len()) }
}

impl Window {
    /// The part in which a block may end: at most `most_lines` lines, and never between CR and LF.
    pub fn first_lines(&self, most_lines: usize) -> &[u8] {
        let bytes = if self.is_last { &self.bytes } else { self.bytes.strip_suffix(b"\r").unwrap_or(&self.bytes) };
        if line_ends(bytes) <= most_lines as u64 {
            return bytes;
        }
        let last = memchr::memchr2_iter(b'\n', b'\r', bytes).nth(most_lines - 1);
        last.map_or(bytes, |last| &bytes[..past_line_end(bytes, last)])
    }
}
