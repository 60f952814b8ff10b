//! The earlier deliveries that one is compared with, and the range that they allow for each figure.

use std::ops::RangeInclusive;

use super::figure::{Axis, Figure};
use super::forecast::{self, Forecast, Point, median};
use super::profile::{ColumnProfile, ProfiledDelivery};

use crate::model::rules::stateful::LikeHistory;

/// A figure that has not moved for this many deliveries is taken to be fixed.
pub(super) const STEADY_DELIVERIES: usize = 14;

/// About a fifth up or down.
const SMALLEST_FOR_A_LEVEL: f64 = 0.18;

pub struct Baseline<'a> {
    pub(super) today: &'a ProfiledDelivery,
    /// Oldest first.
    pub(super) earlier: Vec<&'a ProfiledDelivery>,
    pub(super) rule: &'a LikeHistory,
    /// How many times its usual error a figure may be off.
    multiplier: f64,
}

/// Where a figure may lie.
pub struct UsualRange {
    pub range: RangeInclusive<f64>,
    /// The range around a recent released delivery.
    released: Option<RangeInclusive<f64>>,
}

impl UsualRange {
    pub fn contains(&self, value: f64) -> bool {
        self.range.contains(&value) || self.released.as_ref().is_some_and(|range| range.contains(&value))
    }
}

impl<'a> Baseline<'a> {
    /// `earlier` is newest first. The error says why there is no baseline yet.
    pub fn new(
        rule: &'a LikeHistory,
        today: &'a ProfiledDelivery,
        earlier: &'a [ProfiledDelivery],
    ) -> Result<Self, String> {
        let earlier: Vec<_> = earlier.iter().take(rule.window).rev().collect();
        if earlier.len() < rule.min_history {
            return Err(format!(
                "the history has {} of the {} deliveries that it needs",
                earlier.len(),
                rule.min_history
            ));
        }
        // The constants here and in `Figure::smallest_change` were fitted to the feeds in `docs/history.md`.
        // The odds of a large error fall off about exponentially. So if the bounds grow with the logarithm of the number
        // of columns, the whole batch keeps the same rate of false alarms.
        let columns = today.profile.columns.keys().filter(|name| rule.covers(name)).count().max(1) as f64;
        let multiplier = 1.8 + 0.4 * columns.ln();
        Ok(Self { today, earlier, rule, multiplier })
    }

    /// Returns the earlier profiles of a column that still have their values.
    pub(super) fn with_values(&self, name: &str) -> Vec<(&'a ProfiledDelivery, &'a ColumnProfile)> {
        let all = self.earlier.iter().filter_map(|delivery| Some((*delivery, delivery.profile.columns.get(name)?)));
        all.filter(|(_, column)| column.digest.is_some()).collect()
    }

    /// Returns `None` if too few of the earlier deliveries have the figure.
    pub fn usual_range(&self, figure: Figure, column: &str) -> Option<UsualRange> {
        // Whether two rows are equal depends on which columns were profiled.
        let is_comparable = |delivery: &ProfiledDelivery| {
            figure != Figure::Duplicates || delivery.profile.columns.keys().eq(self.today.profile.columns.keys())
        };
        // Where most values are different, their number only follows that of the rows.
        if figure == Figure::Distinct && self.median_of(Figure::Repeats, column)? < 0.5 {
            return None;
        }
        let axis = figure.axis(|| self.typical_size(column))?;
        let smallest_change = figure.smallest_change(self.count(figure, column));
        let value = |delivery: &ProfiledDelivery| figure.of(delivery, column).filter(|_| is_comparable(delivery));
        let smallest = |forecast: &Forecast| match figure {
            // A level that moves every day, but only ever by a little, has shown that it does not jump.
            Figure::Scale | Figure::Median if forecast.usual_error > 0.0 => {
                smallest_change.min(SMALLEST_FOR_A_LEVEL + 15.0 * forecast.rare_error)
            }
            _ => smallest_change,
        };
        let mut usual = self.range_of(value, axis, smallest)?;
        if matches!(figure, Figure::Rows | Figure::Distinct | Figure::Length) {
            usual.range = usual.range.start().max(0.0)..=*usual.range.end();
        }
        // A few days with many nulls are no reason to expect them from now on.
        if figure == Figure::Nulls {
            let fewest = self.earlier.iter().filter_map(|delivery| value(delivery)).fold(1.0, f64::min);
            let allowed = axis.value_at(axis.position_of(fewest) - smallest_change / self.rule.sensitivity);
            usual.range = usual.range.start().min(allowed)..=*usual.range.end();
        }
        if figure == Figure::Distinct && self.is_never_constant(column) {
            usual.range = usual.range.start().max(2.0)..=*usual.range.end();
        }
        // However many duplicates are usual, they cover every row only if the batch was sent twice over.
        if figure == Figure::Duplicates && self.earlier.iter().all(|delivery| delivery.profile.duplicates < 1.0) {
            usual.range = *usual.range.start()..=usual.range.end().min(0.999);
        }
        if let Some(fixed) = self.fixed_value(value) {
            match figure {
                // A feed that always has the same number of rows may gain one, but must not lose any.
                Figure::Rows => usual.range = fixed..=*usual.range.end(),
                Figure::Repeats | Figure::Duplicates if fixed == 0.0 && self.has_many_values(column) => {
                    usual.range = 0.0..=0.0;
                }
                _ => {}
            }
        }
        Some(usual)
    }

    fn median_of(&self, figure: Figure, column: &str) -> Option<f64> {
        median(self.earlier.iter().filter_map(|delivery| figure.of(delivery, column)))
    }

    /// Returns the size against which a quantile's moves are measured. A column that is mostly zeros has none.
    fn typical_size(&self, column: &str) -> Option<f64> {
        let spread = self.median_of(Figure::HighDecile, column)? - self.median_of(Figure::LowDecile, column)?;
        (self.median_of(Figure::Zeros, column)? < 0.5).then_some(self.median_of(Figure::Scale, column)?.max(spread))
    }

    /// Whether the column has always had several values, also in batches as small as today's.
    fn is_never_constant(&self, column: &str) -> bool {
        let count = |delivery: &ProfiledDelivery| delivery.profile.columns.get(column).map_or(0, |own| own.count);
        let is_varied = |delivery: &&ProfiledDelivery| Figure::Distinct.of(delivery, column).is_some_and(|it| it > 1.0);
        self.earlier.len() >= STEADY_DELIVERIES
            && self.earlier.iter().all(is_varied)
            && self.earlier.iter().any(|delivery| count(delivery) <= count(self.today))
    }

    /// Returns the number of values whose sampling noise the figure has.
    fn count(&self, figure: Figure, column: &str) -> f64 {
        let count = |delivery: &ProfiledDelivery| match delivery.profile.columns.get(column) {
            Some(own) if figure > Figure::Nulls => own.count as f64,
            _ => delivery.profile.rows as f64,
        };
        let usual = median(self.earlier.iter().map(|delivery| count(delivery))).unwrap_or(0.0);
        if figure == Figure::Rows { usual } else { usual.min(count(self.today)) }
    }

    /// Whether so many values have been seen that chance cannot explain why none was repeated. Measurements are
    /// different only by chance, so numbers with fractions do not count.
    fn has_many_values(&self, column: &str) -> bool {
        const MANY_PAIRS: f64 = 1e5;
        let pairs = self.earlier.iter().map(|delivery| (delivery.profile.rows as f64).powi(2) / 2.0).sum::<f64>();
        pairs >= MANY_PAIRS && Figure::Fractions.of(self.today, column).is_none_or(|share| share == 0.0)
    }

    fn fixed_value(&self, value: impl Fn(&ProfiledDelivery) -> Option<f64>) -> Option<f64> {
        let (mut values, needed) = (self.earlier.iter().filter_map(|delivery| value(delivery)), STEADY_DELIVERIES - 1);
        let first = values.next()?;
        let others = values.try_fold(0, |count, other| (other == first).then_some(count + 1))?;
        (others >= needed).then_some(first)
    }

    pub(super) fn range_of(
        &self,
        value: impl Fn(&ProfiledDelivery) -> Option<f64>,
        axis: Axis,
        smallest_change: impl Fn(&Forecast) -> f64,
    ) -> Option<UsualRange> {
        let point = |delivery: &&ProfiledDelivery| {
            let position = axis.position_of(value(delivery)?);
            Some(Point { position, date: delivery.date, is_released: delivery.is_released })
        };
        let points: Vec<_> = self.earlier.iter().filter_map(point).filter(|point| point.position.is_finite()).collect();
        if points.len() < self.rule.min_history {
            return None;
        }
        let forecast = forecast::forecast(&points, self.today.date);
        // A short history has not yet shown its larger errors.
        let for_history = 1.0 + 8.0 / points.len() as f64;
        let mut spread = self.multiplier * for_history * forecast.usual_error;
        // Some measures are steady for weeks and then jump. A share has too little room to allow for that.
        if !matches!(axis, Axis::Share) {
            spread = spread.max(0.8 * self.multiplier * forecast.rare_error);
        }
        let width = spread.hypot(smallest_change(&forecast)) / self.rule.sensitivity;
        let around = |[low, high]: [f64; 2]| axis.value_at(low - width)..=axis.value_at(high + width);
        Some(UsualRange {
            range: around(forecast.expected),
            released: forecast.released.map(|level| around([level; 2])),
        })
    }
}
