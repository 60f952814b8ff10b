//! Cells as bytes that are equal when the values are, and sort as they do.

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;

use super::frame::{Frame, Value, Values};

/// Where nulls sort.
#[derive(Debug, Clone, Copy)]
pub enum Nulls {
    First = 0,
    Last = 2,
}

const PRESENT: u8 = 1;

/// Encodes some columns of a chunk, a row at a time. No key is the start of another.
pub struct KeyWriter<'a> {
    columns: Vec<(&'a Values, Bitmap)>,
    nulls: Nulls,
}

impl<'a> KeyWriter<'a> {
    pub fn new(frame: &'a Frame, columns: &[usize], nulls: Nulls) -> PolarsResult<Self> {
        let columns = columns.iter().map(|&column| Ok((frame.values(column)?, frame.present(column)?)));
        Ok(Self { columns: columns.collect::<PolarsResult<_>>()?, nulls })
    }

    #[inline]
    pub fn write(&self, row: usize, key: &mut Vec<u8>) {
        for (values, present) in &self.columns {
            if !present.get_bit(row) {
                key.push(self.nulls as u8);
                continue;
            }
            key.push(PRESENT);
            match (values, values.at(row)) {
                (Values::Narrow(_), Value::Exact(value)) => key.extend((value as i64 ^ i64::MIN).to_be_bytes()),
                (_, Value::Exact(value)) => key.extend((value ^ i128::MIN).to_be_bytes()),
                (_, Value::Float(value)) => key.extend(float_bits(value).to_be_bytes()),
                (_, Value::Text(text)) => write_text(text, key),
            }
        }
    }
}

/// One pattern for both zeros and one for every NaN, which sorts last.
pub fn float_bits(value: f64) -> u64 {
    let bits = if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }.to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

/// UTF-8 never holds the byte 0xFF, so adding one to each byte frees zero to end the text.
#[inline]
fn write_text(text: &str, key: &mut Vec<u8>) {
    key.extend(text.bytes().map(|byte| byte + 1));
    key.push(0);
}
