//! NDJSON and JSON: records are objects, and their keys are the columns.

mod boundaries;

use std::ops::Range;

use indexmap::IndexSet;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use sluice_contract::limits::Limits;
use sluice_contract::model::ReadOptions;
use sluice_contract::report::{Format, Notice};

use super::encoding::Text;
use super::source::{Source, line_ends};
use super::text::table::{Cell, CellKind, Table};
use super::text::{Syntax, TextFormat};
use super::{Block, Cursor, Request, Stop, end_mark, unreadable};
use boundaries::Framing;

/// Detects whether the text that starts with `head` is one JSON document or NDJSON.
pub fn detect_format(head: &[u8]) -> Format {
    let Some(line_end) = memchr::memchr2(b'\n', b'\r', head).filter(|_| head.starts_with(b"{")) else {
        return Format::Json;
    };
    let mut first_line = Jiter::new(&head[..line_end]).with_allow_inf_nan();
    let is_whole = first_line.next_skip().is_ok();
    if is_whole && !head[line_end..].trim_ascii().is_empty() { Format::Ndjson } else { Format::Json }
}

pub struct Json {
    source: Source,
    framing: Framing,
    first_record: Cursor,
    may_have_end_mark: bool,
    limits: Limits,
    read: ReadOptions,
    notices: Vec<Notice>,
}

impl Json {
    pub fn open(text: Text, format: Format, request: &Request) -> Result<Self, Stop> {
        let Text { source, start, read, notices, is_ending_unread } = text;
        let may_have_end_mark = is_ending_unread && request.options.allows(request.options.skip_end_mark);
        let top = Cursor { offset: start, line: 1, ..Cursor::default() };
        let (first, byte) = boundaries::skip_space(&source, top)?;
        let (framing, first_record) = match (format, byte) {
            (Format::Ndjson, None | Some(b'{')) => (Framing::Lines, top),
            (_, Some(b'{')) => (Framing::Sequence, first),
            (_, Some(b'[')) => (Framing::Array { opening: first.offset }, first),
            (_, None) => return unreadable("the batch is empty; JSON with no records is written []"),
            _ => return unreadable(format!("the batch is not JSON: line {} starts with neither {{ nor [", first.line)),
        };
        Ok(Self { source, framing, first_record, may_have_end_mark, limits: request.limits, read, notices })
    }

    /// Fills the table's last row from one record. `Ok(Some(_))` gives the reason why a record that is valid JSON is
    /// not a valid row.
    fn split_record(
        &self,
        table: &mut Table,
        span: Range<usize>,
        columns: &IndexSet<String>,
        row: &mut Row,
    ) -> Result<Option<String>, RecordError> {
        let text = table.text;
        let mut json = Jiter::new(text[span.clone()].as_bytes()).with_allow_inf_nan();
        let first = json.peek()?;
        if first != Peek::Object {
            self.skip_value(&mut json, first, &text[span])?;
            json.finish()?;
            return Ok(Some("is not a JSON object".to_owned()));
        }
        let mut problem = None;
        let mut likely = 0;
        let mut key = json.known_object()?;
        while let Some(name) = key {
            // Keys mostly come in the same order, which saves hashing them.
            let column = if columns.get_index(likely).is_some_and(|next| next == name) {
                Some(likely)
            } else {
                columns.get_index_of(name)
            };
            match column {
                Some(column) if row.last_filled[column] == row.number => problem = Some("has a key twice".to_owned()),
                Some(column) => (row.last_filled[column], table.seen[column], likely) = (row.number, true, column + 1),
                None if table.new_keys.len() <= self.limits.columns && !table.new_keys.contains(name) => {
                    table.new_keys.insert(name.to_owned());
                }
                None => {}
            }
            let cell = self.cell(table, &mut json, span.clone())?;
            if let Some(column) = column {
                table.cells[row.first_cell + column] = cell;
            }
            key = json.next_key()?;
        }
        json.finish()?;
        Ok(problem)
    }

    fn cell(&self, table: &mut Table, json: &mut Jiter, record: Range<usize>) -> Result<Cell, RecordError> {
        let next = json.peek()?;
        let start = record.start + json.current_index();
        if next == Peek::String {
            let value = json.known_str()?;
            let is_verbatim = std::ptr::eq(value.as_ptr(), table.text[start + 1..].as_ptr());
            let verbatim = Cell::at(start + 1..start + 1 + value.len(), CellKind::String);
            return Ok(if is_verbatim { verbatim } else { table.rewritten([value], CellKind::String) });
        }
        self.skip_value(json, next, &table.text[start..record.end])?;
        let span = start..record.start + json.current_index();
        let kind = CellKind::of_json(next);
        Ok(Cell::at(span.clone(), if is_non_finite(&table.text[span], kind) { CellKind::NonFinite } else { kind }))
    }

    /// Skips the next value after checking its nesting depth. `text` must start with that value.
    fn skip_value(&self, json: &mut Jiter, next: Peek, text: &str) -> Result<(), RecordError> {
        if matches!(next, Peek::Array | Peek::Object) && boundaries::depth(text.as_bytes()) >= self.limits.nesting {
            return Err(RecordError::TooDeep);
        }
        Ok(json.known_skip(next)?)
    }
}

/// The row being filled, and for each column the last row that gave it a value.
struct Row {
    number: usize,
    first_cell: usize,
    last_filled: Vec<usize>,
}

enum RecordError {
    Malformed(JiterError),
    TooDeep,
}

impl From<JiterError> for RecordError {
    fn from(error: JiterError) -> Self {
        Self::Malformed(error)
    }
}

/// Whether a value is or contains NaN or Infinity. `text` must be valid JSON in all other respects.
#[inline]
fn is_non_finite(text: &str, kind: CellKind) -> bool {
    match kind {
        CellKind::Number => text.ends_with(['N', 'y']),
        CellKind::Nested => {
            (text.contains("NaN") || text.contains("Infinity")) && Jiter::new(text.as_bytes()).next_skip().is_err()
        }
        _ => false,
    }
}

fn is_unexpected_eof(error: &JiterError) -> bool {
    use JsonErrorType::{EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue};
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue
        )
    )
}

impl Syntax for Json {
    fn start(&self) -> Cursor {
        self.first_record
    }

    fn has_unread_ending(&self) -> Result<bool, Stop> {
        Ok(self.may_have_end_mark && self.source.is_unpacked()? && end_mark::find(&self.source)?.is_some())
    }

    fn format_profile(&self) -> TextFormat<'_> {
        TextFormat { header: None, read: &self.read, notices: &self.notices, trailer: &[], stated_rows: None }
    }

    fn cut(&self, cursor: Cursor, max_rows: usize, bytes: usize) -> Result<Option<Block>, Stop> {
        self.framing.cut(&self.source, cursor, max_rows, (bytes, self.limits.record_bytes))
    }

    fn split<'b>(&self, block: &'b Block, columns: &IndexSet<String>) -> Result<Table<'b>, Stop> {
        let mut table = Table::new(block, columns.len())?;
        let mut row = Row { number: 0, first_cell: 0, last_filled: vec![0; columns.len()] };
        let line_at = |offset: usize| block.start.line + line_ends(&block.bytes[..offset.min(block.bytes.len())]);
        for span in &block.records {
            (row.number, row.first_cell) = (row.number + 1, table.cells.len());
            table.cells.resize(row.first_cell + columns.len(), Cell::NULL);
            let problem = match self.split_record(&mut table, span.clone(), columns, &mut row) {
                Ok(problem) => problem,
                Err(RecordError::TooDeep) => {
                    let (line, max_depth) = (line_at(span.start), self.limits.nesting);
                    return unreadable(format!(
                        "the record on line {line} is nested more than {max_depth} deep (SLUICE_MAX_NESTING)"
                    ));
                }
                Err(RecordError::Malformed(error)) if self.framing != Framing::Lines => {
                    return unreadable(format!(
                        "the JSON is malformed on line {}: {}",
                        line_at(span.start + error.index),
                        error.error_type
                    ));
                }
                Err(RecordError::Malformed(error)) if is_unexpected_eof(&error) && span.end == block.bytes.len() => {
                    return unreadable(format!("the batch is cut short in the record on line {}", line_at(span.start)));
                }
                Err(RecordError::Malformed(error)) => Some(format!("is not valid JSON: {}", error.error_type)),
            };
            table.end_row(span.clone(), problem);
        }
        Ok(table)
    }
}
