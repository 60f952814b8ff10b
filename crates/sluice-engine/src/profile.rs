//! Profiles a batch's columns so that a contract can be drafted from them.

use std::collections::BTreeSet;

use polars::prelude::PolarsResult;
use sluice_contract::model::{ColumnType, ReadOptions};
use sluice_contract::report::{Format, Notice};

use crate::input::{Batch, Part, Reader, Request, Stop};
use crate::values::frame::{Frame, Value};
use crate::{Control, EngineError, Settings, with_redetection};

/// A text column with more distinct values than this is not treated as a code list.
const MAX_VALUES: usize = 8;
const MAX_VALUE_BYTES: usize = 40;

#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub format: Option<Format>,
    pub rows: u64,
    pub read: ReadOptions,
    pub notices: Vec<Notice>,
    pub columns: Vec<ColumnProfile>,
}

#[derive(Debug, Clone)]
pub struct ColumnProfile {
    pub name: String,
    pub kind: ColumnType,
    pub nulls: u64,
    pub has_negatives: bool,
    /// The distinct values of a text column, as long as they are few and short.
    pub values: Option<BTreeSet<String>>,
}

/// Profiles the batch. The inner error says why the batch is unreadable.
pub fn of(
    parts: &[Part],
    options: &ReadOptions,
    settings: &Settings,
    control: &Control,
) -> Result<Result<Profile, String>, EngineError> {
    let scratch = settings.scratch(control);
    let request = Request { wants_all: true, ..crate::request::without_columns(options, settings, &scratch) };
    let mut batch = Batch::of(parts);
    let profile = with_redetection(&mut batch, &request, |reader| read(reader, control))?;
    Ok(profile.map(|profile| Profile { format: batch.format, ..profile }))
}

fn read(reader: &dyn Reader, control: &Control) -> Result<Profile, Stop> {
    let layout = reader.layout();
    let empty_profile = |heading: &crate::input::Heading| ColumnProfile {
        name: heading.name.clone(),
        kind: heading.kind.clone(),
        nulls: 0,
        has_negatives: false,
        values: heading.kind.is_text().then(BTreeSet::new),
    };
    let columns = layout.columns.iter().map(empty_profile).collect();
    let mut profile =
        Profile { read: layout.read.clone(), notices: layout.notices.clone(), columns, ..Profile::default() };
    let mut cursor = reader.start();
    while let Some(block) = reader.cut(cursor)? {
        control.check_cancelled()?;
        let chunk = reader.decode(&block)?;
        let frame = Frame::new(&chunk, true);
        for (index, column) in profile.columns.iter_mut().enumerate() {
            column.add(&frame, index).or(Err(std::io::Error::other("a column cannot be profiled")))?;
        }
        (cursor, profile.rows) = (block.next, profile.rows + chunk.rows as u64);
        control.advance(profile.rows, block.fraction);
    }
    Ok(profile)
}

impl ColumnProfile {
    fn add(&mut self, frame: &Frame, index: usize) -> PolarsResult<()> {
        let (readable, present) = (frame.readable(&[index]), frame.present(index)?);
        self.nulls += (&readable & &!&present).set_bits() as u64;
        if !self.kind.is_numeric() && self.values.is_none() {
            return Ok(());
        }
        let values = frame.values(index)?;
        for row in present.true_idx_iter() {
            match (values.at(row), &mut self.values) {
                (Value::Exact(value), _) => self.has_negatives |= value < 0,
                (Value::Float(value), _) => self.has_negatives |= value < 0.0,
                (Value::Text(text), Some(known)) if known.contains(text) => {}
                (Value::Text(text), Some(known)) if known.len() < MAX_VALUES && text.len() <= MAX_VALUE_BYTES => {
                    known.insert(text.to_owned());
                }
                (Value::Text(_), _) => self.values = None,
            }
        }
        Ok(())
    }
}
