//! Verifications and pipelines' runs as text.

use sluice_contract::report::pipeline::{PipelineRun, SideResult};
use sluice_contract::report::text::{grouped, printable};
use sluice_contract::verify::Verification;

fn joined(lines: Vec<String>) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

pub fn verification(Verification { findings, verdict, contract, .. }: &Verification) -> String {
    let mut lines = Vec::new();
    for output in &findings.outputs {
        let mode = output.save_mode.as_ref().map(|mode| format!(", {mode}")).unwrap_or_default();
        lines.push(format!("{} ({}{mode})", output.dataset, output.location.as_deref().unwrap_or("a query")));
        for column in &output.columns {
            let nulls = column.nullable.map_or("", |nullable| if nullable { ", nullable" } else { ", not null" });
            let from =
                if column.from.is_empty() { String::new() } else { format!(", from {}", column.from.join(", ")) };
            lines.push(format!("  {}: {}{nulls}{from}", column.name, column.kind.as_deref().unwrap_or("unknown")));
        }
        lines.push(String::new());
    }
    for violation in &findings.violations {
        lines.extend([
            format!("{}: {}", violation.kind, violation.message),
            format!("  help: {}", violation.remediation),
        ]);
    }
    lines.extend(findings.not_checked.iter().map(|what| format!("not checked: {what}")));
    lines.push(format!("{}  {contract}", verdict.to_string().to_uppercase()));
    joined(lines)
}

pub fn run(run: &PipelineRun) -> String {
    let of_side = |side: &SideResult| {
        let counts = side
            .rows
            .zip(side.rows_handed_on)
            .map(|(rows, handed_on)| format!(", {} of {} rows go on", grouped(handed_on), grouped(rows.total)));
        format!(
            "  {}: {}{}",
            side.name,
            side.status,
            counts.filter(|_| !run.failed.contains(&side.name)).unwrap_or_default()
        )
    };
    let mut lines = vec![format!("Pipeline {}: {}", run.pipeline, if run.passed { "PASSED" } else { "FAILED" })];
    lines.extend(
        run.sources
            .iter()
            .map(of_side)
            .chain(run.transform.map(|status| format!("  transform: {status}")))
            .chain(run.target.iter().map(of_side)),
    );
    lines.extend(run.output.iter().map(|output| format!("  output: {}", output.location)));
    lines.extend(
        run.reasons
            .iter()
            .map(|reason| format!("  - {reason}"))
            .chain(run.warnings.iter().map(|warning| format!("warning: {warning}"))),
    );
    joined(lines)
}
