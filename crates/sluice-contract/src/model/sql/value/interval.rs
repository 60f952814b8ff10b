//! Lengths of time. As in PostgreSQL, months and days are kept apart from hours, because their lengths vary.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::datetime::{DAY, HOUR, MICROSECOND, MINUTE, SECOND, format_time};
use super::{Numeric, Rounding, SqlError, SqlResult};

const DAYS_IN_A_MONTH: i128 = 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub nanos: i128,
}

#[derive(Clone, Copy)]
enum Unit {
    /// A unit of this many months, whose multiples are rounded to whole months.
    Years(i128),
    Months(i128),
    Days(i128),
    Nanos(i128),
}

impl Unit {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "millennium" | "millennia" | "millenniums" | "mil" | "mils" => Self::Years(12_000),
            "century" | "centuries" | "cent" | "c" => Self::Years(1200),
            "decade" | "decades" | "dec" | "decs" => Self::Years(120),
            "year" | "years" | "yr" | "yrs" | "y" => Self::Years(12),
            "quarter" | "quarters" | "q" => Self::Months(3),
            "month" | "months" | "mon" | "mons" | "mo" => Self::Months(1),
            "week" | "weeks" | "w" => Self::Days(7),
            "day" | "days" | "d" => Self::Days(1),
            "hour" | "hours" | "hr" | "hrs" | "h" => Self::Nanos(HOUR),
            "minute" | "minutes" | "min" | "mins" | "m" => Self::Nanos(MINUTE),
            "second" | "seconds" | "sec" | "secs" | "s" => Self::Nanos(SECOND),
            "millisecond" | "milliseconds" | "msec" | "msecs" | "ms" => Self::Nanos(1000 * MICROSECOND),
            "microsecond" | "microseconds" | "usec" | "usecs" | "us" => Self::Nanos(MICROSECOND),
            "nanosecond" | "nanoseconds" | "ns" => Self::Nanos(1),
            _ => return None,
        })
    }

    /// Returns `amount` of this unit. A fraction of a month becomes days, and a fraction of a day becomes hours.
    fn times(self, amount: &Numeric) -> SqlResult<Interval> {
        let (Self::Years(size) | Self::Months(size) | Self::Days(size) | Self::Nanos(size)) = self;
        let total = amount.times(&size.into())?;
        let (whole, nearest) =
            (total.to_units(0, Rounding::TowardZero)?, total.to_units(0, Rounding::HalfAwayFromZero)?);
        let fraction = total.minus(&whole.into())?;
        match self {
            Self::Years(_) => Interval::new(nearest, 0, 0),
            Self::Months(_) => Interval::new(whole, 0, 0)?.plus(Self::Days(DAYS_IN_A_MONTH).times(&fraction)?),
            Self::Days(_) => Interval::new(0, whole, 0)?.plus(Self::Nanos(DAY).times(&fraction)?),
            Self::Nanos(_) => Interval::new(0, 0, nearest),
        }
    }
}

impl Interval {
    pub fn new(months: i128, days: i128, nanos: i128) -> SqlResult<Self> {
        let fits = i64::try_from(nanos / (1000 * MICROSECOND)).is_ok();
        match (i32::try_from(months), i32::try_from(days)) {
            (Ok(months), Ok(days)) if fits => Ok(Self { months, days, nanos }),
            _ => Err(SqlError::Overflow),
        }
    }

    /// Converts the difference of two timestamps to an interval, counting each 24 hours as a day.
    pub fn of_difference(nanos: i128) -> SqlResult<Self> {
        Self::new(0, nanos / DAY, nanos % DAY)
    }

    /// Reads amounts with units, such as `1 day 02:30` or `3 months ago`. A last amount without a unit is seconds.
    pub fn parse(text: &str) -> Option<Self> {
        static PART: LazyLock<Regex> = LazyLock::new(|| {
            let clock = r"(?<hours>[0-9]+):(?<minutes>[0-5]?[0-9])(?::(?<seconds>[0-5]?[0-9](?:\.[0-9]+)?))?";
            let amount = r"(?<amount>[0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*(?<unit>[a-z]+|$)";
            Regex::new(&format!(r"^(?<sign>[-+]?)\s*(?:{clock}|{amount})[\s,]*")).expect("the pattern is valid")
        });
        let text = text.trim().to_ascii_lowercase();
        let (mut rest, is_ago) = text.strip_suffix(" ago").map_or((&*text, false), |rest| (rest, true));
        let mut total = None::<Self>;
        while !rest.is_empty() {
            let found = PART.captures(rest)?;
            let unit = found.name("unit").map(|unit| unit.as_str()).filter(|unit| !unit.is_empty()).unwrap_or("s");
            for (group, unit) in [("hours", "h"), ("minutes", "m"), ("seconds", "s"), ("amount", unit)] {
                let Some(digits) = found.name(group) else { continue };
                let amount = super::cast::parse_numeric(&format!("{}{}", &found["sign"], digits.as_str())).ok()?;
                total = Some(total.unwrap_or_default().plus(Unit::named(unit)?.times(&amount).ok()?).ok()?);
            }
            rest = &rest[found[0].len()..];
        }
        if is_ago { total?.negated().ok() } else { total }
    }

    /// The length by which intervals are compared, in nanoseconds. A month counts as 30 days.
    pub fn span(self) -> i128 {
        (i128::from(self.months) * DAYS_IN_A_MONTH + i128::from(self.days)) * DAY + self.nanos
    }

    pub fn plus(self, other: Self) -> SqlResult<Self> {
        let sum = |one: i32, other: i32| i128::from(one) + i128::from(other);
        Self::new(sum(self.months, other.months), sum(self.days, other.days), self.nanos + other.nanos)
    }

    pub fn negated(self) -> SqlResult<Self> {
        Self::new(-i128::from(self.months), -i128::from(self.days), -self.nanos)
    }

    /// Multiplies or divides each field by `scale`. Fractions move down to the next field, to the microsecond.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> SqlResult<Self> {
        const SECONDS_IN_A_DAY: f64 = 86_400.0;
        let to_millionths = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let month_days = to_millionths(months.fract() * DAYS_IN_A_MONTH as f64);
        let seconds = to_millionths((days.fract() + month_days - month_days.trunc()) * SECONDS_IN_A_DAY);
        let carried_days = (seconds / SECONDS_IN_A_DAY).trunc();
        let micros = scale(self.nanos as f64 / 1e3) + (seconds - carried_days * SECONDS_IN_A_DAY) * 1e6;
        if !micros.is_finite() {
            return Err(SqlError::Overflow);
        }
        let whole_days = days.trunc() + month_days.trunc() + carried_days;
        Self::new(months as i128, whole_days as i128, (micros.round_ties_even() as i128).saturating_mul(MICROSECOND))
    }
}

/// Formats the interval as PostgreSQL does: `1 year 2 mons -3 days +04:05:06`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")];
        let (mut gap, mut follows_negative) = ("", false);
        for (amount, unit) in fields.into_iter().filter(|(amount, _)| *amount != 0) {
            let sign = if follows_negative && amount > 0 { "+" } else { "" };
            write!(f, "{gap}{sign}{amount} {unit}{}", if amount == 1 { "" } else { "s" })?;
            (gap, follows_negative) = (" ", amount < 0);
        }
        if self.nanos == 0 && !gap.is_empty() {
            return Ok(());
        }
        let sign = match self.nanos {
            ..0 => "-",
            _ if follows_negative => "+",
            _ => "",
        };
        write!(f, "{gap}{sign}{}", format_time(self.nanos.abs()))
    }
}
