//! What a validation found, and the verdict that follows from it.

mod findings;
mod headings;
pub mod partition;
pub mod pipeline;
pub mod replay;
pub mod scores;
pub mod state;
pub mod stream;
pub mod text;
pub mod values;
mod verdict;
pub mod window;

use std::fmt;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::model::calendar::Calendar;
use crate::model::gate::RowPolicy;
use crate::model::{Dialect, Direction, OnViolation, Plan, Scope, TagFilter};

pub use findings::*;
pub use verdict::ValidationResult;

pub const ENGINE_VERSION: &str = env!("CARGO_PKG_VERSION");
pub const DEFAULT_SAMPLES: usize = 5;

/// The caller's own notes on a run, such as a job id. They affect nothing.
pub type Context = serde_json::Map<String, serde_json::Value>;

/// A validation with everything that it found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub findings: Findings,
    /// The state of its `companions`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside: Vec<Summary>,
    /// On a delivery that was held or recalled, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<partition::Decision>,
    /// When its samples and other cell values were erased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased_at: Option<DateTime<Utc>>,
    /// About this answer and not stored, such as that `enforce` let a failed batch through.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What this delivery adds to its feed's history. It is stored apart, and is no part of the report's JSON.
    #[serde(skip)]
    pub history_entry: Option<state::HistoryEntry>,
    /// This is not stored, so only a report that has just been made has it.
    #[serde(skip)]
    pub blocking: verdict::BlockingFindings,
}

/// A validation's outcome and governance metadata, without its checks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    #[schema(example = "019b5a3e-7c40-7d2b-9f6a-3f1c2d4e5a6b")]
    pub id: Uuid,
    pub state: State,
    /// Null until the state is `finished`.
    pub verdict: Option<Verdict>,
    /// Whether every check ran and no unit failed, whatever the thresholds.
    #[schema(example = false)]
    pub all_passed: bool,
    /// Valid rows as a percentage of all rows. Null if the row rules did not run.
    #[schema(example = 99.9)]
    pub score: Option<f64>,
    /// Why the verdict is not `passed`, or why there is none.
    #[schema(example = json!(["col_vals_gt on price reached warning: 1 of 1000 failed"]))]
    pub reasons: Vec<String>,
    #[schema(example = "Contract: trades v1.2.0")]
    pub label: String,
    pub contract: ContractInfo,
    /// At the time of the run; null for a contract that is not registered.
    pub version_status: Option<crate::model::versions::lifecycle::Status>,
    pub batch: BatchInfo,
    pub rows: Rows,
    /// Present while the state is `running`.
    pub progress: Option<Progress>,
    /// The validations of the same batch against other major versions, or against drafts in shadow.
    pub companions: Vec<Uuid>,
    /// For a companion, the validation that the batch was sent for.
    pub primary: Option<Uuid>,
    /// A shadow run bears on nothing, and lists leave it out unless they are asked.
    #[schema(example = false)]
    pub shadow: bool,
    pub tag_filter: Option<TagFilter>,
    /// The switches in force: the contract's, or the run's own.
    pub gate: RowPolicy,
    /// A pipeline's, which took the place of the contract's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thresholds: Option<crate::model::Thresholds>,
    /// For a window of a stream.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<stream::StreamWindow>,
    /// Whether `as_of` lies more than a minute before the submission.
    #[schema(example = false)]
    pub backdated: bool,
    /// Whether the batch was validated as of its partition's deadline, against the partitions before it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub backfill: bool,
    /// The ways in which the run was laxer than its contract. With any, it clears no partition.
    #[schema(example = json!([]))]
    pub weakened: Vec<String>,
    /// Those in force for a check of this run.
    pub waivers: Vec<state::Waiver>,
    /// Null for a run that needed no state.
    pub pinned: Option<state::Pinned>,
    /// Null unless rows were quarantined.
    pub dead_letters: Option<DeadLetters>,
    #[schema(value_type = HashMap<String, serde_json::Value>, example = json!({"job": "nightly-4711"}))]
    pub context: Context,
    #[schema(example = "admin")]
    pub submitted_by: String,
    /// The moment at which freshness and `now()` are evaluated.
    pub as_of: DateTime<Utc>,
    pub submitted_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    #[schema(example = "0.1.0")]
    pub engine_version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Finished,
    /// A fault of Sluice or of the batch's source. It is no verdict.
    Errored,
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Degraded,
    Failed,
    Unreadable,
}

/// The contract version that a batch was validated against.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ContractInfo {
    #[schema(example = "trades")]
    pub name: String,
    #[schema(example = "1.2.0")]
    pub version: Option<String>,
    /// SHA-256 of the contract's text.
    pub digest: String,
    pub dialect: Dialect,
    /// Which of the contract's datasets the batch is.
    #[schema(example = "trades")]
    pub dataset: String,
    pub direction: Direction,
    #[schema(example = "market-data")]
    pub owner: Option<String>,
    #[schema(example = json!(["risk", "finance"]))]
    pub consumers: Vec<String>,
    pub on_violation: Option<OnViolation>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BatchInfo {
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    #[schema(example = 512)]
    pub bytes: Option<u64>,
    /// SHA-256 of the batch as it was sent; for many objects, of their bytes one after the other, and their
    /// `key=value` folders. For a table, it also covers the schema, the partition values and which rows are deleted.
    pub digest: Option<String>,
    /// A file name, `upload`, or a URL without its credentials, and of its query only what names a version.
    #[schema(example = "s3://feeds/trades/2026-03-31.csv")]
    pub source: String,
    pub via: Via,
    #[schema(example = "2026-03-31")]
    pub partition: Option<String>,
    /// The date in the partition's name, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_date: Option<NaiveDate>,
    /// Present if the batch is a Delta or Iceberg table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<TableInfo>,
    /// The condition on partition columns that picked the batch's files.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    #[schema(example = "day = '2026-03-31'")]
    pub condition: Option<String>,
}

impl BatchInfo {
    /// Returns the partition's date. Reports of stored format 1 have only its name.
    pub fn date(&self) -> Option<NaiveDate> {
        self.partition_date.or_else(|| Calendar::date_in(self.partition.as_deref()?))
    }
}

/// The version of a table that was validated.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TableInfo {
    pub format: TableFormat,
    /// The Delta version, or the id of the Iceberg snapshot. An Iceberg table that was never written to has none.
    #[schema(value_type = Option<i64>, example = 42)]
    pub version: Option<serde_json::Number>,
    /// How many data files were read.
    pub files: u64,
    /// The id of the Iceberg schema that the files were read with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_id: Option<i32>,
    /// The location that an Iceberg table's metadata states, if the table was read from another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TableFormat {
    Delta,
    Iceberg,
}

/// Where a run's quarantined rows are, as NDJSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeadLetters {
    pub rows: u64,
    /// A route of this server, a URL, or on the command line a file.
    pub location: String,
    pub digest: String,
}

impl DeadLetters {
    /// Whether the location is a route of this server and not an external URL.
    pub fn are_in_own_store(&self) -> bool {
        self.location.starts_with('/')
    }
}

/// Encodes a contract's name, a version or a partition as one segment of a route.
pub fn segment(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// How a batch reached Sluice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    /// Or a file on the command line.
    #[default]
    Upload,
    Url,
    /// A URL with a query or credentials, which `source` leaves out.
    SignedUrl,
    /// It was validated in place. It has no digest and no row numbers, and its rows cannot be downloaded.
    Spark,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Csv,
    Ndjson,
    Json,
    Parquet,
    Arrow,
    Xlsx,
    Avro,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    Gzip,
    Zstd,
    Zip,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// Rows validated so far.
    #[schema(example = 250_000)]
    pub rows: u64,
    /// The share of the batch read so far, from 0 to 1.
    #[schema(example = 0.25)]
    pub fraction: f64,
}

impl Summary {
    /// Creates the summary of a validation that has been requested and has not started.
    pub fn queued(
        plan: &Plan,
        batch: BatchInfo,
        submitted_by: String,
        submitted_at: DateTime<Utc>,
        as_of: DateTime<Utc>,
    ) -> Self {
        let (contract, as_of_ordering) = (&plan.contract, Plan::as_of_ordering(as_of, submitted_at));
        Self {
            id: Uuid::now_v7(),
            state: State::Queued,
            verdict: None,
            all_passed: false,
            score: None,
            reasons: Vec::new(),
            label: contract.label(),
            contract: ContractInfo {
                name: contract.name.clone(),
                version: contract.version.clone(),
                digest: contract.digest.clone(),
                dialect: contract.dialect,
                dataset: plan.dataset.name.clone(),
                direction: plan.dataset.direction.unwrap_or(contract.direction),
                owner: contract.owner.clone(),
                consumers: contract.consumers.clone(),
                on_violation: contract.on_violation,
            },
            batch,
            version_status: None,
            rows: Rows::default(),
            progress: None,
            companions: Vec::new(),
            primary: None,
            shadow: false,
            tag_filter: plan.scope.tag_filter.clone(),
            gate: plan.policy.clone(),
            thresholds: plan.scope.thresholds,
            stream: stream::StreamWindow::of(plan),
            backdated: as_of_ordering.is_lt(),
            backfill: false,
            weakened: plan.relaxations(as_of_ordering),
            waivers: Vec::new(),
            pinned: None,
            dead_letters: None,
            context: Context::new(),
            submitted_by,
            as_of,
            submitted_at,
            started_at: None,
            finished_at: None,
            engine_version: ENGINE_VERSION.to_owned(),
        }
    }

    /// Makes the run a backfill. Its `as_of` is then not the caller's choice, and so weakens nothing.
    pub fn into_backfill(self, plan: &Plan) -> Self {
        let deadline = self.batch.partition.as_deref().and_then(|partition| plan.dataset.backfill_time(partition));
        let as_of = deadline.map_or(self.submitted_at, |deadline| deadline.min(self.submitted_at));
        let backdated = Plan::as_of_ordering(as_of, self.submitted_at).is_lt();
        Self { backfill: true, as_of, backdated, weakened: plan.relaxations(std::cmp::Ordering::Equal), ..self }
    }

    /// Returns the scope from which the same plan can be built again.
    pub fn scope(&self) -> Scope {
        Scope {
            dataset: Some(self.contract.dataset.clone()),
            tag_filter: self.tag_filter.clone(),
            switches: self.gate.switches_from(None),
            thresholds: self.thresholds,
            stream: self.stream.as_ref().map(|window| window.name.clone()),
            waived: self.waivers.iter().map(|waiver| waiver.check.clone()).collect(),
        }
    }

    pub fn feed(&self) -> state::Feed {
        let line = crate::model::versions::version::line_of(self.contract.version.as_deref().unwrap_or_default());
        state::Feed { contract: self.contract.name.clone(), dataset: self.contract.dataset.clone(), line }
    }

    /// Whether the batch was read, so that the report has rows and checks.
    pub fn was_read(&self) -> bool {
        self.verdict.is_some_and(|verdict| verdict != Verdict::Unreadable)
    }

    /// Whether the run used an active or deprecated version and was no laxer than its contract.
    pub fn is_in_full(&self) -> bool {
        self.weakened.is_empty() && self.version_status.is_some_and(crate::model::versions::lifecycle::Status::is_live)
    }

    /// Ends the validation as `finished`, with the engine's result.
    pub fn validated(mut self, validation_result: ValidationResult, at: DateTime<Utc>) -> Report {
        (self.batch.format, self.batch.compression) = (validation_result.format, validation_result.compression);
        let summary = Self {
            verdict: Some(validation_result.verdict),
            all_passed: validation_result.all_passed,
            score: validation_result.score,
            rows: validation_result.rows,
            ..self.ended(State::Finished, validation_result.reasons, at)
        };
        Report {
            findings: validation_result.findings,
            history_entry: validation_result.history_entry,
            blocking: validation_result.blocking,
            ..summary.into()
        }
    }

    /// Ends the validation as `errored` or `cancelled`, with no verdict.
    pub fn abandoned(self, state: State, reason: String, at: DateTime<Utc>) -> Report {
        self.ended(state, vec![reason], at).into()
    }

    fn ended(self, state: State, reasons: Vec<String>, at: DateTime<Utc>) -> Self {
        Self {
            state,
            reasons,
            progress: None,
            finished_at: Some(at),
            engine_version: ENGINE_VERSION.to_owned(),
            ..self
        }
    }
}

impl From<Summary> for Report {
    fn from(summary: Summary) -> Self {
        Self {
            summary,
            findings: Findings::default(),
            beside: Vec::new(),
            decisions: Vec::new(),
            erased_at: None,
            warnings: Vec::new(),
            history_entry: None,
            blocking: Default::default(),
        }
    }
}

impl Report {
    /// Returns the report's own run and the secondary validations against other major versions. Shadow runs are left
    /// out, because they are never waited for and never count.
    pub fn lines(&self) -> impl Iterator<Item = &Summary> + Clone {
        std::iter::once(&self.summary).chain(self.beside.iter().filter(|other| !other.shadow))
    }

    pub fn is_complete(&self) -> bool {
        self.lines().all(|line| line.state.is_final())
    }
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// Prints an enum under the name that it has in JSON.
macro_rules! display_as_json_name {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_json_name!(
    State,
    Verdict,
    Format,
    TableFormat,
    Compression,
    Status,
    pipeline::RunState,
    pipeline::StageStatus,
    replay::ReplayOutcome,
    partition::PartitionStatus,
    partition::Action,
    window::WindowStatus
);
