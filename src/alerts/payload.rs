//! The types of alerts, and the payload that an alert carries.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::Level;
use sluice_contract::model::diff::Change;
use sluice_contract::report::partition::{Decision, PartitionStatus};
use sluice_contract::report::{Report, Rows, Sample, Status, Summary, Verdict};
use utoipa::ToSchema;
use uuid::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = AlertType)]
pub enum EventType {
    /// Or unreadable.
    #[serde(rename = "validation.failed", alias = "failed")]
    Failed,
    #[serde(rename = "validation.degraded", alias = "degraded")]
    Degraded,
    /// It got no verdict, through a fault of Sluice or of what it runs on.
    #[serde(rename = "validation.errored", alias = "errored")]
    Errored,
    /// In place of `validation.failed`, so that one batch makes one page.
    #[serde(rename = "partition.held", alias = "held")]
    Held,
    #[serde(rename = "partition.released", alias = "released")]
    Released,
    /// A partition that was held may be loaded. A release sends it only to the webhooks without `partition.released`.
    #[serde(rename = "partition.cleared", alias = "cleared")]
    Cleared,
    #[serde(rename = "partition.recalled", alias = "recalled")]
    Recalled,
    #[serde(rename = "version.registered", alias = "new_version")]
    NewVersion,
    #[serde(rename = "version.deprecated", alias = "deprecation", alias = "deprecated")]
    Deprecation,
    #[serde(rename = "window.missing", alias = "missing")]
    Missing,
    #[serde(rename = "window.short", alias = "short")]
    Short,
    /// The batch of a window that was missed has been accepted after all.
    #[serde(rename = "window.late", alias = "late")]
    Late,
    #[serde(rename = "check.over_budget", alias = "over_budget")]
    OverBudget,
}

impl EventType {
    pub const ALL: [Self; 13] = [
        Self::Failed,
        Self::Errored,
        Self::Degraded,
        Self::Held,
        Self::Released,
        Self::Cleared,
        Self::Recalled,
        Self::NewVersion,
        Self::Deprecation,
        Self::Missing,
        Self::Short,
        Self::Late,
        Self::OverBudget,
    ];
}

impl fmt::Display for EventType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The body of a Standard Webhooks message.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Alert {
    #[serde(rename = "type")]
    pub kind: EventType,
    pub timestamp: DateTime<Utc>,
    pub data: AlertData,
}

#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct AlertData {
    #[schema(example = "trades")]
    pub contract: String,
    #[schema(example = "1.2.0")]
    pub version: String,
    pub owner: Option<String>,
    #[serde(flatten)]
    pub batch: Option<BatchAlert>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// The status that a decision or a delivery has left the partition in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<PartitionStatus>,
    /// Of a new version, the gravest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sunset: Option<DateTime<Utc>>,
    /// The subscribers to a deprecated major version.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subscribers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<sluice_contract::report::window::WindowRecord>,
    /// The checks that are over the `budget`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alarms: Vec<CheckAlarms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<sluice_contract::model::gate::AlarmBudget>,
    pub link: String,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CheckAlarms {
    pub dataset: String,
    #[schema(example = "col_vals_gt:price:23d7b286")]
    pub check: String,
    /// The deliveries that it failed.
    pub stops: u64,
    /// Those of them that were ruled right.
    pub false_alarms: u64,
    pub over_budget: bool,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = BatchNews)]
pub struct BatchAlert {
    pub validation: Uuid,
    pub dataset: String,
    pub partition: Option<String>,
    pub source: String,
    pub digest: Option<String>,
    pub verdict: Option<Verdict>,
    pub rows: Rows,
    pub reasons: Vec<String>,
    /// Those that did not pass, the gravest first, as many as fit.
    pub checks: Vec<Breach>,
    pub last_good: Option<LastGood>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Breach {
    pub id: String,
    pub method: String,
    pub column: Option<String>,
    #[schema(example = "price is greater than 0")]
    pub assertion: String,
    pub units: u64,
    pub failed: u64,
    pub level: Option<Level>,
    pub reason: Option<String>,
    /// At most three, masked as in the report.
    pub samples: Vec<Sample>,
}

/// The feed's last accepted delivery; or, if it has none, its last batch that passed.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct LastGood {
    pub validation: Uuid,
    pub partition: Option<String>,
    pub digest: Option<String>,
    pub submitted_at: DateTime<Utc>,
    pub link: String,
}

impl AlertData {
    /// Returns an alert that names only the contract of a validation.
    pub fn about(Summary { contract, .. }: &Summary) -> Self {
        let (version, owner) = (contract.version.clone().unwrap_or_default(), contract.owner.clone());
        Self { contract: contract.name.clone(), version, owner, ..Self::default() }
    }
}

impl BatchAlert {
    pub fn of(Report { summary, findings, .. }: &Report, last_good: Option<LastGood>) -> Self {
        // The limit keeps the whole message under the 20 kB that receivers are told to expect.
        const MAX_CHECKS_BYTES: usize = 12_000;
        let read_breaches = findings.read_errors.iter().map(|errors| Breach {
            id: errors.id.clone(),
            method: "read".to_owned(),
            column: errors.column.clone(),
            assertion: errors.description.clone(),
            units: errors.units,
            failed: errors.failed,
            level: errors.level,
            reason: None,
            samples: truncate_samples(&errors.samples),
        });
        let check_breaches =
            findings.checks.iter().filter(|check| matches!(check.status, Status::Failed | Status::NotEvaluated)).map(
                |check| Breach {
                    id: check.id.clone(),
                    method: check.method.clone(),
                    column: check.column.clone(),
                    assertion: truncate_text(&check.description, 2000),
                    units: check.units,
                    failed: check.failed,
                    level: check.level,
                    reason: check.reason.as_deref().map(|reason| truncate_text(reason, 500)),
                    samples: truncate_samples(&check.samples),
                },
            );
        let mut checks: Vec<_> = read_breaches.chain(check_breaches).collect();
        checks.sort_by_key(|breach| std::cmp::Reverse(breach.level.unwrap_or(Level::Error)));
        let mut used = 0;
        let fitting = checks.iter().take_while(|breach| {
            used += serde_json::json!(breach).to_string().len();
            used <= MAX_CHECKS_BYTES
        });
        checks.truncate(fitting.count().max(1));
        Self {
            validation: summary.id,
            dataset: summary.contract.dataset.clone(),
            partition: summary.batch.partition.clone(),
            source: summary.batch.source.clone(),
            digest: summary.batch.digest.clone(),
            verdict: summary.verdict,
            rows: summary.rows,
            reasons: summary.reasons.iter().map(|reason| truncate_text(reason, 400)).collect(),
            checks,
            last_good,
        }
    }
}

fn truncate_text(text: &str, max_chars: usize) -> String {
    text.char_indices().nth(max_chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

fn truncate_samples(samples: &[Sample]) -> Vec<Sample> {
    let short = |text: &Option<String>| text.as_deref().map(|text| truncate_text(text, 120));
    let shortened = |sample: &Sample| {
        let values =
            sample.values.iter().take(12).map(|(name, value)| (truncate_text(name, 120), short(value))).collect();
        Sample { values, raw: short(&sample.raw), ..sample.clone() }
    };
    samples.iter().take(3).map(shortened).collect()
}
