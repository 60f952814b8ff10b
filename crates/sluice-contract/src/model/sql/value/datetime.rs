//! Dates, times and timestamps as counts of days or nanoseconds: their text, their zones and their arithmetic.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone, Timelike};
use regex::Regex;

use super::{Interval, SqlError, SqlResult};
use crate::model::Tz;
use crate::model::values::iso8601::{self, Stamp};

pub const MICROSECOND: i128 = 1000;
pub const SECOND: i128 = 1_000_000 * MICROSECOND;
pub const MINUTE: i128 = 60 * SECOND;
pub const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = 24 * HOUR;

/// From PostgreSQL's first day, in 4714 BC, to about the year 260,000, where chrono's calendar ends.
pub const DAYS: RangeInclusive<i128> = -2_440_588..=94_000_000;

pub fn checked_date(days: i128) -> SqlResult<i128> {
    if DAYS.contains(&days) { Ok(days) } else { Err(SqlError::Overflow) }
}

fn checked_timestamp(nanos: i128) -> SqlResult<i128> {
    if (DAYS.start() * DAY..=DAYS.end() * DAY).contains(&nanos) { Ok(nanos) } else { Err(SqlError::Overflow) }
}

/// Splits a timestamp into days since 1970 and nanoseconds since midnight.
#[inline]
pub fn split_days(nanos: i128) -> (i128, i128) {
    // A 64-bit division is several times faster, and 64 bits of nanoseconds cover the years 1678 to 2262.
    let days = i64::try_from(nanos).map_or_else(|_| nanos.div_euclid(DAY), |nanos| nanos.div_euclid(DAY as i64).into());
    (days, nanos - days * DAY)
}

#[inline]
pub fn calendar_date(days: i128) -> SqlResult<NaiveDate> {
    NaiveDate::from_epoch_days(checked_date(days)? as i32).ok_or(SqlError::Overflow)
}

pub fn calendar_time(nanos: i128) -> SqlResult<NaiveDateTime> {
    let (days, time) = split_days(nanos);
    Ok(calendar_date(days)?.and_time(NaiveTime::MIN) + chrono::TimeDelta::nanoseconds(time as i64))
}

fn nanos_of_day(time: NaiveTime) -> i128 {
    i128::from(time.num_seconds_from_midnight()) * SECOND + i128::from(time.nanosecond())
}

pub fn nanos_of(time: NaiveDateTime) -> i128 {
    i128::from(time.date().to_epoch_days()) * DAY + nanos_of_day(time.time())
}

/// How far the clocks of `zone` are ahead of UTC at an instant.
pub fn offset_at(instant: i128, zone: Tz) -> SqlResult<i128> {
    if zone == Tz::UTC {
        return Ok(0);
    }
    Ok(i128::from(zone.offset_from_utc_datetime(&calendar_time(instant)?).fix().local_minus_utc()) * SECOND)
}

pub fn to_local(instant: i128, zone: Tz) -> SqlResult<i128> {
    Ok(instant + offset_at(instant, zone)?)
}

/// Converts a local time in `zone` to UTC. As in PostgreSQL, an ambiguous time resolves to the later instant, and a
/// skipped time uses the offset from before the transition.
pub fn to_instant(local: i128, zone: Tz) -> SqlResult<i128> {
    if zone == Tz::UTC {
        return Ok(local);
    }
    match zone.from_local_datetime(&calendar_time(local)?).latest() {
        Some(moment) => Ok(nanos_of(moment.naive_utc())),
        None => Ok(local - offset_at(local - DAY, zone)?),
    }
}

/// Adds an interval to an instant. Months and days are added to the local time in `zone`, so a day is not always 24
/// hours.
pub fn add_interval(mut instant: i128, interval: Interval, zone: Tz) -> SqlResult<i128> {
    if interval.months != 0 {
        let (local, months) = (calendar_time(to_local(instant, zone)?)?, Months::new(interval.months.unsigned_abs()));
        let moved =
            if interval.months > 0 { local.checked_add_months(months) } else { local.checked_sub_months(months) };
        instant = to_instant(nanos_of(moved.ok_or(SqlError::Overflow)?), zone)?;
    }
    if interval.days != 0 {
        instant = to_instant(to_local(instant, zone)? + i128::from(interval.days) * DAY, zone)?;
    }
    checked_timestamp(instant + interval.nanos)
}

/// Parses ISO 8601 and the other year-first formats, whose meaning does not depend on any PostgreSQL setting.
pub fn parse_timestamp(text: &str) -> Option<Stamp> {
    static YEAR_FIRST: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"([0-9]{4})(?:[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})|([0-9]{2})([0-9]{2}))";
        let time = r"(?:T|\s+)([0-9:.]+)\s*(Z|UTC|[-+][0-9:]+)?";
        Regex::new(&format!("(?i)^{date}(?:{time})?$")).expect("the pattern is valid")
    });
    let text = text.trim_ascii();
    iso8601::stamp(text.as_bytes())
        .ok()
        .or_else(|| {
            let found = YEAR_FIRST.captures(text)?;
            let part = |group: usize| found.get(group).map(|part| part.as_str());
            let (month, day) = (part(2).or(part(4))?.parse().ok()?, part(3).or(part(5))?.parse().ok()?);
            let offset = part(7).map_or("", |zone| if zone.starts_with(['-', '+']) { zone } else { "Z" });
            Some(Stamp {
                date: NaiveDate::from_ymd_opt(found[1].parse().ok()?, month, day)?,
                time: part(6).map_or(Some(None), |time| parse_time_of_day(time).map(Some))?,
                offset: iso8601::offset(offset.as_bytes()).ok()?,
            })
        })
        .filter(|stamp| stamp.date.year() > 0)
}

fn parse_time_of_day(text: &str) -> Option<NaiveTime> {
    NaiveTime::parse_from_str(text, "%H:%M:%S%.f").or_else(|_| NaiveTime::parse_from_str(text, "%H:%M")).ok()
}

pub fn parse_time(text: &str) -> Option<i128> {
    parse_time_of_day(text.trim_ascii()).or_else(|| parse_timestamp(text)?.time).map(nanos_of_day)
}

/// Converts a parsed timestamp to nanoseconds in UTC. Without an offset, it is a local time in `zone`.
pub fn instant_of(stamp: Stamp, zone: Tz) -> SqlResult<i128> {
    let local = nanos_of(stamp.wall_clock());
    stamp
        .offset
        .map_or_else(|| to_instant(local, zone), |offset| Ok(local - i128::from(offset.local_minus_utc()) * SECOND))
}

pub fn zoned(instant: i128, zone: Tz) -> SqlResult<DateTime<Tz>> {
    Ok(zone.from_utc_datetime(&calendar_time(instant)?))
}

/// Formats nanoseconds as `HH:MM:SS`, with as many decimal places as the seconds need.
pub fn format_time(nanos: i128) -> String {
    let fraction = format!(".{:09}", nanos % SECOND);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", nanos / HOUR, nanos % HOUR / MINUTE, nanos % MINUTE / SECOND)
}

/// Formats a date, with `time` inserted between the day and any ` BC` suffix.
pub fn format_date(days: i128, time: &str) -> SqlResult<String> {
    let date = calendar_date(days)?;
    let (is_common_era, year) = date.year_ce();
    Ok(format!("{year:04}-{:02}-{:02}{time}{}", date.month(), date.day(), if is_common_era { "" } else { " BC" }))
}

pub fn format_timestamp(nanos: i128, zone: Option<Tz>) -> SqlResult<String> {
    let offset = zone.map(|zone| offset_at(nanos, zone)).transpose()?;
    let (days, time) = split_days(nanos + offset.unwrap_or(0));
    let suffix = offset.map(|offset| {
        format!("{}{}", if offset < 0 { '-' } else { '+' }, format_time(offset.abs()).trim_end_matches(":00"))
    });
    format_date(days, &format!(" {}{}", format_time(time), suffix.unwrap_or_default()))
}
