//! A feed's value history: the past values of each key, stored as the payloads of key tables.

use std::io;
use std::path::PathBuf;

use super::key_table::{self, KeyTable};
use crate::values::canonical;

/// A key's value in one delivery. It is stored as its position (8 bytes, little-endian), its flags and its value.
#[derive(Debug, Clone, Copy)]
pub struct Observation<'a> {
    /// The delivery's position in the feed's history, counted from 1.
    pub position: u64,
    pub flags: u8,
    pub value: &'a [u8],
}

impl<'a> Observation<'a> {
    pub const FINAL: u8 = 1;
    /// The flag for a value whose row declares that it is a restatement.
    pub const DECLARED: u8 = 2;
    /// A flag that is never stored. [`Self::latest`] sets it if two deliveries have stored the value.
    pub const REPEATED: u8 = 4;

    pub fn read(payload: &'a [u8]) -> Option<Self> {
        let (position, [flags, value @ ..]) = payload.split_first_chunk()? else { return None };
        Some(Self { position: u64::from_le_bytes(*position), flags: *flags, value })
    }

    pub fn write(&self, payload: &mut Vec<u8>) {
        payload.clear();
        payload.extend_from_slice(&self.position.to_le_bytes());
        payload.push(self.flags);
        payload.extend_from_slice(self.value);
    }

    pub fn is_final(&self) -> bool {
        self.flags & Self::FINAL != 0
    }

    /// Returns the key's latest observation in `tables`, which are oldest first. Two checks may store the same value,
    /// and it is final if either says so.
    pub fn latest(tables: &'a [KeyTable], hash: u64, key: &[u8]) -> Option<Self> {
        let observations = tables.iter().flat_map(|table| table.payloads(hash, key)).filter_map(Self::read);
        observations.reduce(|earlier, later| match later.repeats(earlier) {
            true => Self {
                flags: earlier.flags | (u8::from(later.position != earlier.position) * Self::REPEATED),
                ..earlier
            },
            false => Self { flags: later.flags | earlier.flags & Self::FINAL, ..later },
        })
    }

    fn repeats(&self, earlier: Self) -> bool {
        self.value == earlier.value && (earlier.is_final() || !self.is_final())
    }
}

pub struct KnownValue {
    pub place: u64,
    pub value: Option<String>,
    pub is_final: bool,
    pub is_declared: bool,
}

/// Copies a table without the entries that have a cell for which `is_unwanted` is true. If there is no such entry, it
/// writes nothing and returns false.
pub fn copy_without(
    table: &std::path::Path,
    copy: &std::fs::File,
    is_unwanted: impl Fn(&str) -> bool,
) -> io::Result<bool> {
    let table = KeyTable::open(table)?;
    let is_wanted = |entry: &key_table::Entry| {
        let value = Observation::read(entry.payload).map_or(&[][..], |observation| observation.value);
        !canonical::texts(entry.key).chain(canonical::texts(value)).any(&is_unwanted)
    };
    if table.entries().all(|entry| is_wanted(&entry)) {
        return Ok(false);
    }
    let mut writer = key_table::TableWriter::new(copy, table.count);
    table.entries().filter(is_wanted).try_for_each(|entry| writer.add(entry))?;
    writer.finish().map(|_| true)
}

/// Returns every stored value of one key, oldest first.
pub fn known_values_of(files: &[PathBuf], key: &[String]) -> io::Result<Vec<KnownValue>> {
    let (key, mut values) = (canonical::of_texts(key), Vec::new());
    for file in files {
        let table = KeyTable::open(file)?;
        values.extend(table.payloads(key_table::hash(&key), &key).filter_map(Observation::read).map(|observation| {
            KnownValue {
                place: observation.position,
                value: canonical::to_text(observation.value).map(str::to_owned),
                is_final: observation.is_final(),
                is_declared: observation.flags & Observation::DECLARED != 0,
            }
        }));
    }
    values.dedup_by(|later, earlier| {
        let is_duplicate =
            later.value == earlier.value && (later.place == earlier.place || earlier.is_final || !later.is_final);
        earlier.is_final |= is_duplicate && later.is_final;
        is_duplicate
    });
    Ok(values)
}
