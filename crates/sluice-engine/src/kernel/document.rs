//! Converts cells and rows to JSON values and validates them against a JSON Schema.

use polars::prelude::{PolarsResult, Series};
use polars_arrow::bitmap::Bitmap;
use serde_json::Value;
use sluice_contract::model::rules::json_schema::JsonSchema;
use sluice_contract::model::{ColumnType, JsonMap};

use crate::columns::Columns;
use crate::input::{cell_json, cell_text};
use crate::values::frame::Frame;

pub struct DocumentColumn {
    pub index: usize,
    name: String,
    kind: ColumnType,
}

impl DocumentColumn {
    pub fn at(index: usize, columns: &Columns) -> Self {
        Self { index, name: columns.name(index).to_owned(), kind: columns.kind(index).clone() }
    }

    /// Returns the cell as JSON, or `None` for a value that JSON cannot represent, such as NaN.
    fn value(&self, series: &Series, row: usize) -> Option<Value> {
        let mut value = match series.try_str() {
            Some(texts) if self.kind.is_stored_as_json() => serde_json::from_str(texts.get(row)?).ok()?,
            _ if self.kind.is_text() => cell_text(series, row)?.into(),
            _ => serde_json::from_str(&cell_json(series, row)).ok()?,
        };
        // A struct does not distinguish null from an absent key.
        if self.kind.is_nested() {
            drop_nulls(&mut value);
        }
        Some(value)
    }

    pub fn conforming(&self, schema: &JsonSchema, frame: &Frame) -> PolarsResult<Bitmap> {
        let (series, present) = (frame.series(self.index)?.rechunk(), frame.present(self.index)?);
        let conforms = |(row, is_present): (usize, bool)| {
            is_present && self.value(&series, row).is_some_and(|value| accepts(schema, value, frame.is_table))
        };
        Ok(present.iter().enumerate().map(conforms).collect())
    }
}

/// Validates `value`. A table does not distinguish null from an absent key, so there either reading may pass.
fn accepts(schema: &JsonSchema, mut value: Value, is_table: bool) -> bool {
    schema.accepts(&mut value) || is_table && drop_nulls(&mut value) && schema.accepts(&mut value)
}

/// Removes null members from objects at any depth. Returns whether there were any.
fn drop_nulls(value: &mut Value) -> bool {
    match value {
        Value::Array(items) => items.iter_mut().map(drop_nulls).filter(|dropped| *dropped).count() > 0,
        Value::Object(members) => {
            let before = members.len();
            members.retain(|_, member| !member.is_null());
            members.values_mut().map(drop_nulls).filter(|dropped| *dropped).count() > 0 || members.len() < before
        }
        _ => false,
    }
}

/// Returns those of `rows` that conform to the schema, with each row read as an object of these columns.
pub fn conforming_rows(
    schema: &JsonSchema,
    columns: &[DocumentColumn],
    frame: &Frame,
    rows: &Bitmap,
) -> PolarsResult<Bitmap> {
    let read = |column: &DocumentColumn| {
        Ok((frame.series(column.index)?.rechunk(), frame.present(column.index)?, frame.absent(column.index)?))
    };
    let cells = columns.iter().map(read).collect::<PolarsResult<Vec<_>>>()?;
    let record = |row: usize| {
        let mut members = JsonMap::new();
        for (column, (series, present, absent)) in columns.iter().zip(&cells) {
            if present.get_bit(row) {
                members.insert(column.name.clone(), column.value(series, row)?);
            } else if absent.as_ref().is_none_or(|absent| !absent.get_bit(row)) {
                members.insert(column.name.clone(), Value::Null);
            }
        }
        Some(Value::Object(members))
    };
    let conforms = |(row, is_picked): (usize, bool)| {
        is_picked && record(row).is_some_and(|record| accepts(schema, record, frame.is_table))
    };
    Ok(rows.iter().enumerate().map(conforms).collect())
}
