//! Checks that a column's values increase or decrease.

use std::io;

use bigdecimal::BigDecimal;
use hashbrown::HashMap;
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::{ColumnType, Leeway, OrderRule, nearest_f64};

use super::sorter::Sorter;
use crate::Control;
use crate::input::Stop;
use crate::spill::{Budget, Record};
use crate::tally::{Failures, Segments};
use crate::values::constant::{Constant, NANOS_PER_DAY, scale_of, tick_nanos};
use crate::values::frame::{Frame, Value};
use crate::values::keys::{KeyWriter, Nulls};

/// A record's key consists of its segment, its `order_by` key, its row, a type tag and its value, in that order.
const ROW_BYTES: usize = 8;
const VALUE_BYTES: usize = 17;
const MISSING: u8 = 0;
const EXACT: u8 = 1;
const FLOAT: u8 = 2;

pub struct OrderKernel {
    column: usize,
    order_by: Vec<usize>,
    rule: StepRule,
}

/// The rule for the step from one value to the next.
#[derive(Clone, Copy)]
struct StepRule {
    increasing: bool,
    nulls_pass: bool,
    /// How far a value may go in the wrong direction: in ticks for an exact column, and as a float for a float column.
    leeway: Option<(i128, f64)>,
}

impl OrderKernel {
    pub fn bind(rule: &OrderRule, read: &[usize], kind: &ColumnType) -> Self {
        let leeway = rule.leeway.as_ref().map(|leeway| {
            let amount = in_column_units(leeway, kind);
            let Constant::Ticks { floor, .. } = Constant::scaled(&amount, scale_of(kind)) else { return (0, 0.0) };
            (floor, nearest_f64(&amount))
        });
        let rule = StepRule { increasing: rule.increasing, nulls_pass: rule.nulls_pass, leeway };
        Self { column: read[0], order_by: read[1..].to_vec(), rule }
    }

    pub fn sorts(&self) -> bool {
        !self.order_by.is_empty()
    }

    pub fn start(&self, budget: &Budget) -> OrderState {
        OrderState {
            rule: self.rule,
            previous: HashMap::new(),
            sorter: self.sorts().then(|| Sorter::new(budget.clone())),
        }
    }

    /// Encodes one record for each of `rows`. NaN cannot be ordered, so it counts as null.
    pub fn records(&self, frame: &Frame, rows: &Bitmap, segments: &Segments) -> PolarsResult<Vec<u8>> {
        let (values, comparable) = (frame.values(self.column)?, frame.comparable(self.column)?);
        let order_key = KeyWriter::new(frame, &self.order_by, Nulls::First)?;
        let (mut records, mut key) = (Vec::new(), Vec::new());
        for row in rows.true_idx_iter() {
            key.clear();
            key.extend_from_slice(segments.key_of(row));
            let segment_length = key.len();
            order_key.write(row, &mut key);
            let (tag, bits) = match comparable.get_bit(row).then(|| values.at(row)) {
                Some(Value::Exact(ticks)) => (EXACT, ticks),
                Some(Value::Float(value)) => (FLOAT, value.to_bits().into()),
                _ => (MISSING, 0),
            };
            key.extend([0; ROW_BYTES].into_iter().chain([tag]).chain(bits.to_le_bytes()));
            Record { key: &key, row: row as u64, segment_length }.write(&mut records);
        }
        Ok(records)
    }
}

fn in_column_units(leeway: &Leeway, kind: &ColumnType) -> BigDecimal {
    let tick = tick_nanos(kind);
    let nanos: BigDecimal = match (leeway, tick) {
        (Leeway::Amount(amount), None | Some(NANOS_PER_DAY)) => return amount.clone(),
        (Leeway::Amount(seconds), Some(_)) => seconds * 1_000_000_000_i64,
        (Leeway::Time(length), _) => BigDecimal::from(length.num_microseconds().unwrap_or(i64::MAX)) * 1000_i64,
    };
    nanos / BigDecimal::from(tick.unwrap_or(1))
}

/// Goes through the rows in order, remembering the last value of each segment.
pub struct OrderState {
    rule: StepRule,
    previous: HashMap<Vec<u8>, Value<'static>>,
    /// With `order_by`, this buffers all rows so that they can be visited in sorted order.
    sorter: Option<Sorter>,
}

impl OrderState {
    pub fn add(&mut self, records: &[u8], first_row: u64, failures: &mut Failures) -> io::Result<()> {
        let mut key = Vec::new();
        for record in Record::all(records) {
            let row = first_row + record.row;
            let Some(sorter) = &mut self.sorter else {
                self.visit(Record { row, ..record }, failures);
                continue;
            };
            // With the row in the key, ties keep the order of the file.
            record.key.clone_into(&mut key);
            let row_end = key.len() - VALUE_BYTES;
            key[row_end - ROW_BYTES..row_end].copy_from_slice(&row.to_be_bytes());
            sorter.add(Record { key: &key, row, ..record })?;
        }
        Ok(())
    }

    pub fn finish(&mut self, failures: &mut Failures, control: &Control) -> Result<(), Stop> {
        self.sorter.take().map_or(Ok(()), |sorter| sorter.drain(|record| self.visit(record, failures), control))
    }

    fn visit(&mut self, record: Record, failures: &mut Failures) {
        let value = match record.key.last_chunk::<VALUE_BYTES>() {
            Some([EXACT, bits @ ..]) => Some(Value::Exact(i128::from_le_bytes(*bits))),
            Some([FLOAT, bits @ ..]) => Some(Value::Float(f64::from_bits(i128::from_le_bytes(*bits) as u64))),
            _ => None,
        };
        let passes = value.map_or(self.rule.nulls_pass, |value| match self.previous.get_mut(record.segment()) {
            Some(previous) => self.rule.allows(std::mem::replace(previous, value), value),
            None => self.previous.insert(record.segment().to_vec(), value).is_none(),
        });
        if !passes {
            failures.add(record.segment(), record.row);
        }
    }
}

impl StepRule {
    fn allows(self, previous: Value, next: Value) -> bool {
        let (low, high) = if self.increasing { (previous, next) } else { (next, previous) };
        match (self.leeway, low, high) {
            (Some((ticks, _)), Value::Exact(low), Value::Exact(high)) => low.saturating_sub(high) <= ticks,
            (Some((_, amount)), Value::Float(low), Value::Float(high)) => low <= high || low - high <= amount,
            _ => low < high,
        }
    }
}
