//! Stores records that may outgrow memory in a temporary file, which is deleted when the run ends.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// How much memory one check's records may take, and where they go beyond that.
#[derive(Debug, Clone)]
pub struct Budget {
    pub bytes: usize,
    pub folder: PathBuf,
}

#[derive(Debug, Default)]
pub struct SpillFile {
    file: Option<File>,
    length: u64,
}

impl SpillFile {
    pub fn append(&mut self, bytes: &[u8], budget: &Budget) -> io::Result<Range<u64>> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&budget.folder)?),
        };
        let start = self.length;
        file.write_all_at(bytes, start)?;
        self.length += bytes.len() as u64;
        Ok(start..self.length)
    }

    pub fn read(&self, extent: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (extent.end - extent.start) as usize];
        self.file.iter().try_for_each(|file| file.read_exact_at(&mut bytes, extent.start))?;
        Ok(bytes)
    }

    /// Reads the extents one after the other into `buffer`, which is reused and never shrinks.
    pub fn read_all<'b>(&self, extents: &[Range<u64>], buffer: &'b mut Vec<u8>) -> io::Result<&'b [u8]> {
        let mut filled = 0;
        for extent in extents {
            let end = filled + (extent.end - extent.start) as usize;
            buffer.resize(end.max(buffer.len()), 0);
            self.file.iter().try_for_each(|file| file.read_exact_at(&mut buffer[filled..end], extent.start))?;
            filled = end;
        }
        Ok(&buffer[..filled])
    }
}

/// A row's number and key. The first `segment_length` bytes of the key are the key of the row's segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub row: u64,
    pub segment_length: usize,
}

impl<'a> Record<'a> {
    /// A record starts with a 64-bit word whose low `ROW_BITS` bits hold the row. In the short form, which is for a
    /// short key without a segment, the high bits hold the key's length.
    const ROW_BITS: u32 = 48;
    /// In the high bits, this value marks the long form: the key's length and the segment's length follow, one word
    /// each.
    const LONG_FORM: u64 = 0xFFFF;

    pub fn short_form_bytes(&self) -> usize {
        size_of::<u64>() + self.key.len()
    }

    #[inline]
    pub fn write(&self, bytes: &mut Vec<u8>) {
        let length =
            if self.segment_length == 0 { Self::LONG_FORM.min(self.key.len() as u64) } else { Self::LONG_FORM };
        bytes.extend_from_slice(&(length << Self::ROW_BITS | self.row).to_le_bytes());
        if length == Self::LONG_FORM {
            bytes.extend([self.key.len() as u64, self.segment_length as u64].map(u64::to_le_bytes).as_flattened());
        }
        // A key of 16 to 32 bytes is copied as two overlapping pieces of fixed size, which avoids a call to `memcpy`.
        match self.key.first_chunk::<16>().zip(self.key.last_chunk::<16>()).filter(|_| self.key.len() <= 32) {
            Some((head, tail)) => {
                bytes.extend_from_slice(head);
                bytes.truncate(bytes.len() + self.key.len() - 32);
                bytes.extend_from_slice(tail);
            }
            None => bytes.extend_from_slice(self.key),
        }
    }

    /// Takes the first record off `bytes`.
    #[inline]
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut word = || {
            let (word, rest) = bytes.split_first_chunk()?;
            *bytes = rest;
            Some(u64::from_le_bytes(*word))
        };
        let first = word()?;
        let (length, segment_length) = match first >> Self::ROW_BITS {
            Self::LONG_FORM => (word()?, word()? as usize),
            length => (length, 0),
        };
        Some(Self {
            key: bytes.split_off(..length as usize)?,
            row: first & ((1 << Self::ROW_BITS) - 1),
            segment_length,
        })
    }

    #[inline]
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::read(&mut bytes))
    }

    pub fn segment(&self) -> &'a [u8] {
        &self.key[..self.segment_length]
    }
}
