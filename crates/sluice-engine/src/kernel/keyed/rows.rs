//! Sorts a batch's keys and values into the order of a key table, so that lookups only move forward through its file.

use std::collections::BTreeMap;
use std::io;

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::ColumnType;

use crate::Control;
use crate::history::key_table;
use crate::history::value_history::Observation;
use crate::input::Stop;
use crate::kernel::sorter::Sorter;
use crate::spill::{Budget, Record};
use crate::values::canonical::{self, Canonical};
use crate::values::frame::Frame;

/// A record holds the key's hash and the key, which end at its `segment_length`; then its row, its flags and its value.
const WORD: usize = 8;

/// The columns of a rule about each key's value.
pub struct KeyedColumns {
    pub key: Vec<(usize, ColumnType)>,
    pub value: Vec<(usize, ColumnType)>,
}

impl KeyedColumns {
    /// Encodes one record for each of `rows`. The row number in the key is filled in when the chunk is merged.
    pub fn records(&self, frame: &Frame, rows: &Bitmap, flags_of: impl Fn(usize) -> u8) -> PolarsResult<Vec<u8>> {
        let (key, value) = (Canonical::new(frame, &self.key)?, Canonical::new(frame, &self.value)?);
        let (mut records, mut bytes) = (Vec::new(), Vec::new());
        for row in rows.true_idx_iter() {
            bytes.resize(WORD, 0);
            key.write(row, &mut bytes);
            let (hash, key_end) = (key_table::hash(&bytes[WORD..]), bytes.len());
            bytes[..WORD].copy_from_slice(&hash.to_be_bytes());
            bytes.extend([0; WORD]);
            bytes.push(flags_of(row));
            value.write(row, &mut bytes);
            Record { key: &bytes, row: row as u64, segment_length: key_end }.write(&mut records);
        }
        Ok(records)
    }
}

pub struct KeyedRow<'a> {
    pub hash: u64,
    pub key: &'a [u8],
    pub row: u64,
    /// Its position is 0.
    pub observation: Observation<'a>,
}

pub struct KeyedRows {
    sorter: Option<Sorter>,
    pub count: u64,
}

impl KeyedRows {
    pub fn new(budget: &Budget) -> Self {
        Self { sorter: Some(Sorter::new(budget.clone())), count: 0 }
    }

    pub fn add(&mut self, records: &[u8], first_row: u64) -> io::Result<()> {
        let (Some(sorter), mut bytes) = (&mut self.sorter, Vec::new()) else { return Ok(()) };
        for record in Record::all(records) {
            // With the row number after the key, the records of one key sort in file order.
            let row = first_row + record.row;
            record.key.clone_into(&mut bytes);
            bytes[record.segment_length..][..WORD].copy_from_slice(&row.to_be_bytes());
            sorter.add(Record { key: &bytes, row, ..record })?;
            self.count += 1;
        }
        Ok(())
    }

    pub fn drain(&mut self, mut visit: impl FnMut(KeyedRow), control: &Control) -> Result<(), Stop> {
        let decode = |record: Record| {
            let (hash, key) = record.segment().split_first_chunk().expect("a record starts with its hash");
            let rest = &record.key[record.segment_length + WORD..];
            let observation = Observation { position: 0, flags: rest[0], value: &rest[1..] };
            visit(KeyedRow { hash: u64::from_be_bytes(*hash), key, row: record.row, observation });
        };
        self.sorter.take().map_or(Ok(()), |sorter| sorter.drain(decode, control))
    }
}

/// The earlier values of the first rows that failed, by row, for their samples.
#[derive(Default)]
pub struct EarlierValues(pub BTreeMap<u64, Option<String>>);

impl EarlierValues {
    /// `value` is in its canonical form.
    pub fn add(&mut self, row: u64, value: &[u8], samples: usize) {
        if self.0.len() < samples || self.0.last_key_value().is_some_and(|(last, _)| row < *last) {
            self.0.insert(row, canonical::to_text(value).map(str::to_owned));
        }
        if self.0.len() > samples {
            self.0.pop_last();
        }
    }
}
