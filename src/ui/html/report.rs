//! Renders one report as HTML.

use std::collections::HashMap;

use askama::Template;
use indexmap::IndexSet;
use sluice_contract::model::Level;
use sluice_contract::report::scores::percentage;
use sluice_contract::report::text::{MASK_CAUSES, printable, remarks, rule_text, sample_location};
use sluice_contract::report::{CheckResult, ReadErrors, Report, Sample, Summary, segment};

use super::{Badge, Tone, contract_page, decision_text, grouped, time};
use crate::auth::rights::{Caller, Right};
use crate::feeds::store::failure_streaks::FailureStreak;

#[derive(Template)]
#[template(path = "parts/report.html")]
pub struct ReportView<'r> {
    pub report: &'r Report,
    pub summary: &'r Summary,
    pub badge: Badge,
    facts: Vec<Fact>,
    remarks: Vec<String>,
    rows: Vec<CheckRow<'r>>,
    context: Context,
}

/// Where a report is shown.
enum Context {
    /// In a file of its own, which links to nothing.
    File,
    /// On the Try page. It was not stored.
    Preview,
    Page {
        streaks: HashMap<String, FailureStreak>,
        sees_values: bool,
    },
}

struct Fact {
    name: &'static str,
    value: String,
    link: Option<String>,
}

struct CheckRow<'r> {
    id: &'r str,
    badge: Badge,
    rule: String,
    method: &'r str,
    reason: Option<String>,
    units: u64,
    failed: u64,
    level: Option<Level>,
    /// The threshold of each level, in words.
    thresholds: String,
    samples: Samples,
}

struct Samples {
    columns: Vec<String>,
    rows: Vec<SampleRow>,
}

struct SampleRow {
    location: String,
    /// Each cell's value, and whether it is in a column that the check tests.
    cells: Vec<(Option<String>, bool)>,
    note: String,
}

impl<'r> ReportView<'r> {
    pub fn as_file(report: &'r Report) -> Self {
        Self::new(report, Context::File)
    }

    pub fn as_preview(report: &'r Report) -> Self {
        Self::new(report, Context::Preview)
    }

    pub fn served(report: &'r Report, streaks: HashMap<String, FailureStreak>, caller: &Caller) -> Self {
        let sees_values = caller.may(Right::Values, &report.summary.contract.name);
        Self::new(report, Context::Page { streaks, sees_values })
    }

    fn new(report: &'r Report, context: Context) -> Self {
        let (summary, findings) = (&report.summary, &report.findings);
        let rows = findings.read_errors.iter().map(CheckRow::of_errors).chain(findings.checks.iter().map(CheckRow::of));
        let (badge, facts) = (Badge::of_batch(summary), facts(summary, &context));
        let unenforced = findings
            .unenforced
            .iter()
            .map(|rule| format!("not enforced, since it is for another engine: {}", rule.description));
        let erased = report.erased_at.map(|moment| format!("its cell values were erased at {}", time(moment)));
        Self {
            report,
            summary,
            badge,
            facts,
            remarks: remarks(report).into_iter().chain(unenforced).chain(erased).collect(),
            rows: rows.collect(),
            context,
        }
    }

    fn is_preview(&self) -> bool {
        matches!(self.context, Context::Preview)
    }

    fn streak(&self, row: &CheckRow) -> Option<&FailureStreak> {
        let Context::Page { streaks, .. } = &self.context else { return None };
        streaks.get(row.id).filter(|_| row.badge.tone > Tone::Good)
    }

    /// Says why some values read `***`, if any do.
    fn why_masked(&self) -> Option<&'static str> {
        self.report.findings.has_masked_values().then_some(match self.context {
            Context::Page { sees_values: false, .. } => {
                "because you lack the right to see this contract's cell values. An administrator can grant it."
            }
            Context::Page { .. } => "because the contract marks their column as sensitive.",
            _ => MASK_CAUSES,
        })
    }

    fn failing(&self) -> usize {
        self.rows.iter().filter(|row| row.badge.tone > Tone::Good).count()
    }
}

fn facts(summary: &Summary, shown: &Context) -> Vec<Fact> {
    let (is_served, is_preview) = (matches!(shown, Context::Page { .. }), matches!(shown, Context::Preview));
    let (contract, batch) = (&summary.contract, &summary.batch);
    let version = contract.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    let traits = sluice_contract::report::text::batch_description(batch)
        .into_iter()
        .chain(batch.bytes.map(|bytes| bytesize::ByteSize(bytes).to_string()));
    let took = summary
        .started_at
        .zip(summary.finished_at)
        .map(|(start, end)| format!(", in {:.2} s", (end - start).as_seconds_f64()));
    let context = summary
        .context
        .iter()
        .map(|(key, value)| format!("{key}={}", value.as_str().map_or(value.to_string(), str::to_owned)));
    let all = [
        ("Contract", format!("{}{version}", contract.name)),
        ("Dataset", if contract.dataset == contract.name { String::new() } else { contract.dataset.clone() }),
        ("Owner", contract.owner.clone().unwrap_or_default()),
        ("Consumers", contract.consumers.join(", ")),
        ("Batch", [batch.source.clone()].into_iter().chain(traits).collect::<Vec<_>>().join(" · ")),
        (
            if is_preview { "Previewed" } else { "Submitted" },
            format!("{} by {}", time(summary.submitted_at), summary.submitted_by),
        ),
        (
            if summary.backfill { "Backfilled as of" } else { "Validated as of" },
            time(summary.as_of) + &took.unwrap_or_default(),
        ),
        ("Context", context.collect::<Vec<_>>().join(", ")),
        ("Batch digest", batch.digest.clone().unwrap_or_default()),
        ("Contract digest", contract.digest.clone()),
    ];
    let page = format!("{}?version={}", contract_page(&contract.name), segment(version.trim_start()));
    let fact = |(name, value): (_, String)| Fact {
        name,
        value: printable(&value),
        link: (is_served && name == "Contract").then(|| page.clone()),
    };
    all.into_iter().filter(|(_, value)| !value.is_empty()).map(fact).collect()
}

impl<'r> CheckRow<'r> {
    fn of(check: &'r CheckResult) -> Self {
        Self {
            id: check.id_without_segment(),
            badge: Badge::of_check(check),
            rule: printable(&rule_text(check)),
            method: &check.method,
            reason: check.reason.as_deref().map(printable),
            units: check.units,
            failed: check.failed,
            level: check.level,
            thresholds: super::thresholds(check.thresholds),
            samples: Samples::of(&check.samples, check.column.as_deref()),
        }
    }

    fn of_errors(errors: &'r ReadErrors) -> Self {
        Self {
            id: &errors.id,
            badge: Badge::of_failure(errors.level),
            rule: printable(&errors.description),
            method: "read error",
            reason: None,
            units: errors.units,
            failed: errors.failed,
            level: errors.level,
            thresholds: String::new(),
            samples: Samples::of(&errors.samples, errors.column.as_deref()),
        }
    }

    /// Returns the width of the bar's failed part, in percent. It has a minimum, so that one row in a million still
    /// shows.
    fn failed_width(&self) -> f64 {
        percentage(self.failed, self.units).filter(|_| self.failed > 0).map_or(0.0, |share| share.max(3.0))
    }

    fn unsampled(&self) -> u64 {
        self.failed.saturating_sub(self.samples.rows.len() as u64)
    }

    fn failed_share(&self) -> String {
        match percentage(self.failed, self.units).unwrap_or_default() {
            ..0.1 => "<0.1%".to_owned(),
            share => format!("{}%", (share * 10.0).floor() / 10.0),
        }
    }
}

impl Samples {
    /// If the check has no single `column`, all the cells of its samples are highlighted.
    fn of(samples: &[Sample], column: Option<&str>) -> Self {
        let names: IndexSet<_> = samples.iter().flat_map(|sample| sample.values.keys()).collect();
        let own = column.filter(|column| names.iter().any(|name| name == column));
        let offends = |name: &str| own.is_none_or(|own| own == name);
        let row = |sample: &Sample| SampleRow {
            location: printable(&sample_location(sample)),
            cells: names
                .iter()
                .map(|name| (sample.values.get(*name).and_then(|value| value.as_deref().map(printable)), offends(name)))
                .collect(),
            note: printable(&sample.raw.iter().chain(&sample.reason).cloned().collect::<Vec<_>>().join(": ")),
        };
        Self { columns: names.iter().map(|name| printable(name)).collect(), rows: samples.iter().map(row).collect() }
    }

    fn has_notes(&self) -> bool {
        self.rows.iter().any(|row| !row.note.is_empty())
    }
}
