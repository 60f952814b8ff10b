//! Counts each check's tested rows (units) and failures by segment, and stores sets of rows such as the invalid ones.

use std::collections::{BTreeMap, BinaryHeap};

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use roaring::RoaringTreemap;

use crate::input::cell_text;
use crate::values::frame::Frame;
use crate::values::keys::{KeyWriter, Nulls};

/// Which segment each row of a chunk belongs to. A check without segments has one, with an empty key.
#[derive(Default)]
pub struct Segments {
    /// Each segment's sort key, and its value as text.
    all: Vec<(Vec<u8>, Option<String>)>,
    /// Each row's index into `all`. It is empty if there is no segment column.
    of_row: Vec<u32>,
}

impl Segments {
    pub fn of(frame: &Frame, column: Option<usize>, rows: &Bitmap) -> PolarsResult<Self> {
        let Some(column) = column else { return Ok(Self { all: vec![(Vec::new(), None)], of_row: Vec::new() }) };
        let (series, writer) = (frame.series(column)?, KeyWriter::new(frame, &[column], Nulls::Last)?);
        let mut segments = Self { all: Vec::new(), of_row: vec![0; frame.rows()] };
        let mut numbers = hashbrown::HashMap::<Vec<u8>, u32>::new();
        let mut key = Vec::new();
        for row in rows.true_idx_iter() {
            key.clear();
            writer.write(row, &mut key);
            segments.of_row[row] = *numbers.entry_ref(&key[..]).or_insert_with(|| {
                segments.all.push((key.clone(), cell_text(series, row)));
                segments.all.len() as u32 - 1
            });
        }
        Ok(segments)
    }

    /// Whether there is no segment column.
    pub fn is_unsegmented(&self) -> bool {
        self.of_row.is_empty()
    }

    #[inline]
    pub fn key_of(&self, row: usize) -> &[u8] {
        &self.all[self.of_row.get(row).map_or(0, |number| *number as usize)].0
    }

    fn units(&self, rows: &Bitmap) -> Vec<u64> {
        if self.is_unsegmented() {
            return vec![rows.set_bits() as u64];
        }
        let mut units = vec![0; self.all.len()];
        rows.true_idx_iter().for_each(|row| units[self.of_row[row] as usize] += 1);
        units
    }
}

#[derive(Debug, Default)]
pub struct Tally {
    pub value: Option<String>,
    pub units: u64,
    pub failed: u64,
    /// The lowest failing rows, counted from 0. This is a heap because uniqueness checks find their failures in any
    /// order.
    first_rows: BinaryHeap<u64>,
    /// Every failing row. It is filled only if the rows will be passed to a sink.
    pub all_rows: RoaringTreemap,
}

impl Tally {
    pub fn first_rows(&self) -> Vec<u64> {
        self.first_rows.clone().into_sorted_vec()
    }

    #[inline]
    fn fail(&mut self, row: u64, samples: usize) {
        self.failed += 1;
        if self.first_rows.len() < samples {
            self.first_rows.push(row);
        } else if let Some(mut highest) = self.first_rows.peek_mut().filter(|highest| **highest > row) {
            *highest = row;
        }
    }
}

/// One check's tallies, in the order of their segments.
#[derive(Debug, Default)]
pub struct Tallies(pub BTreeMap<Vec<u8>, Tally>);

impl Tallies {
    pub fn add_units(&mut self, segments: &Segments, rows: &Bitmap) {
        for ((key, value), units) in segments.all.iter().zip(segments.units(rows)) {
            self.0.entry(key.clone()).or_insert_with(|| Tally { value: value.clone(), ..Tally::default() }).units +=
                units;
        }
    }

    pub fn units(&self) -> u64 {
        self.0.values().map(|tally| tally.units).sum()
    }

    pub fn failed(&self) -> u64 {
        self.0.values().map(|tally| tally.failed).sum()
    }
}

/// Records a check's failing rows in its tallies and in the shared row sets.
pub struct Failures<'a> {
    pub tallies: &'a mut Tallies,
    /// The sets to which the check's failing rows are added, such as the set of invalid rows.
    pub sets: [Option<&'a mut RowSet>; 3],
    pub samples: usize,
    pub stores_failing_rows: bool,
}

impl Failures<'_> {
    /// Adds the next chunk's failures for a check without segments. Unless every failing row is stored, the cost does
    /// not grow with their number.
    pub fn add_all(&mut self, rows: &Bitmap, first_row: u64) {
        let Some(tally) = self.tallies.0.get_mut(&[][..]).filter(|_| rows.set_bits() > 0) else { return };
        let failing = || rows.true_idx_iter().map(|row| first_row + row as u64);
        tally.failed += rows.set_bits() as u64;
        tally.first_rows.extend(failing().take(self.samples - tally.first_rows.len()));
        if self.stores_failing_rows {
            tally.all_rows.extend(failing());
        }
        self.sets.iter_mut().flatten().for_each(|set| set.insert_all(rows, first_row));
    }

    #[inline]
    pub fn add(&mut self, segment: &[u8], row: u64) {
        if let Some(tally) = self.tallies.0.get_mut(segment) {
            tally.fail(row, self.samples);
            if self.stores_failing_rows {
                tally.all_rows.insert(row);
            }
        }
        self.sets.iter_mut().flatten().for_each(|set| set.insert(row));
    }
}

/// A set of row numbers, stored as one bit per row.
#[derive(Debug, Default)]
pub struct RowSet {
    words: Vec<u64>,
    /// The first row that still has a bit. Earlier members are only counted, in `compacted_count`.
    first_row: u64,
    compacted_count: u64,
}

impl RowSet {
    #[inline]
    pub fn insert(&mut self, row: u64) {
        let word = ((row - self.first_row) / 64) as usize;
        if word >= self.words.len() {
            self.words.resize(word + 1, 0);
        }
        self.words[word] |= 1 << (row % 64);
    }

    fn insert_all(&mut self, rows: &Bitmap, first_row: u64) {
        let (first_word, shift) = (((first_row - self.first_row) / 64) as usize, first_row % 64);
        self.words.resize(self.words.len().max(first_word + rows.len() / 64 + 2), 0);
        let mut words = rows.fast_iter_u64();
        let whole: Vec<_> = words.by_ref().collect();
        for (index, word) in
            (first_word..).zip(whole.into_iter().chain(words.remainder().0).take(rows.len().div_ceil(64)))
        {
            let spread = u128::from(word) << shift;
            self.words[index] |= spread as u64;
            self.words[index + 1] |= (spread >> 64) as u64;
        }
    }

    /// Frees the bits of the rows before `row` and retains only their count. No such row may be inserted or looked up
    /// afterwards.
    pub fn compact_before(&mut self, row: u64) {
        let done = (((row - self.first_row) / 64) as usize).min(self.words.len());
        self.compacted_count += self.words.drain(..done).map(|word| u64::from(word.count_ones())).sum::<u64>();
        self.first_row = row - row % 64;
    }

    pub fn contains(&self, row: u64) -> bool {
        self.words.get(((row - self.first_row) / 64) as usize).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    pub fn to_roaring(&self) -> RoaringTreemap {
        (self.first_row..self.first_row + 64 * self.words.len() as u64).filter(|row| self.contains(*row)).collect()
    }

    pub fn count(&self) -> u64 {
        self.compacted_count + self.words.iter().map(|word| u64::from(word.count_ones())).sum::<u64>()
    }
}
