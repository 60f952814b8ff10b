//! Exact uniqueness. Keys are dealt into partitions by their hash, and each partition is then
//! searched alone, comparing whole keys: a hash is no proof of a duplicate.

use std::hash::BuildHasher;
use std::io;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;

use crate::engine::Control;
use crate::engine::frame::Frame;
use crate::engine::keys::{KeyWriter, Nulls};
use crate::engine::spill::{Budget, Record, SpillFile};
use crate::engine::tally::{Failures, Segments};
use crate::input::Stop;

const PARTITIONS: usize = 256;

/// Seeded afresh in each process, so that no batch can be made to collide.
static PARTITION_HASH: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// One chunk's records, and the partition of each.
pub struct Keys {
    records: Vec<u8>,
    partitions: Vec<u8>,
}

impl Keys {
    pub fn of(frame: &Frame, columns: &[usize], rows: &Bitmap, segments: &Segments) -> PolarsResult<Self> {
        let writer = KeyWriter::new(frame, columns, Nulls::First)?;
        let mut keys = Self { records: Vec::new(), partitions: Vec::with_capacity(rows.len()) };
        let mut key = Vec::new();
        for row in rows.true_idx_iter() {
            key.clear();
            key.extend_from_slice(segments.key_of(row));
            let segment_length = key.len();
            writer.write(row, &mut key);
            Record { key: &key, row: row as u64, segment_length }.write(&mut keys.records);
            keys.partitions.push((PARTITION_HASH.hash_one(&key) >> 32) as u8);
        }
        Ok(keys)
    }
}

#[derive(Default, Clone)]
struct Partition {
    spilled: Vec<Range<u64>>,
    in_memory: Vec<u8>,
}

pub struct KeyStore {
    partitions: Vec<Partition>,
    bytes_in_memory: usize,
    file: SpillFile,
    budget: Budget,
}

impl KeyStore {
    pub fn new(budget: Budget) -> Self {
        Self {
            partitions: vec![Partition::default(); PARTITIONS],
            bytes_in_memory: 0,
            file: SpillFile::default(),
            budget,
        }
    }

    pub fn add(&mut self, keys: &Keys, first_row: u64) -> io::Result<()> {
        for (record, partition) in Record::all(&keys.records).zip(&keys.partitions) {
            Record { row: first_row + record.row, ..record }
                .write(&mut self.partitions[usize::from(*partition)].in_memory);
        }
        self.bytes_in_memory += keys.records.len();
        // Half, because a growing buffer may hold twice what it uses.
        if self.bytes_in_memory > self.budget.bytes / 2 {
            for partition in self.partitions.iter_mut().filter(|partition| !partition.in_memory.is_empty()) {
                partition.spilled.push(self.file.append(&partition.in_memory, &self.budget)?);
                partition.in_memory.clear();
            }
            self.bytes_in_memory = 0;
        }
        Ok(())
    }

    pub fn find_copies(&mut self, failures: &mut Failures, control: &Control) -> Result<(), Stop> {
        let mut seen = Seen::default();
        for partition in std::mem::take(&mut self.partitions) {
            control.go_on()?;
            seen.keys.clear();
            seen.table.clear();
            for extent in partition.spilled {
                seen.add(&self.file.read(extent)?, failures);
            }
            seen.add(&partition.in_memory, failures);
        }
        Ok(())
    }
}

/// The distinct keys of one partition, so that a million copies of one key take the room of one.
#[derive(Default)]
struct Seen {
    keys: Vec<u8>,
    table: HashTable<FirstCopy>,
    hasher: RandomState,
}

struct FirstCopy {
    key: Range<usize>,
    /// Taken when a second copy turns up and fails it too.
    row: Option<u64>,
}

impl Seen {
    fn add(&mut self, records: &[u8], failures: &mut Failures) {
        let Self { keys, table, hasher } = self;
        for record in Record::all(records) {
            let is_same = |first: &FirstCopy| keys[first.key.clone()] == *record.key;
            match table.entry(hasher.hash_one(record.key), is_same, |first| hasher.hash_one(&keys[first.key.clone()])) {
                Entry::Occupied(mut first) => {
                    for row in first.get_mut().row.take().into_iter().chain([record.row]) {
                        failures.add(record.segment(), row);
                    }
                }
                Entry::Vacant(place) => {
                    place.insert(FirstCopy { key: keys.len()..keys.len() + record.key.len(), row: Some(record.row) });
                    keys.extend_from_slice(record.key);
                }
            }
        }
    }
}
