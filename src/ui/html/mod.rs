//! Reports as HTML, and the helpers that all pages share. Templates escape every value that is not marked `safe`.

pub mod chart;
pub mod grid;
pub mod profile_chart;
pub mod report;

use std::fmt;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};
use sluice_contract::model::{Level, Threshold, Thresholds};
use sluice_contract::report::partition::{Action, Decision, Delivery, PartitionKey, PartitionStatus};
use sluice_contract::report::{CheckResult, Report, State, Status, Summary, Verdict, segment};

pub use sluice_contract::report::text::grouped;

pub const STYLE: &str = include_str!("../templates/style.css");

/// Returns a content security policy that allows only the style sheet and, if given, `script`.
pub fn policy(script: Option<&str>) -> String {
    let hash = |text: &str| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)));
    let of_script =
        script.map(|script| format!("; script-src {}; connect-src 'self'; frame-ancestors 'none'", hash(script)));
    format!(
        "default-src 'none'; style-src {}; img-src data:; form-action 'self'; base-uri 'none'{}",
        hash(STYLE),
        of_script.unwrap_or_default()
    )
}

/// Renders a report as one self-contained HTML file.
pub fn standalone(report: &Report) -> askama::Result<String> {
    #[derive(Template)]
    #[template(path = "standalone.html")]
    struct Standalone<'r> {
        view: report::ReportView<'r>,
    }
    Standalone { view: report::ReportView::as_file(report) }.render()
}

/// How good or bad a result is. It is displayed as the CSS class that colours the result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Quiet,
    Good,
    Doubtful,
    Bad,
}

impl Tone {
    /// Returns a symbol for the tone, so that nothing is conveyed by colour alone.
    pub fn sign(self) -> char {
        match self {
            Self::Quiet => '–',
            Self::Good => '✓',
            Self::Doubtful => '!',
            Self::Bad => '✕',
        }
    }
}

impl fmt::Display for Tone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Quiet => "quiet",
            Self::Good => "good",
            Self::Doubtful => "doubtful",
            Self::Bad => "bad",
        })
    }
}

#[derive(Debug, Clone, Template)]
#[template(path = "parts/badge.html")]
pub struct Badge {
    pub tone: Tone,
    pub word: String,
}

impl Badge {
    pub fn new(tone: Tone, word: impl ToString) -> Self {
        Self { tone, word: word.to_string().replace('_', " ") }
    }

    pub fn of_verdict(verdict: Verdict) -> Self {
        let tone = match verdict {
            Verdict::Passed => Tone::Good,
            Verdict::Degraded => Tone::Doubtful,
            Verdict::Failed | Verdict::Unreadable => Tone::Bad,
        };
        Self::new(tone, verdict)
    }

    pub fn of_batch(summary: &Summary) -> Self {
        let tone = if summary.state == State::Errored { Tone::Bad } else { Tone::Quiet };
        summary.verdict.map_or_else(|| Self::new(tone, summary.state), Self::of_verdict)
    }

    pub fn of_delivery(delivery: &Delivery) -> Self {
        delivery.verdict.map_or_else(|| Self::new(Tone::Bad, "not validated"), Self::of_verdict)
    }

    pub fn of_check(check: &CheckResult) -> Self {
        Self::of_status(check.status, check.level)
    }

    pub fn of_status(status: Status, level: Option<Level>) -> Self {
        let tone = match status {
            Status::Passed => Tone::Good,
            Status::Skipped => Tone::Quiet,
            Status::Failed => return Self::of_failure(level),
            Status::NotEvaluated => Tone::Bad,
        };
        Self::new(tone, status)
    }

    pub fn of_partition(status: PartitionStatus) -> Self {
        let tone = match status {
            PartitionStatus::Clear => Tone::Good,
            PartitionStatus::Degraded => Tone::Doubtful,
            PartitionStatus::Pending | PartitionStatus::Missing => Tone::Quiet,
            PartitionStatus::Held => Tone::Bad,
        };
        Self::new(tone, status)
    }

    fn of_failure(level: Option<Level>) -> Self {
        Self::new(if level == Some(Level::Warning) { Tone::Doubtful } else { Tone::Bad }, Status::Failed)
    }
}

pub fn time(moment: DateTime<Utc>) -> String {
    moment.format("%F %R UTC").to_string()
}

/// Describes thresholds in words, such as `warning from 1, error from 10%`.
pub fn thresholds(thresholds: Thresholds) -> String {
    let of_level = |(level, limit): (Level, Option<Threshold>)| Some(format!("{level} from {}", limit?.in_words()));
    thresholds.levels().into_iter().filter_map(of_level).collect::<Vec<_>>().join(", ")
}

pub fn contract_page(name: &str) -> String {
    format!("/contracts/{}", segment(name))
}

/// Returns the route of a feed's partitions. It ends in `?` or `&`, so that a parameter can be appended.
pub fn partitions_page(contract: &str, dataset: Option<&str>, version: Option<&str>) -> String {
    let pairs = [("dataset", dataset), ("version", version)].into_iter();
    let query: String = pairs.filter_map(|(name, value)| Some(format!("{name}={}&", segment(value?)))).collect();
    format!("{}/partitions?{query}", contract_page(contract))
}

/// Returns the route of the partitions of the feed that `key` belongs to, like [`partitions_page`].
pub fn feed_partitions_page(key: &PartitionKey) -> String {
    // The line of labelled versions is reached only as the latest.
    let line = Some(key.line.as_str()).filter(|line| *line != sluice_contract::model::versions::version::LABELS);
    partitions_page(&key.contract, Some(&key.dataset), line)
}

pub fn partition_page(key: &PartitionKey) -> String {
    format!("{}partition={}", feed_partitions_page(key), segment(&key.partition))
}

pub fn decision_text(decision: &Decision) -> String {
    let verb = match (decision.action, decision.effective) {
        (Action::Release, true) => "Released",
        (Action::Recall, true) => "Recalled",
        (Action::Reject, _) => "Rejected",
        (Action::Release, false) => "First of two approvals to release,",
        (Action::Recall, false) => "First of two approvals to recall,",
    };
    let false_alarm = if decision.false_alarm { ", as a false alarm" } else { "" };
    format!("{verb} by {}, {}{false_alarm}: “{}”", decision.author(), time(decision.decided_at), decision.reason)
}

/// Returns a batch's display name: its partition, or else its submission time.
pub fn batch_name(summary: &Summary) -> String {
    summary.batch.partition.clone().unwrap_or_else(|| time(summary.submitted_at))
}
