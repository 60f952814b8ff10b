//! Formats rows as CSV.

use chrono::{Datelike, NaiveDate};
use polars::prelude::{DataType, PolarsResult, Series, TimeZone};
use polars_arrow::array::Utf8ViewArray;
use polars_arrow::bitmap::Bitmap;

use super::{SelectedRows, plain_text, reasons};
use crate::input::OutputColumn;

pub struct Csv {
    pub escapes_formulas: bool,
}

impl Csv {
    pub fn encode(&self, selected: &SelectedRows) -> PolarsResult<Vec<u8>> {
        let (SelectedRows { block, faulty, diagnostics, annotations, .. }, mut out) = (selected, Vec::new());
        if block.is_first {
            let names = block.columns.iter().map(|column| column.series.name().as_str());
            let names = names.chain(annotations.map(|(name, _)| name));
            let added = diagnostics.iter().filter(|_| faulty.is_some()).map(String::as_str);
            self.record(names.chain(added).map(Some), &mut out);
        }
        let Some(faulty) = faulty else { return self.valid_rows(selected, out) };
        for row in faulty {
            let diagnostics = [
                Some((block.first_row + row.row as u64 + 1).to_string()),
                row.sent.line.map(|line| line.to_string()),
                block.object.map(str::to_owned),
                Some(reasons(row).join(" | ")),
                row.sent.raw.clone(),
            ];
            let sent = row.sent.cells.iter().map(|cell| Some(cell.as_ref()?.text.as_str()));
            self.record(sent.chain(diagnostics.iter().map(Option::as_deref)), &mut out);
        }
        Ok(out)
    }

    fn valid_rows(&self, selected: &SelectedRows, mut out: Vec<u8>) -> PolarsResult<Vec<u8>> {
        const USUAL_CELL_BYTES: usize = 14;
        let SelectedRows { block, rows, annotations, .. } = selected;
        let series: Vec<_> = block.columns.iter().map(|column| column.series.rechunk()).collect();
        let typed = block.columns.iter().zip(&series).map(|(column, series)| TypedColumn::of(column, series));
        let typed = typed.collect::<PolarsResult<Vec<_>>>()?;
        out.reserve(rows.len() * typed.len() * USUAL_CELL_BYTES);
        for row in rows.iter().copied() {
            for (index, TypedColumn { values, present }) in typed.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                let is_present = present.as_ref().is_none_or(|present| present.get_bit(row));
                if is_present && self.typed_cell(values, row, &mut out).is_some() {
                    continue;
                }
                let text = is_present.then(|| plain_text(&block.columns[index], row)).flatten();
                if let Some(text) = text.as_deref().or_else(|| Some(&selected.unreadable_cell(row, index)?.text)) {
                    self.cell(text, &mut out);
                }
            }
            if let Some((_, json)) = annotations {
                out.extend((!typed.is_empty()).then_some(b','));
                self.cell(json, &mut out);
            }
            out.push(b'\n');
        }
        Ok(out)
    }

    /// Writes what [`plain_text`] gives, without making a string. For a rare value, it writes nothing and returns `None`.
    #[inline]
    fn typed_cell(&self, values: &TypedValues, row: usize, out: &mut Vec<u8>) -> Option<()> {
        match values {
            TypedValues::Text(texts) => self.cell(texts.value(row), out),
            TypedValues::Integer(values) => out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes()),
            // Beyond this range, the two differ in how they write an exponent.
            TypedValues::Float(values) if (1e-4..1e15).contains(&values[row].abs()) => {
                out.extend_from_slice(zmij::Buffer::new().format_finite(values[row]).as_bytes());
            }
            TypedValues::Date(days) => out.extend_from_slice(&date_text(days[row].into())?),
            TypedValues::Datetime { ticks, per_second, is_utc } => {
                write_datetime(ticks[row], *per_second, out)?;
                out.extend(is_utc.then_some(b'Z'));
            }
            TypedValues::Float(_) | TypedValues::Other => return None,
        }
        Some(())
    }

    fn record<'t>(&self, cells: impl Iterator<Item = Option<&'t str>>, out: &mut Vec<u8>) {
        for (index, cell) in cells.enumerate() {
            out.extend((index > 0).then_some(b','));
            cell.into_iter().for_each(|text| self.cell(text, out));
        }
        out.push(b'\n');
    }

    #[inline]
    fn cell(&self, text: &str, out: &mut Vec<u8>) {
        if !self.escapes_formulas {
            return write_quoted_if_needed(text, out);
        }
        // A spreadsheet that splits at semicolons or tabs starts a new cell after each, so every piece is escaped.
        let pieces = text.split_inclusive([';', '\t', '\n', '\r']);
        let escaped: String = pieces.flat_map(|piece| [if is_formula(piece) { "'" } else { "" }, piece]).collect();
        write_quoted_if_needed(&escaped, out);
    }
}

/// Whether a spreadsheet would run the cell as a formula. A signed number is not a formula, whatever its format.
fn is_formula(cell: &str) -> bool {
    let text = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    let is_number = || {
        let digits = text[1..].replace(['.', ','], "");
        digits.starts_with(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok()
    };
    cell.starts_with(['\t', '\r'])
        || text.starts_with(['=', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['+', '-']) && !is_number()
}

#[inline]
fn write_quoted_if_needed(text: &str, out: &mut Vec<u8>) {
    static IS_SPECIAL: [bool; 256] = {
        let (mut table, mut special) = ([false; 256], b",\"\n\r;\t|".as_slice());
        while let [byte, rest @ ..] = special {
            (table[*byte as usize], special) = (true, rest);
        }
        table
    };
    let has_special = text.bytes().fold(false, |found, byte| found | IS_SPECIAL[usize::from(byte)]);
    if has_special || text.trim_start().is_empty() || text == r"\N" {
        out.push(b'"');
        out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
        out.push(b'"');
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}

struct TypedColumn<'a> {
    values: TypedValues<'a>,
    present: Option<Bitmap>,
}

enum TypedValues<'a> {
    Text(&'a Utf8ViewArray),
    Integer(&'a [i64]),
    Float(&'a [f64]),
    Date(&'a [i32]),
    Datetime { ticks: &'a [i64], per_second: i64, is_utc: bool },
    Other,
}

impl<'a> TypedColumn<'a> {
    /// `series` is the column's, in one chunk.
    fn of(column: &OutputColumn, series: &'a Series) -> PolarsResult<Self> {
        let values = match series.dtype() {
            _ if column.is_json || series.is_empty() => TypedValues::Other,
            DataType::String => TypedValues::Text(series.str()?.downcast_as_array()),
            DataType::Int64 => TypedValues::Integer(series.i64()?.downcast_as_array().values()),
            DataType::Float64 => TypedValues::Float(series.f64()?.downcast_as_array().values()),
            DataType::Date => TypedValues::Date(series.date()?.physical().downcast_as_array().values()),
            DataType::Datetime(unit, zone) if zone.as_ref().is_none_or(|zone| *zone == TimeZone::UTC) => {
                TypedValues::Datetime {
                    ticks: series.datetime()?.physical().downcast_as_array().values(),
                    per_second: match unit {
                        polars::prelude::TimeUnit::Milliseconds => 1_000,
                        polars::prelude::TimeUnit::Microseconds => 1_000_000,
                        polars::prelude::TimeUnit::Nanoseconds => 1_000_000_000,
                    },
                    is_utc: zone.is_some(),
                }
            }
            _ => TypedValues::Other,
        };
        Ok(Self { values, present: series.rechunk_validity() })
    }
}

#[inline]
fn digits<const COUNT: usize>(mut value: u32) -> [u8; COUNT] {
    let mut text = [0; COUNT];
    for digit in text.iter_mut().rev() {
        (*digit, value) = (b'0' + (value % 10) as u8, value / 10);
    }
    text
}

/// Returns `None` unless the year has four digits.
#[inline]
fn date_text(days: i64) -> Option<[u8; 10]> {
    let date = NaiveDate::from_epoch_days(days.try_into().ok()?)?;
    let [y1, y2, y3, y4] = digits(u32::try_from(date.year()).ok().filter(|year| *year < 10_000)?);
    let ([m1, m2], [d1, d2]) = (digits(date.month()), digits(date.day()));
    Some([y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2])
}

#[inline]
fn write_datetime(ticks: i64, per_second: i64, out: &mut Vec<u8>) -> Option<()> {
    let (seconds, nanos) = (ticks.div_euclid(per_second), ticks.rem_euclid(per_second) * (1_000_000_000 / per_second));
    out.extend_from_slice(&date_text(seconds.div_euclid(86_400))?);
    let (clock, nanos) = (seconds.rem_euclid(86_400) as u32, nanos as u32);
    let [[h1, h2], [m1, m2], [s1, s2]] = [clock / 3600, clock / 60 % 60, clock % 60].map(digits);
    out.extend_from_slice(&[b'T', h1, h2, b':', m1, m2, b':', s1, s2]);
    out.extend((nanos > 0).then_some(b'.'));
    match nanos {
        0 => {}
        _ if nanos % 1_000_000 == 0 => out.extend_from_slice(&digits::<3>(nanos / 1_000_000)),
        _ if nanos % 1000 == 0 => out.extend_from_slice(&digits::<6>(nanos / 1000)),
        _ => out.extend_from_slice(&digits::<9>(nanos)),
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use polars::prelude::{NamedFrom, TimeUnit};

    use super::*;

    #[test]
    fn typed_cells_are_written_as_the_general_formatter_writes_them() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut tick = |_| (random.i64(..) >> random.u32(..60)) / 1000 * 10_i64.pow(random.u32(..4));
        let ticks: Vec<_> = (0..3000).map(&mut tick).collect();
        let floats: Vec<_> =
            ticks.iter().map(|ticks| (*ticks >> 8) as f64 / 10_f64.powi(random.i32(..12).rem_euclid(12))).collect();
        let days: Vec<_> = ticks.iter().map(|ticks| (*ticks % 4_000_000) as i32).collect();
        let ticks = Series::new("".into(), ticks);
        let mut all = vec![ticks.clone(), Series::new("".into(), floats), Series::new("".into(), days).into_date()];
        for unit in [TimeUnit::Milliseconds, TimeUnit::Microseconds, TimeUnit::Nanoseconds] {
            all.extend([None, Some(TimeZone::UTC)].map(|zone| ticks.clone().into_datetime(unit, zone)));
        }
        for series in all {
            let column = OutputColumn { place: 0, series, is_json: false, absent: Vec::new() };
            let (typed, mut written) = (TypedColumn::of(&column, &column.series).unwrap(), 0);
            for row in 0..column.series.len() {
                let mut out = Vec::new();
                let is_typed = Csv { escapes_formulas: false }.typed_cell(&typed.values, row, &mut out).is_some();
                let expected = plain_text(&column, row).filter(|_| is_typed).unwrap_or_default();
                assert_eq!(String::from_utf8(out).unwrap(), expected);
                written += usize::from(is_typed);
            }
            assert!(written > 1000, "{}", column.series.dtype());
        }
    }
}
