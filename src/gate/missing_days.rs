//! Works out the days for which a feed should have had a partition, and has none.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike, Days, NaiveDate, Utc, WeekdaySet};
use sluice_contract::model::Dataset;
use sluice_contract::model::calendar::Calendar;
use sluice_contract::model::sla::Sla;

/// How far back missing days are listed, so that one mistyped year does not add centuries of them.
const MAX_SPAN: Days = Days::new(3660);
/// A feed without an SLA shows its weekdays within this many days.
const DAYS_TO_LEARN_WEEKDAYS: i64 = 14;

/// What is known of a feed's days.
pub struct FeedDays<'f> {
    pub dataset: &'f Dataset,
    /// The names of its partitions, by the date that they have.
    pub delivered: BTreeMap<NaiveDate, Vec<&'f str>>,
    /// When its major version went live.
    pub went_live: Option<DateTime<Utc>>,
    pub now: DateTime<Utc>,
}

impl FeedDays<'_> {
    /// Returns the date and name of each missing partition. By default they start at the first delivered day. They end
    /// at the last deadline that has passed, or without a schedule at the last delivered day.
    pub fn missing(&self, from: Option<NaiveDate>, to: Option<NaiveDate>) -> BTreeSet<(NaiveDate, String)> {
        let today = self.dataset.calendar().day_at(self.now);
        let first = from.or(self.delivered.keys().next().copied());
        let missing = match self.dataset.sla.as_ref().filter(|sla| sla.is_scheduled()) {
            Some(sla) => self.missing_by_schedule(sla, first),
            None => {
                let last = to.or(self.delivered.keys().next_back().copied()).map(|last| last.min(today));
                let earliest = last.and_then(|last| last.checked_sub_days(MAX_SPAN));
                first.max(earliest).zip(last).map(|(first, last)| self.gaps(first, last)).unwrap_or_default()
            }
        };
        missing.into_iter().filter(|(day, _)| first.is_none_or(|first| *day >= first)).collect()
    }

    fn missing_by_schedule(&self, sla: &Sla, first: Option<NaiveDate>) -> Vec<(NaiveDate, String)> {
        let day_before = first.and_then(|first| sla.calendar.end_of(first.pred_opt()?));
        let Some(after) = day_before.or(self.went_live) else { return Vec::new() };
        let template = self.name_template();
        let missing = sla.windows(after.max(self.now - MAX_SPAN), self.now).filter_map(|window| {
            let (day, name) = match &window.partition {
                Some(name) => (self.dataset.partition_date(name).ok()??, name.clone()),
                None => {
                    let day = sla.calendar.day_at(window.due);
                    (day, Calendar::with_date(template.as_deref()?, day)?)
                }
            };
            let is_delivered = self.delivered.get(&day).is_some_and(|names| names.iter().any(|it| window.takes(it)));
            (!is_delivered).then_some((day, name))
        });
        missing.collect()
    }

    fn gaps(&self, first: NaiveDate, last: NaiveDate) -> Vec<(NaiveDate, String)> {
        let (Some(template), weekdays) = (self.name_template(), self.usual_weekdays()) else { return Vec::new() };
        let is_expected = |day: &NaiveDate| match &self.dataset.sla {
            Some(sla) => sla.calendar.is_business_day(*day) && !weekdays.is_empty(),
            None => weekdays.contains(day.weekday()),
        };
        let days = first.iter_days().take_while(|day| *day <= last).filter(is_expected);
        let gaps = days.filter(|day| !self.delivered.contains_key(day));
        gaps.filter_map(|day| Some((day, Calendar::with_date(&template, day)?))).collect()
    }

    /// Returns the weekdays on which the feed has partitions, or none if those are mostly over a week apart.
    fn usual_weekdays(&self) -> WeekdaySet {
        let days: Vec<_> = self.delivered.keys().collect();
        let mut steps: Vec<_> = days.windows(2).map(|pair| (*pair[1] - *pair[0]).num_days()).collect();
        steps.sort_unstable();
        match steps.get(steps.len().saturating_sub(1) / 2) {
            Some(8..) => WeekdaySet::EMPTY,
            _ if steps.iter().sum::<i64>() < DAYS_TO_LEARN_WEEKDAYS => WeekdaySet::ALL,
            _ => days.iter().map(|day| day.weekday()).collect(),
        }
    }

    /// Returns a name in which to replace the date. It is a bare date if the names differ in more than their dates.
    fn name_template(&self) -> Option<String> {
        let (day, names) = self.delivered.last_key_value()?;
        let rest = Calendar::without_date(names[0])?;
        let are_alike = self.delivered.values().flatten().all(|it| Calendar::without_date(it).as_ref() == Some(&rest));
        Some(if are_alike { names[0].to_owned() } else { day.to_string() })
    }
}
