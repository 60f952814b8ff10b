//! Parses dates, times and durations into the integers that Polars stores.

use chrono::{MappedLocalTime, NaiveTime, TimeZone, Timelike};
use sluice_contract::model::values::iso8601::{self, Stamp, StampError};
use sluice_contract::model::{TimeUnit, Tz};

use super::number::{self, OUT_OF_RANGE};

const TOO_FINE: &str = "more precise than the time unit of its type";

pub const IMPOSSIBLE: &str = "an impossible date or time";

#[inline]
pub fn stamp(text: &str) -> Result<Stamp, &'static str> {
    iso8601::stamp(text.as_bytes()).map_err(|error| match error {
        StampError::Impossible => IMPOSSIBLE,
        StampError::OtherShape => "not a date",
    })
}

/// Parses a date as days since 1970. A time of midnight is allowed, since spreadsheets write one.
#[inline]
pub fn date(text: &str) -> Result<i32, &'static str> {
    let stamp = stamp(text)?;
    if stamp.time.is_some_and(|time| time != NaiveTime::MIN) {
        return Err("has a time of day");
    }
    Ok(stamp.date.to_epoch_days())
}

#[inline]
pub fn datetime(text: &str, unit: TimeUnit, local_zone: Tz) -> Result<i64, &'static str> {
    exact_ticks(stamp(text)?, unit, local_zone)
}

#[inline]
pub fn exact_ticks(stamp: Stamp, unit: TimeUnit, local_zone: Tz) -> Result<i64, &'static str> {
    match ticks_of(stamp, unit, local_zone)? {
        (ticks, true) => {
            i64::try_from(ticks).or(Err("outside 1677 to 2262, which is all that a column in nanoseconds can hold"))
        }
        (_, false) => Err(TOO_FINE),
    }
}

/// Returns the whole ticks (multiples of `unit`) since 1970 in UTC, and whether that is exact. A timestamp without an
/// offset is read in `local_zone`.
#[inline]
pub fn ticks_of(stamp: Stamp, unit: TimeUnit, local_zone: Tz) -> Result<(i128, bool), &'static str> {
    let wall_clock = stamp.wall_clock();
    let seconds = match stamp.offset {
        Some(offset) => wall_clock.and_utc().timestamp() - i64::from(offset.local_minus_utc()),
        None if local_zone == Tz::UTC => wall_clock.and_utc().timestamp(),
        None => match local_zone.from_local_datetime(&wall_clock) {
            MappedLocalTime::Single(moment) => moment.timestamp(),
            MappedLocalTime::Ambiguous(..) => return Err("a local time that occurs twice, when the clocks go back"),
            MappedLocalTime::None => return Err("a local time that is skipped when the clocks go forward"),
        },
    };
    // Each arm divides by a constant, which is far quicker than by a variable.
    let split = |tick: u32| {
        (1_000_000_000 / tick, wall_clock.nanosecond() / tick, wall_clock.nanosecond().is_multiple_of(tick))
    };
    let (per_second, fraction, is_exact) = match unit {
        TimeUnit::Milliseconds => split(1_000_000),
        TimeUnit::Microseconds => split(1_000),
        TimeUnit::Nanoseconds => split(1),
    };
    Ok((i128::from(seconds) * i128::from(per_second) + i128::from(fraction), is_exact))
}

/// Interprets `ticks` as a wall-clock time in `local_zone`, and returns that instant in UTC.
pub fn localize(ticks: i64, unit: TimeUnit, local_zone: Tz) -> Result<i64, &'static str> {
    let shown = unit.moment(ticks).ok_or(OUT_OF_RANGE)?;
    exact_ticks(Stamp { date: shown.date_naive(), time: Some(shown.time()), offset: None }, unit, local_zone)
}

/// Parses a time of day as nanoseconds since midnight.
pub fn time(text: &str) -> Result<i64, &'static str> {
    let time = iso8601::time(text.as_bytes()).or(Err("not a time of day"))?;
    Ok(i64::from(time.num_seconds_from_midnight()) * 1_000_000_000 + i64::from(time.nanosecond()))
}

/// Parses a count of ticks, or an ISO 8601 duration without years or months, such as `P1DT2H30M`.
pub fn duration(text: &str, unit: TimeUnit) -> Result<i64, &'static str> {
    const NOT_A_DURATION: &str = "not a duration";
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let Some(parts) = unsigned.strip_prefix('P').filter(|parts| !parts.trim_end_matches('T').is_empty()) else {
        return number::integer(text, true, 64).map(|ticks| ticks as i64).or(Err(NOT_A_DURATION));
    };
    let (days, time) = parts.split_once('T').unwrap_or((parts, ""));
    let mut nanos = 0;
    for (mut rest, letters) in
        [(days, &[('W', 604_800), ('D', 86_400)][..]), (time, &[('H', 3_600), ('M', 60), ('S', 1)])]
    {
        for (letter, seconds) in letters {
            if let Some((amount, after)) = rest.split_once(*letter) {
                nanos += number::decimal(amount, 28, 9).or(Err(NOT_A_DURATION))? * seconds;
                rest = after;
            }
        }
        if !rest.is_empty() {
            return Err(NOT_A_DURATION);
        }
    }
    let tick = i128::from(unit.nanos());
    if nanos % tick != 0 { Err(TOO_FINE) } else { i64::try_from(sign * nanos / tick).or(Err(OUT_OF_RANGE)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_converted_to_utc_by_its_offset_or_the_columns_zone() {
        let utc = datetime("2026-07-01T10:00:00Z", TimeUnit::Milliseconds, Tz::UTC);
        assert_eq!(utc, Ok(1_782_900_000_000));
        assert_eq!(datetime("2026-07-01 12:00:00", TimeUnit::Milliseconds, Tz::Iana(chrono_tz::Europe::Paris)), utc);
        assert_eq!(
            datetime("2026-07-01T06:00:00-04:00", TimeUnit::Milliseconds, Tz::Iana(chrono_tz::Europe::Paris)),
            utc
        );
    }

    #[test]
    fn values_that_cannot_be_stored_exactly_are_rejected() {
        assert_eq!(datetime("2026-01-01T00:00:00.0001", TimeUnit::Milliseconds, Tz::UTC), Err(TOO_FINE));
        assert!(datetime("9999-12-31T00:00:00", TimeUnit::Nanoseconds, Tz::UTC).unwrap_err().contains("2262"));
        assert!(datetime("2026-10-25T02:30:00", TimeUnit::Microseconds, Tz::Iana(chrono_tz::Europe::Paris)).is_err());
        assert_eq!(date("2026-01-01 08:00"), Err("has a time of day"));
    }

    #[test]
    fn durations_add_up() {
        assert_eq!(duration("-P1DT2H0.5S", TimeUnit::Milliseconds), Ok(-93_600_500));
        assert!(duration("P1M", TimeUnit::Milliseconds).is_err());
    }
}
