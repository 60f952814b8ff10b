//! The positions of a text's delimiters, line ends and quotes, found before the text is split.
//!
//! With these, an ordinary record is split with no branch that depends on its fields' lengths.

use std::ops::Range;

use super::masks::Instructions;
use super::quotes::QuoteScanner;
use super::records::CsvDialect;
use crate::input::text::table::Cell;

/// Appends the position of each set bit to `list`. It writes `USUAL` positions at a time and then truncates the excess,
/// which is cheaper than a branch for each bit.
#[inline(always)]
fn push_positions<const USUAL: usize>(mut bits: u64, base: u32, list: &mut Vec<u32>) {
    let length = list.len() + bits.count_ones() as usize;
    loop {
        let mut next = [0; USUAL];
        for position in &mut next {
            *position = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        list.extend_from_slice(&next);
        if bits == 0 {
            return list.truncate(length);
        }
    }
}

pub struct Index<'a> {
    bytes: &'a [u8],
    dialect: CsvDialect,
    /// Whether the text has quotes, and what they enclose was left out of `delimiters`.
    knows_quotes: bool,
    delimiters: Vec<u32>,
    /// The positions of line ends, and of the quotes that only the general splitter can handle.
    breaks: Vec<u32>,
    /// How many delimiters and how many breaks lie before the current record.
    passed: (usize, usize),
}

impl<'a> Index<'a> {
    pub fn of(bytes: &'a [u8], dialect: CsvDialect) -> Self {
        if let Some(mut quotes) = QuoteScanner::of(bytes, dialect) {
            let index = Self::build(
                bytes,
                dialect,
                #[inline(always)]
                |instructions, base| {
                    let masks = quotes.scan(instructions, base);
                    [masks.delimiters, masks.line_ends | masks.doubled]
                },
            );
            if !quotes.has_stray_quote && !quotes.is_within_quotes() {
                return Self { knows_quotes: true, ..index };
            }
        }
        Self::build(
            bytes,
            dialect,
            #[inline(always)]
            |instructions, base| {
                instructions.byte_masks(bytes, base, [&[dialect.delimiter], &[b'\n', b'\r', dialect.special_byte()]])
            },
        )
    }

    /// `masks` gives the delimiters and the breaks among the 64 bytes from an offset.
    fn build(bytes: &'a [u8], dialect: CsvDialect, mut masks: impl FnMut(Instructions, usize) -> [u64; 2]) -> Self {
        Instructions::with_best(
            #[inline(always)]
            |instructions| {
                let (mut delimiters, mut breaks) =
                    (Vec::with_capacity(bytes.len() / 4), Vec::with_capacity(bytes.len() / 32));
                for base in (0..=bytes.len()).step_by(64) {
                    let [delimiter_bits, break_bits] = masks(instructions, base);
                    push_positions::<8>(delimiter_bits, base as u32, &mut delimiters);
                    push_positions::<2>(break_bits, base as u32, &mut breaks);
                }
                delimiters.push(u32::MAX);
                Self { bytes, dialect, knows_quotes: false, delimiters, breaks, passed: (0, 0) }
            },
        )
    }

    /// Pushes the cells of the record at `start` and returns its end, if it has `width` fields on one line and no escapes.
    #[inline]
    pub fn plain_record(&mut self, start: usize, width: usize, cells: &mut Vec<Cell>) -> Option<usize> {
        let (bytes, quote, (delimiters, breaks)) = (self.bytes, self.dialect.quote, &mut self.passed);
        *delimiters += self.delimiters[*delimiters..].iter().take_while(|at| (**at as usize) < start).count();
        *breaks += self.breaks[*breaks..].iter().take_while(|at| (**at as usize) < start).count();
        let end = self.breaks[*breaks];
        let (beyond, within) = self.delimiters.get(*delimiters..*delimiters + width)?.split_last()?;
        let is_plain = *beyond > end && within.last().is_none_or(|last| *last < end);
        let (end, mut from) = (end as usize, start);
        if !is_plain || self.dialect.is_padded || bytes.get(end) == Some(&self.dialect.special_byte()) {
            return None;
        }
        let last = within.last().map_or(start, |at| *at as usize + 1)..end;
        let spans = within.iter().map(|at| std::mem::replace(&mut from, *at as usize + 1)..*at as usize);
        if self.knows_quotes {
            let is_quoted = |span: &Range<usize>| bytes.get(span.start) == Some(&quote);
            // The line ends within the quotes of its last cell.
            if is_quoted(&last) && (last.len() < 2 || bytes[end - 1] != quote) {
                return None;
            }
            cells.extend(spans.map(|span| Cell::maybe_quoted(is_quoted(&span), span)));
            cells.push(Cell::maybe_quoted(is_quoted(&last), last));
        } else {
            cells.extend(spans.map(Cell::bare));
            cells.push(Cell::bare(last));
        }
        *delimiters += within.len();
        Some(end)
    }
}
