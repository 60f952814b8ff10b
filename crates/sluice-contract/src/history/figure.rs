//! The figures of a profile, and the scale on which each is compared.

use std::f64::consts::FRAC_PI_2;

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use super::profile::ProfiledDelivery;

/// They are in the order in which findings are reported. The names are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Rows,
    Duplicates,
    Nulls,
    Zeros,
    Negatives,
    /// The geometric mean of the sizes of the numbers that are not zero.
    Scale,
    Median,
    LowDecile,
    HighDecile,
    Fractions,
    /// It is stored as the day's number in the common era, and compared as the days after the partition's date.
    LatestDate,
    Distinct,
    Repeats,
    LowerCase,
    Length,
}

/// A transformation after which equal steps are about equally surprising at any level.
#[derive(Debug, Clone, Copy)]
pub(super) enum Axis {
    /// The arcsine of the square root, which evens out a share's sampling noise.
    Share,
    Logarithm,
    /// Like a logarithm for sizes beyond this one, and linear around zero.
    Signed(f64),
    Linear,
}

impl Figure {
    pub const OF_BATCH: [Self; 2] = [Self::Rows, Self::Duplicates];

    /// Whether the figure is computed from cell values in a way that could reveal one.
    pub fn reveals_values(self) -> bool {
        matches!(self, Self::Median | Self::Scale | Self::LowDecile | Self::HighDecile | Self::LatestDate)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Rows => "the number of rows",
            Self::Duplicates => "the share of rows that occur more than once",
            Self::Nulls => "the share of nulls",
            Self::Zeros => "the share of zeros",
            Self::Negatives => "the share of negative numbers",
            Self::Median => "the median",
            Self::Scale => "the typical size",
            Self::LowDecile => "the 10th percentile",
            Self::HighDecile => "the 90th percentile",
            Self::Fractions => "the share of numbers with a fraction",
            Self::LatestDate => "the number of days from the partition's date to the latest date",
            Self::Distinct => "the number of distinct values",
            Self::Repeats => "the share of repeated values",
            Self::LowerCase => "the share of values that start in lower case",
            Self::Length => "the mean length",
        }
    }

    /// A short form of the title, for a menu.
    pub fn label(self) -> &'static str {
        match self {
            Self::LatestDate => "latest date",
            Self::Fractions => "fractions",
            Self::LowerCase => "lower case",
            _ => {
                self.title().trim_start_matches("the ").trim_start_matches("share of ").trim_start_matches("number of ")
            }
        }
    }

    fn is_share(self) -> bool {
        use Figure::{Duplicates, Fractions, LowerCase, Negatives, Nulls, Repeats, Zeros};
        matches!(self, Duplicates | Nulls | Zeros | Negatives | Fractions | Repeats | LowerCase)
    }

    /// `column` is ignored for a figure of the batch.
    pub fn of(self, delivery: &ProfiledDelivery, column: &str) -> Option<f64> {
        let stored = || delivery.profile.columns.get(column)?.figures.get(&self).copied();
        match self {
            Self::Rows => Some(delivery.profile.rows as f64),
            Self::Duplicates => Some(delivery.profile.duplicates),
            Self::LatestDate => Some(stored()? - f64::from(delivery.date?.num_days_from_ce())),
            _ => stored(),
        }
    }

    /// `size` gives the typical size of the column's numbers.
    pub(super) fn axis(self, size: impl FnOnce() -> Option<f64>) -> Option<Axis> {
        Some(match self {
            _ if self.is_share() => Axis::Share,
            Self::Scale => Axis::Logarithm,
            Self::Median | Self::LowDecile | Self::HighDecile => Axis::Signed(size()?),
            Self::LatestDate => Axis::Linear,
            _ => Axis::Signed(1.0),
        })
    }

    /// Returns the smallest step on the figure's axis that is worth a finding, in a batch that has `count` values.
    pub(super) fn smallest_change(self, count: f64) -> f64 {
        let (in_any_batch, times_the_noise) = match self {
            Self::Rows => (0.25, 1.0),
            Self::Duplicates => (0.2, 0.5),
            Self::Nulls => (0.3, 0.5),
            Self::Zeros | Self::LowerCase => (0.4, 0.5),
            Self::Negatives => (0.6, 0.5),
            Self::Scale => (0.6, 1.0),
            Self::Median | Self::Fractions => (0.7, 1.0),
            Self::LowDecile | Self::HighDecile => (1.0, 2.0),
            Self::Repeats | Self::Length => (0.5, 1.0),
            Self::Distinct => (0.9, 0.0),
            Self::LatestDate => (0.5, 0.0),
        };
        in_any_batch + times_the_noise * sampling_noise(count)
    }

    /// Writes a value of the figure for a message.
    pub fn show(self, value: f64) -> String {
        match self {
            _ if self.is_share() => percentage(value),
            Self::Rows | Self::Distinct | Self::LatestDate => (value.round() + 0.0).to_string(),
            _ => rounded(value),
        }
    }

    /// Writes a stored value as the cell that it may have come from.
    pub(super) fn as_cell(self, value: f64) -> String {
        let date = NaiveDate::from_num_days_from_ce_opt(value as i32).filter(|_| self == Self::LatestDate);
        date.map_or_else(|| value.to_string(), |date| date.to_string())
    }
}

impl Axis {
    pub fn position_of(self, value: f64) -> f64 {
        match self {
            Self::Share => value.sqrt().asin(),
            Self::Logarithm => value.ln(),
            Self::Signed(size) => (value / size).asinh(),
            Self::Linear => value,
        }
    }

    pub fn value_at(self, position: f64) -> f64 {
        match self {
            Self::Share => position.clamp(0.0, FRAC_PI_2).sin().powi(2),
            Self::Logarithm => position.exp(),
            Self::Signed(size) => position.sinh() * size,
            Self::Linear => position,
        }
    }
}

pub(super) fn sampling_noise(count: f64) -> f64 {
    count.max(1.0).sqrt().recip()
}

pub(super) fn percentage(share: f64) -> String {
    format!("{}%", rounded(100.0 * share))
}

/// Rounds to three significant digits, since a profile is no more exact than that.
fn rounded(value: f64) -> String {
    (format!("{value:.2e}").parse().unwrap_or(value) + 0.0).to_string()
}
