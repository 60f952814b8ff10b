//! Time zones: those of the IANA database, and fixed offsets such as `+05:30`, which Parquet and Arrow also allow.

use std::fmt;
use std::str::FromStr;

use chrono::{FixedOffset, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Tz {
    Iana(chrono_tz::Tz),
    /// Used only for offsets that have no IANA name, so that equal zones compare equal.
    Fixed(FixedOffset),
}

impl Tz {
    pub const UTC: Self = Self::Iana(chrono_tz::UTC);

    pub fn iana_names() -> Vec<&'static str> {
        chrono_tz::TZ_VARIANTS.map(chrono_tz::Tz::name).into()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a time zone")]
pub struct UnknownZone;

impl FromStr for Tz {
    type Err = UnknownZone;

    fn from_str(name: &str) -> Result<Self, UnknownZone> {
        let iana = match name.strip_suffix(":00").unwrap_or(name).parse::<i8>() {
            // The database's names for fixed offsets have the sign reversed.
            Ok(hours) => format!("Etc/GMT{:+}", -i16::from(hours)).parse(),
            Err(_) => name.parse(),
        };
        let fixed = || name.parse().ok().filter(|offset: &FixedOffset| offset.to_string() == name);
        iana.map(Self::Iana).or_else(|_| fixed().map(Self::Fixed).ok_or(UnknownZone))
    }
}

impl TryFrom<String> for Tz {
    type Error = UnknownZone;

    fn try_from(name: String) -> Result<Self, UnknownZone> {
        name.parse()
    }
}

impl From<Tz> for String {
    fn from(zone: Tz) -> Self {
        zone.to_string()
    }
}

impl fmt::Display for Tz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Iana(zone) => zone.fmt(f),
            Self::Fixed(offset) => offset.fmt(f),
        }
    }
}

/// A zone's offset at one moment.
#[derive(Debug, Clone, Copy)]
pub struct TzOffset {
    zone: Tz,
    offset: FixedOffset,
}

impl Offset for TzOffset {
    fn fix(&self) -> FixedOffset {
        self.offset
    }
}

impl fmt::Display for TzOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.offset.fmt(f)
    }
}

impl TimeZone for Tz {
    type Offset = TzOffset;

    fn from_offset(offset: &TzOffset) -> Self {
        offset.zone
    }

    fn offset_from_local_date(&self, local: &NaiveDate) -> MappedLocalTime<TzOffset> {
        self.offset_from_local_datetime(&local.and_time(NaiveTime::MIN))
    }

    fn offset_from_local_datetime(&self, local: &NaiveDateTime) -> MappedLocalTime<TzOffset> {
        let offsets = match self {
            Self::Iana(zone) => zone.offset_from_local_datetime(local).map(|offset| offset.fix()),
            Self::Fixed(offset) => MappedLocalTime::Single(*offset),
        };
        offsets.map(|offset| TzOffset { zone: *self, offset })
    }

    fn offset_from_utc_date(&self, utc: &NaiveDate) -> TzOffset {
        self.offset_from_utc_datetime(&utc.and_time(NaiveTime::MIN))
    }

    fn offset_from_utc_datetime(&self, utc: &NaiveDateTime) -> TzOffset {
        let offset = match self {
            Self::Iana(zone) => zone.offset_from_utc_datetime(utc).fix(),
            Self::Fixed(offset) => *offset,
        };
        TzOffset { zone: *self, offset }
    }
}
