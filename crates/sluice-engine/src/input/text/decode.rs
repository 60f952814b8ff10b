//! Reads one column's cells by its type.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use polars::prelude::*;
use polars_arrow::array::PrimitiveArray;
use polars_arrow::bitmap::MutableBitmap;
use sluice_contract::model::{ColumnType, TimeUnit, Tz, Zone};
use sluice_contract::report::Notice;

use super::column::ColumnReader;
use super::quick::{self, Word};
use super::table::{CellKind, CellKindSet, Column};
use super::value_format::ValueFormat;
use super::whole::as_json;
use super::{coerce, nested, number, temporal};
use crate::input::{Cells, polars_unit, polars_zone};

type Parsed<T> = Result<T, &'static str>;

impl ColumnReader<'_> {
    /// Parses the cells as the column's type. Returns `None` if the values are not wanted and none is unreadable.
    /// Unreadable cells are identified by their index in `cells`, which is not the row for a path through lists.
    pub fn decode(&self, cells: Column, is_wanted: bool, notices: &mut Vec<Notice>) -> Option<Cells> {
        let mut decoder = Decoder {
            column: self,
            cells,
            unreadable: Vec::new(),
            null_words: BTreeSet::new(),
            was_trimmed: false,
            had_other_negatives: false,
            normalized: String::new(),
            wide_ticks: None,
        };
        let series = decoder.series(is_wanted)?.with_name(self.name.as_str().into());
        for word in decoder.null_words.iter().filter(|_| self.options.null_values.is_none()) {
            notices.push(Notice::of_column("null_values", &self.name, format!("{word} was read as null")));
        }
        if decoder.was_trimmed && self.options.trim.is_none() {
            notices.push(Notice::of_column("trim", &self.name, "spaces around values were ignored"));
        }
        if decoder.had_other_negatives && self.options.other_negatives.is_none() {
            let message = "numbers in brackets, or with a trailing or typographic minus, were read as negative";
            notices.push(Notice::of_column("other_negatives", &self.name, message));
        }
        Some(Cells { unreadable: decoder.unreadable, wide_ticks: decoder.wide_ticks, ..Cells::of(series) })
    }
}

struct Decoder<'c, 'a> {
    column: &'c ColumnReader<'a>,
    cells: Column<'c>,
    unreadable: Vec<(usize, &'static str)>,
    null_words: BTreeSet<String>,
    was_trimmed: bool,
    had_other_negatives: bool,
    normalized: String,
    wide_ticks: Option<Series>,
}

impl Decoder<'_, '_> {
    fn series(&mut self, is_wanted: bool) -> Option<Series> {
        let column = self.column;
        let mark = if column.format.as_ref().is_some_and(ValueFormat::has_decimal_comma) { b',' } else { b'.' };
        Some(match column.kind {
            ColumnType::Integer { signed: false, bits: 64 } => {
                self.numbers::<UInt64Type>(|text| Ok(number::integer(text, false, 64)? as u64))
            }
            ColumnType::Integer { signed, bits } => {
                let range = number::range(signed, bits);
                let range = range.start as i64..=(range.end - 1) as i64;
                let quick = |text: &[u8], word: Option<Word>| {
                    word.and_then(Word::integer).or_else(|| quick::integer(text)).filter(|value| range.contains(value))
                };
                self.quick_numbers::<Int64Type>(quick, |text| Ok(number::integer(text, signed, bits)? as i64))
            }
            ColumnType::Float { bits: 64 } => {
                let quick = |text: &[u8], word: Option<Word>| {
                    word.and_then(|word| word.float(mark)).or_else(|| quick::float(text, mark))
                };
                self.quick_numbers::<Float64Type>(quick, number::float)
            }
            ColumnType::Float { .. } => self.numbers::<Float32Type>(number::float),
            ColumnType::Decimal { precision: Some(precision), scale: Some(scale) } => {
                let end = 10_u128.pow(precision.into());
                let quick =
                    |text: &[u8], _| quick::decimal(text, mark, scale).filter(|value| value.unsigned_abs() < end);
                let scaled = self.quick_numbers::<Int128Type>(quick, |text| number::decimal(text, precision, scale));
                scaled.i128().ok()?.clone().into_decimal_unchecked(precision.into(), scale.into()).into_series()
            }
            ColumnType::Date => match &column.format {
                None => self.quick_numbers::<Int32Type>(|text, _| quick::date(text), temporal::date).into_date(),
                Some(format) => {
                    let layout = format.year_last();
                    self.quick_numbers::<Int32Type>(|text, _| layout?.date(text), temporal::date).into_date()
                }
            },
            ColumnType::Time => self.numbers::<Int64Type>(temporal::time).into_time(),
            ColumnType::Datetime { unit: Some(unit), zone } => self.datetimes(unit, zone),
            ColumnType::Duration { unit: Some(unit) } => {
                self.numbers::<Int64Type>(|text| temporal::duration(text, unit)).into_duration(polars_unit(unit))
            }
            ColumnType::Boolean => self.values(boolean).collect::<BooleanChunked>().into_series(),
            ColumnType::Null => Series::new_null(PlSmallStr::EMPTY, self.values(|_| Err::<(), _>("not null")).count()),
            ColumnType::Json => self.documents(),
            ref kind if kind.is_nested() => self
                .values(|text| nested::canonical(text, kind, column.nesting))
                .collect::<StringChunked>()
                .into_series(),
            _ => return self.texts(is_wanted),
        })
    }

    /// Returns each value as JSON text. A CSV cell is taken as JSON if it is valid JSON, and otherwise as a string.
    fn documents(&mut self) -> Series {
        let column = self.column;
        let document = |(index, (text, kind)): (usize, (&str, CellKind))| match kind {
            _ if column.is_declared_null(text, kind) => None,
            _ if column.is_dump_null(text, kind) => {
                self.null_words.insert(text.to_owned());
                None
            }
            _ if kind.is_untyped() && !text.starts_with('"') && nested::is_json(text) => {
                Some(as_json((text, CellKind::Nested)))
            }
            _ if kind.is_value() => Some(as_json((text, kind))),
            _ => {
                self.unreadable.extend(cell_problem(text, kind, &column.kind).map(|problem| (index, problem)));
                None
            }
        };
        self.cells.iter().enumerate().map(document).collect::<StringChunked>().into_series()
    }

    fn datetimes(&mut self, unit: TimeUnit, zone: Zone) -> Series {
        let (local_zone, has_offsets) = (self.column.local_zone, std::cell::Cell::new(false));
        let needs_offset = self.column.needs_offset;
        let is_usual = self.column.format.is_none()
            && needs_offset.is_none()
            && unit == TimeUnit::Microseconds
            && local_zone == Tz::UTC;
        let quick = |text: &[u8], _| {
            let (micros, has_offset) = quick::micros(text).filter(|_| is_usual)?;
            has_offsets.set(has_offsets.get() | has_offset);
            Some(micros)
        };
        let stamp = |text: &str| {
            let stamp = temporal::stamp(text)?;
            has_offsets.set(has_offsets.get() | stamp.offset.is_some());
            match (needs_offset, stamp.offset) {
                (Some(true), None) => Err("a time without an offset, in a column whose times have one"),
                (Some(false), Some(_)) => Err("a time with an offset, in a column whose times have none"),
                _ => Ok(stamp),
            }
        };
        if self.column.has_wide_ticks {
            let parse =
                |text: &str| stamp(text).and_then(|stamp| Ok((stamp, temporal::ticks_of(stamp, unit, local_zone)?.0)));
            let values: Vec<_> = self.values(parse).collect();
            self.wide_ticks =
                Some(values.iter().map(|value| Some((*value)?.1)).collect::<Int128Chunked>().into_series());
            return values.iter().map(|value| Some((*value)?.0.to_string())).collect::<StringChunked>().into_series();
        }
        let ticks =
            self.quick_numbers::<Int64Type>(quick, |text| temporal::exact_ticks(stamp(text)?, unit, local_zone));
        self.column.has_offsets.fetch_or(has_offsets.get(), Ordering::Relaxed);
        ticks.into_datetime(polars_unit(unit), matches!(zone, Zone::Named(_)).then(|| polars_zone(zone.clock())))
    }

    fn numbers<T: PolarsNumericType>(&mut self, parse: impl Fn(&str) -> Parsed<T::Native>) -> Series {
        self.quick_numbers::<T>(|_, _| None, parse)
    }

    /// Parses a column that is stored as numbers. `quick` is a fast path for the column's own format. It returns either the
    /// value that `parse` gives for the normalised cell, or `None`.
    #[inline(never)]
    fn quick_numbers<T: PolarsNumericType>(
        &mut self,
        quick: impl Fn(&[u8], Option<Word>) -> Option<T::Native>,
        parse: impl Fn(&str) -> Parsed<T::Native>,
    ) -> Series {
        let (cells, direct) = (self.cells, self.direct_kinds(&parse));
        let mut null_words = self.column.options.null_values.iter().flatten();
        // The format does not apply to the numbers of JSON or of a workbook.
        let quick_kinds =
            match self.column.format.is_some() && null_words.all(|word| quick(word.as_bytes(), None).is_none()) {
                true => CellKindSet::of([CellKind::Bare, CellKind::Quoted].into_iter()),
                false => direct,
            };
        let (mut values, mut present) = (vec![T::Native::default(); cells.length], None);
        for (index, value) in values.iter_mut().enumerate() {
            if let Some((bytes, word)) = cells.bytes_if(index, quick_kinds)
                && let Some(quick) = quick(bytes, word)
            {
                *value = quick;
            } else if let Some(parsed) = self.value(index, direct, &parse) {
                *value = parsed;
            } else {
                present.get_or_insert_with(|| MutableBitmap::from_len_set(cells.length)).set(index, false);
            }
        }
        let array = PrimitiveArray::from_vec(values).with_validity(present.map(MutableBitmap::freeze));
        ChunkedArray::<T>::with_chunk(PlSmallStr::EMPTY, array).into_series()
    }

    /// The values of a column that is not text, with `None` for nulls and for what cannot be read.
    fn values<T>(&mut self, parse: impl Fn(&str) -> Parsed<T>) -> impl Iterator<Item = Option<T>> {
        let direct = self.direct_kinds(&parse);
        (0..self.cells.length).map(move |index| self.value(index, direct, &parse))
    }

    /// Returns the kinds of cell that can be parsed directly, without normalising them first.
    fn direct_kinds<T>(&self, parse: &impl Fn(&str) -> Parsed<T>) -> CellKindSet {
        let column = self.column;
        // If a null word would also parse as a value, every cell must be compared with the null words first.
        let mut null_words = column.options.null_values.iter().flatten();
        let is_plain = column.format.is_none() && null_words.all(|word| parse(word).is_err());
        let kinds = [CellKind::Bare, CellKind::Quoted, CellKind::Native, CellKind::String, CellKind::Number];
        CellKindSet::of(kinds.into_iter().filter(|kind| is_plain && kind_problem(*kind, &column.kind).is_none()))
    }

    #[inline(never)]
    fn value<T>(&mut self, index: usize, direct: CellKindSet, parse: &impl Fn(&str) -> Parsed<T>) -> Option<T> {
        let (text, kind) = self.cells.get(index);
        if direct.has(kind)
            && let Ok(value) = parse(text)
        {
            return Some(value);
        }
        self.slow_value(text, kind, parse).unwrap_or_else(|problem| {
            self.unreadable.push((index, problem));
            None
        })
    }

    /// Parses a cell that may be null, have spaces around it, or be in the column's own format.
    #[inline(never)]
    fn slow_value<T>(&mut self, text: &str, kind: CellKind, parse: &dyn Fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
        let column = self.column;
        if column.is_declared_null(text, kind) {
            return Ok(None);
        }
        cell_problem(text, kind, &column.kind).map_or(Ok(()), Err)?;
        let trimmed = column.trimmed(text, kind);
        let negative = column.negative_digits(trimmed, kind).map(|digits| format!("-{digits}"));
        let written = negative.as_deref().unwrap_or(trimmed);
        let value = match column.format.as_ref().filter(|_| column.uses_format(trimmed, kind)) {
            _ if trimmed.is_empty() && kind.is_untyped() => None,
            _ if column.is_null_word(trimmed, kind) => {
                self.null_words.insert(trimmed.to_ascii_uppercase());
                None
            }
            Some(format) => {
                Some(format.normalize(written, &mut self.normalized).and_then(|()| parse(&self.normalized))?)
            }
            None => Some(parse(written)?),
        };
        self.had_other_negatives |= negative.is_some();
        self.was_trimmed |= trimmed.len() < text.len();
        Ok(value)
    }

    fn texts(&mut self, is_wanted: bool) -> Option<Series> {
        let (column, cells) = (self.column, self.cells);
        let kinds = [CellKind::Bare, CellKind::Quoted, CellKind::String];
        let has_null_words = column.options.null_values.is_some() || is_wanted && cells.may_have_dump_nulls();
        let direct = CellKindSet::of(kinds.into_iter().filter(|kind| *kind != CellKind::Bare || !has_null_words));
        let mut keeps = |row, text: &str, kind| match kind {
            _ if direct.has(kind) => true,
            _ if column.is_declared_null(text, kind) => false,
            _ if column.is_dump_null(text, kind) => {
                self.null_words.insert(text.to_owned());
                false
            }
            _ => {
                let problem = cell_problem(text, kind, &ColumnType::String)
                    .filter(|_| !(column.accepts_any_json && kind.is_json()));
                self.unreadable.extend(problem.map(|problem| (row, problem)));
                problem.is_none()
            }
        };
        if is_wanted {
            return Some(StringChunked::with_chunk(PlSmallStr::EMPTY, cells.texts(direct, keeps)).into_series());
        }
        if !cells.is_untyped {
            cells.iter().enumerate().for_each(|(row, (text, kind))| _ = keeps(row, text, kind));
        }
        (!self.unreadable.is_empty()).then(|| Series::new_null(PlSmallStr::EMPTY, cells.length))
    }
}

fn cell_problem(text: &str, cell: CellKind, column: &ColumnType) -> Option<&'static str> {
    if cell == CellKind::Refused { Some(coerce::reason_of(text)) } else { kind_problem(cell, column) }
}

/// Returns the error for a kind of cell that the column's type cannot accept. JSON values carry their type: `"42"` is
/// not a number, and `42` is not text.
#[inline]
fn kind_problem(cell: CellKind, column: &ColumnType) -> Option<&'static str> {
    let is_written_as_text = || !column.is_numeric() && !column.is_nested() && *column != ColumnType::Boolean;
    match cell {
        CellKind::String if !is_written_as_text() => Some("a JSON string, but the column has another type"),
        CellKind::Number if !column.is_numeric() && !matches!(column, ColumnType::Duration { .. }) => {
            Some("a JSON number, but the column has another type")
        }
        CellKind::Boolean if *column != ColumnType::Boolean => Some("a JSON boolean, but the column has another type"),
        CellKind::Nested if !column.is_nested() => Some("a JSON list or object, but the column has another type"),
        CellKind::NonFinite => Some("NaN or Infinity, which is not valid JSON"),
        CellKind::SheetError => Some("a spreadsheet error"),
        CellKind::DeadEnd => Some("not an object or list, as the column's path requires"),
        _ => None,
    }
}

fn boolean(text: &str) -> Parsed<bool> {
    [true, false]
        .into_iter()
        .find(|value| text.eq_ignore_ascii_case(if *value { "true" } else { "false" }))
        .ok_or("not true or false")
}

/// Whether a JSON scalar inside a list or object is a value of the type `column`.
pub fn parses_as(text: &str, cell: CellKind, column: &ColumnType) -> bool {
    let finest = |unit: Option<TimeUnit>| unit.unwrap_or(TimeUnit::Nanoseconds);
    kind_problem(cell, column).is_none()
        && match *column {
            ColumnType::Integer { signed, bits } => number::integer(text, signed, bits).is_ok(),
            ColumnType::Decimal { precision, scale: Some(scale) } => {
                number::decimal(text, precision.unwrap_or(ColumnType::MAX_DIGITS), scale).is_ok()
            }
            ColumnType::Date => temporal::date(text).is_ok(),
            ColumnType::Time => temporal::time(text).is_ok(),
            ColumnType::Datetime { unit, zone } => temporal::datetime(text, finest(unit), zone.clock()).is_ok(),
            ColumnType::Duration { unit } => temporal::duration(text, finest(unit)).is_ok(),
            ref other => *other != ColumnType::Null,
        }
}
