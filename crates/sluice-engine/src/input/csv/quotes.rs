//! Finds which bytes lie within quotes, 64 at a time.
//!
//! Counting quotes tells that only if each one opens a field, closes a field or is doubled. Any other text is left to the
//! general splitter.

use super::masks::Instructions;
use super::records::CsvDialect;

/// Each of these bit masks is about the same 64 bytes.
pub struct Masks {
    /// The delimiters outside quotes.
    pub delimiters: u64,
    pub line_ends: u64,
    pub within_quotes: u64,
    /// The second quote of each doubled one.
    pub doubled: u64,
}

pub struct QuoteScanner<'a> {
    bytes: &'a [u8],
    dialect: CsvDialect,
    /// These three are about the byte before the next 64.
    is_within_quotes: bool,
    follows_separator: bool,
    follows_closing: bool,
    pub has_stray_quote: bool,
}

impl<'a> QuoteScanner<'a> {
    /// Returns `None` if the text has no quote, or if its dialect has further rules for quotes.
    pub fn of(bytes: &'a [u8], dialect: CsvDialect) -> Option<Self> {
        let applies =
            !dialect.is_padded && !dialect.has_backslash_escapes && memchr::memchr(dialect.quote, bytes).is_some();
        applies.then_some(Self {
            bytes,
            dialect,
            is_within_quotes: false,
            follows_separator: true,
            follows_closing: false,
            has_stray_quote: false,
        })
    }

    pub fn is_within_quotes(&self) -> bool {
        self.is_within_quotes
    }

    /// Scans the 64 bytes from `base`, which must follow those of the last call.
    #[inline(always)]
    pub fn scan(&mut self, instructions: Instructions, base: usize) -> Masks {
        let [delimiters, line_ends, quotes] =
            instructions.byte_masks(self.bytes, base, [&[self.dialect.delimiter], b"\n\r", &[self.dialect.quote]]);
        // A bit is set if an odd number of quotes lie at or before it.
        let odd = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |bits, shift| bits ^ bits << shift);
        let within_quotes = odd ^ u64::from(self.is_within_quotes).wrapping_neg();
        let (opening, closing, separators) = (quotes & within_quotes, quotes & !within_quotes, delimiters | line_ends);
        let after_separator = separators << 1 | u64::from(self.follows_separator);
        let after_closing = closing << 1 | u64::from(self.follows_closing);
        let stray = opening & !(after_separator | after_closing) | after_closing & !(separators | quotes);
        self.has_stray_quote |= stray != 0;
        [self.is_within_quotes, self.follows_separator, self.follows_closing] =
            [within_quotes >> 63 == 1, separators >> 63 == 1, closing >> 63 == 1];
        Masks { delimiters: delimiters & !within_quotes, line_ends, within_quotes, doubled: opening & after_closing }
    }

    /// Returns the offset after the last line end that is outside quotes.
    pub fn last_record_end(mut self) -> Option<usize> {
        Instructions::with_best(
            #[inline(always)]
            |instructions| {
                let (length, mut last) = (self.bytes.len(), (0, 0));
                for base in (0..length).step_by(64) {
                    let Masks { line_ends, within_quotes, .. } = self.scan(instructions, base);
                    let ends = line_ends & !within_quotes & u64::MAX >> (base + 64).saturating_sub(length);
                    last = std::hint::select_unpredictable(ends == 0, last, (base, ends));
                }
                (last.1 != 0 && !self.has_stray_quote).then(|| last.0 + 64 - last.1.leading_zeros() as usize)
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::super::index::Index;
    use super::super::records::Splitter;
    use super::*;
    use crate::input::source::past_line_end;
    use crate::input::text::table::Table;

    #[test]
    fn counting_quotes_agrees_with_the_general_splitter() {
        let dialect = CsvDialect { delimiter: b',', quote: b'"', is_padded: false, has_backslash_escapes: false };
        let usual = ["", "a", "some text", r#""""#, r#""a""#, r#""a,b""#, r#"",""#];
        let rare =
            [r#""a""b""#, r#""""""#, "\"a\nb\"", "\"\r\n\"", "\"a\"\"\n\"", r#"5" pipe"#, r#""a"b"#, "\"", "a,b"];
        let (mut random, mut compared) = (fastrand::Rng::with_seed(3), [0; 2]);
        for _ in 0..3000 {
            let mut text = String::new();
            for index in 0..random.usize(1..40) {
                let cells = if random.u8(..15) == 0 { &rare[..] } else { &usual[..] };
                let separators = if index % 3 == 2 { ["\n", "\r\n"] } else { [","; 2] };
                text.extend([*random.choice(cells).unwrap(), random.choice(separators).unwrap()]);
            }
            let (bytes, mut table) = (text.as_bytes(), Table::of_text(&text, 3));
            let (mut splitter, mut index) = (Splitter::new(dialect, &text), Index::of(bytes, dialect));
            let (mut start, mut last_end) = (0, None);
            while start < bytes.len() {
                let mut cells = Vec::new();
                table.cells.clear();
                let record = splitter.record(&mut table, start, usize::MAX);
                if let Some(end) = index.plain_record(start, 3, &mut cells) {
                    let [quick, general] =
                        [&cells, &table.cells].map(|cells| Vec::from_iter(cells.iter().map(|cell| table.read(*cell))));
                    assert_eq!((end, quick, false), (record.end, general, record.has_stray_text), "{text:?}");
                    compared[0] += usize::from(bytes[start..end].contains(&b'"'));
                }
                start = past_line_end(bytes, record.end);
                last_end = (record.end < bytes.len()).then_some(start).or(last_end);
            }
            // The splitter takes a quote that is never closed for text, while cutting waits for its end.
            let is_closed = text.matches('"').count().is_multiple_of(2);
            if let Some(end) = QuoteScanner::of(bytes, dialect).and_then(QuoteScanner::last_record_end)
                && is_closed
            {
                assert_eq!(Some(end), last_end, "{text:?}");
                compared[1] += 1;
            }
        }
        assert!(compared.iter().all(|count| *count > 1000), "{compared:?}");
    }
}
