//! Finds the delimiter and the header in a file's first lines.

use std::collections::HashSet;

use super::records::{CsvDialect, Splitter};
use crate::input::source::past_line_end;
use crate::input::text::table::Table;
use crate::input::text::{Family, fold_name, is_null_word};
use crate::input::{Request, Stop, unreadable};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows are searched for the header and compared with it.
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

/// Returns the text's first records. A record with too many columns is truncated to one more than the limit.
pub fn rows<'a>(text: &'a str, dialect: CsvDialect, request: &Request) -> impl Iterator<Item = HeadRow> + use<'a> {
    let (mut splitter, mut table, mut next) = (Splitter::new(dialect, text), Table::of_text(text, 0), 0);
    let max_cells = request.limits.columns + 1;
    let row = move || {
        let start = Some(next).filter(|next| *next < text.len())?;
        table.cells.clear();
        next = past_line_end(text.as_bytes(), splitter.record(&mut table, start, max_cells).end);
        Some(HeadRow { start, cells: table.cells.iter().map(|cell| table.read(*cell).0.to_owned()).collect() })
    };
    std::iter::from_fn(row).take(MAX_ROWS)
}

/// The result of reading the first lines with one candidate delimiter.
#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    pub dialect: CsvDialect,
    /// The offset of the header, or of the first row if there is no header.
    pub start: usize,
    /// How many of the contract's names the header has.
    known: usize,
    /// Whether the header has several fields, and at least half of the rows have the same number.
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

    /// Chooses the delimiter and finds the header. `dialect` has the default delimiter, which is never replaced if
    /// `is_fixed` is set.
    pub fn detect(&self, dialect: CsvDialect, is_fixed: bool) -> Result<Candidate, Stop> {
        // In most files the first row already matches the contract, so no search is needed.
        if let Some(first) = rows(self.text, dialect, self.request).next()
            && first.cells.len() > 1
            && self.count_known_names(&first) * 2 > self.known.len()
        {
            return Ok(Candidate { dialect, start: 0, known: 0, is_regular: true, fields: first.cells.len() });
        }
        let score = |candidate: &Candidate| {
            let (fields, start) = if candidate.is_regular { (candidate.fields, candidate.start) } else { (0, 0) };
            (candidate.known, candidate.is_regular, fields, std::cmp::Reverse(start))
        };
        let usual = self.candidate_for(dialect);
        let others = DELIMITERS.into_iter().filter(|other| *other != dialect.delimiter);
        let mut candidates: Vec<_> = [usual]
            .into_iter()
            .chain(others.map(|delimiter| self.candidate_for(CsvDialect { delimiter, ..dialect })))
            .collect();
        candidates.sort_by_key(|candidate| std::cmp::Reverse(score(candidate)));
        let (best, second) = (candidates[0], candidates[1]);
        let [found, other, wanted] = [best, second, usual].map(|candidate| delimiter_name(candidate.dialect.delimiter));
        match () {
            () if is_fixed && usual.fields == 1 && best.fields > 1 && best.known > usual.known => {
                unreadable(format!("the fields are separated by {found}, but `read.delimiter` is {wanted}"))
            }
            () if is_fixed => Ok(usual),
            () if best.is_regular && score(&best) == score(&second) && best.known < best.fields => unreadable(format!(
                "the fields can be separated in two ways, by {found} or by {other}; set `read.delimiter` to one of them"
            )),
            () if best.fields == 1 && self.holds_decimal_commas(best) => {
                Ok(self.candidate_for(CsvDialect { delimiter: b';', ..dialect }))
            }
            () => Ok(best),
        }
    }

    fn count_known_names(&self, row: &HeadRow) -> usize {
        let names: HashSet<_> = row.cells.iter().map(|cell| fold_name(cell)).collect();
        names.intersection(&self.known).count()
    }

    fn candidate_for(&self, dialect: CsvDialect) -> Candidate {
        let options = self.request.options;
        let rows: Vec<_> = rows(self.text, dialect, self.request).collect();
        let may_have_titles = options.skip_lines.is_none() && !options.strict && options.header != Some(false);
        let index = if may_have_titles { self.find_header(&rows) } else { 0 };
        let Some(header) = rows.get(index) else {
            return Candidate { dialect, start: 0, known: 0, is_regular: false, fields: 0 };
        };
        let fields = header.cells.len();
        let below: Vec<_> = rows[index + 1..].iter().filter(|row| row.filled() > 0).collect();
        let alike = below.iter().filter(|row| row.cells.len() == fields).count();
        let known = match options.header {
            Some(false) => usize::from(fields == self.request.declared.len()),
            _ => self.count_known_names(header),
        };
        Candidate { dialect, start: header.start, known, is_regular: fields > 1 && alike * 2 >= below.len(), fields }
    }

    /// Returns the index of the header row, which may come after title rows.
    fn find_header(&self, rows: &[HeadRow]) -> usize {
        let first = rows.iter().position(|row| row.filled() > 0).unwrap_or(0);
        let max_known = rows.iter().map(|row| self.count_known_names(row)).max().unwrap_or(0);
        let found = if max_known > 0 {
            rows.iter()
                .position(|row| self.count_known_names(row) == max_known)
                .filter(|_| max_known * 2 >= self.known.len())
        } else {
            let mut widths: Vec<_> = rows.iter().map(HeadRow::filled).filter(|filled| *filled > 0).collect();
            widths.sort_unstable();
            let usual_width = widths.get(widths.len() / 2).copied().unwrap_or(0);
            // If no known name occurs, only a row without numbers is accepted as the header.
            let index =
                rows.iter().position(|row| row.filled() * 2 > usual_width && row.filled() >= usual_width.min(3));
            index.filter(|index| !rows[*index].cells.iter().any(|cell| starts_like_a_number(cell)))
        };
        let can_skip_to = |index: &usize| {
            let (above, header, below) = (&rows[..*index], &rows[*index], &rows[index + 1..]);
            let gap = above.iter().rposition(|row| row.filled() == 0);
            above.iter().enumerate().all(|(at, row)| {
                let is_before_gap = gap.is_some_and(|gap| at < gap);
                is_title(row, (at, is_before_gap), header)
                    || max_known > 0 && self.is_preamble(row, is_before_gap, header, below)
            })
        };
        found.filter(can_skip_to).unwrap_or(first)
    }

    /// Whether a row above the contract's headings cannot be data, because its cells are not of their columns' types.
    /// A row of data may have one bad cell too, so one is enough only if the row is set apart in some other way.
    fn is_preamble(&self, row: &HeadRow, is_before_gap: bool, header: &HeadRow, below: &[HeadRow]) -> bool {
        let is_comment = ["# ", "##", "// ", "-- "].iter().any(|mark| row.cells[0].trim_start().starts_with(mark));
        let cells = row.cells.iter().zip(&header.cells).enumerate().filter_map(|(field, (cell, heading))| {
            Some((cell, self.fits_column(cell.trim(), heading, below.iter().filter_map(|row| row.cells.get(field)))?))
        });
        let typed: Vec<_> = cells.collect();
        let fits = typed.iter().filter(|(_, fits)| *fits).count();
        let misfits = typed.len() - fits + usize::from(is_comment);
        // Bad cells in data are mostly digits or markers such as `#N/A`, and a preamble starts with a word.
        let is_word = |cell: &str| cell.trim().starts_with(char::is_alphabetic);
        let first_fits = self.fits_column(row.cells[0].trim(), &header.cells[0], below.iter().map(|row| &row.cells[0]));
        match () {
            () if first_fits == Some(true) => false,
            () if is_before_gap => misfits > 0 && misfits >= fits,
            () => {
                misfits > fits && (is_comment || misfits > 1 && typed.iter().any(|(cell, fits)| !fits && is_word(cell)))
            }
        }
    }

    /// Whether a cell is of its column's type, which is the declared one or else that of the `others` in the column.
    /// Returns `None` if the column could hold it whatever it is.
    fn fits_column<'c>(&self, cell: &str, heading: &str, others: impl Iterator<Item = &'c String>) -> Option<bool> {
        let (request, options) = (self.request, self.request.options);
        let known = request.known_names();
        let name = known.iter().find(|name| fold_name(name) == fold_name(heading)).copied().unwrap_or(heading);
        let is_value = |cell: &&str| {
            !cell.is_empty() && !is_null_word(cell) && !options.null_values.iter().flatten().any(|word| word == cell)
        };
        let is_rewritten = request.conversions.get(name).is_some_and(|(coercion, _)| coercion.is_some())
            || options.columns.get(name).is_some_and(|own| own.strip_units || own.time_format.is_some());
        let is_own_null =
            options.columns.get(name).is_some_and(|own| own.null_values.iter().flatten().any(|word| word == cell));
        let family = match request.types_of(name)[..] {
            _ if is_rewritten || is_own_null || !is_value(&cell) => None,
            [] => Family::shared_by(others.map(|other| other.trim()).filter(is_value)),
            [kind] => Family::of(kind),
            _ => None,
        };
        Some(family?.could_read(&options.spelling_of(name), cell))
    }

    /// Whether the file is a single column of numbers such as `12,5`, which a spreadsheet writes with no delimiter and
    /// no quotes.
    fn holds_decimal_commas(&self, candidate: Candidate) -> bool {
        let is_numeric = |cell: &String| !cell.is_empty() && cell.bytes().all(|byte| b"0123456789-.".contains(&byte));
        let below: Vec<_> = rows(&self.text[candidate.start..], candidate.dialect, self.request).skip(1).collect();
        let split = below.iter().filter(|row| row.cells.len() == 2 && row.cells.iter().all(is_numeric)).count();
        candidate.dialect.delimiter == b',' && split * 2 > below.len()
    }
}

fn starts_like_a_number(cell: &str) -> bool {
    cell.trim().parse::<f64>().is_ok_and(f64::is_finite)
}

/// Whether the row at `index` above the header is blank, or has too few cells to be data. Data must never be skipped.
fn is_title(row: &HeadRow, (index, is_before_gap): (usize, bool), header: &HeadRow) -> bool {
    let Some(start) = row.cells.iter().position(|cell| !cell.trim().is_empty()) else { return true };
    let width = header.filled();
    let max_filled = match is_before_gap {
        // A single column's title is as wide as its rows.
        true if width == 1 => usize::from(index == 0),
        true => width - 1,
        // Without a gap, an empty first heading is the index column of a data frame.
        false if start > 0 && row.filled() + 1 >= width => 0,
        false => (width / 2).max(2).min(width - 1),
    };
    row.filled() <= max_filled && !starts_like_a_number(&row.cells[start])
}

/// Formats a delimiter as it is written in a contract.
pub fn delimiter_name(delimiter: u8) -> String {
    if delimiter == b'\t' { "tab".to_owned() } else { format!("\"{}\"", delimiter.escape_ascii()) }
}
