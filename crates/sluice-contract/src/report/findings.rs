//! The body of a report: checks, read errors and their samples.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Check, Level, Origin, ReadOptions, Tag, Thresholds};

/// The text that replaces the value of a sensitive column.
pub const MASK: &str = "***";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Findings {
    /// In contract order, the schema check first.
    pub checks: Vec<CheckResult>,
    pub read_errors: Vec<ReadErrors>,
    /// The batch's columns.
    #[schema(example = json!(["trade_id", "price"]))]
    pub columns: Vec<String>,
    /// The positions in `columns`, from 1, of the headings that the contract does not know. They count as cell values.
    /// Where values are withheld, the third is called `#3`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_columns: Vec<usize>,
    /// Null for a batch with no rows, and if the row rules did not run.
    pub scores: Option<super::scores::Scores>,
    /// What Sluice worked out about how the batch is written.
    pub notices: Vec<Notice>,
    /// How the batch was read, in the form of a contract's `read` options.
    pub read: ReadOptions,
    /// The objects of a batch that has many, in the order of their rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<BatchObject>,
    /// Rules addressed to another engine.
    pub unenforced: Vec<CheckInfo>,
    /// Checks that the tag filter left out.
    pub filtered_out: Vec<CheckInfo>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BatchObject {
    /// Below the batch's prefix or folder.
    #[schema(example = "part-00001.parquet")]
    pub name: String,
    pub bytes: u64,
    pub rows: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Rows {
    #[schema(example = 1000)]
    pub total: u64,
    #[schema(example = 999)]
    pub valid: u64,
    /// Rows with a read error, or failing a row check whose severity is not `warning`.
    #[schema(example = 1)]
    pub invalid: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckResult {
    /// Stays the same when other steps are added or moved.
    #[schema(example = "col_vals_gt:price:23d7b286")]
    pub id: String,
    #[schema(example = "col_vals_gt")]
    pub method: String,
    #[schema(example = "price")]
    pub column: Option<String>,
    #[schema(example = "price is greater than 0")]
    pub description: String,
    pub status: Status,
    /// Why the check was skipped or not evaluated, how a table-level check failed, or the contract's own message.
    pub reason: Option<String>,
    /// One for each row checked, or one for a table-level check.
    #[schema(example = 1000)]
    pub units: u64,
    #[schema(example = 1)]
    pub failed: u64,
    /// The figure that a metric came to, in all its digits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(example = "0.25")]
    pub observed: Option<String>,
    /// Whether that figure, and the `reason`, are drawn from cell values, as a sum or a maximum is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_values: bool,
    /// The highest level reached.
    pub level: Option<Level>,
    pub severity: Option<Level>,
    /// Those in force for this check.
    pub thresholds: Thresholds,
    pub segment: Option<Segment>,
    pub brief: Option<String>,
    #[schema(example = "validity")]
    pub dimension: String,
    pub tags: Vec<Tag>,
    /// Whether the request added the check for this run alone.
    #[schema(example = false)]
    pub local: bool,
    /// The first failing rows.
    pub samples: Vec<Sample>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = CheckStatus)]
pub enum Status {
    Passed,
    Failed,
    Skipped,
    NotEvaluated,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Passed, Self::Failed, Self::Skipped, Self::NotEvaluated];

    /// A check that could not run counts as failing.
    pub fn is_failing(self) -> bool {
        matches!(self, Self::Failed | Self::NotEvaluated)
    }
}

/// The rows that share one value of a column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Segment {
    #[schema(example = "currency")]
    pub column: String,
    #[schema(example = "EUR")]
    pub value: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Sample {
    /// Counted from 1 among the data rows. Absent from a run on Spark.
    #[schema(example = 17)]
    #[serde(default, skip_serializing_if = "is_unknown")]
    pub row: u64,
    /// The object that holds the row, in a batch of many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// The line on which the row starts in a text file, or its row in a sheet or in a table's data file.
    #[schema(example = 18)]
    pub line: Option<u64>,
    /// The cells as they were sent, by column. A check against earlier values adds the one under `COLUMN (before)`.
    #[schema(example = json!({"price": "-5"}))]
    pub values: IndexMap<String, Option<String>>,
    /// Why the cell or row could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The text of a row that could not be split into cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw: Option<String>,
}

fn is_unknown(row: &u64) -> bool {
    *row == 0
}

impl Sample {
    /// Returns the row number as text, or `?` if it is unknown.
    pub fn row_name(&self) -> String {
        if is_unknown(&self.row) { "?".to_owned() } else { self.row.to_string() }
    }
}

/// The cells of one column, or the whole rows, that could not be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReadErrors {
    #[schema(example = "read:quantity")]
    pub id: String,
    /// Null for rows that could not be split into cells.
    #[schema(example = "quantity")]
    pub column: Option<String>,
    #[schema(example = "quantity can be read as Int64")]
    pub description: String,
    #[schema(example = 1000)]
    pub units: u64,
    #[schema(example = 1)]
    pub failed: u64,
    pub level: Option<Level>,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    /// The `read` option that would pin this reading; or `like_history`, `resent`, `left_out`, `type` or `engine`.
    #[schema(example = "delimiter")]
    pub kind: String,
    pub column: Option<String>,
    #[schema(example = "fields are separated by `;`")]
    pub message: String,
}

impl ReadErrors {
    pub fn id_of(column: Option<&str>) -> String {
        column.map_or_else(|| "read".to_owned(), |column| format!("read:{column}"))
    }
}

impl Notice {
    pub fn of_batch(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), column: None, message: message.into() }
    }

    pub fn of_column(kind: &str, column: &str, message: impl Into<String>) -> Self {
        Self { column: Some(column.to_owned()), ..Self::of_batch(kind, message) }
    }
}

/// A check without a result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckInfo {
    pub id: String,
    #[schema(example = "col_vals_regex")]
    pub method: String,
    pub column: Option<String>,
    pub description: String,
    pub tags: Vec<Tag>,
}

impl From<&Check> for CheckInfo {
    fn from(check: &Check) -> Self {
        Self {
            id: check.id.clone(),
            method: check.method.clone(),
            column: check.column().map(str::to_owned),
            description: check.description(),
            tags: check.tags.clone(),
        }
    }
}

/// The outcome of a check, or of one segment of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Counted {
        units: u64,
        failed: u64,
        reason: Option<String>,
    },
    /// The outcome of a table-level check of one metric.
    Measured {
        observed: Option<String>,
        failure: Option<String>,
    },
    Skipped(String),
    NotEvaluated(String),
}

impl Outcome {
    /// A table-level check has one unit, which fails if there is a `failure`.
    pub fn of_table(failure: Option<String>) -> Self {
        Self::Counted { units: 1, failed: u64::from(failure.is_some()), reason: failure }
    }
}

impl CheckResult {
    /// `step` is the check's number in the report, for its brief.
    pub fn new(
        check: &Check,
        outcome: Outcome,
        segment: Option<Segment>,
        step: usize,
        contract_thresholds: Thresholds,
    ) -> Self {
        let observed = if let Outcome::Measured { observed, .. } = &outcome { observed.clone() } else { None };
        let (status, units, failed, reason) = match outcome {
            Outcome::Counted { units, failed: 0, .. } => (Status::Passed, units, 0, None),
            Outcome::Counted { units, failed, reason } => {
                (Status::Failed, units, failed, reason.or_else(|| check.message.clone()))
            }
            Outcome::Measured { failure: None, .. } => (Status::Passed, 1, 0, None),
            Outcome::Measured { failure, .. } => (Status::Failed, 1, 1, failure),
            Outcome::Skipped(reason) => (Status::Skipped, 0, 0, Some(reason)),
            Outcome::NotEvaluated(reason) => (Status::NotEvaluated, 0, 0, Some(reason)),
        };
        let thresholds = check.effective_thresholds(contract_thresholds);
        let level = thresholds.level(failed, units).max(check.severity.filter(|_| failed > 0));
        let segment_value = segment.as_ref().map(|segment| segment.value.as_deref().unwrap_or("null"));
        Self {
            id: match segment_value {
                Some(MASK) => format!("{}#{step}", check.id),
                Some(_) if segment.as_ref().is_some_and(|segment| segment.value.is_none()) => {
                    format!("{} is null", check.id)
                }
                Some(value) => format!("{}={value}", check.id),
                None => check.id.clone(),
            },
            method: check.method.clone(),
            column: check.column().map(str::to_owned),
            description: check.description(),
            status,
            reason,
            units,
            failed,
            observed,
            from_values: matches!(status, Status::Passed | Status::Failed) && check.rule.reveals_values(),
            level: level.filter(|_| !check.tolerates(failed, units)),
            severity: check.severity,
            thresholds,
            brief: check.render_brief(step, thresholds, segment_value),
            segment,
            dimension: check.dimension.clone(),
            tags: check.tags.clone(),
            local: check.origin == Origin::Local,
            samples: Vec::new(),
        }
    }

    /// Returns the id without a segment's value. Waivers and the field history go by that id.
    pub fn id_without_segment(&self) -> &str {
        let id = match self.segment.as_ref().map(|segment| segment.value.as_deref()) {
            None => None,
            Some(None) => self.id.strip_suffix(" is null"),
            Some(Some(MASK)) => self.id.rsplit_once('#').map(|(id, _)| id),
            Some(Some(value)) => self.id.strip_suffix(value).and_then(|id| id.strip_suffix('=')),
        };
        id.unwrap_or(&self.id)
    }

    /// Returns the method and column, for messages. The title contains no cell value, so it omits the segment's value.
    pub fn title(&self) -> String {
        match &self.column {
            Some(column) => format!("{} on {column}", self.method),
            None => self.method.clone(),
        }
    }
}

impl Findings {
    /// Returns the ids of the checks, and then the ids of the read errors.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.checks
            .iter()
            .map(|check| check.id.as_str())
            .chain(self.read_errors.iter().map(|errors| errors.id.as_str()))
    }

    /// The samples of each check, and then of each read error.
    pub fn samples_mut(&mut self) -> impl Iterator<Item = &mut Vec<Sample>> {
        let of_checks = self.checks.iter_mut().map(|check| &mut check.samples);
        of_checks.chain(self.read_errors.iter_mut().map(|errors| &mut errors.samples))
    }
}
