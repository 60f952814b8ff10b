//! Date and time formats other than ISO 8601.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use chrono::format::{ParseError, ParseErrorKind};
use chrono::{DateTime, NaiveTime};
use sluice_contract::model::read::TimePattern;
use sluice_contract::model::values::iso8601::{self, StampError};

/// The date patterns that are detected automatically. Dates with dots are never written with the month first.
#[rustfmt::skip]
const USUAL: [&str; 19] = [
    "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y.%m.%d", COMPACT,
    "%Y-%m-%d", "%Y.%m.%d.", "%d.%m.%Y.", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y",
    "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%B-%y",
];
const COMPACT: &str = "%Y%m%d";
const TIME_PATTERNS: [&str; 6] = ["%I:%M:%S%.f %p", "%I:%M %p", "%I %p", "%I.%M.%S%.f %p", "%H:%M:%S%.f", "%H:%M"];

/// A strftime pattern. If it names no time of day, one may follow it in any usual form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DatePattern {
    pub text: String,
    fields: Arc<TimePattern>,
}

impl DatePattern {
    /// Compiles a pattern, which the contract's lint has already validated.
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), fields: TimePattern::new(text).into() }
    }

    pub fn usual() -> &'static [Self] {
        static PATTERNS: LazyLock<[DatePattern; 19]> = LazyLock::new(|| USUAL.map(DatePattern::new));
        &*PATTERNS
    }

    pub fn of_times() -> &'static [Self] {
        static PATTERNS: LazyLock<[DatePattern; 6]> = LazyLock::new(|| TIME_PATTERNS.map(DatePattern::new));
        &*PATTERNS
    }

    /// Reads a text that is a time of day and nothing else.
    pub fn time(&self, text: &str) -> Option<NaiveTime> {
        self.fields.parse(text).filter(|(_, rest)| rest.is_empty())?.0.to_naive_time().ok()
    }

    pub fn leaves_century_open(&self) -> bool {
        self.text.contains("%y")
    }

    /// Whether a date in this pattern could also be read as a number.
    pub fn is_digits_only(&self) -> bool {
        self.text == COMPACT
    }

    /// Writes the date to `out` in ISO 8601.
    pub fn normalize(&self, text: &str, out: &mut String) -> Result<(), StampError> {
        let (parsed, rest) = self.fields.parse(text).ok_or(StampError::OtherShape)?;
        // chrono takes any number of digits for a field.
        let has_short_year = parsed.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}")));
        if has_short_year || self.is_digits_only() && text.len() - rest.len() != 8 {
            return Err(StampError::OtherShape);
        }
        if let Some(seconds) = parsed.timestamp().filter(|_| rest.is_empty()) {
            let moment = DateTime::from_timestamp(seconds, parsed.nanosecond().unwrap_or(0));
            return write!(out, "{:?}", moment.ok_or(StampError::Impossible)?).or(Err(StampError::OtherShape));
        }
        let date = parsed.to_naive_date().map_err(kind_of)?;
        let (time, offset) = match (parsed.hour_mod_12(), rest) {
            (None, "") => return write!(out, "{date}").or(Err(StampError::OtherShape)),
            (None, _) => {
                time_of_day(rest.strip_prefix([' ', 'T', ',', ':']).ok_or(StampError::OtherShape)?.trim_start())?
            }
            (Some(_), "") => {
                let offset = parsed.offset().map(|_| parsed.to_fixed_offset()).transpose().map_err(kind_of)?;
                (parsed.to_naive_time().map_err(kind_of)?, offset)
            }
            (Some(_), _) => return Err(StampError::OtherShape),
        };
        let offset = offset.map(|offset| offset.to_string()).unwrap_or_default();
        write!(out, "{date}T{time}{offset}").or(Err(StampError::OtherShape))
    }
}

fn time_of_day(text: &str) -> Result<(NaiveTime, Option<chrono::FixedOffset>), StampError> {
    let read = |pattern: &DatePattern| {
        let (parsed, rest) = pattern.fields.parse(text)?;
        Some((parsed.to_naive_time().ok()?, iso8601::offset(rest.as_bytes()).ok()?))
    };
    DatePattern::of_times().iter().find_map(read).ok_or(StampError::OtherShape)
}

fn kind_of(error: ParseError) -> StampError {
    match error.kind() {
        ParseErrorKind::OutOfRange | ParseErrorKind::Impossible => StampError::Impossible,
        _ => StampError::OtherShape,
    }
}
