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
    /// Thresholds that override those of each side's contract.
    pub thresholds: Option<Thresholds>,
    /// Whether a violated source ends the run.
    pub short_circuit: bool,
    pub sources: Vec<Side>,
    pub target: Option<Side>,
    pub transform: Option<Transform>,
    pub checks: Vec<RunCheck>,
    pub digest: String,
    /// Why parts of a stored pipeline can no longer run. If there is any reason, the sources are still validated, but
    /// no run passes.
    pub not_evaluated: Vec<String>,
}

/// One source or the target of a pipeline, with the contract that validates it.
#[derive(Debug, Clone)]
pub struct Side {
    /// The name under which the side's batch is submitted, and its table name in the transform.
    pub name: String,
    pub contract: String,
    pub version: Option<String>,
    /// The contract, if the pipeline embeds it. It is `None` for a contract in the registry.
    pub inline: Option<Arc<Contract>>,
    pub dataset: Option<String>,
    pub switches: Switches,
    /// Overrides the contract's `on_violation`.
    pub on_violation: Option<OnViolation>,
}

/// A check on the target, which may compare it with the sources.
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
    /// The number of rows that the named source passes on, or for `None` the total over all sources.
    RowsIn(Option<String>),
}

impl Pipeline {
    /// The sources, followed by the target.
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

    /// Renders the pipeline's checks as YAML steps of the target's run, so that they are evaluated and reported like
    /// any other check.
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
