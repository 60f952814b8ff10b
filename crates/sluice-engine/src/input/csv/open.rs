//! Detects how a CSV file is written, and reads it up to its first data row.

use sluice_contract::report::Notice;

use super::head::{self, Head, HeadRow};
use super::records::{CsvDialect, Splitter};
use super::{Csv, Quoting, footer, line_end_at};
use crate::input::encoding::Text;
use crate::input::source::{line_ends, past_line_end};
use crate::input::text::table::Table;
use crate::input::{Block, Cursor, Label, Request, Scan, Stop, unreadable};

const HEAD_BYTES: usize = 64 << 10;

impl Csv {
    pub fn open(text: Text, label: Label, quoting: Quoting, request: &Request) -> Result<Self, Stop> {
        let options = request.options;
        let usual = if label == Label::Tsv { b'\t' } else { b',' };
        let delimiter = options.delimiter.map_or(usual, |delimiter| delimiter as u8);
        let quote_text = options.quote.as_deref().unwrap_or(if quoting == Quoting::None { "" } else { "\"" });
        let quote = quote_text.bytes().next().unwrap_or(CsvDialect::NO_QUOTE);
        let has_backslash_escapes = quoting == Quoting::Backslash || options.escape.as_deref() == Some("\\");
        let is_padded = options.trim == Some(true) && delimiter != b' ';
        let mut csv =
            Self::new(text, CsvDialect { delimiter, quote, is_padded, has_backslash_escapes }, false, request);
        csv.is_quoting_assumed = !request.scans.has(Scan::Quoting) && Quoting::Backslash.is_allowed(options);
        csv.find_table(request)?;

        let CsvDialect { delimiter, is_padded, .. } = csv.dialect;
        if delimiter != b',' && options.delimiter.is_none() && !options.strict {
            csv.notice("delimiter", format!("the fields are separated by {}", head::delimiter_name(delimiter)));
        }
        csv.read.delimiter = Some(delimiter.into());
        csv.read.quote = Some(quote_text.to_owned());
        csv.read.escape = has_backslash_escapes.then(|| "\\".to_owned()).or(options.escape.clone());
        match quoting {
            Quoting::Usual => {}
            Quoting::Backslash => csv.notice("escape", "quotes within a cell are escaped with a backslash"),
            Quoting::None => csv.notice("quote", "no cell is quoted, so quotes were read as text"),
        }
        csv.read.trim = options.trim.or(is_padded.then_some(true));
        Ok(csv)
    }

    /// Opens the CSV text that a workbook's sheet was converted to.
    pub fn of_sheet(text: Text, request: &Request) -> Result<Self, Stop> {
        let dialect = CsvDialect { delimiter: b',', quote: b'"', is_padded: false, has_backslash_escapes: false };
        let mut csv = Self::new(text, dialect, true, request);
        csv.find_table(request).map(|()| csv)
    }

    fn new(text: Text, dialect: CsvDialect, is_sheet: bool, request: &Request) -> Self {
        Self {
            source: text.source,
            dialect,
            is_sheet,
            header: Vec::new(),
            named: 0..0,
            spacers: Vec::new(),
            is_quoting_assumed: false,
            is_ending_unread: text.is_ending_unread,
            may_have_footer: false,
            stated_rows: None,
            max_fields: 0,
            first_row: Cursor { offset: text.start, line: 1, ..Cursor::default() },
            max_record_bytes: request.limits.record_bytes,
            options: request.options.clone(),
            read: text.read,
            notices: text.notices,
            trailer: Vec::new(),
        }
    }

    pub(super) fn notice(&mut self, option: &str, message: impl Into<String>) {
        self.notices.push(Notice::of_batch(option, message));
    }

    /// Detects the delimiter, header, padding and trailer, and moves `first_row` to the first data row.
    fn find_table(&mut self, request: &Request) -> Result<(), Stop> {
        let options = request.options;
        let stated = self.skip_preamble(request)?;
        self.dialect.delimiter = stated.unwrap_or(self.dialect.delimiter);
        let is_fixed = stated.is_some() || options.delimiter.is_some() || options.strict || self.is_sheet;

        let lines = self.lines(HEAD_BYTES, head::MAX_ROWS * 4)?;
        let text = Table::new(&lines, 0)?.text;
        let detected = Head::new(text, request).detect(self.dialect, is_fixed)?;
        self.dialect = detected.dialect;
        self.advance(&lines.bytes[..detected.start]);
        let skipped = self.first_row.line - 1;
        if skipped > 0 && options.skip_lines.is_none() {
            self.notice("skip_lines", format!("the header is on line {}; the lines above were skipped", skipped + 1));
        }
        (self.read.skip_lines, self.read.header) = (Some(skipped), Some(options.header.unwrap_or(true)));

        let text = &text[detected.start..];
        self.detect_padding(text, request);
        if let Some(trailer) = &options.trailer {
            self.cut_off_trailer(trailer)?;
        }
        let first = self.read_header(request)?;
        let dialect = self.dialect;
        let below = head::rows(text, dialect, request).skip(usize::from(options.header != Some(false)));
        let below = below.filter(|row| row.filled() > 0 && footer::footer_line(&row.cells).is_none());
        self.find_columns(first.clone(), below, request)?;

        if self.can_tell_rows_from_other_lines(request) {
            if options.allows(options.skip_underline) && options.header != Some(false) && !self.is_sheet {
                self.skip_underline(&first)?;
            }
            self.may_have_footer = options.allows(options.skip_footer) && options.trailer.is_none();
        }
        if self.is_ending_unread { Ok(()) } else { self.skip_footer() }
    }

    /// Reads whole lines from `first_row` on, ignoring quotes.
    pub(super) fn lines(&self, bytes: usize, max_lines: usize) -> Result<Block, Stop> {
        let unquoted = CsvDialect { quote: CsvDialect::NO_QUOTE, has_backslash_escapes: false, ..self.dialect };
        Ok(self.cut_with(unquoted, self.first_row, max_lines, bytes)?.unwrap_or_default())
    }

    pub(super) fn advance(&mut self, over: &[u8]) {
        self.first_row.offset += over.len() as u64;
        self.first_row.line += line_ends(over);
    }

    /// Skips the lines given by `read.skip_lines`, or else a `sep=` line, in which case it returns that line's
    /// delimiter.
    fn skip_preamble(&mut self, request: &Request) -> Result<Option<u8>, Stop> {
        let options = request.options;
        if let Some(skipped) = options.skip_lines {
            while let Some(left) = skipped.checked_sub(self.first_row.line) {
                let lines = self.lines(HEAD_BYTES, left.min(HEAD_BYTES as u64) as usize + 1)?.bytes;
                if line_ends(&lines) == 0 {
                    return unreadable(format!("the batch ends within the {skipped} lines of `read.skip_lines`"));
                }
                self.advance(&lines);
            }
            return Ok(None);
        }
        let line = self.lines(16, 1)?.bytes;
        let stated = line.strip_prefix(b"\"").unwrap_or(&line).to_ascii_lowercase();
        let [b's', b'e', b'p', b'=', delimiter @ (b'\t' | b' '..=b'~'), rest @ ..] = &stated[..] else {
            return Ok(None);
        };
        if !rest.iter().all(|byte| b"\"\r\n".contains(byte) || byte == delimiter) {
            return Ok(None);
        }
        if options.strict || options.delimiter.is_some_and(|pinned| pinned != char::from(*delimiter)) {
            let stated = head::delimiter_name(*delimiter);
            return unreadable(format!(
                "line 1 names the delimiter {stated}, which `read.delimiter` and `read.skip_lines` do not allow"
            ));
        }
        self.advance(&line);
        Ok(Some(*delimiter))
    }

    /// Detects padding: if a space follows every delimiter of the header, such spaces are layout and not part of the
    /// cells.
    fn detect_padding(&mut self, text: &str, request: &Request) {
        let options = request.options;
        let is_padded = |row: HeadRow| row.cells.len() > 1 && row.cells[1..].iter().all(|cell| cell.starts_with(' '));
        let mut first_two = head::rows(text, self.dialect, request).take(2);
        if options.trim.is_none() && !options.strict && !self.is_sheet && first_two.next().is_some_and(is_padded) {
            // If the first data row is not padded too, the spaces belong to the headings.
            let starts_with_spaces =
                |row: HeadRow| row.cells.get(1).is_none_or(|cell| cell.is_empty() || cell.starts_with(' '));
            if first_two.all(starts_with_spaces) {
                self.dialect.is_padded = true;
                self.notice("trim", "the spaces around fields were ignored");
            }
        }
    }

    /// Returns the first record's cells. If that record is a header, `first_row` moves past it.
    fn read_header(&mut self, request: &Request) -> Result<Vec<String>, Stop> {
        const USUAL_HEADER_BYTES: usize = 4096;
        let has_header = request.options.header != Some(false);
        let Some(block) = self.cut_with(self.dialect, self.first_row, 1, USUAL_HEADER_BYTES)? else {
            return if has_header {
                unreadable("the batch is empty: it does not even have a header line")
            } else {
                Ok(Vec::new())
            };
        };
        let mut table = Table::new(&block, 0)?;
        let record = Splitter::new(self.dialect, table.text).record(&mut table, 0, request.limits.columns + 1);
        request.check_column_limit(record.fields)?;
        if let Some(line_end) = line_end_at(&block.bytes, record.end).filter(|_| !self.is_sheet) {
            self.read.line_end = Some(line_end);
            let notice = self.check_line_end(line_end, || block.start.line)?;
            self.notices.extend(notice);
        }
        if has_header {
            if record.has_stray_text {
                let cause = format!("the header on line {} has text after a closing quote", block.start.line);
                return Err(self.unless_quoting_differs(Stop::Unreadable(cause)));
            }
            self.advance(&block.bytes[..past_line_end(&block.bytes, record.end)]);
        }
        if self.is_sheet {
            self.restore_sheet_cells(&mut table, 0);
        }
        Ok(table.cells.iter().map(|cell| table.read(*cell).0.to_owned()).collect())
    }
}
