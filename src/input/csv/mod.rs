//! CSV and TSV.
//!
//! The splitter is our own because reports need what CSV libraries drop: whether an empty cell was
//! quoted, where each row starts, and rows of the wrong length as rows.

mod records;

use indexmap::IndexSet;

use super::source::{Source, line_ends};
use super::text::Syntax;
use super::text::table::Table;
use super::{Block, Cursor, Label, Request, Stop, unreadable};
use records::Marks;

pub struct Csv {
    source: Source,
    marks: Marks,
    header: Vec<String>,
    first_row: Cursor,
    /// The block size to try first, and the limit on one record.
    sizes: (usize, usize),
}

impl Csv {
    pub fn open(source: Source, request: &Request) -> Result<Self, Stop> {
        let usual = if request.label == Label::Tsv { b'\t' } else { b',' };
        let marks =
            Marks { delimiter: request.options.delimiter.map_or(usual, |delimiter| delimiter as u8), quote: b'"' };
        let first_row = Cursor { offset: source.text_start()?, line: 1, ..Cursor::default() };
        let sizes = (request.block_bytes, request.limits.record_bytes);
        let mut csv = Self { source, marks, header: Vec::new(), first_row, sizes };
        csv.read_header()?;
        request.within_column_limit(csv.header.len())?;
        Ok(csv)
    }

    fn read_header(&mut self) -> Result<(), Stop> {
        const USUAL_HEADER_BYTES: usize = 4096;
        let Some(block) = self.cut_from(self.first_row, 1, USUAL_HEADER_BYTES)? else {
            return unreadable("the batch is empty: it has not even a header line");
        };
        let mut table = Table::new(&block, 0)?;
        if self.marks.split_record(&mut table, 0, usize::MAX).has_stray_text {
            return unreadable("the header on line 1 has text behind a closing quote");
        }
        self.header = table.cells.iter().map(|cell| table.read(*cell).0.to_owned()).collect();
        self.first_row = block.next;

        let mut seen = IndexSet::new();
        match self.header.iter().position(|name| !seen.insert(name)) {
            Some(place) => {
                let first = seen.get_index_of(&self.header[place]).unwrap_or_default();
                unreadable(format!(
                    "the header repeats the name {:?}, in columns {} and {}",
                    self.header[place],
                    first + 1,
                    place + 1
                ))
            }
            None => Ok(()),
        }
    }

    fn cut_from(&self, start: Cursor, most_rows: usize, first_try: usize) -> Result<Option<Block>, Stop> {
        if start.offset >= self.source.length {
            return Ok(None);
        }
        let (mut bytes, end) =
            self.source.whole_records((start.offset, start.line), (first_try, self.sizes.1), |window| {
                let ends = self.marks.record_ends(&window.bytes, window.first_lines(most_rows).len(), window.is_last);
                match ends {
                    Err(open_quote) if window.is_last => {
                        let line = start.line + line_ends(&window.bytes[..open_quote]);
                        unreadable(format!("the quote opened on line {line} is never closed; is the file cut short?"))
                    }
                    ends => Ok(ends.ok().flatten()),
                }
            })?;
        bytes.truncate(end);
        let next = Cursor { offset: start.offset + end as u64, line: start.line + line_ends(&bytes), ..start };
        Ok(Some(Block { start, bytes, records: Vec::new(), next, fraction: self.source.fraction(next.offset) }))
    }
}

impl Syntax for Csv {
    fn start(&self) -> Cursor {
        self.first_row
    }

    fn header(&self) -> Option<&[String]> {
        Some(&self.header)
    }

    fn cut(&self, cursor: Cursor, most_rows: usize) -> Result<Option<Block>, Stop> {
        self.cut_from(cursor, most_rows, self.sizes.0)
    }

    fn split<'b>(&self, block: &'b Block, _: &IndexSet<String>) -> Result<Table<'b>, Stop> {
        let width = self.header.len();
        let mut table = Table::new(block, width)?;
        let mut start = 0;
        while start < block.bytes.len() {
            let record = self.marks.split_record(&mut table, start, width);
            // In a file of one column, an empty line is how a null is written.
            if record.end == start && width > 1 {
                table.cells.pop();
                table.empty_lines += 1;
            } else {
                let problem = match record.fields {
                    _ if record.has_stray_text => Some("has text behind a closing quote".to_owned()),
                    fields if fields != width => Some(format!("has {fields} fields where the header has {width}")),
                    _ => None,
                };
                table.end_row(start..record.end, problem);
            }
            start = super::source::past_line_end(&block.bytes, record.end);
        }
        Ok(table)
    }
}
