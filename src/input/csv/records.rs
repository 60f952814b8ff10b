//! Where CSV records and fields end.
//!
//! A quote opens only at the start of a field, and is doubled to stand for itself.

use memchr::{memchr, memchr2, memchr3, memrchr2};

use crate::input::source::past_line_end;
use crate::input::text::table::{Cell, CellKind, Table};

#[derive(Debug, Clone, Copy)]
pub struct Marks {
    pub delimiter: u8,
    pub quote: u8,
}

pub struct Record {
    /// Before the line end.
    pub end: usize,
    pub fields: usize,
    pub has_stray_text: bool,
}

impl Marks {
    /// The end of the last record within `wanted` bytes, or else of the first one beyond them.
    /// None if no record ends; an error with the place of a quote that keeps the first from ending.
    pub fn record_ends(self, bytes: &[u8], wanted: usize, is_last: bool) -> Result<Option<usize>, usize> {
        let (mut outside, mut end) = (0, None);
        loop {
            let opening = self.next_opening_quote(bytes, outside);
            let unquoted_end = opening.unwrap_or(bytes.len());
            if opening.is_none() && is_last && wanted == bytes.len() {
                return Ok(Some(wanted));
            }
            if outside < wanted {
                let last = memrchr2(b'\n', b'\r', &bytes[outside..unquoted_end.min(wanted)]);
                end = last.map(|at| outside + at + 1).or(end);
            }
            if unquoted_end >= wanted && end.is_some() {
                return Ok(end);
            }
            if let Some(at) = memchr2(b'\n', b'\r', &bytes[outside..unquoted_end]).filter(|_| end.is_none()) {
                // A CR at the window's edge may be half of a CRLF.
                return Ok((is_last || outside + at + 1 < bytes.len()).then(|| past_line_end(bytes, outside + at)));
            }
            let Some(opening) = opening else { return Ok(end.or(is_last.then_some(bytes.len()))) };
            match self.closing_quote(bytes, opening) {
                Some((closing, _)) => outside = closing + 1,
                None => return end.map(Some).ok_or(opening),
            }
        }
    }

    fn next_opening_quote(self, bytes: &[u8], from: usize) -> Option<usize> {
        let starts_a_field = |at: &usize| *at == 0 || [self.delimiter, b'\n', b'\r'].contains(&bytes[at - 1]);
        memchr::memchr_iter(self.quote, &bytes[from..]).map(|at| from + at).find(starts_a_field)
    }

    /// Also says whether there are doubled quotes on the way.
    fn closing_quote(self, bytes: &[u8], opening: usize) -> Option<(usize, bool)> {
        let (mut from, mut has_escapes) = (opening + 1, false);
        loop {
            let at = from + memchr(self.quote, &bytes[from..])?;
            if bytes.get(at + 1) != Some(&self.quote) {
                return Some((at, has_escapes));
            }
            (from, has_escapes) = (at + 2, true);
        }
    }

    /// Pushes the first `most_cells` cells of the record at `start`, whose quotes are known to close.
    #[inline]
    pub fn split_record(self, table: &mut Table, start: usize, most_cells: usize) -> Record {
        let bytes = table.text.as_bytes();
        let field_end =
            |from: usize| memchr3(self.delimiter, b'\n', b'\r', &bytes[from..]).map_or(bytes.len(), |at| from + at);
        let mut record = Record { end: start, fields: 0, has_stray_text: false };
        let mut from = start;
        loop {
            let quoted = (bytes.get(from) == Some(&self.quote)).then(|| self.closing_quote(bytes, from)).flatten();
            record.end = field_end(quoted.map_or(from, |(closing, _)| closing + 1));
            record.fields += 1;
            record.has_stray_text |= quoted.is_some_and(|(closing, _)| closing + 1 != record.end);
            if record.fields <= most_cells {
                let cell = match quoted {
                    Some((closing, true)) => self.unescaped(table, from + 1..closing),
                    Some((closing, false)) => Cell::at(from + 1..closing, CellKind::Quoted),
                    None if from == record.end => Cell::NULL,
                    None => Cell::at(from..record.end, CellKind::Bare),
                };
                table.cells.push(cell);
            }
            if bytes.get(record.end) != Some(&self.delimiter) {
                return record;
            }
            from = record.end + 1;
        }
    }

    fn unescaped(self, table: &mut Table, span: std::ops::Range<usize>) -> Cell {
        let quote = char::from(self.quote).to_string();
        let text = table.text[span].replace(&quote.repeat(2), &quote);
        table.rewritten(&text, CellKind::Quoted)
    }
}
