//! Contracts on both sides of a transformation.

use std::sync::Arc;

use bigdecimal::BigDecimal;
use serde_json::json;

use super::gate::Switches;
use super::transform::Transform;
use super::{Contract, OnViolation, Scope, Thresholds};

pub const SOURCE: &str = "source";
pub const TARGET: &str = "target";

#[derive(Debug, Clone)]
pub struct Pipeline {
    pub name: String,
    pub label: Option<String>,
    /// They take the place of each contract's.
    pub thresholds: Option<Thresholds>,
    /// Whether a violated source ends the run.
    pub short_circuit: bool,
    pub sources: Vec<Side>,
    pub target: Option<Side>,
    pub transform: Option<Transform>,
    pub checks: Vec<RunCheck>,
    pub digest: String,
    /// Why parts of a stored pipeline can no longer run. Its sources are then judged, and no run passes.
    pub not_evaluated: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Side {
    /// What its batch is sent under, and what the transform calls it.
    pub name: String,
    pub contract: String,
    pub version: Option<String>,
    /// None for one in the registry.
    pub inline: Option<Arc<Contract>>,
    pub dataset: Option<String>,
    pub switches: Switches,
    /// In place of the contract's.
    pub on_violation: Option<OnViolation>,
}

/// A check on the target that may look back at the sources.
#[derive(Debug, Clone)]
pub struct RunCheck {
    pub test: RunTest,
    pub only_warns: bool,
}

#[derive(Debug, Clone)]
pub enum RunTest {
    RowCount { min: Option<u64>, max: Option<u64>, expected: Option<Expected>, tolerance_percent: BigDecimal },
    NullRate { column: String, max_percent: BigDecimal },
    Unique(String),
}

#[derive(Debug, Clone)]
pub enum Expected {
    Rows(u64),
    /// The rows that one source hands on, or that all do.
    RowsIn(Option<String>),
}

impl Pipeline {
    /// The sources first.
    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        self.sources.iter().chain(&self.target)
    }

    pub fn scope_of(&self, side: &Side) -> Scope {
        Scope {
            dataset: side.dataset.clone(),
            switches: side.switches.clone(),
            thresholds: self.thresholds,
            ..Scope::default()
        }
    }

    pub fn label_of(&self, side: &Side) -> String {
        let label = self.label.clone().unwrap_or_else(|| format!("Pipeline: {}", side.contract));
        format!("{label} [{}]", side.name)
    }

    /// Its checks as steps of the target's run, so that they are judged and reported like any other.
    pub fn steps(&self, rows_in: impl Fn(Option<&str>) -> u64) -> Option<String> {
        let step = |(index, RunCheck { test, only_warns }): (usize, &RunCheck)| {
            let (method, arguments) = match test {
                RunTest::RowCount { min, max, expected, tolerance_percent } => {
                    let around = expected.as_ref().map(|expected| {
                        let rows = BigDecimal::from(match expected {
                            Expected::Rows(rows) => *rows,
                            Expected::RowsIn(source) => rows_in(source.as_deref()),
                        });
                        let slack = &rows * tolerance_percent / 100;
                        let [low, high]: [BigDecimal; 2] = [&rows - &slack, &rows + &slack];
                        format!(
                            "between: [{}, {}]",
                            low.normalized().to_plain_string(),
                            high.normalized().to_plain_string()
                        )
                    });
                    let bounds = [("ge", min), ("le", max)]
                        .into_iter()
                        .filter_map(|(name, rows)| Some(format!("{name}: {}", (*rows)?)));
                    ("row_count", bounds.chain(around).collect::<Vec<_>>().join(", "))
                }
                RunTest::NullRate { column, max_percent } => {
                    let not_null = json!({"col_vals_not_null": {"columns": column}});
                    ("failure_count", format!("step: {not_null}, unit: percent, le: {}", max_percent.to_plain_string()))
                }
                RunTest::Unique(column) => (
                    "key_count",
                    format!("columns_subset: {}, keys: repeated, ignore_nulls: true, eq: 0", json!(column)),
                ),
            };
            let severity = if *only_warns { ", severity: warning" } else { "" };
            format!("- {method}: {{{arguments}, id: \"run:{}\"{severity}}}\n", index + 1)
        };
        Some(self.checks.iter().enumerate().map(step).collect()).filter(|_| !self.checks.is_empty())
    }
}
