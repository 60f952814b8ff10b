//! A file of keys with payloads, in which a key can be found without reading the others.
//!
//! The value history is stored in this format, so it must not change. All numbers are little-endian. The entries come
//! first, sorted by hash and key. Each has the key's XXH3 hash (8 bytes), the lengths of the key and the payload (4
//! each), the key and the payload. The directory follows: for each value of a hash's top bits, the offset of its first
//! entry (8), and then the offset at which the entries end. The footer holds the number of entries (8), the number of
//! those bits (8) and the magic bytes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use memmap2::Mmap;

const MAGIC: &[u8; 8] = b"SLKEYS01";
const FOOTER_BYTES: usize = 24;

pub fn hash(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub hash: u64,
    pub key: &'a [u8],
    pub payload: &'a [u8],
}

fn entries(mut bytes: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    std::iter::from_fn(move || {
        let head = bytes.split_off(..16)?;
        let (hash, lengths) = (word(head, 0), word(head, 8));
        Some(Entry {
            hash,
            key: bytes.split_off(..lengths as u32 as usize)?,
            payload: bytes.split_off(..(lengths >> 32) as usize)?,
        })
    })
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"))
}

pub struct KeyTable {
    bytes: Mmap,
    /// The byte offset at which the directory starts.
    directory: usize,
    bits: u32,
    pub count: u64,
}

impl KeyTable {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(&File::open(path)?)
    }

    pub fn of(file: &File) -> io::Result<Self> {
        // SAFETY: a table is written whole before it is opened, and is never changed.
        let bytes = unsafe { Mmap::map(file)? };
        let layout = || {
            let footer = bytes.len().checked_sub(FOOTER_BYTES).filter(|_| bytes.ends_with(MAGIC))?;
            let bits = u32::try_from(word(&bytes, footer + 8)).ok().filter(|bits| (1..=40).contains(bits))?;
            Some((footer.checked_sub(8 * ((1 << bits) + 1))?, bits, word(&bytes, footer)))
        };
        let (directory, bits, count) = layout().ok_or_else(|| io::Error::other("a key table is damaged"))?;
        Ok(Self { bytes, directory, bits, count })
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        entries(&self.bytes[..self.directory])
    }

    /// Returns the key's payloads in the order in which they were added. Whole keys are compared, not just hashes.
    pub fn payloads<'t>(&'t self, hash: u64, key: &[u8]) -> impl Iterator<Item = &'t [u8]> {
        let at = self.directory + 8 * (hash >> (64 - self.bits)) as usize;
        let bucket = &self.bytes[word(&self.bytes, at) as usize..word(&self.bytes, at + 8) as usize];
        entries(bucket).filter(move |entry| entry.hash == hash && entry.key == key).map(|entry| entry.payload)
    }
}

pub struct TableWriter<'f> {
    out: BufWriter<&'f File>,
    offsets: Vec<u64>,
    bits: u32,
    written: u64,
    count: u64,
}

impl<'f> TableWriter<'f> {
    pub fn new(file: &'f File, max_entries: u64) -> Self {
        let bits = (max_entries / 2).max(2).ilog2();
        Self { out: BufWriter::with_capacity(256 << 10, file), offsets: Vec::new(), bits, written: 0, count: 0 }
    }

    /// Appends an entry. Entries must be added in the order of their hashes and keys.
    pub fn add(&mut self, Entry { hash, key, payload }: Entry) -> io::Result<()> {
        self.offsets.resize((hash >> (64 - self.bits)) as usize + 1, self.written);
        let lengths = (payload.len() as u64) << 32 | key.len() as u64;
        [&hash.to_le_bytes(), &lengths.to_le_bytes(), key, payload]
            .iter()
            .try_for_each(|part| self.out.write_all(part))?;
        self.written += (16 + key.len() + payload.len()) as u64;
        self.count += 1;
        Ok(())
    }

    /// Returns the number of entries.
    pub fn finish(mut self) -> io::Result<u64> {
        self.offsets.resize((1 << self.bits) + 1, self.written);
        let words = self.offsets.iter().copied().chain([self.count, self.bits.into(), u64::from_le_bytes(*MAGIC)]);
        words.into_iter().try_for_each(|word| self.out.write_all(&word.to_le_bytes()))?;
        self.out.flush().map(|()| self.count)
    }
}

/// Merges `tables` into one. The entries of one key stay in the order of their tables.
pub fn merge(tables: &[KeyTable], into: &File) -> io::Result<()> {
    let mut writer = TableWriter::new(into, tables.iter().map(|table| table.count).sum());
    let mut heads: Vec<_> = tables.iter().map(|table| table.entries().peekable()).collect();
    loop {
        let waiting =
            heads.iter_mut().filter_map(|head| Some((head.peek().map(|entry| (entry.hash, entry.key))?, head)));
        match waiting.min_by_key(|(order, _)| *order).and_then(|(_, head)| head.next()) {
            Some(entry) => writer.add(entry)?,
            None => return writer.finish().map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::*;

    #[test]
    fn the_stored_form_stays_as_it_is() {
        let (mut file, mut bytes) = (tempfile::tempfile().unwrap(), Vec::new());
        let mut writer = TableWriter::new(&file, 1);
        writer.add(Entry { hash: hash(b""), key: b"", payload: b"p" }).unwrap();
        writer.finish().unwrap();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let expected =
            [words(&[0x2d06_8005_38d3_94c2, 1 << 32]), b"p".into(), words(&[0, 17, 17, 1, 1]), b"SLKEYS01".into()];
        assert_eq!(bytes, expected.concat());
    }
}
