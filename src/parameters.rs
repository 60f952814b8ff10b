//! Parses and checks the values that several features take from callers: times, reasons and filters.

use chrono::{DateTime, Datelike, TimeDelta, Utc};
use sluice_contract::model::values::{duration, iso8601};

use crate::error::{Result, ServiceError};

/// Rejects times and texts that PostgreSQL would refuse, so that they count as the caller's error and not the server's.
pub fn require_storable(times: &[Option<DateTime<Utc>>], texts: &[&Option<String>]) -> Result<()> {
    if times.iter().flatten().any(|time| !(1..=9999).contains(&time.year()))
        || texts.iter().copied().flatten().any(|text| text.contains('\0'))
    {
        return Err(ServiceError::Invalid("a filter holds a NUL character, or a year outside 1 to 9999".to_owned()));
    }
    Ok(())
}

/// Parses a time if one is given. `name` is the parameter that an error names.
pub fn optional_time(name: &str, text: Option<&str>) -> Result<Option<DateTime<Utc>>> {
    text.map(parse_time).transpose().map_err(|problem| ServiceError::Invalid(format!("`{name}`: {problem}")))
}

/// Reads an RFC 3339 time. Without an offset it is in UTC, and a bare date is its midnight.
pub fn parse_time(text: &str) -> std::result::Result<DateTime<Utc>, &'static str> {
    let read = |text: &str| iso8601::stamp(text.as_bytes()).ok();
    // In a query string, the plus of an offset arrives as a space unless it was encoded.
    let stamp =
        read(text).or_else(|| text.rsplit_once(' ').and_then(|(time, offset)| read(&format!("{time}+{offset}"))));
    let stamp = stamp.ok_or("write a time such as 2026-03-31T16:00:00Z")?;
    let offset = TimeDelta::seconds(stamp.offset.map_or(0, |offset| offset.local_minus_utc().into()));
    Ok(stamp.wall_clock().and_utc() - offset)
}

/// Parses an `expires_at`, which is a future time or a duration from `now`.
pub fn parse_expiry(text: &str, now: DateTime<Utc>) -> Result<DateTime<Utc>> {
    let time = duration::parse(text).and_then(|length| now.checked_add_signed(length)).or(parse_time(text).ok());
    require_storable(&[time], &[])?;
    let invalid =
        || ServiceError::Invalid("`expires_at` must be a future time, or a length such as `90 days`".to_owned());
    time.filter(|time| *time > now).ok_or_else(invalid)
}

pub fn require_reason(reason: &str) -> Result<()> {
    match reason.trim().chars().count() {
        0 => Err(ServiceError::Invalid("a `reason` is needed".to_owned())),
        2001.. => Err(ServiceError::Invalid("the `reason` is longer than 2000 characters".to_owned())),
        _ => Ok(()),
    }
}
