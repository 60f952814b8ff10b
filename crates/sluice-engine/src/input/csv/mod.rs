//! CSV and TSV, and the text that a workbook's sheet is turned into.
//!
//! The splitter is our own because reports need what CSV libraries drop: whether an empty cell was
//! quoted, where each row starts, and rows of the wrong length as rows. `head` detects the delimiter.

mod columns;
mod footer;
mod head;
mod index;
mod masks;
mod open;
mod quotes;
mod quoting;
mod records;

use std::ops::Range;

use indexmap::IndexSet;
use sluice_contract::model::{LineEnd, ReadOptions};
use sluice_contract::report::Notice;

use super::source::{Source, line_ends, past_line_end};
use super::text::table::{Cell, CellKind, Table};
use super::text::{Syntax, TextFormat};
use super::{Block, Cursor, Scan, Stop, end_mark, unreadable, workbook};
use index::Index;
use records::{CsvDialect, Record, Splitter};

pub use quoting::{Quoting, QuotingEvidence};

pub struct Csv {
    source: Source,
    dialect: CsvDialect,
    is_sheet: bool,
    header: Vec<String>,
    /// The range of fields that the header names. Any other fields, up to `max_fields`, must be empty.
    named: Range<usize>,
    /// The fields within `named` that have no heading, and no value in the first rows. They are not columns.
    spacers: Vec<usize>,
    max_fields: usize,
    first_row: Cursor,
    max_record_bytes: usize,
    /// The options that the contract sets.
    options: ReadOptions,
    /// The options in effect, including the detected ones.
    read: ReadOptions,
    notices: Vec<Notice>,
    /// The text of the trailer's figures.
    trailer: Vec<String>,
    /// Whether the usual way of quoting is only an assumption, which a record may call into question.
    is_quoting_assumed: bool,
    /// See [`super::encoding::Text::is_ending_unread`].
    is_ending_unread: bool,
    may_have_footer: bool,
    /// The number of rows that the footer states.
    stated_rows: Option<u64>,
}

#[inline]
fn line_end_at(bytes: &[u8], at: usize) -> Option<LineEnd> {
    match bytes[at..] {
        [] => None,
        [b'\r', b'\n', ..] => Some(LineEnd::Crlf),
        [b'\r', ..] => Some(LineEnd::Cr),
        _ => Some(LineEnd::Lf),
    }
}

impl Csv {
    /// Cuts a block of at most `max_rows` rows. `first_try` is the number of bytes to read at first.
    fn cut_with(
        &self,
        dialect: CsvDialect,
        start: Cursor,
        max_rows: usize,
        first_try: usize,
    ) -> Result<Option<Block>, Stop> {
        // Few blocks have too many rows, so their lines are counted only once they are cut.
        match self.cut_within(dialect, start, usize::MAX, first_try)? {
            Some(block) if block.next.line - start.line >= max_rows as u64 => {
                self.cut_within(dialect, start, max_rows, first_try)
            }
            block => Ok(block),
        }
    }

    fn cut_within(
        &self,
        dialect: CsvDialect,
        start: Cursor,
        max_rows: usize,
        first_try: usize,
    ) -> Result<Option<Block>, Stop> {
        let (mut bytes, end) = self
            .source
            .read_whole_records((start.offset, start.line), (first_try, self.max_record_bytes), |window| {
                let ends = dialect.record_ends(&window.bytes, window.first_lines(max_rows).len(), window.is_last);
                match ends {
                    Err(open_quote) if window.is_last => {
                        let line = start.line + line_ends(&window.bytes[..open_quote]);
                        unreadable(format!("the quote opened on line {line} is never closed; is the file cut short?"))
                    }
                    ends => Ok(ends.ok().flatten()),
                }
            })
            .map_err(|error| self.unless_quoting_differs(error))?;
        bytes.truncate(end);
        let next = Cursor { offset: start.offset + end as u64, line: start.line + line_ends(&bytes), ..start };
        Ok((end > 0).then(|| Block {
            start,
            bytes: bytes.into(),
            next,
            fraction: self.source.fraction(next.offset),
            ..Block::default()
        }))
    }

    /// Whether a byte may occur in an empty row. 0x1A is the end-of-file mark of DOS.
    #[inline]
    fn is_blank(&self, byte: u8) -> bool {
        byte == self.dialect.delimiter || matches!(byte, b' ' | b'\t' | 0x1A)
    }

    /// Rejects a line end that the options rule out. Returns a notice if the line end is not LF and the options do not
    /// specify it.
    fn check_line_end(&self, found: LineEnd, line: impl Fn() -> u64) -> Result<Option<Notice>, Stop> {
        let name = found.name();
        match (self.options.line_end, self.options.strict) {
            (Some(pinned), _) if pinned == found => Ok(None),
            (None, true) if found != LineEnd::Cr => Ok(None),
            (None, false) => {
                Ok((found != LineEnd::Lf).then(|| Notice::of_batch("line_end", format!("lines end in {name}"))))
            }
            _ => unreadable(format!("line {} ends in {name}, which `read.line_end` does not allow", line())),
        }
    }

    #[inline]
    fn is_empty_row(&self, record: &[u8]) -> bool {
        let options = &self.options;
        // In a file of one column, an empty line is how a null is written.
        record.iter().all(|byte| self.is_blank(*byte))
            && options
                .skip_empty_rows
                .unwrap_or(!options.strict && (self.header.len() > 1 || record.contains(&self.dialect.delimiter)))
    }

    /// Trims the record that was just split to the header's columns, or returns the reason why it is not a valid row.
    fn fit_to_header(&self, table: &mut Table, first_cell: usize, record: &Record) -> Option<String> {
        let (fields, width) = (record.fields, self.named.end);
        if record.has_stray_text {
            return Some("has text after a closing quote".to_owned());
        }
        if !self.is_sheet && !(width..=self.max_fields).contains(&fields) {
            return Some(format!("has {fields} fields where the header has {width}"));
        }
        let is_stray =
            |(field, cell): &(usize, _)| !self.named.contains(field) && !table.read(*cell).0.trim().is_empty();
        if let Some((field, _)) = table.cells[first_cell..].iter().copied().enumerate().find(is_stray) {
            return Some(format!("has a value in column {}, which has no heading", field + 1));
        }
        table.cells.resize(first_cell + width, Cell::NULL);
        table.cells.drain(first_cell..first_cell + self.named.start);
        None
    }

    /// Removes the spacers' cells from a row that fits the header. A value in one of them makes it a column after all.
    fn drop_spacers(&self, table: &mut Table, first_cell: usize) -> Result<(), Stop> {
        for field in self.spacers.iter().rev() {
            let cell = table.cells.remove(first_cell + field - self.named.start);
            if !table.read(cell).0.trim().is_empty() {
                return Err(Stop::NeedsScan(Scan::UnnamedColumns));
            }
        }
        Ok(())
    }

    /// Restores the cell kinds and line breaks that were encoded when the sheet was converted to CSV text.
    fn restore_sheet_cells(&self, table: &mut Table, first_cell: usize) {
        for position in first_cell..table.cells.len() {
            let cell = table.cells[position];
            table.cells[position] = match table.read(cell) {
                (_, CellKind::Null) => cell,
                (text, CellKind::Bare) if text.starts_with('#') => cell.of_kind(CellKind::SheetError),
                (_, CellKind::Bare) => cell.of_kind(CellKind::Native),
                (text, _) => {
                    let text =
                        workbook::with_line_breaks(if self.options.trim == Some(true) { text.trim() } else { text });
                    table.rewritten([text.as_str()], if text.is_empty() { CellKind::Null } else { CellKind::Bare })
                }
            };
        }
    }
}

impl Syntax for Csv {
    fn start(&self) -> Cursor {
        self.first_row
    }

    fn format_profile(&self) -> TextFormat<'_> {
        TextFormat {
            header: Some(&self.header),
            read: &self.read,
            notices: &self.notices,
            trailer: &self.trailer,
            stated_rows: self.stated_rows,
        }
    }

    fn has_unread_ending(&self) -> Result<bool, Stop> {
        if !self.is_ending_unread || !self.source.is_unpacked()? {
            return Ok(false);
        }
        let has_mark = self.options.allows(self.options.skip_end_mark) && end_mark::find(&self.source)?.is_some();
        Ok(has_mark || self.find_footer()?.is_some())
    }

    fn cut(&self, cursor: Cursor, max_rows: usize, bytes: usize) -> Result<Option<Block>, Stop> {
        self.cut_with(self.dialect, cursor, max_rows, bytes)
    }

    fn split<'b>(&self, block: &'b Block, _: &IndexSet<String>) -> Result<Table<'b>, Stop> {
        let (bytes, width) = (&block.bytes[..], self.header.len());
        let mut table = Table::new(block, width)?;
        table.is_untyped = !self.is_sheet;
        let (mut splitter, mut index) = (Splitter::new(self.dialect, table.text), Index::of(bytes, self.dialect));
        let max_cells = if self.is_sheet { usize::MAX } else { self.max_fields };
        let has_only_columns = self.named == (0..width);
        let (mut start, mut has_empty_rows, mut seen_line_ends) = (0, false, [false; 3]);
        while start < bytes.len() {
            let first_cell = table.cells.len();
            let plain_end = index.plain_record(start, self.max_fields, &mut table.cells);
            let record = match plain_end {
                Some(end) => Record { end, fields: self.max_fields, has_stray_text: false },
                None => splitter.record(&mut table, start, max_cells),
            };
            if let Some(line_end) = line_end_at(bytes, record.end)
                && !std::mem::replace(&mut seen_line_ends[line_end as usize], true)
                && !self.is_sheet
            {
                let line = || block.start.line + line_ends(&bytes[..record.end]);
                table.notices.extend(self.check_line_end(line_end, line)?);
            }
            if self.is_empty_row(&bytes[start..record.end]) {
                table.cells.truncate(first_cell);
                has_empty_rows = true;
            } else {
                let is_regular = record.fields == width && has_only_columns && !record.has_stray_text;
                let problem = if is_regular { None } else { self.fit_to_header(&mut table, first_cell, &record) };
                if (plain_end.is_none() || problem.is_some())
                    && self.is_quoting_assumed
                    && self.hints_at_other_quoting(&bytes[start..record.end], problem.is_some())
                {
                    return Err(Stop::NeedsScan(Scan::Quoting));
                }
                if !is_regular && problem.is_none() {
                    self.drop_spacers(&mut table, first_cell)?;
                }
                if self.is_sheet {
                    self.restore_sheet_cells(&mut table, first_cell);
                }
                table.end_row(start..record.end, problem);
            }
            start = past_line_end(bytes, record.end);
        }
        if has_empty_rows && self.options.skip_empty_rows.is_none() {
            table.notices.push(Notice::of_batch("skip_empty_rows", "empty rows were skipped"));
        }
        Ok(table)
    }
}
