//! Records that may outgrow memory, kept in a temporary file that vanishes with the run.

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
}

/// A row's key, which begins with the key of its segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub row: u64,
    pub segment_length: usize,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn write(&self, bytes: &mut Vec<u8>) {
        for mut number in [self.row, self.segment_length as u64, self.key.len() as u64] {
            while number >= 0x80 {
                bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            bytes.push(number as u8);
        }
        bytes.extend_from_slice(self.key);
    }

    /// Takes the first record off `bytes`.
    #[inline]
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut number = || {
            let (digits, rest) = bytes.split_at(bytes.iter().position(|byte| *byte < 0x80)? + 1);
            *bytes = rest;
            Some(digits.iter().rev().fold(0, |number, digit| number << 7 | u64::from(digit & 0x7F)))
        };
        let (row, segment_length, key_length) = (number()?, number()? as usize, number()? as usize);
        Some(Self { key: bytes.split_off(..key_length)?, row, segment_length })
    }

    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::read(&mut bytes))
    }

    pub fn segment(&self) -> &'a [u8] {
        &self.key[..self.segment_length]
    }
}
