//! The formats in which numbers, dates, times and booleans are written. A column has one format, and its cells are normalised
//! to the plain format (`1234.5`, ISO 8601, `true` and `false`) before they are parsed.

mod counts;
mod date;
mod number;

pub use counts::{FormatCounts, Locale};

use sluice_contract::model::values::iso8601::{self, StampError};
use sluice_contract::model::{ColumnOptions, ColumnType, SpellingOptions};

use super::quick::YearLast;
use super::temporal::IMPOSSIBLE;
use date::DatePattern;
use number::Separators;

const NOT_A_TIME: &str = "not a time in this column's format";

const BOOLEAN_WORDS: [(&str, &str); 10] = [
    ("true", "false"),
    ("1", "0"),
    ("yes", "no"),
    ("y", "n"),
    ("t", "f"),
    ("on", "off"),
    ("ja", "nein"),
    ("oui", "non"),
    ("wahr", "falsch"),
    ("vrai", "faux"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Number,
    Date,
    Time,
    Boolean,
}

impl Family {
    pub fn of(kind: &ColumnType) -> Option<Self> {
        match kind {
            ColumnType::Boolean => Some(Self::Boolean),
            ColumnType::Time => Some(Self::Time),
            _ if kind.is_numeric() => Some(Self::Number),
            _ => kind.is_dated().then_some(Self::Date),
        }
    }

    /// Returns the family of numbers or of dates, if there are values and it could read them all.
    pub fn shared_by<'t>(values: impl Iterator<Item = &'t str>) -> Option<Self> {
        let (mut values, unset) = (values.peekable(), SpellingOptions::default());
        let first = *values.peek()?;
        let family = [Self::Number, Self::Date].into_iter().find(|family| family.could_read(&unset, first))?;
        values.all(|value| family.could_read(&unset, value)).then_some(family)
    }

    /// Whether any format that the options allow fits `text`.
    pub fn could_read(self, pinned: &SpellingOptions, text: &str) -> bool {
        let unsigned = if self == Self::Number { text.trim_matches(['(', ')', '-', '−']) } else { text };
        let fits = |format: &ValueFormat| format.normalize(unsigned, &mut String::new()).is_ok();
        // Most values are plain, and listing the other formats takes longer than trying that one.
        [false, true].into_iter().any(|may_detect| self.formats(pinned, may_detect).iter().any(fits))
    }

    /// Returns the formats that the options allow, the plainest first. Without `may_detect`, it returns only the first.
    pub fn formats(self, pinned: &SpellingOptions, may_detect: bool) -> Vec<ValueFormat> {
        let max_formats = if may_detect { usize::MAX } else { 1 };
        match (self, pinned.date_format.as_deref(), pinned.true_values.clone().zip(pinned.false_values.clone())) {
            (Self::Number, ..) => {
                let is_allowed = |separators: &Separators| {
                    pinned.decimal.is_none_or(|decimal| decimal == separators.decimal)
                        && pinned.thousands.as_ref().is_none_or(|mark| mark.chars().next() == separators.thousands)
                };
                Separators::all().filter(is_allowed).take(max_formats).map(ValueFormat::Number).collect()
            }
            (Self::Date, Some(SpellingOptions::ISO), _) => vec![ValueFormat::IsoDate],
            (Self::Date, Some(pattern), _) => vec![ValueFormat::Date(DatePattern::new(pattern))],
            (Self::Date, None, _) => {
                let others = DatePattern::usual().iter().cloned().map(ValueFormat::Date);
                [ValueFormat::IsoDate].into_iter().chain(others).take(max_formats).collect()
            }
            (Self::Time, ..) => {
                let others = DatePattern::of_times().iter().cloned().map(ValueFormat::Time);
                [ValueFormat::IsoTime].into_iter().chain(others).take(max_formats).collect()
            }
            (Self::Boolean, _, Some((yes, no))) => vec![ValueFormat::Words { yes, no }],
            (Self::Boolean, _, None) => {
                let words =
                    |(yes, no): &(&str, &str)| ValueFormat::Words { yes: vec![(*yes).into()], no: vec![(*no).into()] };
                BOOLEAN_WORDS.iter().take(max_formats).map(words).collect()
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ValueFormat {
    Number(Separators),
    IsoDate,
    Date(DatePattern),
    IsoTime,
    Time(DatePattern),
    Words { yes: Vec<String>, no: Vec<String> },
}

impl ValueFormat {
    pub fn family(&self) -> Family {
        match self {
            Self::Number(_) => Family::Number,
            Self::IsoDate | Self::Date(_) => Family::Date,
            Self::IsoTime | Self::Time(_) => Family::Time,
            Self::Words { .. } => Family::Boolean,
        }
    }

    pub fn is_plain(&self) -> bool {
        match self {
            Self::Number(separators) => *separators == Separators::PLAIN,
            Self::IsoDate | Self::IsoTime => true,
            Self::Date(_) | Self::Time(_) => false,
            Self::Words { yes, no } => *yes == ["true"] && *no == ["false"],
        }
    }

    pub fn has_decimal_comma(&self) -> bool {
        matches!(self, Self::Number(Separators { decimal: ',', .. }))
    }

    pub fn year_last(&self) -> Option<YearLast> {
        let Self::Date(pattern) = self else { return None };
        let &[b'%', first, separator, b'%', second, again, b'%', b'Y'] = pattern.text.as_bytes() else { return None };
        let applies = matches!(&[first, second], b"dm" | b"md") && separator == again && b"./-".contains(&separator);
        applies.then_some(YearLast { separator, is_day_first: first == b'd' })
    }

    /// Whether two normalised texts are the same value. A time has several forms in ISO 8601.
    pub fn is_same_value(&self, one: &str, other: &str) -> bool {
        let [one, other] = [one, other].map(str::as_bytes);
        one == other
            || match self.family() {
                Family::Date => iso8601::stamp(one).is_ok_and(|one| iso8601::stamp(other).is_ok_and(|it| it == one)),
                Family::Time => iso8601::time(one).is_ok_and(|one| iso8601::time(other).is_ok_and(|it| it == one)),
                Family::Number | Family::Boolean => false,
            }
    }

    /// Whether it is a date pattern that only a contract can ask for.
    pub fn is_custom(&self) -> bool {
        matches!(self, Self::Date(pattern) if !DatePattern::usual().contains(pattern))
    }

    /// Whether the format is considered only for a column that is known to hold dates, because it also looks like a
    /// number.
    pub fn needs_date_column(&self) -> bool {
        matches!(self, Self::Date(pattern) if pattern.is_digits_only())
    }

    /// Replaces the contents of `out` with `text` in the plain format.
    pub fn normalize(&self, text: &str, out: &mut String) -> Result<(), &'static str> {
        out.clear();
        let not_a_date = |error| match error {
            StampError::Impossible => IMPOSSIBLE,
            StampError::OtherShape => "not a date in this column's format",
        };
        match self {
            Self::Number(separators) => {
                separators.normalize(text, out).then_some(()).ok_or("not a number in this column's format")
            }
            Self::IsoDate => iso8601::stamp(text.as_bytes()).map(|_| out.push_str(text)).map_err(not_a_date),
            Self::Date(pattern) => pattern.normalize(text, out).map_err(not_a_date),
            Self::IsoTime => iso8601::time(text.as_bytes()).map(|_| out.push_str(text)).or(Err(NOT_A_TIME)),
            Self::Time(pattern) => pattern.time(text).map(|time| *out = time.to_string()).ok_or(NOT_A_TIME),
            Self::Words { yes, no } => {
                let is_same = |word: &String| {
                    word.eq_ignore_ascii_case(text) || !text.is_ascii() && word.to_lowercase() == text.to_lowercase()
                };
                let value = [(yes, "true"), (no, "false")].into_iter().find(|(words, _)| words.iter().any(is_same));
                value.map(|(_, value)| out.push_str(value)).ok_or("not a boolean in this column's format")
            }
        }
    }

    /// Returns the read options that select this format.
    pub fn options(&self) -> ColumnOptions {
        let unset = SpellingOptions::default();
        let spelling = match self {
            Self::Time(pattern) => {
                return ColumnOptions { time_format: Some(pattern.text.clone()), ..ColumnOptions::default() };
            }
            Self::IsoTime => unset,
            Self::Number(Separators { decimal, thousands }) => {
                SpellingOptions { decimal: Some(*decimal), thousands: thousands.map(Into::into), ..unset }
            }
            Self::IsoDate => SpellingOptions { date_format: Some(SpellingOptions::ISO.to_owned()), ..unset },
            Self::Date(pattern) => SpellingOptions { date_format: Some(pattern.text.clone()), ..unset },
            Self::Words { yes, no } => {
                SpellingOptions { true_values: Some(yes.clone()), false_values: Some(no.clone()), ..unset }
            }
        };
        spelling.into()
    }

    /// Returns an option name and a notice message for each way in which this format is not plain and `pinned` does not
    /// specify it.
    pub fn remarks(&self, pinned: &SpellingOptions) -> Vec<(&'static str, String)> {
        match self {
            _ if self.is_plain() => Vec::new(),
            Self::Number(separators) => {
                let comma = (separators.decimal == ',' && pinned.decimal.is_none())
                    .then(|| "numbers have a decimal comma".to_owned());
                let groups = separators.thousands.filter(|_| pinned.thousands.is_none());
                let groups = groups.map(|mark| ("thousands", format!("digits are grouped by \"{mark}\"")));
                comma.map(|comma| ("decimal", comma)).into_iter().chain(groups).collect()
            }
            Self::Date(pattern) if pinned.date_format.is_none() => {
                vec![("date_format", format!("dates are written {}", pattern.text))]
            }
            Self::Time(pattern) => vec![("time_format", format!("times are written {}", pattern.text))],
            Self::Words { yes, no } if pinned.true_values.is_none() => {
                vec![("true_values", format!("true and false are written {} and {}", yes[0], no[0]))]
            }
            _ => Vec::new(),
        }
    }

    /// Returns a description of the format, and the setting that selects it.
    fn description(&self) -> (String, String) {
        match self {
            Self::Number(Separators { decimal: '.', .. }) => {
                ("with a decimal point, and commas between groups of digits".to_owned(), "decimal: \".\"".to_owned())
            }
            Self::Number(_) => {
                ("with a decimal comma, and points between groups of digits".to_owned(), "decimal: \",\"".to_owned())
            }
            other => {
                let pattern = other.options().spelling.date_format.unwrap_or_default();
                let first = if pattern.starts_with("%m") { "month" } else { "day" };
                (format!("with the {first} first ({pattern})"), format!("date_format: \"{pattern}\""))
            }
        }
    }
}
