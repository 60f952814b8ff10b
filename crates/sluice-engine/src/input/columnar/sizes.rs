//! Sizes blocks by their decoded bytes, since a few rows of long text can take as much memory as a million numbers.

use polars::prelude::{CategoricalChunked, DataType, ExplodeOptions, PolarsCategoricalType, Series};

/// The most that one block may hold.
#[derive(Clone, Copy)]
pub struct BlockLimits {
    pub rows: usize,
    /// The bytes of text, binary values and lists. The limit on rows already bounds all other values.
    pub bytes: usize,
}

impl BlockLimits {
    /// Returns how many of the `left` rows go into the next block, which is at least one. `bytes_of` gives the size of
    /// that many rows.
    pub fn rows_that_fit(self, left: usize, bytes_of: impl Fn(usize) -> usize) -> usize {
        let mut rows = left.min(self.rows);
        while rows > 1
            && let bytes = bytes_of(rows)
            && bytes > self.bytes
        {
            rows = (rows / bytes.div_ceil(self.bytes.max(1))).max(1);
        }
        rows
    }
}

/// Returns the bytes that a column's text, binary values and list items take once each row has its own copy.
pub fn variable_bytes(series: &Series) -> usize {
    const ITEM_BYTES: usize = 8;
    fn of_categories<T: PolarsCategoricalType>(values: &CategoricalChunked<T>) -> usize {
        values.iter_str().flatten().map(str::len).sum()
    }
    let bytes = match series.dtype() {
        DataType::String => series.str().map(|text| text.downcast_iter().map(|array| array.total_bytes_len()).sum()),
        DataType::Binary => {
            series.binary().map(|bytes| bytes.downcast_iter().map(|array| array.total_bytes_len()).sum())
        }
        DataType::Categorical(..) | DataType::Enum(..) => (series.cat32().map(of_categories))
            .or_else(|_| series.cat16().map(of_categories))
            .or_else(|_| series.cat8().map(of_categories)),
        DataType::List(_) | DataType::Array(..) => {
            let items = series.explode(ExplodeOptions { empty_as_null: false, keep_nulls: false });
            items.map(|items| items.len() * ITEM_BYTES + variable_bytes(&items))
        }
        DataType::Struct(_) => {
            series.struct_().map(|fields| fields.fields_as_series().iter().map(variable_bytes).sum())
        }
        _ => Ok(0),
    };
    bytes.unwrap_or(0)
}
