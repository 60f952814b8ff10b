//! Finds out whether a sample lacks a header, and whether its last line is a trailer.

use std::sync::LazyLock;

use regex::Regex;
use sluice_contract::model::{ReadOptions, Trailer};

use super::Profiler;
use super::markers::may_mean_null;
use super::sent_rows::{cell, rows_of};
use crate::input::{Family, Part, Reader, SentRow, Stop};

/// Whether the first row looks like the rows below it: it has a number or a date wherever they do, or shares values with
/// them.
pub fn lacks_header(profiler: &Profiler, parts: &[Part], options: &ReadOptions) -> Result<bool, Stop> {
    const MAX_ROWS: usize = 200;
    let headerless = ReadOptions { header: Some(false), ..options.clone() };
    let first_block =
        |reader: &dyn Reader| reader.cut(reader.start())?.map_or(Ok(Vec::new()), |block| rows_of(reader, &block));
    let rows = match profiler.read_untyped(parts, &headerless, first_block) {
        Err(Stop::Unreadable(_)) => return Ok(false),
        rows => rows?,
    };
    let Some((first, below)) = rows[..rows.len().min(MAX_ROWS)].split_first() else { return Ok(false) };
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
        match Family::shared_by(others.clone()) {
            Some(family) if !family.could_read(&options.spelling, own) => return Ok(false),
            Some(_) => looks_like_data |= !is_year(own) || others.clone().any(is_year),
            None => looks_like_data |= !is_repeated && others.clone().any(|other| other == own),
        }
    }
    Ok(looks_like_data && !is_title && !is_numbering)
}

static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let closing = "trailer|trl|tlr|footer|eof|end";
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
        profiler.for_each_block(reader, |block| {
            if reader.decode(&block)?.rows > 0 {
                last_block = Some(block);
            }
            Ok(())
        })?;
        let Some(last) = last_block.map(|block| rows_of(reader, &block)).transpose()?.and_then(|mut rows| rows.pop())
        else {
            return Ok(None);
        };
        let delimiter = reader.layout().read.delimiter.unwrap_or(',');
        let cells: Vec<_> = match &last.raw {
            Some(line) => line.split(delimiter).map(|cell| cell.trim_matches('"')).collect(),
            None => last.cells.iter().map(|cell| cell.as_ref().map_or("", |cell| &cell.text)).collect(),
        };
        let label = LABEL.captures(cells[0]);
        let is_nines = cells[0].bytes().all(|byte| byte == b'9');
        let is_record_type = last.raw.is_some() && (is_nines || cells[0].starts_with(char::is_alphabetic));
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
        let closes_file = last.raw.is_some() && label.is_some_and(|label| label.get(1).is_some());
        let is_trailer = closes_file || !figures.is_empty() && (last.raw.is_some() || !totals.has_labels);
        Ok(is_trailer.then(|| template.trim_end_matches(delimiter).to_owned().try_into().ok()).flatten())
    })
}

impl Totals {
    fn of(profiler: &Profiler, reader: &dyn Reader, last: &SentRow) -> Result<Self, Stop> {
        let sums = reader.layout().columns.iter().map(|heading| (heading.name.clone(), [0.0; 2])).collect();
        let mut totals = Self { rows: 0, sums, has_labels: false };
        profiler.for_each_block(reader, |block| {
            for row in rows_of(reader, &block)?.iter().filter(|row| row.line != last.line) {
                totals.rows += 1;
                totals.has_labels |= LABEL.is_match(cell(row, 0));
                for (column, (_, sums)) in totals.sums.iter_mut().enumerate() {
                    sums.iter_mut().zip(both_readings(cell(row, column))).for_each(|(sum, value)| *sum += value);
                }
            }
            Ok(())
        })?;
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
