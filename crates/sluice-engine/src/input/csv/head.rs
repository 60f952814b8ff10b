//! Finds the delimiter and the header in a file's first lines.

use std::collections::HashSet;

use super::records::{Marks, Splitter};
use crate::input::source::past_line_end;
use crate::input::text::fold_name;
use crate::input::text::table::Table;
use crate::input::{Request, Stop, unreadable};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down a header is looked for, and how many rows are held against it.
pub const MAX_ROWS: usize = 100;

pub struct HeadRow {
    pub start: usize,
    pub cells: Vec<String>,
}

impl HeadRow {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// The text's first records. One over the limit on columns is cut off just beyond it.
pub fn rows<'a>(text: &'a str, marks: Marks, request: &Request) -> impl Iterator<Item = HeadRow> + use<'a> {
    let (mut splitter, mut table, mut next) = (Splitter::new(marks, text), Table::of_text(text, 0), 0);
    let max_cells = request.limits.columns + 1;
    let row = move || {
        let start = Some(next).filter(|next| *next < text.len())?;
        table.cells.clear();
        next = past_line_end(text.as_bytes(), splitter.record(&mut table, start, max_cells).end);
        Some(HeadRow { start, cells: table.cells.iter().map(|cell| table.read(*cell).0.to_owned()).collect() })
    };
    std::iter::from_fn(row).take(MAX_ROWS)
}

/// The first lines, read with one delimiter.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub marks: Marks,
    /// Where the header starts, or without one the first row.
    pub start: usize,
    /// How many of the contract's names the header has.
    known: usize,
    /// Whether it has several fields, and most rows have as many.
    is_regular: bool,
    fields: usize,
}

pub struct Head<'a> {
    text: &'a str,
    request: &'a Request<'a>,
    known: HashSet<String>,
}

impl<'a> Head<'a> {
    pub fn new(text: &'a str, request: &'a Request<'a>) -> Self {
        Self { text, request, known: request.known_names().into_iter().map(fold_name).collect() }
    }

    /// `marks` has the usual delimiter, which stands for good if it `is_fixed`.
    pub fn reading(&self, marks: Marks, is_fixed: bool) -> Result<Reading, Stop> {
        // The usual file needs no search.
        if let Some(first) = rows(self.text, marks, self.request).next()
            && first.cells.len() > 1
            && self.known_in(&first) * 2 > self.known.len()
        {
            return Ok(Reading { marks, start: 0, known: 0, is_regular: true, fields: first.cells.len() });
        }
        let merit = |reading: &Reading| {
            (reading.known, reading.is_regular, if reading.is_regular { reading.fields } else { 0 })
        };
        let usual = self.with(marks);
        let others = DELIMITERS.into_iter().filter(|other| *other != marks.delimiter);
        let mut readings: Vec<_> =
            [usual].into_iter().chain(others.map(|delimiter| self.with(Marks { delimiter, ..marks }))).collect();
        readings.sort_by_key(|reading| std::cmp::Reverse(merit(reading)));
        let (best, second) = (readings[0], readings[1]);
        let [found, other, wanted] = [best, second, usual].map(|reading| spelled(reading.marks.delimiter));
        match () {
            () if is_fixed && usual.fields == 1 && best.fields > 1 && best.known > usual.known => {
                unreadable(format!("the fields are separated by {found}, but `read.delimiter` is {wanted}"))
            }
            () if is_fixed => Ok(usual),
            () if best.is_regular && merit(&best) == merit(&second) && best.known < best.fields => unreadable(format!(
                "the fields can be separated in two ways, by {found} or by {other}; set `read.delimiter` to one of them"
            )),
            () if best.fields == 1 && self.holds_decimal_commas(best) => {
                Ok(self.with(Marks { delimiter: b';', ..marks }))
            }
            () => Ok(best),
        }
    }

    fn known_in(&self, row: &HeadRow) -> usize {
        let names: HashSet<_> = row.cells.iter().map(|cell| fold_name(cell)).collect();
        names.intersection(&self.known).count()
    }

    fn with(&self, marks: Marks) -> Reading {
        let options = self.request.options;
        let rows: Vec<_> = rows(self.text, marks, self.request).collect();
        let may_have_titles = options.skip_lines.is_none() && !options.strict && options.header != Some(false);
        let place = if may_have_titles { self.header_among(&rows) } else { 0 };
        let Some(header) = rows.get(place) else {
            return Reading { marks, start: 0, known: 0, is_regular: false, fields: 0 };
        };
        let fields = header.cells.len();
        let below: Vec<_> = rows[place + 1..].iter().filter(|row| row.filled() > 0).collect();
        let alike = below.iter().filter(|row| row.cells.len() == fields).count();
        let known = match options.header {
            Some(false) => usize::from(fields == self.request.declared.len()),
            _ => self.known_in(header),
        };
        Reading { marks, start: header.start, known, is_regular: fields > 1 && alike * 2 >= below.len(), fields }
    }

    fn header_among(&self, rows: &[HeadRow]) -> usize {
        let first = rows.iter().position(|row| row.filled() > 0).unwrap_or(0);
        let max_known = rows.iter().map(|row| self.known_in(row)).max().unwrap_or(0);
        let found = if max_known > 0 {
            rows.iter().position(|row| self.known_in(row) == max_known).filter(|_| max_known * 2 >= self.known.len())
        } else {
            let mut widths: Vec<_> = rows.iter().map(HeadRow::filled).filter(|filled| *filled > 0).collect();
            widths.sort_unstable();
            let usual_width = widths.get(widths.len() / 2).copied().unwrap_or(0);
            // With no name to go by, only a row of words is taken for a header.
            let place =
                rows.iter().position(|row| row.filled() * 2 > usual_width && row.filled() >= usual_width.min(3));
            place.filter(|place| !rows[*place].cells.iter().any(|cell| starts_like_a_number(cell)))
        };
        found.filter(|place| are_titles(&rows[..*place], &rows[*place])).unwrap_or(first)
    }

    /// A spreadsheet writes a single column of `12,5` with no delimiter and no quotes.
    fn holds_decimal_commas(&self, reading: Reading) -> bool {
        let is_numeric = |cell: &String| !cell.is_empty() && cell.bytes().all(|byte| b"0123456789-.".contains(&byte));
        let below: Vec<_> = rows(&self.text[reading.start..], reading.marks, self.request).skip(1).collect();
        let split = below.iter().filter(|row| row.cells.len() == 2 && row.cells.iter().all(is_numeric)).count();
        reading.marks.delimiter == b',' && split * 2 > below.len()
    }
}

fn starts_like_a_number(cell: &str) -> bool {
    cell.trim().parse::<f64>().is_ok_and(f64::is_finite)
}

/// A row that could be data is never skipped.
fn are_titles(above: &[HeadRow], header: &HeadRow) -> bool {
    let (width, gap) = (header.filled(), above.iter().rposition(|row| row.filled() == 0));
    let is_title = |(place, row): (usize, &HeadRow)| {
        let Some(start) = row.cells.iter().position(|cell| !cell.trim().is_empty()) else { return true };
        let most = match gap.is_some_and(|gap| place < gap) {
            // A single column's title is as wide as its rows.
            true if width == 1 => usize::from(place == 0),
            true => width - 1,
            // Without a gap, an empty first heading is the index column of a data frame.
            false if start > 0 && row.filled() + 1 >= width => 0,
            false => (width / 2).max(2).min(width - 1),
        };
        row.filled() <= most && !starts_like_a_number(&row.cells[start])
    };
    above.iter().enumerate().all(is_title)
}

/// As a contract writes it.
pub fn spelled(delimiter: u8) -> String {
    if delimiter == b'\t' { "tab".to_owned() } else { format!("\"{}\"", delimiter.escape_ascii()) }
}
