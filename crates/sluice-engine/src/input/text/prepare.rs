//! Changes a column's cells before they are read: null markers, units, time formats, coercions and lax types.

use std::borrow::Cow;

use sluice_contract::model::read::TimePattern;
use sluice_contract::model::values::coercion::Target;
use sluice_contract::model::{Coercion, ColumnOptions, ColumnType, Lax};

use super::coerce::{self, RawCell};
use super::table::{Cell, CellKind, DUMP_NULL, Table};
use super::units::without_units;
use crate::input::Request;

/// The changes that are applied to one column's cells before they are parsed.
#[derive(Debug, Clone, Copy)]
pub struct Preparation<'a> {
    options: Option<&'a ColumnOptions>,
    /// The null words of the whole batch, which a coercion must not treat as values.
    null_values: Option<&'a [String]>,
    pub coercion: Option<Coercion>,
    lax: Option<Lax>,
    holds_text: bool,
    /// Whether `\N` is null. If so, it is left unchanged, so that the decoder can report it in a notice.
    has_dump_nulls: bool,
}

impl<'a> Preparation<'a> {
    /// Returns `None` if the column's cells need no preparation.
    pub fn of(column: &str, request: &Request<'a>) -> Option<Self> {
        let changes_text =
            |own: &&ColumnOptions| own.null_values.is_some() || own.time_format.is_some() || own.strip_units;
        let options = request.options.columns.get(column).filter(changes_text);
        let (coercion, lax) = request.conversions.get(column).copied().unwrap_or_default();
        (options.is_some() || coercion.is_some() || lax.is_some()).then(|| Self {
            options,
            null_values: request.options.null_values.as_deref(),
            has_dump_nulls: !request.options.strict
                && request.options.null_values.is_none()
                && options.is_none_or(|own| own.null_values.is_none()),
            coercion,
            lax,
            holds_text: request.types_of(column).iter().all(|kind| kind.is_text() || **kind == ColumnType::Json),
        })
    }

    /// The type of a column that nothing declares, if its coercion decides that.
    pub fn result_type(&self) -> Option<ColumnType> {
        Some(match self.coercion? {
            Coercion { target: Target::Integer, .. } => ColumnType::INT64,
            Coercion { target: Target::Float, .. } => ColumnType::FLOAT64,
            Coercion { target: Target::Boolean, .. } => ColumnType::Boolean,
            Coercion { target: Target::String | Target::Datetime | Target::Uuid, .. } => ColumnType::String,
            Coercion { target: Target::Json, is_nullable: true } => ColumnType::String,
            Coercion { target: Target::Json | Target::List, .. } => ColumnType::Json,
            _ => return None,
        })
    }

    pub fn apply(&self, table: &mut Table, column: usize) {
        let mut broken = table.broken.iter().map(|broken| broken.row).collect::<Vec<_>>().into_iter().peekable();
        let is_path = table.paths.contains_key(&column);
        let time_format = self.options.and_then(|own| own.time_format.as_deref()).map(TimePattern::new);
        for index in (0..table.column(column).length).filter(|index| is_path || broken.next_if_eq(index).is_none()) {
            let (text, kind) = table.column(column).get(index);
            let Some((text, kind)) = self.prepared((text, kind), table.is_untyped && !is_path, time_format.as_ref())
            else {
                continue;
            };
            let text = text.into_owned();
            let cell: Cell = table.rewritten([text.as_str()], kind);
            table.replace(column, index, cell);
        }
    }

    /// Returns the prepared cell, or `None` if it is unchanged.
    fn prepared<'t>(
        &self,
        (text, kind): (&'t str, CellKind),
        is_csv: bool,
        time_format: Option<&TimePattern>,
    ) -> Option<RawCell<'t>> {
        if self.has_dump_nulls && kind == CellKind::Bare && text == DUMP_NULL {
            return None;
        }
        let is_listed_null =
            kind == CellKind::Bare && self.null_values.is_some_and(|words| words.iter().any(|word| word == text));
        let mut cell: RawCell = (Cow::Borrowed(text), if is_listed_null { CellKind::Null } else { kind });
        if let Some(options) = self.options {
            cell = self.by_options(options, cell, is_csv, time_format);
        }
        if let Some(coercion) = self.coercion.filter(|coercion| {
            cell.1.is_value() || cell.1 == CellKind::NonFinite && coercion.target == Target::NanToNull
        }) {
            cell = coerce::apply(coercion, cell);
        }
        if let Some(converted) = self.lax.and_then(|lax| convert_lax(lax, &cell)) {
            cell = converted;
        }
        (cell.1 != kind || cell.0 != text).then_some(cell)
    }

    /// Applies the column's own null values, time format and unit stripping to a cell.
    fn by_options<'t>(
        &self,
        options: &ColumnOptions,
        (text, kind): RawCell<'t>,
        is_csv: bool,
        time_format: Option<&TimePattern>,
    ) -> RawCell<'t> {
        let is_empty_cell = is_csv && kind == CellKind::Null && text.is_empty();
        if !kind.is_text() && !is_empty_cell {
            return (text, kind);
        }
        match &options.null_values {
            Some(words) if words.iter().any(|word| *word == text) => return coerce::NULL,
            Some(_) if !self.holds_text && text.trim().is_empty() => {
                return coerce::refused("empty, which is not listed as null");
            }
            Some(_) if is_empty_cell => return (text, CellKind::Quoted),
            _ if text.is_empty() => return (text, kind),
            _ => {}
        }
        if let Some(pattern) = time_format {
            let whole = pattern.parse(text.trim()).filter(|(_, rest)| rest.is_empty());
            let time = whole.and_then(|(parsed, _)| parsed.to_naive_time().ok());
            return time
                .map_or(coerce::refused("not a time in this column's format"), |time| (time.to_string().into(), kind));
        }
        match options.strip_units.then(|| without_units(&text, kind)) {
            None => (text, kind),
            Some(None) => coerce::refused("not a number"),
            Some(Some(number)) => (number.into(), kind),
        }
    }
}

/// Applies a lax conversion, or returns `None` if none applies. Numbers in CSV are left to the column's number format.
fn convert_lax(lax: Lax, (text, kind): &RawCell) -> Option<RawCell<'static>> {
    let converted = match (lax, kind) {
        (Lax::None, CellKind::Number) if text.contains(['.', 'e', 'E']) => {
            return Some(coerce::refused("not written as an integer"));
        }
        (Lax::Integer | Lax::Number, CellKind::String | CellKind::Boolean) => CellKind::Number,
        (Lax::Quoted, CellKind::String) => CellKind::Number,
        (Lax::Boolean, _) if kind.is_text() || *kind == CellKind::Number => CellKind::Boolean,
        (Lax::Timestamp, _) if kind.is_text() || *kind == CellKind::Number => CellKind::String,
        _ => return None,
    };
    Some((lax.convert(text, kind.is_text())?.into(), converted))
}
