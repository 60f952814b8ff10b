//! A report as a coloured table. Nothing is conveyed by colour alone.

use anstyle::{AnsiColor, Style};
use sluice_contract::model::Level;
use sluice_contract::report::text::{batch_description, grouped, printable, remarks, rule_text, sample_line};
use sluice_contract::report::{CheckResult, ReadErrors, Report, Sample, Status, Summary, Verdict};
use unicode_width::UnicodeWidthStr;

const GOOD: Style = AnsiColor::Green.on_default();
const WARNING: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default();
const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();

const HEADINGS: [&str; 6] = ["STATUS", "CHECK", "FAILED", "UNITS", "LEVEL", "RULE"];
const NUMBER_COLUMNS: [usize; 2] = [2, 3];

struct Row {
    style: Style,
    cells: [String; 6],
    /// Lines below the row: its reason and samples.
    details: Vec<String>,
}

pub fn text(report: &Report) -> String {
    let (summary, findings) = (&report.summary, &report.findings);
    let mut lines = heading(summary);
    let rows: Vec<_> =
        findings.read_errors.iter().map(read_error_row).chain(findings.checks.iter().map(check_row)).collect();
    if !rows.is_empty() {
        lines.push(String::new());
        lines.extend(table(&rows));
    }

    let warnings = report.warnings.iter().map(|warning| format!("warning: {}", printable(warning)));
    let remarks: Vec<_> = remarks(report).iter().map(|remark| format!("notice: {remark}")).chain(warnings).collect();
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

fn conclusion(summary: &Summary) -> Vec<String> {
    let style = match summary.verdict {
        Some(Verdict::Passed) => GOOD,
        Some(Verdict::Degraded) => WARNING,
        _ => BAD,
    }
    .bold();
    let word = summary.verdict.map_or_else(|| summary.state.to_string(), |verdict| verdict.to_string()).to_uppercase();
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
    let (style, status) = match check.status {
        Status::Passed => (GOOD, "passed"),
        Status::Failed if check.level == Some(Level::Warning) => (WARNING, "failed"),
        Status::Failed => (BAD, "failed"),
        Status::Skipped => (DIM, "skipped"),
        Status::NotEvaluated => (BAD, "not evaluated"),
    };
    let rule = rule_text(check);
    let method = if check.local { format!("{} (local)", check.method) } else { check.method.clone() };
    let mut row =
        counted_row(style, [status, &method, &rule], (check.failed, check.units), check.level, &check.samples);
    row.details.extend(check.reason.as_deref().map(printable));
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
    Row {
        style,
        cells: [status.to_owned(), printable(method), grouped(failed), grouped(units), level, printable(rule)],
        details: samples.iter().map(sample_line).chain(more).collect(),
    }
}

fn table(rows: &[Row]) -> Vec<String> {
    let headings = Row { style: DIM, cells: HEADINGS.map(str::to_owned), details: Vec::new() };
    let all = || std::iter::once(&headings).chain(rows);
    let widths: [usize; 6] =
        std::array::from_fn(|column| all().map(|row| row.cells[column].width()).max().unwrap_or(0));
    let mut lines = Vec::new();
    for (index, row) in all().enumerate() {
        let cell = |(column, text): (usize, &String)| {
            let style = if index == 0 || matches!(column, 0 | 4) { row.style } else { Style::new() };
            let padding = " ".repeat(widths[column] - text.width());
            if NUMBER_COLUMNS.contains(&column) {
                format!("{padding}{style}{text}{style:#}")
            } else {
                format!("{style}{text}{style:#}{padding}")
            }
        };
        lines.push(row.cells.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned());
        lines.extend(
            row.details.iter().map(|detail| format!("{:indent$}{DIM}{detail}{DIM:#}", "", indent = widths[0] + 4)),
        );
    }
    lines
}
