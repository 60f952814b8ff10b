//! Reads one column's cells by its type.

use std::borrow::Cow;
use std::collections::BTreeSet;

use polars::prelude::*;

use super::table::CellKind;
use super::tally::{Inferred, Tally};
use super::{nested, number, temporal};
use crate::contract::{ColumnType, ReadOptions, TimeUnit, ValueKind, Zone};
use crate::input::{Cells, Request, polars_unit};
use crate::report::Notice;

/// Null where the column is not text, unless `read.null_values` names others.
const NULL_WORDS: [&str; 4] = ["NA", "N/A", "NULL", r"\N"];

type Parsed<T> = Result<T, &'static str>;

pub struct ColumnReader<'a> {
    name: String,
    pub kind: ColumnType,
    pub is_safe_guess: bool,
    /// Whether the values have a say in the type.
    is_open: bool,
    is_wanted: bool,
    /// Nothing says what this column holds, so JSON values of any type are taken as they are written.
    takes_anything: bool,
    options: &'a ReadOptions,
    nesting: usize,
}

impl<'a> ColumnReader<'a> {
    pub fn new(name: &str, tally: &Tally, request: &Request<'a>, is_csv: bool) -> Self {
        let declared = request.declared.get(name).map_or(&[][..], Vec::as_slice);
        let expected = request.expected.get(name).copied();
        let is_wanted = request.wants(name);
        let (kind, is_open, is_safe_guess) = match declared {
            // Digits that a pattern is to judge are text.
            [] if !is_wanted || is_csv && expected == Some(ValueKind::Text) => (ColumnType::String, false, true),
            [] => {
                let Inferred { kind, is_safe_guess } = tally.infer(expected);
                (kind, true, is_safe_guess)
            }
            [only] => (tally.complete(only), tally.complete(only) != **only, true),
            several => (tally.choose(several), true, false),
        };
        Self {
            name: name.to_owned(),
            kind,
            is_safe_guess,
            is_open,
            is_wanted,
            takes_anything: declared.is_empty() && expected != Some(ValueKind::Text),
            options: request.options,
            nesting: request.limits.nesting,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn reads_like(&self, other: &Self) -> bool {
        self.kind == other.kind && other.is_safe_guess
    }

    pub fn tally<'t>(&self, cells: impl Iterator<Item = (&'t str, CellKind)>, tally: &mut Tally) {
        for (text, kind) in cells.filter(|(text, kind)| !self.is_declared_null(text, *kind)) {
            let text = if is_csv(kind) { text.trim() } else { text };
            match self.plain_number(text, kind) {
                _ if is_csv(kind) && text.is_empty() => {}
                _ if is_csv(kind) && self.is_null_word(text) => tally.null_words += 1,
                Ok(plain) if number::Digits::parse(plain.as_bytes()).is_some() => tally.add(&plain, kind),
                _ => tally.add(text, kind),
            }
        }
    }

    #[inline]
    fn is_declared_null(&self, text: &str, kind: CellKind) -> bool {
        let is_listed = |words: &Vec<String>| kind == CellKind::Bare && words.iter().any(|word| word == text);
        kind == CellKind::Null || self.options.null_values.as_ref().is_some_and(is_listed)
    }

    fn is_null_word(&self, text: &str) -> bool {
        match &self.options.null_values {
            Some(words) => words.iter().any(|word| word == text),
            None => NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text)),
        }
    }

    /// The number with a decimal point, whatever mark the contract says that the file uses.
    #[inline]
    fn plain_number<'t>(&self, text: &'t str, kind: CellKind) -> Parsed<Cow<'t, str>> {
        match self.options.decimal {
            Some(',') if is_csv(kind) && text.contains('.') => Err("not a number with a decimal comma"),
            Some(',') if is_csv(kind) => Ok(Cow::Owned(text.replace(',', "."))),
            _ => Ok(Cow::Borrowed(text)),
        }
    }

    /// None where nobody wants the values and none can be unreadable.
    pub fn decode<'t>(
        &self,
        cells: impl ExactSizeIterator<Item = (&'t str, CellKind)>,
        notices: &mut Vec<Notice>,
    ) -> Option<Cells> {
        let mut decoder =
            Decoder { column: self, unreadable: Vec::new(), null_words: BTreeSet::new(), was_trimmed: false };
        let series = decoder.series(cells)?.with_name(self.name.as_str().into());
        let mut notice = |kind: &str, message| {
            notices.push(Notice { kind: kind.to_owned(), column: Some(self.name.clone()), message })
        };
        for word in decoder.null_words.iter().filter(|_| self.options.null_values.is_none()) {
            notice("null_values", format!("{word} was read as null"));
        }
        if decoder.was_trimmed {
            notice("spaces", "spaces around values were ignored".to_owned());
        }
        Some(Cells { series, unreadable: decoder.unreadable })
    }
}

struct Decoder<'c, 'a> {
    column: &'c ColumnReader<'a>,
    unreadable: Vec<(usize, &'static str)>,
    null_words: BTreeSet<String>,
    was_trimmed: bool,
}

impl Decoder<'_, '_> {
    fn series<'t>(&mut self, cells: impl ExactSizeIterator<Item = (&'t str, CellKind)>) -> Option<Series> {
        let column = self.column;
        let numeric = |text: &'t str, kind: CellKind| column.plain_number(text, kind);
        Some(match column.kind {
            ColumnType::Integer { signed: false, bits: 64 } => self.numbers::<UInt64Type>(cells, |text, kind| {
                Ok(number::integer(&numeric(text, kind)?, false, 64)? as u64)
            }),
            ColumnType::Integer { signed, bits } => self.numbers::<Int64Type>(cells, |text, kind| {
                Ok(number::integer(&numeric(text, kind)?, signed, bits)? as i64)
            }),
            ColumnType::Float { bits: 64 } => {
                self.numbers::<Float64Type>(cells, |text, kind| number::float(&numeric(text, kind)?))
            }
            ColumnType::Float { .. } => {
                self.numbers::<Float32Type>(cells, |text, kind| number::float(&numeric(text, kind)?))
            }
            ColumnType::Decimal { precision: Some(precision), scale: Some(scale) } => {
                let scaled = self.numbers::<Int128Type>(cells, |text, kind| {
                    number::decimal(&numeric(text, kind)?, precision, scale)
                });
                scaled.i128().ok()?.clone().into_decimal_unchecked(precision.into(), scale.into()).into_series()
            }
            ColumnType::Date => self.numbers::<Int32Type>(cells, |text, _| temporal::date(text)).into_date(),
            ColumnType::Time => self.numbers::<Int64Type>(cells, |text, _| temporal::time(text)).into_time(),
            ColumnType::Datetime { unit: Some(unit), zone } => {
                let ticks = self.numbers::<Int64Type>(cells, |text, _| temporal::datetime(text, unit, zone.clock()));
                let named = matches!(zone, Zone::Named(_)).then(|| TimeZone::from_chrono(&zone.clock()));
                ticks.into_datetime(polars_unit(unit), named)
            }
            ColumnType::Duration { unit: Some(unit) } => self
                .numbers::<Int64Type>(cells, |text, _| temporal::duration(text, unit))
                .into_duration(polars_unit(unit)),
            ColumnType::Boolean => {
                self.values(cells, |text, _| boolean(text)).collect::<BooleanChunked>().into_series()
            }
            ColumnType::Null => {
                let rows = self.values(cells, |_, _| Err::<(), _>("not null")).count();
                Series::new_null(PlSmallStr::EMPTY, rows)
            }
            ref kind if kind.is_nested() => {
                let canonical = self.values(cells, |text, _| nested::canonical(text, kind, column.nesting));
                canonical.collect::<StringChunked>().into_series()
            }
            _ => return self.texts(cells),
        })
    }

    fn numbers<'t, T: PolarsNumericType>(
        &mut self,
        cells: impl ExactSizeIterator<Item = (&'t str, CellKind)>,
        parse: impl Fn(&'t str, CellKind) -> Parsed<T::Native>,
    ) -> Series {
        let mut builder = PrimitiveChunkedBuilder::<T>::new(PlSmallStr::EMPTY, cells.len());
        self.values(cells, parse).for_each(|value| builder.append_option(value));
        builder.finish().into_series()
    }

    /// The values of a column that is not text, with `None` for nulls and for what cannot be read.
    fn values<'t, T>(
        &mut self,
        cells: impl Iterator<Item = (&'t str, CellKind)>,
        parse: impl Fn(&'t str, CellKind) -> Parsed<T>,
    ) -> impl Iterator<Item = Option<T>> {
        cells.enumerate().map(move |(row, (text, kind))| {
            if self.column.is_declared_null(text, kind) {
                return None;
            }
            let parsed = json_type_problem(kind, &self.column.kind).map_or_else(|| parse(text, kind), Err);
            let second_look = |problem| {
                if is_csv(kind) { self.untidy(text, problem, |text| parse(text, kind)) } else { Err(problem) }
            };
            parsed.map(Some).or_else(second_look).unwrap_or_else(|problem| {
                self.unreadable.push((row, problem));
                None
            })
        })
    }

    /// A second look at a cell that did not parse: it may have spaces around it, or mean null.
    #[cold]
    fn untidy<'t, T>(
        &mut self,
        text: &'t str,
        problem: &'static str,
        parse: impl Fn(&'t str) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        let trimmed = text.trim();
        let value = match trimmed {
            "" => None,
            word if self.column.is_null_word(word) => {
                self.null_words.insert(word.to_ascii_uppercase());
                None
            }
            _ if trimmed.len() == text.len() => return Err(problem),
            _ => Some(parse(trimmed)?),
        };
        self.was_trimmed |= trimmed.len() < text.len();
        Ok(value)
    }

    fn texts<'t>(&mut self, cells: impl ExactSizeIterator<Item = (&'t str, CellKind)>) -> Option<Series> {
        let column = self.column;
        let rows = cells.len();
        let mut builder = column.is_wanted.then(|| StringChunkedBuilder::new(PlSmallStr::EMPTY, rows));
        for (row, (text, kind)) in cells.enumerate() {
            let problem = json_type_problem(kind, &ColumnType::String).filter(|_| !column.takes_anything);
            self.unreadable.extend(problem.map(|problem| (row, problem)));
            if let Some(builder) = &mut builder {
                builder.append_option(Some(text).filter(|_| problem.is_none() && !column.is_declared_null(text, kind)));
            }
        }
        match builder {
            Some(builder) => Some(builder.finish().into_series()),
            None => (!self.unreadable.is_empty()).then(|| Series::new_null(PlSmallStr::EMPTY, rows)),
        }
    }
}

#[inline]
fn is_csv(kind: CellKind) -> bool {
    matches!(kind, CellKind::Bare | CellKind::Quoted)
}

/// JSON values carry their type: `"42"` is no number, and `42` is no text.
#[inline]
fn json_type_problem(cell: CellKind, column: &ColumnType) -> Option<&'static str> {
    let is_written_as_text = || !column.is_numeric() && !column.is_nested() && *column != ColumnType::Boolean;
    match cell {
        CellKind::String if !is_written_as_text() => Some("a JSON string, which its type is not"),
        CellKind::Number if !column.is_numeric() && !matches!(column, ColumnType::Duration { .. }) => {
            Some("a JSON number, which its type is not")
        }
        CellKind::Boolean if *column != ColumnType::Boolean => Some("a JSON boolean, which its type is not"),
        CellKind::Nested if !column.is_nested() => Some("a JSON list or object, which its type is not"),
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
    json_type_problem(cell, column).is_none()
        && match *column {
            ColumnType::Integer { signed, bits } => number::integer(text, signed, bits).is_ok(),
            ColumnType::Decimal { precision, scale: Some(scale) } => {
                number::decimal(text, precision.unwrap_or(ColumnType::MOST_DIGITS), scale).is_ok()
            }
            ColumnType::Date => temporal::date(text).is_ok(),
            ColumnType::Time => temporal::time(text).is_ok(),
            ColumnType::Datetime { unit, zone } => temporal::datetime(text, finest(unit), zone.clock()).is_ok(),
            ColumnType::Duration { unit } => temporal::duration(text, finest(unit)).is_ok(),
            ref other => *other != ColumnType::Null,
        }
}
