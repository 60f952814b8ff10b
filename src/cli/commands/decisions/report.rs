//! `sluice report`: prints a stored report.

use std::collections::HashMap;

use clap::Args;
use reqwest::Method;
use sluice_contract::report::Report;
use sluice_contract::report::text::printable;
use uuid::Uuid;

use crate::cli::commands::submit::follow;
use crate::cli::report_output::ReportOutput;
use crate::cli::{list, print};
use crate::client::{Client, ServerArgs};
use crate::exit::{Failure, Outcome};
use crate::ui::html::decision_text;
use crate::validations::check_results::ListedCheckResult;

#[derive(Args)]
#[command(after_help = "It waits for a validation that is still running. The exit status follows the verdict.")]
pub struct ReportArgs {
    /// The validation's id
    id: Uuid,
    #[command(flatten)]
    output: ReportOutput,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn run(ReportArgs { id, output, server }: ReportArgs) -> Outcome {
    let client = Client::new(server)?;
    let report = client.ask(client.request(Method::GET, &format!("/v1/validations/{id}"))).await?;
    let report: Report = follow(&client, report).await?;
    if !output.is_table() {
        return output.print(&report);
    }
    let exit = output.print_with_notes(&report, &failure_notes(&client, id).await?)?;
    let summary = &report.summary;
    let partition = summary.batch.partition.as_ref().map(|name| format!(" for {name}")).unwrap_or_default();
    let submitted =
        format!("Submitted{partition} by {}, {}", summary.submitted_by, crate::ui::html::time(summary.submitted_at));
    let lines = [submitted].into_iter().chain(report.decisions.iter().map(decision_text));
    print(&format!("\n{}", lines.map(|line| printable(&line) + "\n").collect::<String>()))?;
    Ok(exit)
}

/// Gives each failing check's id, which `waive` and `rows` take, and says since when it has been failing.
async fn failure_notes(client: &Client, id: Uuid) -> Result<HashMap<String, String>, Failure> {
    let route = format!("/v1/check-results?validation={id}&status=failed&status=not_evaluated");
    let note = |item: ListedCheckResult| {
        let mut note = format!("id {}", item.result.check);
        if let Some((start, first)) = item.failing_since.zip(item.first_failure) {
            note += &format!(", failing since {}", start.partition);
            if first.validation != start.validation {
                note += &format!("; it first broke in {}", first.partition);
            }
        }
        (item.result.check, note)
    };
    Ok(list::fetch(client, &route, None, None).await?.items.into_iter().map(note).collect())
}
