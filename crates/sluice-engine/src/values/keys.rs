//! Encodes cells as bytes that are equal when the values are equal, and that sort as the values do.

use polars::prelude::PolarsResult;
use polars_arrow::array::Utf8ViewArray;
use polars_arrow::bitmap::Bitmap;

use super::frame::{Frame, Values};

/// Where nulls sort.
#[derive(Debug, Clone, Copy)]
pub enum Nulls {
    First = 0,
    Last = 2,
}

const PRESENT: u8 = 1;

/// Encodes some columns of a chunk, one row at a time. No key is a prefix of a different key.
pub struct KeyWriter<'a> {
    /// Each column's cells with a bitmap of its non-null rows, or with `None` if it has no nulls.
    columns: Vec<(Cells<'a>, Option<Bitmap>)>,
    nulls: Nulls,
}

enum Cells<'a> {
    Narrow(&'a [i64]),
    Wide(&'a [i128]),
    Float(&'a [f64]),
    Text(&'a Utf8ViewArray),
}

impl<'a> KeyWriter<'a> {
    pub fn new(frame: &'a Frame, columns: &[usize], nulls: Nulls) -> PolarsResult<Self> {
        let columns = columns.iter().map(|&column| {
            let cells = match frame.values(column)? {
                Values::Narrow(values) => Cells::Narrow(values.downcast_as_array().values()),
                Values::Wide(values) => Cells::Wide(values.downcast_as_array().values()),
                Values::Float(values) => Cells::Float(values.downcast_as_array().values()),
                Values::Text(values) => Cells::Text(values.downcast_as_array()),
            };
            Ok((cells, Some(frame.present(column)?).filter(|present| present.unset_bits() > 0)))
        });
        Ok(Self { columns: columns.collect::<PolarsResult<_>>()?, nulls })
    }

    #[inline]
    pub fn write(&self, row: usize, key: &mut Vec<u8>) {
        for (values, present) in &self.columns {
            if present.as_ref().is_some_and(|present| !present.get_bit(row)) {
                key.push(self.nulls as u8);
                continue;
            }
            key.push(PRESENT);
            match values {
                Cells::Narrow(values) => key.extend_from_slice(&(values[row] ^ i64::MIN).to_be_bytes()),
                Cells::Wide(values) => key.extend_from_slice(&(values[row] ^ i128::MIN).to_be_bytes()),
                Cells::Float(values) => key.extend_from_slice(&float_bits(values[row]).to_be_bytes()),
                Cells::Text(values) => write_text(values.value(row), key),
            }
        }
    }
}

/// Returns bits that sort as the float does. Both zeros get the same bits, and so do all NaNs, which sort last.
pub fn float_bits(value: f64) -> u64 {
    let bits = if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }.to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

/// UTF-8 never contains the byte 0xFF, so adding one to each byte frees zero for use as the terminator.
#[inline]
fn write_text(text: &str, key: &mut Vec<u8>) {
    // No byte overflows, so eight can be incremented at once.
    let (words, rest) = text.as_bytes().as_chunks::<8>();
    key.reserve(text.len() + 1);
    words.iter().for_each(|word| {
        key.extend_from_slice(&(u64::from_ne_bytes(*word) + u64::from_ne_bytes([1; 8])).to_ne_bytes())
    });
    rest.iter().for_each(|byte| key.push(byte + 1));
    key.push(0);
}

/// The inverse of [`float_bits`].
pub fn float_of_bits(bits: u64) -> f64 {
    f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits })
}
