//! One run of a pipeline: the result of each side (a source or the target), and whether the output may be released.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Context, Report, Rows, Status, Verdict};
use crate::model::pipeline::{Pipeline, Side};
use crate::model::{Contract, Level, OnViolation};

const TRANSFORM: &str = "transform";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = PipelineRunState)]
pub enum RunState {
    Running,
    /// The sources are through, and the caller is to send the target.
    Waiting,
    Finished,
    /// A side got no verdict, or Sluice could not do the work.
    Errored,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageStatus {
    Pending,
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PipelineRun {
    pub id: Uuid,
    pub pipeline: String,
    /// SHA-256 of the pipeline's text.
    pub digest: String,
    pub state: RunState,
    /// Whether it has finished, and every stage passed.
    pub passed: bool,
    /// The stages that did so: a source's name, `transform` or `target`.
    pub failed: Vec<String>,
    pub skipped: Vec<String>,
    pub reasons: Vec<String>,
    /// Violations that `on_violation: warn` lets by.
    pub warnings: Vec<String>,
    pub sources: Vec<SideResult>,
    pub transform: Option<StageStatus>,
    pub target: Option<SideResult>,
    /// Null unless the target passed.
    pub output: Option<Output>,
    pub partition: Option<String>,
    #[schema(value_type = HashMap<String, serde_json::Value>)]
    pub context: Context,
    pub as_of: DateTime<Utc>,
    pub submitted_by: String,
    pub submitted_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SideResult {
    pub name: String,
    pub contract: String,
    pub version: Option<String>,
    pub on_violation: Option<OnViolation>,
    pub status: StageStatus,
    /// Its report's id.
    pub validation: Option<Uuid>,
    pub verdict: Option<Verdict>,
    pub rows: Option<Rows>,
    /// The rows that go on: all, or under `skip` and `quarantine` the valid ones.
    pub rows_handed_on: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = PipelineOutput)]
pub struct Output {
    pub rows: u64,
    /// A route of this server, a URL, or on the command line a file.
    pub location: String,
    /// Of the file, if one was written.
    pub digest: Option<String>,
}

/// As in Pointblank, one failing row is a violation whatever the thresholds, unless the row policy tolerates invalid
/// rows.
fn is_violated(Report { summary, findings, .. }: &Report) -> bool {
    let fails =
        findings.checks.iter().any(|check| check.status == Status::Failed && check.severity != Some(Level::Warning));
    summary.verdict.is_none_or(|verdict| verdict >= Verdict::Failed)
        || !summary.gate.on_error.is_lenient() && (fails || summary.rows.invalid > 0)
}

impl SideResult {
    fn is_tolerated(&self) -> bool {
        let is_lenient = matches!(self.on_violation, Some(OnViolation::Warn | OnViolation::Log));
        self.status != StageStatus::Failed
            || is_lenient && self.verdict.is_some_and(|verdict| verdict != Verdict::Unreadable)
    }
}

impl PipelineRun {
    /// `contracts` has the contract of each of the pipeline's sides, in the same order.
    pub fn new(pipeline: &Pipeline, contracts: &[std::sync::Arc<Contract>], (at, by): (DateTime<Utc>, &str)) -> Self {
        let pending = |(side, contract): (&Side, &std::sync::Arc<Contract>)| SideResult {
            name: side.name.clone(),
            contract: contract.name.clone(),
            version: contract.version.clone(),
            on_violation: side.on_violation.or(contract.on_violation),
            status: StageStatus::Pending,
            validation: None,
            verdict: None,
            rows: None,
            rows_handed_on: None,
        };
        let mut sources: Vec<_> = pipeline.sides().zip(contracts).map(pending).collect();
        Self {
            id: Uuid::now_v7(),
            pipeline: pipeline.name.clone(),
            digest: pipeline.digest.clone(),
            state: RunState::Running,
            passed: false,
            failed: Vec::new(),
            skipped: pipeline.not_evaluated.first().map(|_| "pipeline".to_owned()).into_iter().collect(),
            reasons: pipeline.not_evaluated.iter().map(|reason| format!("not evaluated: {reason}")).collect(),
            warnings: Vec::new(),
            target: sources.pop_if(|_| pipeline.target.is_some()),
            sources,
            transform: pipeline.transform.as_ref().map(|_| StageStatus::Pending),
            output: None,
            partition: None,
            context: Context::new(),
            as_of: at,
            submitted_by: by.to_owned(),
            submitted_at: at,
            finished_at: None,
        }
    }

    pub fn sides(&self) -> impl Iterator<Item = &SideResult> {
        self.sources.iter().chain(&self.target)
    }

    pub fn side_mut(&mut self, name: &str) -> Option<&mut SideResult> {
        self.sources.iter_mut().chain(&mut self.target).find(|side| side.name == name)
    }

    /// Records the ended validation of the side `name`, unless that side already has a result.
    pub fn record(&mut self, name: &str, report: &Report) {
        let Some(side) = self.side_mut(name).filter(|side| side.status == StageStatus::Pending) else { return };
        let (summary, is_violated) = (&report.summary, is_violated(report));
        side.status = if is_violated { StageStatus::Failed } else { StageStatus::Passed };
        (side.validation, side.verdict, side.rows) = (Some(summary.id), summary.verdict, Some(summary.rows));
        side.rows_handed_on =
            Some(if summary.gate.on_error.drops_rows() { summary.rows.valid } else { summary.rows.total });
        if is_violated {
            let why = if summary.reasons.is_empty() {
                format!("{} rows are invalid", summary.rows.invalid)
            } else {
                summary.reasons.join("; ")
            };
            let warns = side.on_violation == Some(OnViolation::Warn);
            self.warnings.extend(warns.then(|| format!("{name} is violated, and says `on_violation: warn`")));
            self.reasons.push(format!("{name}: {why}"));
        }
    }

    pub fn record_transform(&mut self, failure: Option<String>) {
        self.transform = Some(if failure.is_some() { StageStatus::Failed } else { StageStatus::Passed });
        self.reasons.extend(failure.map(|cause| format!("{TRANSFORM}: {cause}")));
    }

    /// Whether the run continues to the target, once the sources have been recorded. A source that could not be read
    /// has no rows to forward, so it always stops the run.
    pub fn goes_on(&self, pipeline: &Pipeline) -> bool {
        let was_read = |side: &SideResult| side.verdict.is_some_and(|verdict| verdict != Verdict::Unreadable);
        self.target.is_some()
            && pipeline.not_evaluated.is_empty()
            && self
                .sources
                .iter()
                .all(|side| side.status == StageStatus::Passed || !pipeline.short_circuit && was_read(side))
    }

    /// Counts the rows forwarded by the named source, or by all sources.
    pub fn rows_in(&self, source: Option<&str>) -> u64 {
        self.sources
            .iter()
            .filter(|side| source.is_none_or(|name| name == side.name))
            .filter_map(|side| side.rows_handed_on)
            .sum()
    }

    /// Whether no stage has failed, except for sides whose `on_violation` tolerates a failure.
    pub fn is_tolerated(&self) -> bool {
        self.state != RunState::Errored
            && self.transform != Some(StageStatus::Failed)
            && self.sides().all(SideResult::is_tolerated)
    }

    /// Returns the target's result, if its rows may be released.
    pub fn released(&self) -> Option<&SideResult> {
        self.target.as_ref().filter(|target| target.status == StageStatus::Passed && self.is_tolerated())
    }

    pub fn finish(&mut self, at: DateTime<Utc>) {
        let is_verdict_missing = self.sides().any(|side| side.status == StageStatus::Failed && side.verdict.is_none());
        let sources = self.sources.iter_mut().map(|side| (side.name.as_str(), &mut side.status));
        let stages = sources.chain(self.transform.as_mut().map(|status| (TRANSFORM, status)));
        for (name, status) in stages.chain(self.target.as_mut().map(|side| (side.name.as_str(), &mut side.status))) {
            match status {
                StageStatus::Passed => {}
                StageStatus::Failed => self.failed.push(name.to_owned()),
                StageStatus::Pending | StageStatus::Skipped => {
                    *status = StageStatus::Skipped;
                    self.skipped.push(name.to_owned());
                }
            }
        }
        self.state =
            if is_verdict_missing || self.state == RunState::Errored { RunState::Errored } else { RunState::Finished };
        (self.passed, self.finished_at) =
            (self.state == RunState::Finished && self.failed.is_empty() && self.skipped.is_empty(), Some(at));
    }

    pub fn abandon(&mut self, cause: String, at: DateTime<Utc>) {
        (self.state, self.output) = (RunState::Errored, None);
        self.reasons.push(cause);
        self.finish(at);
    }
}
