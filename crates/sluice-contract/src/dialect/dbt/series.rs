//! The tests of `dbt_utils` and `dbt_expectations` that look at rows in order or over time.

use super::test::{Test, Translation};
use crate::dialect::shared::arguments::{Translated, required, unsupported};
use crate::model::values::iso8601;

/// A unit of time, as dbt's `datepart` arguments name it.
#[derive(Clone, Copy)]
struct DatePart(&'static str);

impl DatePart {
    const NAMES: [&str; 8] = ["second", "minute", "hour", "day", "week", "month", "quarter", "year"];

    fn read(test: &Test, key: &'static str) -> Translated<Option<Self>> {
        let Some(written) = test.arguments.optional_text(key)? else { return Ok(None) };
        match Self::NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(written.trim_end_matches(['s', 'S']))) {
            Some(name) => Ok(Some(Self(name))),
            None => unsupported(format!("`{key}` must be one of {}", Self::NAMES.join(", "))),
        }
    }

    fn interval(self, count: u64) -> String {
        match self.0 {
            "quarter" => format!("INTERVAL '{} month'", count.saturating_mul(3)),
            unit => format!("INTERVAL '{count} {unit}'"),
        }
    }

    /// Returns SQL for the number of the period that `time` is in. Periods that follow each other differ by one.
    fn index(self, time: &str) -> String {
        let field = |name: &str| format!("EXTRACT({name} FROM CAST({time} AS TIMESTAMP))");
        // That day was a Monday, with which a week starts.
        let day = format!("(CAST({time} AS DATE) - DATE '1970-01-05')");
        let hour = || format!("({day} * 24 + {})", field("hour"));
        let minute = || format!("({} * 60 + {})", hour(), field("minute"));
        match self.0 {
            "second" => format!("({} * 60 + floor({}))", minute(), field("second")),
            "minute" => minute(),
            "hour" => hour(),
            "day" => day,
            "week" => format!("floor({day} / 7)"),
            "month" => format!("({} * 12 + {})", field("year"), field("month")),
            "quarter" => format!("({} * 4 + {})", field("year"), field("quarter")),
            _ => field("year"),
        }
    }
}

/// Returns the start of the time that a freshness test allows.
fn oldest_allowed(test: &Test) -> Translated<String> {
    let unit = required("datepart", DatePart::read(test, "datepart")?)?;
    Ok(format!("now() - {}", unit.interval(required("interval", test.arguments.count("interval")?)?)))
}

fn window(partition: &[String], order: &str) -> String {
    let partition =
        if partition.is_empty() { String::new() } else { format!("PARTITION BY {} ", partition.join(", ")) };
    format!("OVER ({partition}ORDER BY {order})")
}

/// A column without any time is not recent.
pub fn recency(test: &Test) -> Translated<Translation> {
    let (newest, oldest) = (format!("max({})", test.expression("field")?), oldest_allowed(test)?);
    let is_recent = match test.arguments.flag("ignore_time_component", false)? {
        true => format!("CAST({newest} AS DATE) >= CAST({oldest} AS DATE)"),
        false => format!("{newest} >= {oldest}"),
    };
    Translation::of_condition(&format!("coalesce({is_recent}, FALSE)"), &test.groups("group_by_columns")?)
}

/// Times in the future are left out.
pub fn recent_data(test: &Test, time: &str, groups: &[String]) -> Translated<Translation> {
    let condition = format!("coalesce(max({time}) >= {}, FALSE)", oldest_allowed(test)?);
    Ok(Translation { filter: Some(format!("{time} <= now()")), ..Translation::of_condition(&condition, groups)? })
}

pub fn sequential_values(test: &Test) -> Translated<Translation> {
    let (column, groups) = (test.subject_sql()?, test.groups("group_by_columns")?);
    let step = match DatePart::read(test, "datepart")? {
        Some(unit) => unit.interval(test.arguments.count("interval")?.unwrap_or(1)),
        None => test.arguments.optional_number("interval")?.unwrap_or(1.into()).to_plain_string(),
    };
    Translation::of_condition(&format!("{column} = lag({column}) {} + {step}", window(&groups, &column)), &[])
}

pub fn mutually_exclusive_ranges(test: &Test) -> Translated<Translation> {
    let (arguments, low, high) =
        (&test.arguments, test.expression("lower_bound_column")?, test.expression("upper_bound_column")?);
    let before_next = arguments.choice("gaps", &[("allowed", "<="), ("not_allowed", "="), ("required", "<")])?;
    let before_own = if arguments.flag("zero_length_range_allowed", false)? { "<=" } else { "<" };
    let partition: Vec<_> = arguments.optional_text("partition_by")?.into_iter().map(str::to_owned).collect();
    let next_low = format!("lead({low}) {}", window(&partition, &format!("{low}, {high}")));
    let is_last = format!("rank() {} = 1", window(&partition, &format!("{low} DESC, {high} DESC")));
    Translation::of_condition(
        &format!("coalesce({low} {before_own} {high}, FALSE) AND coalesce({high} {before_next} {next_low}, {is_last})"),
        &[],
    )
}

/// Each value is compared with that of the row before it, and passes if either is null.
pub fn monotonic(test: &Test, is_increasing: bool) -> Translated<Translation> {
    let (arguments, column) = (&test.arguments, test.subject_sql()?);
    let order = if arguments.get("sort_column").is_some() { test.expression("sort_column")? } else { column.clone() };
    let previous = format!("lag({column}) {}", window(&test.groups("group_by")?, &order));
    let (high, low) = if is_increasing { (&column, &previous) } else { (&previous, &column) };
    let mut condition = format!("{high} {} {low}", if arguments.flag("strictly", true)? { ">" } else { ">=" });
    if let Some(step) = arguments.optional_number("step")?.filter(|step| *step != 0) {
        condition += &format!(" AND {high} - {low} = {}", step.to_plain_string());
    }
    Translation::of_condition(&condition, &[])
}

/// Counts the periods without a row, from the start up to, and without, the period of the end.
pub fn data_in_every_period(test: &Test) -> Translated<Translation> {
    let (time, unit) = (test.expression("date_col")?, DatePart::read(test, "date_part")?.unwrap_or(DatePart("day")));
    let step = test.arguments.count("interval")?.unwrap_or(1).max(1);
    let limit = |key: &'static str, aggregate: &str| match test.arguments.optional_text(key)? {
        Some(moment) if iso8601::stamp(moment.as_bytes()).is_ok() => Ok(format!("TIMESTAMP '{moment}'")),
        Some(_) => unsupported(format!("`{key}` must be a date, with or without a time")),
        None => Ok(format!("CAST({aggregate}(min(CAST({time} AS DATE))) OVER () AS TIMESTAMP)")),
    };
    let (start, end) = (limit("test_start_date", "min")?, limit("test_end_date", "max")?);
    let (own, first, last) = (unit.index(&time), unit.index("span_start"), unit.index("span_end"));
    let before_first = unit.index("(span_start - INTERVAL '1 microsecond')");
    // dbt steps on from the start itself, so it finds no period at all unless one begins there.
    let sql = format!(
        "WITH periods AS (
             SELECT {own} AS own_period, {start} AS span_start, {end} AS span_end
             FROM batch
             GROUP BY 1
         ), steps AS (
             SELECT floor((own_period - {first}) / {step}) AS own_step,
                    ceil(({last} - {first}) / {step}) AS step_count,
                    {before_first} <> {first} AS is_aligned
             FROM periods
         )
         SELECT max(step_count) - count(DISTINCT own_step) FILTER (WHERE is_aligned AND own_step >= 0 AND own_step < step_count)
         FROM steps"
    );
    Translation::of_query(&sql, format!("{time} has a row in every {step} {}", unit.0))
}

/// Compares each recent period's total with the mean and the spread of the periods before it.
pub fn moving_deviations(test: &Test) -> Translated<Translation> {
    let (arguments, column, groups) = (&test.arguments, test.subject_sql()?, test.groups("group_by")?);
    let unit = DatePart::read(test, "period")?.unwrap_or(DatePart("day"));
    let [lookback, trend, tested] = [("lookback_periods", 1), ("trend_periods", 7), ("test_periods", 14)]
        .map(|(key, default)| arguments.count(key).map(|count| count.unwrap_or(default)));
    let (lookback, trend, tested) = (lookback?, trend?, tested?);
    let sigma = arguments.optional_number("sigma_threshold")?.unwrap_or(3.into());
    let end = |key| arguments.optional_number(key).map(|end| end.filter(|end| *end != 0));
    let (lower, upper) =
        (end("sigma_threshold_lower")?.unwrap_or(-&sigma), end("sigma_threshold_upper")?.unwrap_or(sigma));
    let [lower, upper] = [lower, upper].map(|end| end.to_plain_string());

    let keys: Vec<_> = (0..groups.len()).map(|index| format!("group_{index}")).collect();
    let named_groups: String = groups.iter().zip(&keys).map(|(group, key)| format!(", {group} AS {key}")).collect();
    let other_groups: String = groups.iter().map(|group| format!(", {group}")).collect();
    let takes_logs = arguments.flag("take_logs", true)?;
    let level = |total: &str| match takes_logs {
        true => format!("coalesce(ln(nullif({total}, 0)), 0)"),
        false => format!("coalesce({total}, 0)"),
    };
    let mut measured = level("period_total");
    if arguments.flag("take_diffs", true)? {
        measured += &format!(" - {}", level(&format!("lag(period_total, {lookback}) {}", window(&keys, "own_period"))));
    }
    let before = window(&keys, &format!("own_period ROWS BETWEEN {trend} PRECEDING AND 1 PRECEDING"));
    let (own, current) = (unit.index(&test.expression("date_column_name")?), unit.index("now()"));
    let sql = format!(
        "WITH totals AS (
             SELECT {own} AS own_period, CAST(sum({column}) AS DOUBLE PRECISION) AS period_total{named_groups}
             FROM batch
             GROUP BY 1{other_groups}
         ), measures AS (
             SELECT *, {measured} AS measured FROM totals
         ), scores AS (
             SELECT own_period, (measured - avg(measured) {before}) / nullif(stddev(measured) {before}, 0) AS sigma
             FROM measures
         )
         SELECT count(*)
         FROM scores
         WHERE {current} - own_period BETWEEN 1 AND {tested} AND sigma NOT BETWEEN {lower} AND {upper}"
    );
    let wording =
        format!("the sum of {column} in each {} is {lower} to {upper} moving deviations from its trend", unit.0);
    Translation::of_query(&sql, wording)
}
