//! Checks of one aggregate over all rows, such as a row count, a statistic or freshness.

use bigdecimal::BigDecimal;
use chrono::{DateTime, TimeDelta, Utc};
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::values::duration;
use sluice_contract::model::values::iso8601::Stamp;
use sluice_contract::model::{
    Aggregate, ColumnType, Comparison, Figure, Statistic, TimeUnit, Tolerance, Tz, Zone, nearest_f64,
};
use sluice_contract::report::Outcome;

use super::accumulator::{Accumulator, NO_VALUE, Tracked};
use crate::input::ticks_of;
use crate::values::constant::{tick_nanos, wall_clock_nanos};
use crate::values::frame::Frame;

pub struct AggregateKernel<'a> {
    rule: &'a Aggregate,
    column: Option<usize>,
    kind: ColumnType,
    /// The time against which freshness is measured, in nanoseconds on the same clock as the column's values.
    now: i128,
    /// For a trailer rule, the count or sum that the trailer states.
    stated: BigDecimal,
}

impl<'a> AggregateKernel<'a> {
    pub fn bind(
        rule: &'a Aggregate,
        column: Option<(usize, ColumnType)>,
        trailer: &[(Figure, BigDecimal)],
        as_of: DateTime<Utc>,
    ) -> Result<Self, String> {
        let (column, kind) = column.map_or((None, ColumnType::Null), |(index, kind)| (Some(index), kind));
        let now = match rule {
            Aggregate::Freshness { reference, zone, .. } => reference_nanos(*reference, *zone, &kind, as_of)?,
            _ => 0,
        };
        let stated = trailer.iter().find(|(figure, _)| matches!(rule, Aggregate::Trailer(own) if own == figure));
        Ok(Self { rule, column, kind, now, stated: stated.map(|(_, stated)| stated.clone()).unwrap_or_default() })
    }

    pub fn needs_one_value_per_row(&self) -> bool {
        matches!(self.rule, Aggregate::NullShare { .. })
    }

    pub fn accumulate(&self, frame: &Frame, rows: &Bitmap) -> PolarsResult<Accumulator> {
        let Some(column) = self.column else { return Ok(Accumulator::default()) };
        let tracked = match self.rule {
            Aggregate::RowCount { .. } | Aggregate::NullShare { .. } => Tracked::Count,
            Aggregate::Trailer(_) => Tracked::DecimalSum,
            Aggregate::Statistic { statistic: Statistic::StandardDeviation, .. } => Tracked::SumAndSquares,
            Aggregate::Statistic { .. } => Tracked::Sum,
            Aggregate::Freshness { .. } => Tracked::Extremes,
        };
        Accumulator::of_chunk(frame, column, &self.kind, rows, tracked)
    }

    /// Checks the aggregate against the rule. A number that is computed from a sensitive column's values is not
    /// reported.
    pub fn outcome(&self, total: &Accumulator, rows: u64, is_sensitive: bool) -> Outcome {
        let masked = |figure: String| if is_sensitive { "beyond the bound".to_owned() } else { figure };
        Outcome::of_table(match self.rule {
            Aggregate::RowCount { count, tolerance, inverse } => {
                (tolerance.counts_around(*count).contains(&rows) == *inverse).then(|| format!("there are {rows} rows"))
            }
            Aggregate::NullShare { .. } if rows == 0 => return Outcome::Counted { units: 0, failed: 0, reason: None },
            Aggregate::NullShare { share, tolerance, .. } => {
                let (nulls, target) = (rows - total.count, (rows as f64 * share).round_ties_even() as u64);
                (!tolerance.counts_around(target).contains(&nulls))
                    .then(|| format!("{nulls} of {rows} values are null; expected {target}"))
            }
            Aggregate::Statistic { statistic, comparison, value, tolerance, .. } => {
                match total.statistic(*statistic, &self.kind) {
                    Err(problem) => Some(problem.to_owned()),
                    Ok(figure) if self.is_within(&figure, *comparison, value, tolerance) => None,
                    Ok(figure) => Some(format!("the {statistic} is {}", masked(self.format_figure(&figure)))),
                }
            }
            Aggregate::Trailer(Figure::Count { .. }) => {
                (self.stated != rows).then(|| format!("there are {rows} rows, and the trailer states {}", self.stated))
            }
            Aggregate::Trailer(Figure::Sum(_)) => match total.statistic(Statistic::Sum, &self.kind) {
                Err(problem) => Some(problem.to_owned()),
                Ok(sum) if sum == self.stated => None,
                Ok(_) if is_sensitive => Some("the sum is not the one that the trailer states".to_owned()),
                Ok(sum) => {
                    let [sum, stated] = [&sum, &self.stated].map(|figure| figure.normalized().to_plain_string());
                    Some(format!("the sum is {sum}, and the trailer states {stated}"))
                }
            },
            Aggregate::Freshness { max_age, .. } => match total.extremes.map(|(_, newest)| self.age_nanos(newest)) {
                None => Some(NO_VALUE.to_owned()),
                Some(age) if age <= i128::from(max_age.num_microseconds().unwrap_or(i64::MAX)) * 1000 => None,
                Some(age) => {
                    let age = TimeDelta::microseconds(i64::try_from(age / 1000).unwrap_or(i64::MAX));
                    Some(format!("the age of the newest value is {}", masked(duration::in_words(age))))
                }
            },
        })
    }

    fn age_nanos(&self, newest: i128) -> i128 {
        self.now - newest * i128::from(tick_nanos(&self.kind).unwrap_or(1))
    }

    /// Decimals compare exactly, and so do sums of integers. Everything else compares as floats, as in Pointblank.
    fn is_within(
        &self,
        figure: &BigDecimal,
        comparison: Comparison,
        value: &BigDecimal,
        tolerance: &Tolerance,
    ) -> bool {
        let is_exact = matches!(self.kind, ColumnType::Decimal { .. })
            || !matches!(self.kind, ColumnType::Float { .. }) && figure.is_integer();
        let order = |bound: &BigDecimal| {
            if is_exact {
                figure.cmp(bound)
            } else {
                (nearest_f64(figure) + 0.0).total_cmp(&(nearest_f64(bound) + 0.0))
            }
        };
        let (low, high) = tolerance.numbers_around(value);
        match comparison {
            Comparison::Greater | Comparison::AtLeast => comparison.holds(order(&low)),
            Comparison::Less | Comparison::AtMost => comparison.holds(order(&high)),
            Comparison::Equal | Comparison::NotEqual => {
                (order(&low).is_ge() && order(&high).is_le()) == (comparison == Comparison::Equal)
            }
        }
    }

    fn format_figure(&self, figure: &BigDecimal) -> String {
        let exact = figure.normalized();
        let is_short = exact.digits() <= 40 && !matches!(self.kind, ColumnType::Float { .. });
        if is_short { exact.to_plain_string() } else { nearest_f64(figure).to_string() }
    }
}

/// Returns the reference time for freshness. A column without a zone of its own holds local times in `zone`, so the
/// reference is converted to that local time too.
fn reference_nanos(
    reference: Option<Stamp>,
    zone: Option<Tz>,
    kind: &ColumnType,
    as_of: DateTime<Utc>,
) -> Result<i128, String> {
    let own_zone = match kind {
        ColumnType::Datetime { zone: Zone::Named(own), .. } => Some(*own),
        _ => None,
    };
    let clock = zone.or(own_zone).unwrap_or(Tz::UTC);
    let instant = match reference {
        Some(stamp) => {
            ticks_of(stamp, TimeUnit::Nanoseconds, clock).map_err(|problem| format!("`reference_time` is {problem}"))?.0
        }
        None => i128::from(as_of.timestamp_micros()) * 1000,
    };
    Ok(if own_zone.is_some() { instant } else { wall_clock_nanos(instant, Zone::Named(clock)) })
}
