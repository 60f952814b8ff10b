//! Provides a text block's cells for output, either as they were sent or in their declared types.

use std::sync::atomic::Ordering;

use polars::prelude::{DataType, IntoSeries, Series, StringChunked, TimeZone};
use sluice_contract::model::{ColumnType, Zone};

use super::column::ColumnReader;
use super::table::{Cell, CellKind, Table};
use crate::input::{OutputColumn, SentCell, Stop};

/// Formats a cell as one line of JSON. Line breaks within JSON text are always white space, so they can be replaced.
pub fn as_json((text, kind): (&str, CellKind)) -> String {
    match kind {
        CellKind::Null => "null".to_owned(),
        _ if kind.is_json() => text.replace(['\n', '\r'], " "),
        _ => serde_json::json!(text).to_string(),
    }
}

/// Returns one row's cell as it was sent. Several cells from a path through lists are shown as a list.
pub fn sent_cell(table: &Table, row: usize, column: usize) -> Option<SentCell> {
    match table.cells_of(row, column) {
        [only] => {
            let (text, kind) = table.read(*only);
            (kind != CellKind::Null).then(|| SentCell { text: text.to_owned(), is_json: kind.is_json() })
        }
        several => {
            let items: Vec<_> = several.iter().map(|cell: &Cell| as_json(table.read(*cell))).collect();
            Some(SentCell { text: format!("[{}]", items.join(",")), is_json: true })
        }
    }
}

pub fn whole_column(reader: &ColumnReader, table: &Table, index: usize, is_csv: bool) -> Result<OutputColumn, Stop> {
    let cells = table.column(index);
    let decoded = reader.decode(cells, true, &mut Vec::new()).map(|cells| cells.series);
    let decoded = decoded.ok_or_else(|| std::io::Error::other("a column was not decoded"))?;
    let is_json =
        reader.kind.is_stored_as_json() || !is_csv && reader.accepts_any_json && reader.kind == ColumnType::String;
    let series = if is_json && reader.kind != ColumnType::Json {
        let sent = cells
            .iter()
            .map(|(text, kind)| as_json((text, if reader.kind.is_nested() { CellKind::Nested } else { kind })));
        let present = decoded.is_not_null();
        sent.zip(present.iter())
            .map(|(text, present)| present?.then_some(text))
            .collect::<StringChunked>()
            .into_series()
    } else {
        as_declared(decoded, reader).map_err(std::io::Error::other)?
    };
    Ok(OutputColumn {
        place: index,
        series: series.with_name(reader.name.as_str().into()),
        is_json,
        absent: Vec::new(),
    })
}

/// Casts a series to its declared type. Checks work on 64-bit integers and plain ticks, but exported rows must meet the
/// contract again.
pub fn as_declared(series: Series, reader: &ColumnReader) -> polars::prelude::PolarsResult<Series> {
    let dtype = match (&reader.kind, series.dtype()) {
        (ColumnType::Datetime { zone: Zone::Any, .. }, DataType::Datetime(unit, _))
            if reader.has_offsets.load(Ordering::Relaxed) =>
        {
            return Ok(series.to_physical_repr().into_owned().into_datetime(*unit, Some(TimeZone::UTC)));
        }
        (ColumnType::Integer { signed: true, bits: 8 }, _) => DataType::Int8,
        (ColumnType::Integer { signed: true, bits: 16 }, _) => DataType::Int16,
        (ColumnType::Integer { signed: true, bits: 32 }, _) => DataType::Int32,
        (ColumnType::Integer { signed: false, bits: 8 }, _) => DataType::UInt8,
        (ColumnType::Integer { signed: false, bits: 16 }, _) => DataType::UInt16,
        (ColumnType::Integer { signed: false, bits: 32 }, _) => DataType::UInt32,
        _ => return Ok(series),
    };
    series.strict_cast(&dtype)
}
