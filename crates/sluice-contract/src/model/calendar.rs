//! Business days, and the ends of months and quarters.

use std::collections::BTreeSet;

use chrono::{DateTime, Datelike, NaiveDate, TimeDelta, TimeZone, Utc, Weekday, WeekdaySet};

use super::Tz;
use super::catalogue::time_zone;
use super::document::field::{Field, Mapping, all};

#[derive(Debug, Clone)]
pub struct Calendar {
    pub zone: Tz,
    business_days: WeekdaySet,
    holidays: BTreeSet<NaiveDate>,
}

impl Default for Calendar {
    fn default() -> Self {
        let business_days = WeekdaySet::ALL.difference(WeekdaySet::from_array([Weekday::Sat, Weekday::Sun]));
        Self { zone: Tz::UTC, business_days, holidays: BTreeSet::new() }
    }
}

impl Calendar {
    pub const KEYS: [&str; 3] = ["timezone", "business_days", "holidays"];

    pub fn read(keys: &Mapping) -> Self {
        let weekdays = |field: Field| {
            let day = |item: &Field| {
                item.node.spelling().parse().ok().or_else(|| item.refuse(item.expected("days such as mon")))
            };
            let days: WeekdaySet = all::<Weekday>(field.one_or_many().iter().map(day))?.into_iter().collect();
            if days.is_empty() { field.refuse(field.error("`business_days` is empty")) } else { Some(days) }
        };
        let holiday = |item: &Field| read_date(item.node.spelling(), item);
        Self {
            zone: keys.get("timezone").and_then(|field| time_zone(&field)).unwrap_or(Tz::UTC),
            business_days: keys.get("business_days").and_then(weekdays).unwrap_or(Self::default().business_days),
            holidays: keys
                .get("holidays")
                .iter()
                .flat_map(Field::one_or_many)
                .filter_map(|item| holiday(&item))
                .collect(),
        }
    }

    pub fn is_business_day(&self, day: NaiveDate) -> bool {
        self.business_days.contains(day.weekday()) && !self.holidays.contains(&day)
    }

    /// Whether `day` is the last business day of its month, or a later day of that month.
    pub fn is_month_end(&self, day: NaiveDate) -> bool {
        !day.iter_days()
            .skip(1)
            .take_while(|later| later.month() == day.month())
            .any(|later| self.is_business_day(later))
    }

    pub fn is_quarter_end(&self, day: NaiveDate) -> bool {
        day.month().is_multiple_of(3) && self.is_month_end(day)
    }

    pub fn business_days_before(&self, day: NaiveDate, count: usize) -> NaiveDate {
        let earlier = std::iter::successors(day.pred_opt(), NaiveDate::pred_opt);
        earlier.filter(|earlier| self.is_business_day(*earlier)).take(count).last().unwrap_or(day)
    }

    pub fn day_at(&self, moment: DateTime<Utc>) -> NaiveDate {
        moment.with_timezone(&self.zone).date_naive()
    }

    /// The day that a batch belongs to: the date in its partition name, or else the day of `moment`.
    pub fn day_of(&self, partition: Option<&str>, moment: DateTime<Utc>) -> NaiveDate {
        partition.and_then(Self::date_in).unwrap_or_else(|| self.day_at(moment))
    }

    /// Returns the last moment of `day`.
    pub fn end_of(&self, day: NaiveDate) -> Option<DateTime<Utc>> {
        // Where daylight saving skips midnight, the next day starts an hour later.
        let next = |hour| self.zone.from_local_datetime(&day.succ_opt()?.and_hms_opt(hour, 0, 0)?).earliest();
        Some(next(0).or(next(1))?.to_utc() - TimeDelta::microseconds(1))
    }

    /// Finds the date in a partition name such as `2026-03-31` or `dt=20260331/eu`.
    pub fn date_in(partition: &str) -> Option<NaiveDate> {
        find_date(partition).map(|(date, _)| date)
    }

    /// Returns what a partition's name has beside its date, or `None` if it has no date.
    pub fn without_date(partition: &str) -> Option<String> {
        find_date(partition).map(|(_, written)| partition.replacen(written, "", 1))
    }

    /// Returns a partition's name with another date, which is written in the same way.
    pub fn with_date(partition: &str, date: NaiveDate) -> Option<String> {
        let (_, written) = find_date(partition)?;
        let pattern = if written.contains('-') { "%Y-%m-%d" } else { "%Y%m%d" };
        Some(partition.replacen(written, &date.format(pattern).to_string(), 1))
    }
}

fn find_date(partition: &str) -> Option<(NaiveDate, &str)> {
    let runs = partition.split(|character: char| !character.is_ascii_digit() && character != '-');
    runs.map(|run| run.trim_start_matches('-')).find_map(|digits| {
        let by = |length, pattern| {
            let written = digits.get(..length)?;
            Some((NaiveDate::parse_from_str(written, pattern).ok()?, written))
        };
        by(10, "%Y-%m-%d").or_else(|| by(8, "%Y%m%d")).filter(|(date, _)| (1900..3000).contains(&date.year()))
    })
}

pub fn read_date(text: &str, field: &Field) -> Option<NaiveDate> {
    text.parse()
        .ok()
        .or_else(|| field.refuse(field.error(format!("`{text}` is not a date")).suggest("write 2026-03-31")))
}
