//! How good a batch is, from 0 to 100.

use bigdecimal::BigDecimal;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Outcome;
use crate::model::rules::target::{ScoreName, Target};

/// Each is rounded down, so that only a flawless batch scores 100.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scores {
    /// Accuracy and completeness, half each.
    #[schema(example = 99.95)]
    pub overall: f64,
    /// The rows that are valid. This is the report's `score`.
    #[schema(example = 99.9)]
    pub accuracy: f64,
    /// The rows that lack no required value.
    #[schema(example = 100.0)]
    pub completeness: f64,
    /// For each declared or checked column, the rows in which it can be read and breaks no row rule of its own.
    #[schema(example = json!({"price": 99.9}))]
    pub columns: IndexMap<String, f64>,
}

/// The row counts from which the scores are computed.
#[derive(Debug, Clone, Default)]
pub struct ScoreCounts {
    pub rows: u64,
    pub invalid: u64,
    pub incomplete: u64,
    pub by_column: IndexMap<String, u64>,
}

/// Returns the percentage rounded down to four decimal places, or `None` if `whole` is zero.
pub fn percentage(part: u64, whole: u64) -> Option<f64> {
    (u128::from(part) * 1_000_000).checked_div(whole.into()).map(|millionths| millionths as f64 / 10_000.0)
}

impl ScoreCounts {
    /// Returns the score's numerator (the good rows) and denominator (all rows).
    fn fraction(&self, score: &ScoreName) -> (u64, u64) {
        let rows = self.rows;
        match score {
            ScoreName::Overall => (2 * rows - self.invalid - self.incomplete, 2 * rows),
            ScoreName::Accuracy => (rows - self.invalid, rows),
            ScoreName::Completeness => (rows - self.incomplete, rows),
            ScoreName::Column(name) => (rows - self.by_column.get(name).unwrap_or(&0), rows),
        }
    }

    fn score(&self, score: &ScoreName) -> Option<f64> {
        let (good, all) = self.fraction(score);
        percentage(good, all)
    }

    /// Returns `None` for a batch with no rows.
    pub fn scores(&self) -> Option<Scores> {
        let of_column = |(name, bad): (&String, &u64)| Some((name.clone(), percentage(self.rows - bad, self.rows)?));
        Some(Scores {
            overall: self.score(&ScoreName::Overall)?,
            accuracy: self.score(&ScoreName::Accuracy)?,
            completeness: self.score(&ScoreName::Completeness)?,
            columns: self.by_column.iter().map(of_column).collect::<Option<_>>()?,
        })
    }

    /// Checks a score against its target, comparing the exact fraction and not the rounded score.
    pub fn check_target(&self, target: &Target) -> Outcome {
        let ((good, all), Some(score)) = (self.fraction(&target.score), self.score(&target.score)) else {
            return Outcome::Skipped("a batch with no rows has no scores".to_owned());
        };
        let is_short = BigDecimal::from(good) * 100 < &target.least * BigDecimal::from(all);
        Outcome::Measured { observed: Some(score.to_string()), failure: is_short.then(|| format!("it is {score}")) }
    }
}
