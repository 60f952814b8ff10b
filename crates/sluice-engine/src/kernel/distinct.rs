//! Checks uniqueness exactly. Keys are partitioned by their hash, and each partition is then searched on its own. The
//! search compares whole keys, because equal hashes do not prove a duplicate.

use std::hash::BuildHasher;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use polars::prelude::PolarsResult;
use polars_arrow::array::Utf8ViewArray;
use polars_arrow::bitmap::Bitmap;

use super::duplicate_filter::{DuplicateFilter, hash_of};
use crate::Control;
use crate::input::Stop;
use crate::spill::{Budget, Record, SpillFile};
use crate::tally::{Failures, Segments};
use crate::values::frame::{Frame, Values};
use crate::values::keys::{KeyWriter, Nulls};

const PARTITIONS: usize = 256;
const MAX_PAGE_BYTES: usize = 64 << 10;
/// A partition that has spilled more than this is not read back at once.
const MAX_FILTERED_BYTES: u64 = 16 << 20;

/// The hash is seeded anew in each process, so that nobody can craft a batch whose keys collide.
static PARTITION_HASH: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// One chunk's keys.
pub struct Keys {
    source: KeySource,
    entries: Vec<KeyEntry>,
}

enum KeySource {
    /// A single text column is its own key, so it need not be copied.
    Texts(Utf8ViewArray),
    /// The encoded keys, concatenated, and the end offset of each.
    Written(Vec<u8>, Vec<usize>),
}

#[derive(Clone, Copy)]
struct KeyEntry {
    row: u32,
    partition: u8,
}

impl KeySource {
    #[inline(always)]
    fn key(&self, index: usize, row: u32) -> &[u8] {
        // UTF-8 never holds this byte.
        const NULL: &[u8] = &[0xFF];
        match self {
            Self::Texts(texts) => texts.get(row as usize).map_or(NULL, str::as_bytes),
            Self::Written(bytes, ends) => &bytes[index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]],
        }
    }
}

impl Keys {
    pub fn of(frame: &Frame, columns: &[usize], rows: &Bitmap, segments: &Segments) -> PolarsResult<Self> {
        let mut entries = Vec::with_capacity(rows.len());
        match rows.unset_bits() {
            0 => entries.extend((0..rows.len() as u32).map(|row| KeyEntry { row, partition: 0 })),
            _ => entries.extend(rows.true_idx_iter().map(|row| KeyEntry { row: row as u32, partition: 0 })),
        }
        let source = match columns {
            [only]
                if segments.is_unsegmented()
                    && let Values::Text(texts) = frame.values(*only)? =>
            {
                KeySource::Texts(texts.downcast_as_array().clone().with_validity(Some(frame.present(*only)?)))
            }
            _ => {
                let (writer, mut bytes) =
                    (KeyWriter::new(frame, columns, Nulls::First)?, Vec::with_capacity(rows.len() * 24));
                let write = |entry: &KeyEntry| {
                    if let segment @ [_, ..] = segments.key_of(entry.row as usize) {
                        bytes.extend_from_slice(segment);
                    }
                    writer.write(entry.row as usize, &mut bytes);
                    bytes.len()
                };
                let ends = entries.iter().map(write).collect();
                KeySource::Written(bytes, ends)
            }
        };
        // Hashing is a separate loop, because reading a key just after writing it in pieces stalls the processor.
        let hasher = &*PARTITION_HASH;
        for (index, entry) in entries.iter_mut().enumerate() {
            entry.partition = (hash_of(source.key(index, entry.row), hasher) >> 32) as u8;
        }
        Ok(Self { source, entries })
    }
}

#[derive(Default, Clone)]
struct Partition {
    open_page: Vec<u8>,
    pages: Vec<Vec<u8>>,
    spilled: Vec<Range<u64>>,
}

pub struct KeyStore {
    partitions: Vec<Partition>,
    page_bytes: usize,
    /// What is left of the budget for full pages. Later ones go to the file.
    spare_bytes: usize,
    keys: usize,
    /// The number of distinct keys, which is known once the duplicates have been found.
    distinct: AtomicUsize,
    file: SpillFile,
    budget: Budget,
}

impl KeyStore {
    pub fn new(budget: Budget) -> Self {
        let page_bytes = (budget.bytes / 2 / PARTITIONS).min(MAX_PAGE_BYTES);
        let spare_bytes = budget.bytes - page_bytes * PARTITIONS;
        Self {
            partitions: vec![Partition::default(); PARTITIONS],
            page_bytes,
            spare_bytes,
            keys: 0,
            distinct: AtomicUsize::new(0),
            file: SpillFile::default(),
            budget,
        }
    }

    pub fn add(&mut self, keys: &Keys, segments: &Segments, first_row: u64) -> io::Result<()> {
        for (index, KeyEntry { row, partition }) in keys.entries.iter().enumerate() {
            let key = keys.source.key(index, *row);
            let record =
                Record { key, row: first_row + u64::from(*row), segment_length: segments.key_of(*row as usize).len() };
            let partition = usize::from(*partition);
            if self.partitions[partition].open_page.len() + record.short_form_bytes() > self.page_bytes {
                self.close_page(partition)?;
            }
            let page = &mut self.partitions[partition].open_page;
            record.write(page);
            prefetch_end(page);
        }
        self.keys += keys.entries.len();
        Ok(())
    }

    /// Returns the number of keys and the number of distinct keys.
    pub fn counts(&self) -> (u64, u64) {
        (self.keys as u64, self.distinct.load(Ordering::Relaxed) as u64)
    }

    /// Stores a partition's full page, in memory while the budget lasts and in the spill file after that.
    #[cold]
    fn close_page(&mut self, partition: usize) -> io::Result<()> {
        let Partition { open_page, pages, spilled } = &mut self.partitions[partition];
        match self.spare_bytes.checked_sub(open_page.capacity()) {
            _ if open_page.is_empty() => {}
            Some(left) => {
                self.spare_bytes = left;
                pages.push(std::mem::replace(open_page, Vec::with_capacity(self.page_bytes)));
            }
            None => {
                spilled.push(self.file.append(open_page, &self.budget)?);
                open_page.clear();
                open_page.shrink_to(self.page_bytes);
            }
        }
        Ok(())
    }

    pub fn find_duplicates(&mut self, failures: &mut Failures, threads: usize, control: &Control) -> Result<(), Stop> {
        const MIN_KEYS_PER_THREAD: usize = 20_000;
        let (partitions, failures) = (Mutex::new(std::mem::take(&mut self.partitions)), Mutex::new(failures));
        let next = || partitions.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let search = || {
            let (mut seen, mut filter, mut buffer) = (SeenKeys::default(), DuplicateFilter::default(), Vec::new());
            while let Some(Partition { open_page, mut pages, spilled }) = next() {
                control.check_cancelled()?;
                seen.clear();
                pages.push(open_page);
                let mut report = |records: &mut dyn Iterator<Item = Record>| {
                    let duplicates = seen.add(records);
                    if !duplicates.is_empty() {
                        let mut failures = failures.lock().unwrap_or_else(PoisonError::into_inner);
                        duplicates.into_iter().for_each(|(segment, row)| failures.add(segment, row));
                    }
                };
                let mut unique = 0;
                if spilled.iter().map(|extent| extent.end - extent.start).sum::<u64>() <= MAX_FILTERED_BYTES {
                    let read_back = self.file.read_all(&spilled, &mut buffer)?;
                    let pages: Vec<_> = pages.iter().map(Vec::as_slice).chain([read_back]).collect();
                    unique = filter.find_candidates(&pages, &mut report);
                } else {
                    pages.iter().for_each(|page| report(&mut Record::all(page)));
                    for extent in spilled {
                        control.check_cancelled()?;
                        report(&mut Record::all(&self.file.read(extent)?));
                    }
                }
                self.distinct.fetch_add(unique + seen.firsts.len(), Ordering::Relaxed);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, search).ok();
            let helpers: Vec<_> = (1..threads.min(self.keys / MIN_KEYS_PER_THREAD)).filter_map(spawn).collect();
            let own = search();
            helpers
                .into_iter()
                .map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .fold(own, Result::and)
        })
    }
}

/// The processor cannot foresee writes to so many pages in turn, and would wait for memory at each new cache line.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch_end(page: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, whatever its address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(page.as_ptr_range().end.wrapping_add(64).cast());
    }
}

/// The distinct keys of one partition. Each is stored once, however often it occurs.
#[derive(Default)]
struct SeenKeys {
    keys: Vec<u8>,
    /// Each key's end offset in `keys`, and its first row. That row is taken out and reported once a duplicate appears.
    firsts: Vec<(usize, Option<u64>)>,
    /// A hash table of indices into `firsts`.
    table: HashTable<usize>,
    hasher: RandomState,
}

impl SeenKeys {
    fn clear(&mut self) {
        self.keys.clear();
        self.firsts.clear();
        self.table.clear();
    }

    /// Adds the records. Returns the segment and row of each duplicate that they reveal, including first occurrences.
    fn add<'r>(&mut self, records: impl Iterator<Item = Record<'r>>) -> Vec<(&'r [u8], u64)> {
        let (Self { keys, firsts, table, hasher }, mut duplicates) = (self, Vec::new());
        for record in records {
            let key_at =
                |index: &usize| &keys[index.checked_sub(1).map_or(0, |before| firsts[before].0)..firsts[*index].0];
            match table.entry(
                hasher.hash_one(record.key),
                |index| key_at(index) == record.key,
                |index| hasher.hash_one(key_at(index)),
            ) {
                Entry::Occupied(first) => {
                    duplicates.extend(
                        firsts[*first.get()]
                            .1
                            .take()
                            .into_iter()
                            .chain([record.row])
                            .map(|row| (record.segment(), row)),
                    );
                }
                Entry::Vacant(slot) => {
                    slot.insert(firsts.len());
                    keys.extend_from_slice(record.key);
                    firsts.push((keys.len(), Some(record.row)));
                }
            }
        }
        duplicates
    }
}
