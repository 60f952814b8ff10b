//! ISO 8601 dates and times, as contracts and batches write them.

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};

/// A date, with the time of day and the offset if they were written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    pub offset: Option<FixedOffset>,
}

impl Stamp {
    /// The local date and time, ignoring the offset. A date without a time gives midnight.
    pub fn wall_clock(&self) -> NaiveDateTime {
        self.date.and_time(self.time.unwrap_or(NaiveTime::MIN))
    }
}

impl std::fmt::Display for Stamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.date)?;
        self.time.iter().try_for_each(|time| write!(f, "T{time}"))?;
        self.offset.iter().try_for_each(|offset| write!(f, "{offset}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StampError {
    /// The text is not shaped like a date or time at all.
    OtherShape,
    /// The text has the right shape but an impossible value, such as 30 February or 25 o'clock.
    Impossible,
}

use StampError::{Impossible, OtherShape};

/// Reads `YYYY-MM-DD`, optionally followed by `T` or a space, a time, and an offset.
pub fn stamp(text: &[u8]) -> Result<Stamp, StampError> {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, rest @ ..] = text else {
        return Err(OtherShape);
    };
    let year = two_digits(*y1, *y2)? * 100 + two_digits(*y3, *y4)?;
    let (month, day) = (two_digits(*m1, *m2)?, two_digits(*d1, *d2)?);
    let (time, offset) = match rest {
        [] => (None, None),
        [b'T' | b't' | b' ', clock @ ..] => {
            let (time, zone) = leading_time(clock)?;
            (Some(time), offset(zone)?)
        }
        _ => return Err(OtherShape),
    };
    let date = NaiveDate::from_ymd_opt(year.cast_signed(), month, day).ok_or(Impossible)?;
    Ok(Stamp { date, time, offset })
}

/// Converts a Unix time in seconds to an ISO 8601 timestamp in UTC.
pub fn from_epoch(seconds: &str) -> Option<String> {
    let micros = seconds.parse::<f64>().ok().filter(|seconds| seconds.is_finite())? * 1e6;
    let moment = chrono::DateTime::from_timestamp_micros(micros.round() as i64)?;
    Some(moment.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true)).filter(|text| stamp(text.as_bytes()).is_ok())
}

/// Reads `HH:MM[:SS[.fraction]]`.
pub fn time(text: &[u8]) -> Result<NaiveTime, StampError> {
    match leading_time(text)? {
        (time, []) => Ok(time),
        _ => Err(OtherShape),
    }
}

fn leading_time(text: &[u8]) -> Result<(NaiveTime, &[u8]), StampError> {
    let [h1, h2, b':', m1, m2, rest @ ..] = text else {
        return Err(OtherShape);
    };
    let (second, nanos, rest) = match rest {
        [b':', s1, s2, b'.' | b',', fraction @ ..] => {
            let (nanos, rest) = leading_fraction(fraction)?;
            (two_digits(*s1, *s2)?, nanos, rest)
        }
        [b':', s1, s2, rest @ ..] => (two_digits(*s1, *s2)?, 0, rest),
        _ => (0, 0, rest),
    };
    let time = NaiveTime::from_hms_nano_opt(two_digits(*h1, *h2)?, two_digits(*m1, *m2)?, second, nanos);
    Ok((time.ok_or(Impossible)?, rest))
}

fn leading_fraction(text: &[u8]) -> Result<(u32, &[u8]), StampError> {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (significant, beyond_nanos) = text[..length].split_at(length.min(9));
    if significant.is_empty() || beyond_nanos.iter().any(|&digit| digit != b'0') {
        return Err(OtherShape);
    }
    let value = significant.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
    Ok((value * 10_u32.pow(9 - significant.len() as u32), &text[length..]))
}

/// Reads `Z`, `UTC`, `+HH`, `+HHMM` or `+HH:MM`. Empty text means that there is no offset.
pub fn offset(text: &[u8]) -> Result<Option<FixedOffset>, StampError> {
    if text.is_empty() {
        return Ok(None);
    }
    let (sign, hours, minutes) = match text.trim_ascii_start() {
        b"Z" | b"z" | b"UTC" => (b'+', 0, 0),
        [sign @ (b'+' | b'-'), h1, h2] => (*sign, two_digits(*h1, *h2)?, 0),
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] | [sign @ (b'+' | b'-'), h1, h2, m1, m2] => {
            (*sign, two_digits(*h1, *h2)?, two_digits(*m1, *m2)?)
        }
        _ => return Err(OtherShape),
    };
    let seconds = (hours * 3600 + minutes * 60).cast_signed();
    let offset = FixedOffset::east_opt(if sign == b'-' { -seconds } else { seconds });
    offset.filter(|_| minutes < 60).map(Some).ok_or(Impossible)
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Result<u32, StampError> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    if tens < 10 && ones < 10 { Ok(u32::from(tens * 10 + ones)) } else { Err(OtherShape) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_fractions_and_offsets() {
        let read = stamp(b"2026-03-31 17:30:00.25+05:30").unwrap();
        assert_eq!(read.wall_clock().to_string(), "2026-03-31 17:30:00.250");
        assert_eq!(read.offset, FixedOffset::east_opt(19_800));
        assert_eq!(stamp(b"2026-03-31T17:30-04").unwrap().offset, FixedOffset::west_opt(14_400));
    }

    #[test]
    fn distinguishes_an_impossible_date_from_other_text() {
        assert_eq!(stamp(b"2026-02-30"), Err(Impossible));
        assert_eq!(stamp(b"2026-02-03T24:00:00"), Err(Impossible));
        assert_eq!(stamp(b"2026-02-03 noon"), Err(OtherShape));
        assert_eq!(stamp(b"2026-02-03T00:00:00.0000000001"), Err(OtherShape));
    }
}
