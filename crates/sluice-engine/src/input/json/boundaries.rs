//! Finds where JSON records end without parsing them, so that a huge document is read in blocks.

use std::ops::Range;

use memchr::{memchr2, memchr2_iter};

use crate::input::source::{Source, Window, line_ends};
use crate::input::{Block, Cursor, Stop, unreadable};

/// How the records of a JSON text are separated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// One record on each line (NDJSON).
    Lines,
    /// One array of records. A cursor points at the `[` at `opening`, at a `,`, or at the closing `]`.
    Array { opening: u64 },
    /// One object, or several that follow each other.
    Sequence,
}

/// The whole records that were found in a window, and how many of its bytes they consume.
struct Found {
    records: Vec<Range<usize>>,
    used: usize,
}

impl Framing {
    pub fn cut(
        self,
        source: &Source,
        cursor: Cursor,
        max_rows: usize,
        sizes: (usize, usize),
    ) -> Result<Option<Block>, Stop> {
        let (start, byte) = skip_space(source, cursor)?;
        match (self, byte) {
            (Self::Array { .. }, None) => {
                return unreadable(format!(
                    "the batch is cut short: the JSON array is still open on line {}",
                    start.line
                ));
            }
            (Self::Array { .. }, Some(b']')) => return expect_end(source, start).map(|()| None),
            (_, None) => return Ok(None),
            _ => {}
        }
        let (mut bytes, found) = source.read_whole_records((start.offset, start.line), sizes, |window| match self {
            Self::Lines => Ok(lines(window, max_rows)),
            Self::Array { .. } | Self::Sequence => self.values(window, max_rows, start),
        })?;
        bytes.truncate(found.used);
        let next = Cursor { offset: start.offset + found.used as u64, line: start.line + line_ends(&bytes), ..start };
        Ok(Some(Block {
            start,
            bytes: bytes.into(),
            records: found.records,
            next,
            fraction: source.fraction(next.offset),
            ..Block::default()
        }))
    }

    fn values(self, window: &Window, max_rows: usize, cursor: Cursor) -> Result<Option<Found>, Stop> {
        let bytes = &window.bytes;
        let line_at = |offset: usize| cursor.line + line_ends(&bytes[..offset]);
        let past_space = |from: usize| bytes.len() - bytes[from..].trim_ascii_start().len();
        let mut found = Found { records: Vec::new(), used: 0 };
        while found.records.len() < max_rows {
            let mut start = past_space(found.used);
            if let Self::Array { opening } = self {
                let is_first = cursor.offset + start as u64 == opening;
                match bytes.get(start) {
                    None | Some(b']') => break,
                    Some(b',') => start = past_space(start + 1),
                    _ if is_first => start = past_space(start + 1),
                    Some(_) => {
                        return unreadable(format!(
                            "the JSON is malformed on line {}: expected `,` or `]`",
                            line_at(start)
                        ));
                    }
                }
                if is_first && bytes.get(start) == Some(&b']') {
                    return Ok(Some(Found { used: start, ..found }));
                }
            }
            match value_length(&bytes[start..]) {
                Some(0) => {
                    return unreadable(format!("the JSON is malformed on line {}: expected a value", line_at(start)));
                }
                Some(length) => found.records.push(start..start + length),
                None if window.is_last && found.records.is_empty() => {
                    return unreadable(format!("the batch is cut short in the record on line {}", line_at(start)));
                }
                None => break,
            }
            found.used = found.records.last().map_or(0, |record| record.end);
        }
        Ok(Some(found).filter(|found| !found.records.is_empty()))
    }
}

fn lines(window: &Window, max_rows: usize) -> Option<Found> {
    let bytes = window.first_lines(max_rows);
    let reaches_the_end = window.is_last && bytes.len() == window.bytes.len();
    let ends = memchr2_iter(b'\n', b'\r', bytes).chain(reaches_the_end.then_some(bytes.len()));
    let mut found = Found { records: Vec::new(), used: 0 };
    for end in ends {
        if !bytes[found.used.min(end)..end].trim_ascii().is_empty() {
            found.records.push(found.used..end);
        }
        found.used = (end + 1).min(bytes.len());
    }
    (found.used > 0).then_some(found)
}

/// The length of the value that `bytes` starts with, or None if it does not end there.
fn value_length(bytes: &[u8]) -> Option<usize> {
    match bytes.first()? {
        b'{' | b'[' => brackets(bytes).find(|(_, depth)| *depth == 0).map(|(at, _)| at + 1),
        b'"' => string_end(bytes, 0).map(|at| at + 1),
        _ => bytes.iter().position(|byte| b",]".contains(byte) || byte.is_ascii_whitespace()),
    }
}

/// How deep the list or object at the start of `bytes` is nested.
pub fn depth(bytes: &[u8]) -> usize {
    brackets(bytes).map(|(_, depth)| depth).take_while(|depth| *depth > 0).max().unwrap_or(0)
}

/// Yields the offset of each bracket outside strings, with the nesting depth after it.
fn brackets(bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let (mut next, mut depth) = (0, 0_usize);
    std::iter::from_fn(move || {
        loop {
            let at = next;
            next += 1;
            match bytes.get(at)? {
                b'"' => next = string_end(bytes, at)? + 1,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if matches!(bytes[at], b'{' | b'[' | b'}' | b']') {
                return Some((at, depth));
            }
        }
    })
}

fn string_end(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut from = opening + 1;
    loop {
        let at = from + memchr2(b'"', b'\\', bytes.get(from..)?)?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        from = at + 2;
    }
}

/// Moves to the next byte that is not white space, and returns it.
pub fn skip_space(source: &Source, mut cursor: Cursor) -> Result<(Cursor, Option<u8>), Stop> {
    const STEP: usize = 512;
    loop {
        let window = source.window(cursor.offset, STEP)?;
        let bytes = window.first_lines(STEP);
        let rest = bytes.trim_ascii_start();
        let space = &bytes[..bytes.len() - rest.len()];
        cursor.offset += space.len() as u64;
        cursor.line += line_ends(space);
        if !rest.is_empty() || window.is_last {
            return Ok((cursor, rest.first().copied()));
        }
    }
}

fn expect_end(source: &Source, closing_bracket: Cursor) -> Result<(), Stop> {
    match skip_space(source, Cursor { offset: closing_bracket.offset + 1, ..closing_bracket })? {
        (_, None) => Ok(()),
        (extra, Some(_)) => unreadable(format!("the JSON is malformed: text follows the array on line {}", extra.line)),
    }
}
