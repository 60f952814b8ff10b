//! Finds where CSV records and fields end.
//!
//! A quote opens only at the start of a field, and is doubled to stand for itself. Some dialects also escape it
//! with a backslash.

use std::ops::Range;

use super::masks::Instructions;
use super::quotes::QuoteScanner;
use memchr::{memchr, memchr2, memrchr2};

use crate::input::source::past_line_end;
use crate::input::text::table::{Cell, CellKind, DUMP_NULL, Table};

#[derive(Debug, Clone, Copy)]
pub struct CsvDialect {
    pub delimiter: u8,
    pub quote: u8,
    /// Whether spaces around a field are padding. If so, a quote may open after them.
    pub is_padded: bool,
    /// Whether a backslash within quotes escapes a quote, a line break or another backslash. Without
    /// quoting, it escapes any character.
    pub has_backslash_escapes: bool,
}

pub struct Record {
    /// The offset at which the record ends, excluding the line end.
    pub end: usize,
    pub fields: usize,
    /// Whether some field has text after its closing quote.
    pub has_stray_text: bool,
}

impl CsvDialect {
    /// The value of `quote` that disables quoting. This byte never occurs in UTF-8.
    pub const NO_QUOTE: u8 = 0xFF;

    /// Whether a backslash is an escape in any field, as in the dumps of MySQL and PostgreSQL.
    pub fn has_unquoted_escapes(self) -> bool {
        self.has_backslash_escapes && self.quote == Self::NO_QUOTE
    }

    /// Returns the byte that keeps a record from being split at every delimiter.
    pub fn special_byte(self) -> u8 {
        if self.has_unquoted_escapes() { b'\\' } else { self.quote }
    }

    /// Returns the end of the last record within `wanted` bytes, or else of the first record beyond them. Returns
    /// `Ok(None)` if no record ends, and `Err` with the offset of the opening quote if an unclosed quote keeps the
    /// first record from ending.
    pub fn record_ends(self, bytes: &[u8], wanted: usize, is_last: bool) -> Result<Option<usize>, usize> {
        if self.has_unquoted_escapes() && !(is_last && wanted == bytes.len()) {
            let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|at| !is_escaped(bytes, *at));
            // A CR at the window's edge may be half of a CRLF.
            let ends = ends.filter(|at| is_last || bytes[*at..] != *b"\r").map(|at| past_line_end(bytes, at));
            let end = ends.clone().take_while(|end| *end <= wanted).last().or_else(|| ends.clone().next());
            return Ok(end.or(is_last.then_some(bytes.len())));
        }
        if !(is_last && wanted == bytes.len())
            && let Some(end) = QuoteScanner::of(&bytes[..wanted], self).and_then(QuoteScanner::last_record_end)
        {
            return Ok(Some(end));
        }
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
        let starts_a_field = |at: &usize| {
            let before = bytes[..*at].iter().rfind(|byte| !self.is_padded || **byte != b' ');
            before.is_none_or(|byte| [self.delimiter, b'\n', b'\r'].contains(byte))
        };
        memchr::memchr_iter(self.quote, &bytes[from..]).map(|at| from + at).find(starts_a_field)
    }

    /// Returns the offset of the closing quote, and whether the field contains escapes.
    fn closing_quote(self, bytes: &[u8], opening: usize) -> Option<(usize, bool)> {
        let (mut from, mut has_escapes) = (opening + 1, false);
        loop {
            let rest = bytes.get(from..)?;
            let at = from
                + if self.has_backslash_escapes { memchr2(self.quote, b'\\', rest) } else { memchr(self.quote, rest) }?;
            if bytes[at] == self.quote && bytes.get(at + 1) != Some(&self.quote) {
                return Some((at, has_escapes));
            }
            (from, has_escapes) = (at + 2, true);
        }
    }
}

/// Splits a text's records, one after the other.
pub struct Splitter<'a> {
    dialect: CsvDialect,
    bytes: &'a [u8],
    /// A bit mask of the delimiters and line ends that are still ahead in the 64 bytes from `base`.
    stops: u64,
    base: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(dialect: CsvDialect, text: &'a str) -> Self {
        let mut splitter = Self { dialect, bytes: text.as_bytes(), stops: 0, base: 0 };
        splitter.load(0);
        splitter
    }

    #[inline]
    fn load(&mut self, base: usize) {
        let [stops] = Instructions::BASELINE.byte_masks(self.bytes, base, [&[self.dialect.delimiter, b'\n', b'\r']]);
        (self.base, self.stops) = (base, stops);
    }

    /// The first delimiter or line end from `from` on.
    #[inline]
    fn stop_from(&mut self, from: usize) -> usize {
        match from.checked_sub(self.base) {
            Some(passed @ 0..64) => self.stops &= u64::MAX << passed,
            Some(_) => self.load(from),
            None => {}
        }
        while self.stops == 0 {
            self.load(self.base + 64);
        }
        self.base + self.stops.trailing_zeros() as usize
    }

    /// Pushes the first `max_cells` cells of the record at `start`. A quote that is never closed is treated as text.
    #[inline]
    pub fn record(&mut self, table: &mut Table, start: usize, max_cells: usize) -> Record {
        let mut record = Record { end: start, fields: 0, has_stray_text: false };
        let mut from = start;
        loop {
            let cell = if self.dialect.has_unquoted_escapes() {
                self.escaped_field(table, from, &mut record)
            } else if self.dialect.is_padded || self.bytes.get(from) == Some(&self.dialect.quote) {
                self.quoted_or_padded_field(table, from, &mut record)
            } else {
                record.end = self.stop_from(from);
                Cell::bare(from..record.end)
            };
            record.fields += 1;
            if record.fields <= max_cells {
                table.cells.push(cell);
            }
            if self.bytes.get(record.end) != Some(&self.dialect.delimiter) {
                return record;
            }
            from = record.end + 1;
        }
    }

    fn escaped_field(&mut self, table: &mut Table, from: usize, record: &mut Record) -> Cell {
        record.end = self.stop_from(from);
        while record.end < self.bytes.len() && is_escaped(self.bytes, record.end) {
            record.end = self.stop_from(record.end + 1);
        }
        let text = &table.text[from..record.end];
        if text == DUMP_NULL || !text.contains('\\') {
            return Cell::bare(from..record.end);
        }
        let (mut characters, mut plain) = (text.chars(), String::with_capacity(text.len()));
        while let Some(character) = characters.next() {
            plain.push(match (character == '\\').then(|| characters.next()).flatten() {
                Some('0') => '\0',
                Some('b') => '\u{8}',
                Some('f') => '\u{C}',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some('v') => '\u{B}',
                escaped => escaped.unwrap_or(character),
            });
        }
        table.rewritten([plain.as_str()], CellKind::Quoted)
    }

    fn quoted_or_padded_field(&mut self, table: &mut Table, from: usize, record: &mut Record) -> Cell {
        let (bytes, dialect) = (self.bytes, self.dialect);
        let is_padding = |byte: &&u8| dialect.is_padded && **byte == b' ';
        let from = from + bytes[from..].iter().take_while(is_padding).count();
        let quoted = (bytes.get(from) == Some(&dialect.quote)).then(|| dialect.closing_quote(bytes, from)).flatten();
        record.end = self.stop_from(quoted.map_or(from, |(closing, _)| closing + 1));
        let end = record.end - bytes[from..record.end].iter().rev().take_while(is_padding).count();
        record.has_stray_text |= quoted.is_some_and(|(closing, _)| closing + 1 != end);
        match quoted {
            Some((closing, true)) => self.unescaped(table, from + 1..closing),
            Some((closing, false)) => Cell::at(from + 1..closing, CellKind::Quoted),
            None => Cell::bare(from..end),
        }
    }

    fn unescaped(&self, table: &mut Table, span: Range<usize>) -> Cell {
        if self.dialect.has_backslash_escapes {
            let text = without_escapes(&table.text[span], char::from(self.dialect.quote));
            return table.rewritten([text.as_str()], CellKind::Quoted);
        }
        // Every other piece lies between the two halves of a doubled quote, so each piece keeps one half.
        let pieces = table.text[span].split_inclusive(char::from(self.dialect.quote)).step_by(2);
        table.rewritten(pieces, CellKind::Quoted)
    }
}

fn is_escaped(bytes: &[u8], at: usize) -> bool {
    bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// A backslash before any other character stands for itself, as in Spark.
fn without_escapes(text: &str, quote: char) -> String {
    let (mut characters, mut plain) = (text.chars().peekable(), String::with_capacity(text.len()));
    while let Some(character) = characters.next() {
        let is_escaped = |next: &char| match character {
            '\\' => [quote, '\\', '\n', '\r'].contains(next),
            _ => character == quote && *next == quote,
        };
        plain.push(characters.next_if(is_escaped).unwrap_or(character));
    }
    plain
}
