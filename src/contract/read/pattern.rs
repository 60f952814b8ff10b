//! strftime patterns in which a `0` flag, as in `%0d`, demands all of a field's digits. chrono alone takes any number.

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TimePattern(Vec<Piece>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Piece {
    items: Vec<Item<'static>>,
    /// How many digits the piece must have, if it is a field with the flag.
    digits: Option<usize>,
}

impl TimePattern {
    /// Lint has seen to it that the pattern is valid.
    pub fn new(pattern: &str) -> Self {
        let piece =
            |text: &str, digits| Piece { items: StrftimeItems::new(text).parse_to_owned().unwrap_or_default(), digits };
        let (mut pieces, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(found) = pattern[at..].find('%') {
            at += found;
            let digits = match pattern.as_bytes()[at + 1..] {
                [b'0', b'd' | b'm' | b'y' | b'H' | b'I' | b'M' | b'S', ..] => 2,
                [b'%', ..] => {
                    at += 2;
                    continue;
                }
                _ => {
                    at += 1;
                    continue;
                }
            };
            pieces.extend([piece(&pattern[start..at], None), piece(&pattern[at..at + 3], Some(digits))]);
            (start, at) = (at + 3, at + 3);
        }
        pieces.push(piece(&pattern[start..], None));
        Self(pieces)
    }

    /// The fields at the start of `text`, and the rest of it. None if it has another shape.
    pub fn parse<'t>(&self, mut text: &'t str) -> Option<(Parsed, &'t str)> {
        let mut parsed = Parsed::new();
        for Piece { items, digits } in &self.0 {
            let is_whole =
                |count| text.as_bytes().get(..count).is_some_and(|field| field.iter().all(u8::is_ascii_digit));
            let rest = parse_and_remainder(&mut parsed, text, items.iter());
            text = rest.ok().filter(|_| digits.is_none_or(is_whole))?;
        }
        Some((parsed, text))
    }
}
