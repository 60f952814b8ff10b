//! Detects how a CSV file is written, and reads it up to its first data row.

use indexmap::IndexSet;
use sluice_contract::model::Trailer;
use sluice_contract::report::Notice;

use super::head::{self, Head, HeadRow};
use super::records::{CsvDialect, Splitter};
use super::{Csv, line_end_at};
use crate::input::encoding::Text;
use crate::input::source::{line_ends, past_line_end};
use crate::input::text::table::Table;
use crate::input::{Block, Cursor, Label, Request, Stop, unreadable};

const HEAD_BYTES: usize = 64 << 10;

impl Csv {
    pub fn open(text: Text, label: Label, request: &Request) -> Result<Self, Stop> {
        let options = request.options;
        let usual = if label == Label::Tsv { b'\t' } else { b',' };
        let delimiter = options.delimiter.map_or(usual, |delimiter| delimiter as u8);
        let quote = options.quote.as_ref().map_or(b'"', |quote| quote.bytes().next().unwrap_or(CsvDialect::NO_QUOTE));
        let is_padded = options.trim == Some(true) && delimiter != b' ';
        let mut csv = Self::new(text, CsvDialect { delimiter, quote, is_padded }, false, request);
        csv.find_table(request)?;

        let CsvDialect { delimiter, is_padded, .. } = csv.dialect;
        if delimiter != b',' && options.delimiter.is_none() && !options.strict {
            csv.notice("delimiter", format!("the fields are separated by {}", head::delimiter_name(delimiter)));
        }
        csv.read.delimiter = Some(delimiter.into());
        csv.read.quote = Some(options.quote.clone().unwrap_or_else(|| "\"".to_owned()));
        csv.read.trim = options.trim.or(is_padded.then_some(true));
        Ok(csv)
    }

    /// Opens the CSV text that a workbook's sheet was converted to.
    pub fn of_sheet(text: Text, request: &Request) -> Result<Self, Stop> {
        let mut csv = Self::new(text, CsvDialect { delimiter: b',', quote: b'"', is_padded: false }, true, request);
        csv.find_table(request).map(|()| csv)
    }

    fn new(text: Text, dialect: CsvDialect, is_sheet: bool, request: &Request) -> Self {
        Self {
            source: text.source,
            dialect,
            is_sheet,
            header: Vec::new(),
            named: 0..0,
            max_fields: 0,
            first_row: Cursor { offset: text.start, line: 1, ..Cursor::default() },
            max_record_bytes: request.limits.record_bytes,
            options: request.options.clone(),
            read: text.read,
            notices: text.notices,
            trailer: Vec::new(),
        }
    }

    fn notice(&mut self, option: &str, message: impl Into<String>) {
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
        let below = head::rows(text, self.dialect, request).skip(usize::from(options.header != Some(false)));
        self.find_columns(first, below.filter(|row| row.filled() > 0), request)
    }

    /// Reads whole lines from `first_row` on, ignoring quotes.
    fn lines(&self, bytes: usize, max_lines: usize) -> Result<Block, Stop> {
        let unquoted = CsvDialect { quote: CsvDialect::NO_QUOTE, ..self.dialect };
        Ok(self.cut_with(unquoted, self.first_row, max_lines, bytes)?.unwrap_or_default())
    }

    fn advance(&mut self, over: &[u8]) {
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
                return unreadable(format!("the header on line {} has text after a closing quote", block.start.line));
            }
            self.advance(&block.bytes[..past_line_end(&block.bytes, record.end)]);
        }
        if self.is_sheet {
            self.restore_sheet_cells(&mut table, 0);
        }
        Ok(table.cells.iter().map(|cell| table.read(*cell).0.to_owned()).collect())
    }

    /// Sets the column names and the range of named fields, skipping empty columns at either edge. It fails if a name
    /// is repeated.
    fn find_columns(
        &mut self,
        first: Vec<String>,
        below: impl Iterator<Item = HeadRow>,
        request: &Request,
    ) -> Result<(), Stop> {
        let options = request.options;
        let cells = match options.header {
            Some(false) if request.declared.is_empty() => {
                (1..=first.len()).map(|index| format!("column_{index}")).collect()
            }
            Some(false) => request.declared.keys().map(|name| (*name).to_owned()).collect(),
            _ => first,
        };
        (self.named, self.max_fields) = (0..cells.len(), cells.len());
        let is_named = |cell: &String| !cell.trim().is_empty();
        if options.allows(options.skip_empty_columns)
            && let Some((first, last)) = cells.iter().position(is_named).zip(cells.iter().rposition(is_named))
        {
            // A single row with an extra field is a broken row. An extra field is an empty column only if all rows have
            // it.
            let (mut leading, mut width) = (first, None);
            for row in below {
                leading = leading.min(row.cells.iter().position(is_named).unwrap_or(0));
                let is_empty_beyond = !row.cells.iter().skip(cells.len()).any(is_named);
                width = Some(width.unwrap_or(usize::MAX).min(if is_empty_beyond { row.cells.len() } else { 0 }));
                if leading == 0 && width <= Some(cells.len()) {
                    break;
                }
            }
            (self.named, self.max_fields) = (leading..last + 1, cells.len().max(width.unwrap_or(0)));
        }
        if self.named.len() < self.max_fields && !self.is_sheet {
            self.read.skip_empty_columns = Some(true);
            if options.skip_empty_columns.is_none() {
                self.notice("skip_empty_columns", "empty columns without a heading were skipped");
            }
        }
        self.header = cells[self.named.clone()].to_vec();

        let mut seen = IndexSet::new();
        let Some(index) = self.header.iter().position(|name| !seen.insert(name)) else { return Ok(()) };
        let [first, second] =
            [seen.get_index_of(&self.header[index]).unwrap_or(0), index].map(|at| self.named.start + at + 1);
        let name = &self.header[index];
        let what =
            if request.known_columns().contains(name) { format!("the name {name:?}") } else { "a name".to_owned() };
        unreadable(format!("the header repeats {what}, in columns {first} and {second}"))
    }

    /// Reads the trailer's figures from the last line, and removes that line from the source.
    fn cut_off_trailer(&mut self, trailer: &Trailer) -> Result<(), Stop> {
        let start = self.source.length()?.saturating_sub(HEAD_BYTES as u64).max(self.first_row.offset);
        let tail = self.source.window(start, HEAD_BYTES)?.bytes;
        let end =
            tail.iter().rposition(|byte| !self.is_blank(*byte) && !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
        let line_start = memchr::memrchr2(b'\n', b'\r', &tail[..end]).map_or(0, |at| at + 1);
        let line_end = memchr::memchr2(b'\n', b'\r', &tail[end..]).map_or(tail.len(), |at| end + at);

        // The line may match the template either as it is written or with its fields unquoted.
        let line = std::str::from_utf8(&tail[line_start..line_end]).or(Err(Stop::NotUtf8))?;
        let mut table = Table::of_text(line, 0);
        Splitter::new(self.dialect, line).record(&mut table, 0, usize::MAX);
        let cells: Vec<_> = table.cells.iter().map(|cell| table.read(*cell).0).collect();
        let unquoted = cells.join(&char::from(self.dialect.delimiter).to_string());
        let Some(figures) = trailer.figures_in(line).or_else(|| trailer.figures_in(&unquoted)) else {
            let template = &trailer.template;
            return unreadable(format!(
                "the last line is not the trailer {template:?} of `read.trailer`; is the file cut short?"
            ));
        };
        self.trailer = figures.into_iter().map(str::to_owned).collect();
        self.read.trailer = Some(trailer.clone());
        self.source.truncate(start + line_start as u64)
    }
}
