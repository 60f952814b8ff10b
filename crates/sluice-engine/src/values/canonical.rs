//! Encodes cells as text that is the same for equal values, whatever their type's width, scale or unit.
//!
//! The value history is stored in this form, so it must not change.

use std::io::Write;

use chrono::DateTime;
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::ColumnType;

use super::constant::{scale_of, tick_nanos};
use super::frame::{Frame, Value, Values};

/// These two marker bytes never occur in UTF-8.
const END: u8 = 0xFF;
const NULL: u8 = 0xFE;

/// Writes the canonical form of some columns of a chunk.
pub struct Canonical<'a>(Vec<(&'a Values, Bitmap, &'a ColumnType)>);

impl<'a> Canonical<'a> {
    pub fn new(frame: &'a Frame, columns: &'a [(usize, ColumnType)]) -> PolarsResult<Self> {
        let column = |(index, kind): &'a (usize, ColumnType)| Ok((frame.values(*index)?, frame.present(*index)?, kind));
        columns.iter().map(column).collect::<PolarsResult<_>>().map(Self)
    }

    pub fn has_null(&self, row: usize) -> bool {
        self.0.iter().any(|(_, present, _)| !present.get_bit(row))
    }

    /// Appends the row's cells to `out`. No row's encoding is a prefix of a different one.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for (values, present, kind) in &self.0 {
            if present.get_bit(row) {
                write_value(values.at(row), kind, out).expect("a vector takes all");
            } else {
                out.push(NULL);
            }
            out.push(END);
        }
    }
}

fn write_value(value: Value, kind: &ColumnType, out: &mut Vec<u8>) -> std::io::Result<()> {
    const NANOS: i128 = 1_000_000_000;
    match (value, kind) {
        (Value::Text(text), _) => out.write_all(text.as_bytes()),
        (Value::Float(value), ColumnType::Float { bits: ..64 }) => write!(out, "{}", value as f32 + 0.0),
        (Value::Float(value), _) => write!(out, "{}", value + 0.0),
        (Value::Exact(value), ColumnType::Boolean) => write!(out, "{}", value != 0),
        (Value::Exact(ticks), _) => {
            let Some(nanos) = tick_nanos(kind).map(|tick| ticks * i128::from(tick)) else {
                return decimal(ticks, scale_of(kind), out);
            };
            let seconds = i64::try_from(nanos.div_euclid(NANOS)).ok();
            match (seconds.and_then(|seconds| DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS) as u32)), kind)
            {
                (Some(moment), ColumnType::Date) => write!(out, "{}", moment.date_naive()),
                (Some(moment), ColumnType::Time) => write!(out, "{}", moment.time()),
                (Some(moment), ColumnType::Datetime { .. }) => write!(out, "{:?}", moment.naive_utc()),
                _ => decimal(nanos, 9, out),
            }
        }
    }
}

fn decimal(mut ticks: i128, mut scale: u8, out: &mut Vec<u8>) -> std::io::Result<()> {
    while scale > 0 && ticks % 10 == 0 {
        (ticks, scale) = (ticks / 10, scale - 1);
    }
    if scale == 0 {
        return write!(out, "{ticks}");
    }
    let (sign, size, one) = (if ticks < 0 { "-" } else { "" }, ticks.unsigned_abs(), 10_u128.pow(scale.into()));
    write!(out, "{sign}{}.{:0width$}", size / one, size % one, width = scale.into())
}

pub fn of_texts(texts: &[String]) -> Vec<u8> {
    texts.iter().flat_map(|text| text.bytes().chain([END])).collect()
}

/// Decodes a sequence of cells and returns the text of those that are not null.
pub fn texts(bytes: &[u8]) -> impl Iterator<Item = &str> {
    bytes.split(|byte| *byte == END).filter_map(|cell| str::from_utf8(cell).ok())
}

/// Decodes one cell. Returns `None` for null.
pub fn to_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes.strip_suffix(&[END])?).ok()
}
