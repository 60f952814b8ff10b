//! What the samples show about one column.

use std::collections::BTreeMap;

use chrono::Datelike;
use polars::prelude::PolarsResult;
use sluice_contract::model::{ColumnType, TimeUnit, Zone};

use crate::input::Heading;
use crate::values::frame::{Frame, Value};

/// A text column with more distinct values than this is not treated as a code list.
const MAX_VALUES: usize = 8;
const MAX_CODE_BYTES: usize = 40;

#[derive(Debug, Clone)]
pub struct ColumnProfile {
    pub name: String,
    pub kind: ColumnType,
    pub nulls: u64,
    pub values: u64,
    /// Whether some sample lacks the column.
    pub is_optional: bool,
    pub has_negatives: bool,
    /// The least and the greatest value of an integer column.
    pub range: Option<(i128, i128)>,
    /// Whether every text looks like a code, and not like a word or a name.
    pub is_code_like: bool,
    /// Whether some date would be another one with its day and month swapped.
    pub has_day_unlike_month: bool,
    /// How often each value of a text column occurs, as long as they are few and short.
    pub counts: Option<BTreeMap<String, u64>>,
}

pub(super) fn is_code(text: &str) -> bool {
    let is_word = text.contains(char::is_lowercase) && !text.contains(|c: char| c.is_ascii_digit());
    text.len() <= MAX_CODE_BYTES && !text.contains(' ') && !is_word
}

impl ColumnProfile {
    pub(super) fn of(heading: &Heading) -> Self {
        Self {
            name: heading.name.clone(),
            kind: heading.kind.clone(),
            nulls: 0,
            values: 0,
            is_optional: false,
            has_negatives: false,
            range: None,
            is_code_like: heading.kind.is_text(),
            has_day_unlike_month: false,
            counts: heading.kind.is_text().then(BTreeMap::new),
        }
    }

    pub(super) fn add(&mut self, frame: &Frame, index: usize) -> PolarsResult<()> {
        let (readable, present) = (frame.readable(&[index]), frame.present(index)?);
        self.nulls += (&readable & &!&present).set_bits() as u64;
        self.values += present.set_bits() as u64;
        let has_open_questions =
            self.is_code_like || self.counts.is_some() || self.kind.is_dated() && !self.has_day_unlike_month;
        if self.kind.is_numeric() || has_open_questions {
            let values = frame.values(index)?;
            present.true_idx_iter().for_each(|row| self.add_value(values.at(row)));
        }
        Ok(())
    }

    fn add_value(&mut self, value: Value) {
        match (value, &self.kind) {
            (Value::Exact(ticks), ColumnType::Date | ColumnType::Datetime { .. }) => {
                let (unit, ticks) = match self.kind {
                    ColumnType::Datetime { unit: Some(unit), .. } => (unit, ticks),
                    _ => (TimeUnit::Milliseconds, ticks * 86_400_000),
                };
                let moment = i64::try_from(ticks).ok().and_then(|ticks| unit.moment(ticks));
                self.has_day_unlike_month |= moment.is_some_and(|moment| moment.day() != moment.month());
            }
            (Value::Exact(value), _) => {
                self.has_negatives |= value < 0;
                self.widen_range((value, value));
            }
            (Value::Float(value), _) => self.has_negatives |= value < 0.0,
            (Value::Text(text), _) => {
                self.is_code_like &= is_code(text);
                self.count(text, 1);
            }
        }
    }

    fn widen_range(&mut self, (low, high): (i128, i128)) {
        self.range = Some(self.range.map_or((low, high), |(least, most)| (least.min(low), most.max(high))));
    }

    fn count(&mut self, text: &str, times: u64) {
        let Some(counts) = &mut self.counts else { return };
        let has_room = counts.len() < MAX_VALUES && text.len() <= MAX_CODE_BYTES;
        match counts.get_mut(text) {
            Some(count) => *count += times,
            None if has_room => _ = counts.insert(text.to_owned(), times),
            None => self.counts = None,
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.kind = match (&self.kind, &other.kind) {
            _ if other.values == 0 || self.kind == other.kind => self.kind.clone(),
            (_, theirs) if self.values == 0 => theirs.clone(),
            (ours, theirs) if ours.is_numeric() && theirs.is_numeric() => ColumnType::FLOAT64,
            (ours, theirs) if ours.is_dated() && theirs.is_dated() => {
                ColumnType::Datetime { unit: None, zone: Zone::Any }
            }
            _ => ColumnType::Null,
        };
        (self.nulls, self.values) = (self.nulls + other.nulls, self.values + other.values);
        self.is_optional |= other.is_optional;
        self.has_negatives |= other.has_negatives;
        self.is_code_like &= other.is_code_like;
        self.has_day_unlike_month |= other.has_day_unlike_month;
        other.range.into_iter().for_each(|range| self.widen_range(range));
        match &other.counts {
            Some(counts) => counts.iter().for_each(|(text, times)| self.count(text, *times)),
            None => self.counts = None,
        }
    }
}
