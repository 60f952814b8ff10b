//! strftime patterns, which are parsed as chrono parses them, with four exceptions.
//!
//! A `0` flag, as in `%0d`, requires all of a field's digits, where chrono accepts fewer. `%f` is the digits of a
//! decimal fraction, where chrono reads a count of nanoseconds. The year `69` is 1969, as in POSIX. An hour
//! needs no minutes, as in `8 PM`.

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TimePattern(Vec<Piece>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Piece {
    Plain(Vec<Item<'static>>),
    TwoDigits(Vec<Item<'static>>),
    Fraction,
}

impl TimePattern {
    /// Compiles `pattern`, which lint has already validated.
    pub fn new(pattern: &str) -> Self {
        let items = |text: &str| StrftimeItems::new(text).parse_to_owned().unwrap_or_default();
        let (mut pieces, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(found) = pattern[at..].find('%') {
            at += found;
            let (piece, length) = match pattern.as_bytes()[at + 1..] {
                [b'0', b'd' | b'm' | b'y' | b'H' | b'I' | b'M' | b'S', ..] => {
                    (Piece::TwoDigits(items(&pattern[at..at + 3])), 3)
                }
                [b'f', ..] => (Piece::Fraction, 2),
                [b'%', ..] => {
                    at += 2;
                    continue;
                }
                _ => {
                    at += 1;
                    continue;
                }
            };
            pieces.extend([Piece::Plain(items(&pattern[start..at])), piece]);
            (start, at) = (at + length, at + length);
        }
        pieces.push(Piece::Plain(items(&pattern[start..])));
        Self(pieces)
    }

    /// Parses the start of `text`, and returns the fields and the remaining text. Returns `None` if the text does not
    /// match.
    pub fn parse<'t>(&self, mut text: &'t str) -> Option<(Parsed, &'t str)> {
        let mut parsed = Parsed::new();
        for piece in &self.0 {
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            text = match piece {
                Piece::TwoDigits(_) if digits < 2 => return None,
                Piece::Plain(items) | Piece::TwoDigits(items) => {
                    parse_and_remainder(&mut parsed, text, items.iter()).ok()?
                }
                Piece::Fraction => {
                    let (fraction, rest) = text.split_at(digits.min(9));
                    parsed
                        .set_nanosecond(fraction.parse::<i64>().ok()? * 10_i64.pow(9 - fraction.len() as u32))
                        .ok()?;
                    rest
                }
            };
        }
        if (parsed.year(), parsed.year_div_100(), parsed.year_mod_100()) == (None, None, Some(69)) {
            parsed.set_year_div_100(19).ok()?;
        }
        if parsed.hour_mod_12().is_some() && parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        Some((parsed, text))
    }
}
