//! A report as a coloured table. Nothing is conveyed by colour alone.

use std::collections::HashMap;

use anstyle::Style;
use sluice_contract::model::Level;
use sluice_contract::report::text::{
    MASK_CAUSES, batch_description, grouped, printable, remarks, rule_text, sample_line,
};
use sluice_contract::report::{CheckResult, ReadErrors, Report, Sample, State, Status, Summary, Verdict};

use super::table::{self, BAD, Cell, DIM, GOOD, Row, WARNING};

const BOLD: Style = Style::new().bold();
const HEADINGS: [&str; 6] = ["STATUS", "CHECK", "FAILED", "UNITS", "LEVEL", "RULE"];

pub fn text(report: &Report) -> String {
    text_with_notes(report, &HashMap::new())
}

/// `notes` has a further line for failing checks, by their ids without a segment.
pub fn text_with_notes(report: &Report, notes: &HashMap<String, String>) -> String {
    let (summary, findings) = (&report.summary, &report.findings);
    let mut lines = heading(summary);
    let noted = |mut row: Row, id: Option<&str>| {
        row.details.extend(id.and_then(|id| notes.get(id)).cloned());
        row
    };
    let of_errors = findings.read_errors.iter().map(|errors| noted(read_error_row(errors), Some(&errors.id)));
    let of_checks = findings
        .checks
        .iter()
        .map(|check| noted(check_row(check), check.status.is_failing().then(|| check.id_without_segment())));
    let rows: Vec<_> = of_errors.chain(of_checks).collect();
    if !rows.is_empty() {
        lines.push(String::new());
        lines.extend(table::lines(&HEADINGS, &rows));
    }

    let warnings = report.warnings.iter().map(|warning| format!("warning: {}", printable(warning)));
    let masked = findings.has_masked_values().then(|| format!("values read *** {}", MASK_CAUSES.trim_end_matches('.')));
    let notices = remarks(report).into_iter().chain(masked).map(|remark| format!("notice: {remark}"));
    let remarks: Vec<_> = notices.chain(warnings).collect();
    if !remarks.is_empty() {
        lines.push(String::new());
        lines.extend(remarks);
    }
    lines.push(String::new());
    lines.extend(conclusion(summary));
    lines.join("\n") + "\n"
}

fn heading(summary: &Summary) -> Vec<String> {
    let owner = summary.contract.owner.as_ref().map(|owner| format!(" (owner: {owner})")).unwrap_or_default();
    let format = batch_description(&summary.batch).map(|text| format!(" ({})", printable(&text))).unwrap_or_default();
    let backfill = if summary.backfill { format!(", a backfill as of {:?}", summary.as_of) } else { String::new() };
    vec![
        format!("{BOLD}{}{BOLD:#}{}", printable(&summary.label), printable(&owner)),
        format!("Batch: {}{format}{backfill}", printable(&summary.batch.source)),
    ]
}

/// Returns a validation's verdict, or else its state, with a style for it.
pub fn outcome(summary: &Summary) -> (String, Style) {
    let style = match summary.verdict {
        Some(Verdict::Passed) => GOOD,
        Some(Verdict::Degraded) => WARNING,
        None if matches!(summary.state, State::Queued | State::Running) => DIM,
        _ => BAD,
    };
    (summary.verdict.map_or_else(|| summary.state.to_string(), |verdict| verdict.to_string()), style)
}

pub fn status(status: Status, level: Option<Level>) -> (&'static str, Style) {
    match status {
        Status::Passed => ("passed", GOOD),
        Status::Failed if level == Some(Level::Warning) => ("failed", WARNING),
        Status::Failed => ("failed", BAD),
        Status::Skipped => ("skipped", DIM),
        Status::NotEvaluated => ("not evaluated", BAD),
    }
}

fn conclusion(summary: &Summary) -> Vec<String> {
    let (word, style) = outcome(summary);
    let (word, style) = (word.to_uppercase(), style.bold());
    let (valid, total) = (grouped(summary.rows.valid), grouped(summary.rows.total));
    let counts = match summary.score {
        Some(score) => format!("  {valid} of {total} rows valid, score {score}"),
        None if summary.was_read() => format!("  {total} rows, no score"),
        None => String::new(),
    };
    let reasons = summary.reasons.iter().map(|reason| format!("  - {}", printable(reason)));
    std::iter::once(format!("{style}{word}{style:#}{counts}")).chain(reasons).collect()
}

fn check_row(check: &CheckResult) -> Row {
    let (status, style) = status(check.status, check.level);
    let rule = rule_text(check);
    let method = if check.local { format!("{} (local)", check.method) } else { check.method.clone() };
    let mut row =
        counted_row(style, [status, &method, &rule], (check.failed, check.units), check.level, &check.samples);
    row.details.extend(check.reason.clone());
    row
}

fn read_error_row(errors: &ReadErrors) -> Row {
    counted_row(
        BAD,
        ["failed", "read error", &errors.description],
        (errors.failed, errors.units),
        errors.level,
        &errors.samples,
    )
}

fn counted_row(
    style: Style,
    [status, method, rule]: [&str; 3],
    (failed, units): (u64, u64),
    level: Option<Level>,
    samples: &[Sample],
) -> Row {
    let level = level.map(|level| level.to_string()).unwrap_or_default();
    let unsampled = failed.saturating_sub(samples.len() as u64);
    let more = (unsampled > 0 && !samples.is_empty()).then(|| format!("and {} more", grouped(unsampled)));
    let cells = [
        Cell::styled(status, style),
        Cell::text(method),
        Cell::number(failed),
        Cell::number(units),
        Cell::styled(level, style),
        Cell::text(rule),
    ];
    Row::of(cells).with_details(samples.iter().map(sample_line).chain(more))
}
