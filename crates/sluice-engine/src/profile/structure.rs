//! Finds out whether a sample lacks a header, and whether its last line is a trailer.

use std::sync::LazyLock;

use regex::Regex;
use sluice_contract::model::{ReadOptions, Trailer};

use super::Profiler;
use super::column::is_code;
use super::markers::{is_amount, may_mean_null};
use super::sent_rows::{cell, rows_of};
use crate::input::{Family, Part, Reader, SentRow, Stop};

/// Returns the options with `header: false` if the samples have no header. A record that opens the file, as `H,20260131`
/// does, is then skipped.
pub fn with_header_option(profiler: &Profiler, parts: &[Part], options: &ReadOptions) -> Result<ReadOptions, Stop> {
    let mut headerless = ReadOptions { header: Some(false), ..options.clone() };
    let mut rows = first_rows(profiler, parts, &headerless)?;
    if let [first, second, ..] = &rows[..]
        && ["H", "HDR", "HEADER"].contains(&cell(first, 0))
        && second.raw.is_some()
    {
        headerless.skip_lines = Some(1);
        rows = first_rows(profiler, parts, &headerless)?;
    }
    Ok(if starts_with_data(&rows, options) { headerless } else { options.clone() })
}

/// Returns the first rows of the first file, and of further files if those are too few to go by.
fn first_rows(profiler: &Profiler, parts: &[Part], options: &ReadOptions) -> Result<Vec<SentRow>, Stop> {
    const ENOUGH_ROWS: usize = 3;
    const MAX_ROWS: usize = 200;
    let mut rows = Vec::new();
    for part in parts.chunks(1) {
        let first_block =
            |reader: &dyn Reader| reader.cut(reader.start())?.map_or(Ok(Vec::new()), |block| rows_of(reader, &block));
        match profiler.read_untyped(part, options, first_block) {
            Err(Stop::Unreadable(_)) => break,
            found => rows.extend(found?.into_iter().take(MAX_ROWS)),
        }
        if rows.len() >= ENOUGH_ROWS {
            break;
        }
    }
    Ok(rows)
}

/// Whether the first row looks like the rows below it: it has a number, a date or a code wherever they do, or shares
/// values with them.
fn starts_with_data(rows: &[SentRow], options: &ReadOptions) -> bool {
    let Some((first, below)) = rows.split_first() else { return false };
    let width = first.cells.len();
    let is_title = (0..width).filter(|column| !cell(first, *column).is_empty()).count() * 2 <= width;
    // A data frame whose columns have no names numbers them from 0.
    let is_numbering = width > 1 && (0..width).all(|column| cell(first, column) == column.to_string());
    let is_repeated = below.iter().any(|row| (0..width).all(|column| cell(row, column) == cell(first, column)));
    let is_value = |text: &&str| !text.is_empty() && !may_mean_null(text);
    let is_year = |text: &str| text.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));

    let mut looks_like_data = false;
    for column in (0..width).filter(|column| is_value(&cell(first, *column))) {
        // The last row may be a trailer.
        let others =
            below.iter().take(below.len().saturating_sub(1).max(1)).map(|row| cell(row, column)).filter(is_value);
        let own = cell(first, column);
        let are_all = |test: fn(&str) -> bool| others.clone().next().is_some() && others.clone().all(test);
        // A lone row has only itself to show which types its columns have.
        match Family::shared_by(others.clone().chain(below.is_empty().then_some(own))) {
            Some(family) if !family.could_read(&options.spelling, own) => return false,
            Some(_) => looks_like_data |= !is_year(own) || others.clone().any(is_year),
            None if are_all(is_amount) && is_amount(own) => looks_like_data = true,
            None if are_all(is_amount) || are_all(is_code) && !is_code(own) => return false,
            None => looks_like_data |= !is_repeated && others.clone().any(|other| other == own),
        }
    }
    looks_like_data && !is_title && !is_numbering
}

static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let closing = "trailer|trl|tlr|footer|eof|end|generated|created|exported|printed";
    let summary = "(?:grand )?totals?|summe?|(?:row|record)?[ _]?count|records?|rows";
    Regex::new(&format!(r"(?i)^\W*(?:({closing})|{summary})(?:[^a-z]|$)")).expect("the pattern is valid")
});
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[-+]?[0-9](?:[0-9.,]*[0-9])?").expect("the pattern is valid"));

/// Reads a number with a decimal point, and with a decimal comma.
fn both_readings(text: &str) -> [f64; 2] {
    let text = NUMBER.find(text).map_or("", |number| number.as_str());
    [text.replace(',', ""), text.replace('.', "").replace(',', ".")].map(|plain| plain.parse().unwrap_or(0.0))
}

/// The rows above a line that may be a trailer.
struct Totals {
    rows: u64,
    /// Each column's name and sum, in [`both_readings`].
    sums: Vec<(String, [f64; 2])>,
    has_labels: bool,
}

/// Returns the last line as a template, if it has a label that no row has, and closes the file or states its figures.
pub fn trailer(profiler: &Profiler, parts: &[Part], options: &ReadOptions) -> Result<Option<Trailer>, Stop> {
    profiler.read_untyped(parts, options, |reader| {
        let mut last_block = None;
        profiler.blocks(reader).for_each(
            |_, block| Ok((reader.decode(&block)?.rows > 0).then_some(block)),
            |with_rows| {
                last_block = with_rows.or(last_block.take());
                Ok(())
            },
        )?;
        let Some(last) = last_block.map(|block| rows_of(reader, &block)).transpose()?.and_then(|mut rows| rows.pop())
        else {
            return Ok(None);
        };
        let delimiter = reader.layout().read.delimiter.unwrap_or(',');
        let cells: Vec<_> = match &last.raw {
            Some(line) => line.split(delimiter).map(|cell| cell.trim_matches('"')).collect(),
            None => last.cells.iter().map(|cell| cell.as_ref().map_or("", |cell| &cell.text)).collect(),
        };
        let label = LABEL.captures(cells.iter().find(|cell| !cell.is_empty()).unwrap_or(&""));
        let is_nines = !cells[0].is_empty() && cells[0].bytes().all(|byte| byte == b'9');
        let is_record_type = is_nines
            || ["T", "Z"].contains(&cells[0])
            || last.raw.is_some() && cells[0].starts_with(char::is_alphabetic);
        if label.is_none() && !is_record_type || cells.iter().any(|cell| cell.contains(['{', '\n', '\r'])) {
            return Ok(None);
        }

        let totals = Totals::of(profiler, reader, &last)?;
        let mut figures = Vec::new();
        let pieces = cells.iter().enumerate().map(|(field, text)| match field {
            0 if is_nines => (*text).to_owned(),
            _ => totals.template_of(text, field, &mut figures),
        });
        let template = pieces.collect::<Vec<_>>().join(&delimiter.to_string());
        // A line that is as wide as the rows could be one, so it needs more to show for itself.
        let is_trailer = match (&last.raw, label) {
            (Some(_), label) => !figures.is_empty() || label.is_some_and(|label| label.get(1).is_some()),
            (None, Some(_)) => !totals.has_labels && figures.iter().any(|figure| !figure.starts_with("count+")),
            (None, None) => figures.len() > 1,
        };
        Ok(is_trailer.then(|| template.trim_end_matches(delimiter).to_owned().try_into().ok()).flatten())
    })
}

impl Totals {
    fn of(profiler: &Profiler, reader: &dyn Reader, last: &SentRow) -> Result<Self, Stop> {
        let sums = reader.layout().columns.iter().map(|heading| (heading.name.clone(), [0.0; 2])).collect();
        let mut totals = Self { rows: 0, sums, has_labels: false };
        profiler.blocks(reader).for_each(
            |_, block| rows_of(reader, &block),
            |rows| {
                for row in rows.iter().filter(|row| row.line != last.line) {
                    totals.rows += 1;
                    totals.has_labels |= (0..row.cells.len())
                        .map(|column| cell(row, column))
                        .find(|text| !text.is_empty())
                        .is_some_and(|text| LABEL.is_match(text));
                    for (column, (_, sums)) in totals.sums.iter_mut().enumerate() {
                        sums.iter_mut().zip(both_readings(cell(row, column))).for_each(|(sum, value)| *sum += value);
                    }
                }
                Ok(())
            },
        )?;
        Ok(totals)
    }

    /// Replaces what varies in one of the trailer's cells with a placeholder. `figures` has those that are in use.
    fn template_of(&self, text: &str, field: usize, figures: &mut Vec<String>) -> String {
        let numbers: Vec<_> = NUMBER.find_iter(text).collect();
        let (Some(first), Some(last)) = (numbers.first(), numbers.last()) else { return text.to_owned() };
        let figure =
            self.figure(first.as_str(), field).filter(|figure| numbers.len() == 1 && !figures.contains(figure));
        figures.extend(figure.clone());
        format!("{}{{{}}}{}", &text[..first.start()], figure.as_deref().unwrap_or("any"), &text[last.end()..])
    }

    fn figure(&self, number: &str, field: usize) -> Option<String> {
        let is_sum = |(_, sums): &&(String, [f64; 2])| {
            let mut readings = sums.iter().zip(both_readings(number));
            readings.any(|(sum, stated)| stated != 0.0 && (sum - stated).abs() <= stated.abs() * 1e-9)
        };
        let sum = self.sums.get(field).into_iter().chain(&self.sums).find(is_sum);
        match number.parse::<u64>().ok().and_then(|count| count.checked_sub(self.rows)) {
            Some(0) => Some("count".to_owned()),
            Some(plus @ 1..=2) if sum.is_none() => Some(format!("count+{plus}")),
            _ => sum.filter(|(name, _)| !name.contains(['{', '}'])).map(|(name, _)| format!("sum:{name}")),
        }
    }
}
