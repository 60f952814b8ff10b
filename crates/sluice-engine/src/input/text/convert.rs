//! Converts a Parquet or Arrow column by reading its values as if they were JSON, where the contract does not accept
//! them as they are stored.

use std::mem::discriminant;

use polars::prelude::Series;
use sluice_contract::model::{ColumnType, Zone};

use super::column::{ColumnReader, Evidence};
use super::prepare::Preparation;
use super::table::{CellKind, Table};
use super::value_format::Locale;
use crate::input::{Cells, Request, cell_json, cell_text};

pub struct ColumnConverter<'a> {
    reader: ColumnReader<'a>,
    preparation: Option<Preparation<'a>>,
    holds_json: bool,
    /// The kind of cell that a value counts as if it is written as text.
    text_kind: CellKind,
}

impl<'a> ColumnConverter<'a> {
    /// Returns `None` if the stored values need no conversion.
    pub fn of(name: &str, stored: &ColumnType, request: &Request<'a>) -> Option<Self> {
        let declared = request.types_of(name);
        let fits = declared.is_empty() || declared.iter().any(|kind| kind.admits_loosely(stored));
        let takes_any = declared.contains(&&ColumnType::Json) && *stored != ColumnType::Null;
        let preparation = Preparation::of(name, request);
        let is_prepared =
            preparation.is_some_and(|preparation| preparation.coercion.is_some() || stored.is_text() || !fits);
        let breaks_zone = match (stored, request.options.columns.get(name)) {
            (ColumnType::Datetime { zone: Zone::Naive, .. }, Some(own)) => {
                own.has_offset == Some(true) || own.timezone.is_some()
            }
            (ColumnType::Datetime { .. }, Some(own)) => own.has_offset == Some(false),
            _ => false,
        };
        (is_prepared || takes_any || breaks_zone || request.records && !fits).then(|| {
            let mut reader = ColumnReader::new(name, &Evidence::default(), request, false, Locale::default());
            if !stored.is_text() {
                reader.format = None;
            }
            if declared.is_empty() {
                reader.kind =
                    preparation.and_then(|preparation| preparation.result_type()).unwrap_or_else(|| stored.clone());
            } else if let ([ColumnType::Decimal { scale: None, .. }], ColumnType::Decimal { scale, .. }) =
                (&declared[..], &mut reader.kind)
            {
                *scale = Some(OPEN_SCALE);
            }
            Self { reader, preparation, holds_json: stored.is_nested(), text_kind: CellKind::String }
        })
    }

    /// Returns a converter that parses each value's text as `kind`, or as the declared type if that is of the same sort.
    pub fn from_text(name: &str, kind: ColumnType, request: &Request<'a>) -> Self {
        let mut reader = ColumnReader::new(name, &Evidence::default(), request, false, Locale::default());
        let is_alike =
            reader.kind.is_numeric() && kind.is_numeric() || discriminant(&reader.kind) == discriminant(&kind);
        if !is_alike || matches!(request.types_of(name)[..], [ColumnType::Decimal { scale: None, .. }]) {
            reader.kind = kind;
        }
        reader.format = None;
        Self { reader, preparation: Preparation::of(name, request), holds_json: false, text_kind: CellKind::Bare }
    }

    pub fn kind(&self) -> &ColumnType {
        &self.reader.kind
    }

    pub fn read(&self, stored: &Series) -> Option<Cells> {
        let mut table = Table::of_text("", 1);
        let is_bare = self.holds_json
            || stored.dtype().is_primitive_numeric()
            || stored.dtype().is_decimal()
            || stored.dtype().is_bool();
        for row in 0..stored.len() {
            let (text, kind) = match cell_text(stored, row) {
                None => (String::new(), CellKind::Null),
                Some(_) if is_bare => {
                    let json = cell_json(stored, row);
                    let kind = CellKind::of_json(jiter::Peek::new(json.as_bytes()[0]));
                    (json, kind)
                }
                Some(text) => (text, self.text_kind),
            };
            let cell = table.rewritten([text.as_str()], kind);
            table.cells.push(cell);
            table.end_row(0..0, None);
        }
        self.preparation.iter().for_each(|preparation| preparation.apply(&mut table, 0));
        self.reader.decode(table.column(0), true, &mut Vec::new())
    }

    /// Casts converted values to the declared type, for exporting rows.
    pub fn as_declared(&self, series: Series) -> polars::prelude::PolarsResult<Series> {
        super::whole::as_declared(series, &self.reader)
    }
}

/// The scale of a `Decimal` that declares none. It cannot be inferred, since the values are not surveyed first.
const OPEN_SCALE: u8 = 18;
