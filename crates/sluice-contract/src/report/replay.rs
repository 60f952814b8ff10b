//! The results of validating earlier batches against a candidate contract.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Findings, Report, State, Status, Summary, ValidationResult, Verdict};
use crate::model::Dialect;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Replay {
    #[serde(flatten)]
    pub request: ReplayRequest,
    pub state: State,
    /// The batches to go through. Once it has finished, `replayed` and `unavailable` add up to this.
    #[schema(example = 22)]
    pub total: u64,
    #[schema(example = 21)]
    pub replayed: u64,
    /// They were passed or degraded, and the candidate fails them or cannot read them.
    #[schema(example = 2)]
    pub newly_failing: u64,
    #[schema(example = 0)]
    pub newly_passing: u64,
    /// No longer stored, or changed at their URL.
    #[schema(example = 1)]
    pub unavailable: u64,
    /// The checks behind the changed outcomes, the most frequent first.
    pub checks: Vec<ReplayedCheckCount>,
    /// The newest 500 of the batches behind the last three counts.
    pub batches: Vec<ReplayedBatch>,
    pub finished_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplayRequest {
    pub id: Uuid,
    pub candidate: Candidate,
    pub since: DateTime<Utc>,
    /// Only the batches that this version or major version validated.
    pub version: Option<String>,
    #[schema(example = "admin")]
    pub submitted_by: String,
    pub submitted_at: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    #[schema(example = "trades")]
    pub name: String,
    #[schema(example = "1.3.0")]
    pub version: Option<String>,
    pub digest: String,
    pub dialect: Dialect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplayOutcome {
    Unchanged,
    NewlyFailing,
    NewlyPassing,
    Unavailable,
}

impl ReplayOutcome {
    pub const ALL: [Self; 4] = [Self::Unchanged, Self::NewlyFailing, Self::NewlyPassing, Self::Unavailable];
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplayedBatch {
    /// The stored validation, which stays as it is.
    pub validation: Uuid,
    pub outcome: ReplayOutcome,
    /// The version that validated it then.
    pub version: Option<String>,
    pub partition: Option<String>,
    pub source: String,
    pub as_of: DateTime<Utc>,
    pub before: Option<Verdict>,
    pub after: Option<Verdict>,
    /// Why the candidate does not pass it, or why it is unavailable.
    pub reasons: Vec<String>,
    /// The candidate's checks that now fail it; for a newly passing batch, the old ones that did.
    pub checks: Vec<ReplayedCheck>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplayedCheck {
    #[serde(flatten)]
    pub check: CheckName,
    pub units: u64,
    pub failed: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckName {
    #[schema(example = "col_vals_gt:price:23d7b286")]
    pub id: String,
    /// `read` for read errors.
    pub method: String,
    pub column: Option<String>,
    pub description: String,
}

/// In how many batches a check changed the outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplayedCheckCount {
    #[serde(flatten)]
    pub check: CheckName,
    pub newly_failing: u64,
    pub newly_passing: u64,
}

impl ReplayedBatch {
    pub fn unavailable(original: &Summary, reason: impl Into<String>) -> Self {
        Self {
            validation: original.id,
            outcome: ReplayOutcome::Unavailable,
            version: original.contract.version.clone(),
            partition: original.batch.partition.clone(),
            source: original.batch.source.clone(),
            as_of: original.as_of,
            before: original.verdict,
            after: None,
            reasons: vec![reason.into()],
            checks: Vec::new(),
        }
    }

    /// Compares a batch's original report with the result of validating it against the candidate.
    pub fn validated(original: &Report, mut replayed_result: ValidationResult) -> Self {
        let original = &original.without_values();
        replayed_result.findings.take_values();
        let (outcome, checks) =
            match (original.summary.verdict >= Some(Verdict::Failed), replayed_result.verdict >= Verdict::Failed) {
                (false, true) => {
                    (ReplayOutcome::NewlyFailing, responsible_checks(&replayed_result.findings, &original.findings))
                }
                (true, false) => {
                    (ReplayOutcome::NewlyPassing, responsible_checks(&original.findings, &replayed_result.findings))
                }
                _ => (ReplayOutcome::Unchanged, Vec::new()),
            };
        Self {
            outcome,
            after: Some(replayed_result.verdict),
            reasons: replayed_result.reasons,
            checks,
            ..Self::unavailable(&original.summary, "")
        }
    }
}

/// Returns the checks that fail in the failing run but not equally in the passing one. If there are none, because only
/// severities or thresholds differ, it returns all the failed checks.
fn responsible_checks(failing: &Findings, passing: &Findings) -> Vec<ReplayedCheck> {
    const MAX_CHECKS: usize = 100;
    let state = |one: &ReplayedCheck| (one.check.id.clone(), one.failed);
    let known: HashSet<_> = failed_checks(passing).iter().map(state).collect();
    let (new, old): (Vec<_>, Vec<_>) = failed_checks(failing).into_iter().partition(|one| !known.contains(&state(one)));
    if new.is_empty() { old } else { new }.into_iter().take(MAX_CHECKS).collect()
}

/// Lists the read errors and the checks that failed or were not evaluated. A check's segments are merged into one
/// entry.
fn failed_checks(findings: &Findings) -> Vec<ReplayedCheck> {
    let one = |id: &str, method: &str, column: &Option<String>, description: &String, units, failed| {
        let check = CheckName {
            id: id.to_owned(),
            method: method.to_owned(),
            column: column.clone(),
            description: description.clone(),
        };
        ReplayedCheck { check, units, failed }
    };
    let unread = findings
        .read_errors
        .iter()
        .map(|errors| one(&errors.id, "read", &errors.column, &errors.description, errors.units, errors.failed));
    let checks = findings.checks.iter().filter(|check| matches!(check.status, Status::Failed | Status::NotEvaluated));
    let mut all: Vec<_> = unread
        .chain(checks.map(|check| {
            let id = check.id.rsplit_once('#').map_or(check.id.strip_suffix(" is null"), |(id, _)| Some(id));
            one(
                id.filter(|_| check.segment.is_some()).unwrap_or(&check.id),
                &check.method,
                &check.column,
                &check.description,
                check.units,
                check.failed,
            )
        }))
        .collect();
    all.dedup_by(|next, first| {
        let is_segment = next.check.id == first.check.id;
        if is_segment {
            (first.units, first.failed) = (first.units + next.units, first.failed + next.failed);
        }
        is_segment
    });
    all
}
