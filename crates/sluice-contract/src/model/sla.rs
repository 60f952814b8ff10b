//! When a feed's batches are due, and how many rows they should contain.

use chrono::format::{ParseErrorKind, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, TimeZone, Utc};

use super::calendar::Calendar;
use super::document::field::{Field, all};
use super::label_problem;
use super::values::duration;

#[derive(Debug, Clone)]
pub struct Sla {
    pub calendar: Calendar,
    /// The times of day at which a batch is due, in the calendar's time zone and in ascending order.
    due: Vec<NaiveTime>,
    every: Frequency,
    grace: TimeDelta,
    pub min_rows: u64,
    /// A strftime pattern for the partition that is due.
    partition: Option<String>,
    /// How many business days the partition's date lies before the due date.
    lag: usize,
    pub written: serde_json::Value,
}

#[derive(Debug, Clone, Copy)]
enum Frequency {
    BusinessDay,
    MonthEnd,
    QuarterEnd,
}

/// The period in which one due batch may arrive.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Window {
    /// The previous window's deadline, if that window expected the same partition. Otherwise it is `None`, and the
    /// partition alone decides which batches count.
    pub opens: Option<DateTime<Utc>>,
    pub due: DateTime<Utc>,
    pub deadline: DateTime<Utc>,
    pub partition: Option<String>,
}

impl Window {
    /// Whether a batch for `partition` counts for this window. A prefix is enough: `2026-03-31/eu` counts for
    /// `2026-03-31`.
    pub fn takes(&self, partition: &str) -> bool {
        self.partition.as_ref().is_none_or(|own| is_within(partition, own))
    }
}

pub(crate) fn is_within(partition: &str, prefix: &str) -> bool {
    partition.strip_prefix(prefix).is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
}

impl Sla {
    /// The keys of an SLA, in addition to [`Calendar::KEYS`].
    pub const KEYS: [&str; 6] = ["due", "every", "grace", "min_rows", "partition", "lag"];
    const MAX_DAYS: i64 = 366;

    pub fn read(field: &Field) -> Option<Self> {
        let keys = field.mapping()?;
        keys.refuse_unknown("key", &[&Self::KEYS[..], &Calendar::KEYS].concat());
        let time = |item: &Field| {
            let by = |pattern| NaiveTime::parse_from_str(item.node.spelling(), pattern).ok();
            by("%H:%M").or(by("%H:%M:%S")).or_else(|| item.refuse(item.expected("a time of day such as \"18:00\"")))
        };
        let grace = |field: Field| {
            let length = duration::parse(field.node.spelling()).filter(|length| length.num_days() <= Self::MAX_DAYS);
            length.or_else(|| field.refuse(field.expected("a length of time of up to a year, such as `30 minutes`")))
        };
        let pattern = |field: Field| {
            let pattern = field.text()?;
            let fits =
                format_partition(pattern, &Default::default()).is_some_and(|example| label_problem(&example).is_none());
            fits.then(|| pattern.to_owned()).or_else(|| field.refuse(field.expected("a pattern such as \"%Y-%m-%d\"")))
        };
        let lag = |field: Field| match field.count()? {
            _ if keys.get("partition").is_none() => field.refuse(field.key_error("`lag` requires `partition`")),
            days if days <= Self::MAX_DAYS as u64 => Some(days as usize),
            _ => field.refuse(field.expected("at most 366")),
        };
        let frequencies = [
            ("business_day", Frequency::BusinessDay),
            ("month_end", Frequency::MonthEnd),
            ("quarter_end", Frequency::QuarterEnd),
        ];
        let mut due = keys.get("due").and_then(|field| all(field.one_or_many().iter().map(time))).unwrap_or_default();
        due.sort();
        due.dedup();
        if keys.get("due").is_none() {
            field.report(field.key_warning("without `due`, no batch is ever late").suggest("add `due: \"18:00\"`"));
        }
        // YAML 1.1 reads an unquoted 18:00 as the number 1080, so `due` is replaced with the parsed times.
        let mut written = field.node.to_json();
        keys.get("due").iter().for_each(|_| written["due"] = due.iter().map(NaiveTime::to_string).collect());
        Some(Self {
            calendar: Calendar::read(&keys),
            due,
            every: keys.get("every").and_then(|field| field.choice(&frequencies)).unwrap_or(Frequency::BusinessDay),
            grace: keys.get("grace").and_then(grace).unwrap_or_default(),
            min_rows: keys.get("min_rows").and_then(|field| field.count()).unwrap_or(0),
            partition: keys.get("partition").and_then(pattern),
            lag: keys.get("lag").and_then(lag).unwrap_or(0),
            written,
        })
    }

    /// Whether the SLA has due times. Without any, it only defines a calendar.
    pub fn is_scheduled(&self) -> bool {
        !self.due.is_empty()
    }

    /// Returns the date that a partition's name has by the pattern, which for a month or a week is its first day. The
    /// error says that the name does not fit the pattern.
    pub fn partition_date(&self, partition: &str) -> Result<Option<NaiveDate>, String> {
        let Some(pattern) = &self.partition else { return Ok(None) };
        let misfit = || format!("does not fit the pattern {pattern:?} of the contract's `sla.partition`");
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, partition, StrftimeItems::new(pattern)).map_err(|_| misfit())?;
        let with = |fill: fn(&mut Parsed) -> chrono::ParseResult<()>| {
            let mut filled = parsed.clone();
            fill(&mut filled).ok().and_then(|()| filled.to_naive_date().ok())
        };
        let date = match parsed.to_naive_date() {
            Err(error) if error.kind() == ParseErrorKind::NotEnough => {
                with(|month| month.set_day(1)).or_else(|| with(|week| week.set_weekday(chrono::Weekday::Mon)))
            }
            date => Some(date.map_err(|_| misfit())?),
        };
        // The parser also takes `2026-3-1`, which no window would.
        let hour = parsed.hour_div_12().unwrap_or(0) * 12 + parsed.hour_mod_12().unwrap_or(0);
        let moment =
            date.and_then(|date| date.and_hms_opt(hour, parsed.minute().unwrap_or(0), parsed.second().unwrap_or(0)));
        let canonical = moment.and_then(|moment| format_partition(pattern, &moment));
        let prefix = canonical.as_deref().unwrap_or(&partition[..partition.len() - rest.len()]);
        if is_within(partition, prefix) { Ok(date) } else { Err(misfit()) }
    }

    /// Returns the last deadline for a partition of this `date`, if it has any.
    pub fn deadline_of(&self, partition: &str, date: NaiveDate) -> Option<DateTime<Utc>> {
        // A lag counts business days, of which a week may have only one.
        let days = if self.partition.is_some() { 7 * self.lag + 100 } else { 1 };
        let due_times = date.iter_days().take(days).flat_map(|day| self.due_times_on(day));
        let own = due_times.filter(|(_, due)| due.as_ref().is_none_or(|due| is_within(partition, due)));
        own.map(|(due, _)| due + self.grace).max()
    }

    /// Each moment at which a batch is due on `day`, with its partition.
    fn due_times_on(&self, day: NaiveDate) -> Vec<(DateTime<Utc>, Option<String>)> {
        let is_due = self.calendar.is_business_day(day)
            && match self.every {
                Frequency::BusinessDay => true,
                Frequency::MonthEnd => self.calendar.is_month_end(day),
                Frequency::QuarterEnd => self.calendar.is_quarter_end(day),
            };
        let due = |time: &NaiveTime| {
            // When daylight saving makes a local time ambiguous or skips it, the producer gets the later instant.
            let instant = |hours| {
                self.calendar.zone.from_local_datetime(&(day.and_time(*time) + TimeDelta::hours(hours))).latest()
            };
            let data_time = self.calendar.business_days_before(day, self.lag).and_time(*time);
            Some((
                instant(0).or(instant(1))?.to_utc(),
                self.partition.as_ref().and_then(|pattern| format_partition(pattern, &data_time)),
            ))
        };
        self.due.iter().filter(|_| is_due).filter_map(due).collect()
    }

    /// The windows that were due after `after` and whose grace period had ended by `until`, oldest first.
    pub fn windows(&self, after: DateTime<Utc>, until: DateTime<Utc>) -> impl Iterator<Item = Window> {
        let (first, last) = (self.calendar.day_at(after), self.calendar.day_at(until));
        let earlier = std::iter::successors(first.pred_opt(), NaiveDate::pred_opt).take(Self::MAX_DAYS as usize);
        let mut previous = earlier.filter_map(|day| self.due_times_on(day).pop()).next();
        let due_times = first.iter_days().take_while(move |day| *day <= last).flat_map(|day| self.due_times_on(day));
        let windows = due_times.map(move |(due, partition)| {
            let before = previous.replace((due, partition.clone()));
            let opens = before.filter(|(_, other)| *other == partition).map(|(due, _)| due + self.grace);
            Window { opens, due, deadline: due + self.grace, partition }
        });
        windows.filter(move |window| window.due > after && window.deadline <= until)
    }
}

fn format_partition(pattern: &str, moment: &chrono::NaiveDateTime) -> Option<String> {
    let mut text = String::new();
    moment.format(pattern).write_to(&mut text).ok().map(|()| text)
}
