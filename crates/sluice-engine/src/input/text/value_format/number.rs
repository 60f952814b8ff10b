//! Number formats: decimal marks and thousands separators.

use crate::input::text::number::{self, Digits};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Separators {
    pub decimal: char,
    pub thousands: Option<char>,
}

impl Separators {
    pub const PLAIN: Self = Self { decimal: '.', thousands: None };

    /// Returns all combinations, the plainest first, since the first one wins a tie.
    pub fn all() -> impl Iterator<Item = Self> {
        let with =
            |decimal, other| [None, Some(other), Some(' '), Some('\'')].map(|thousands| Self { decimal, thousands });
        with('.', ',').into_iter().chain(with(',', '.'))
    }

    fn is_thousands_separator(self, c: char) -> bool {
        match self.thousands {
            Some(' ') => matches!(c, ' ' | '\u{A0}' | '\u{202F}' | '\u{2009}'),
            Some('\'') => matches!(c, '\'' | '’'),
            mark => mark == Some(c),
        }
    }

    /// Writes the number with a decimal point and no thousands separators. Returns false if it is not in this format.
    pub fn normalize(self, text: &str, out: &mut String) -> bool {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        if unsigned.starts_with(char::is_alphabetic) {
            out.push_str(text);
            return number::float::<f64>(text).is_ok();
        }
        let (whole, rest) = unsigned.split_at(unsigned.find([self.decimal, 'e', 'E']).unwrap_or(unsigned.len()));
        out.push_str(&text[..text.len() - unsigned.len()]);
        let mut groups = whole.split(|c| self.is_thousands_separator(c)).enumerate().peekable();
        while let Some((index, group)) = groups.next() {
            let fits = match (index, groups.peek()) {
                (0, None) => true,
                (0, Some(_)) => (1..=3).contains(&group.len()) && !group.starts_with('0'),
                // India writes 12,34,567.
                (_, Some(_)) => group.len() == 3 || group.len() == 2 && self.thousands == Some(','),
                (_, None) => group.len() == 3,
            };
            if !fits || !group.bytes().all(|byte| byte.is_ascii_digit()) {
                return false;
            }
            out.push_str(group);
        }
        match rest.strip_prefix(self.decimal) {
            Some(fraction) => out.extend([".", fraction]),
            None => out.push_str(rest),
        }
        Digits::parse(out.as_bytes()).is_some()
    }
}
