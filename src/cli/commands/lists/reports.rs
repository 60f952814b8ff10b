//! `sluice reports`: lists validations.

use clap::Args;
use serde::Serialize;
use sluice_contract::report::{State, Summary, Verdict};

use super::feed_name;
use crate::cli::contract_file::parse_enum;
use crate::cli::list::{ListArgs, Listing, RECENT, with_query};
use crate::cli::render::table::{Cell, Row};
use crate::cli::render::terminal;
use crate::exit::Outcome;

#[derive(Args)]
pub struct ReportsArgs {
    #[command(flatten)]
    filter: ReportFilter,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(Args, Serialize)]
struct ReportFilter {
    #[command(flatten)]
    #[serde(flatten)]
    common: super::HistoryFilter,
    /// An exact version, or a version prefix such as 1 or 1.2
    #[arg(long)]
    version: Option<String>,
    /// passed, degraded, failed or unreadable
    #[arg(long, value_parser = parse_enum::<Verdict>)]
    verdict: Option<Verdict>,
    /// queued, running, finished, errored or cancelled
    #[arg(long, value_parser = parse_enum::<State>)]
    state: Option<State>,
    /// Only the deliveries of this partition
    #[arg(long, value_name = "KEY")]
    partition: Option<String>,
    /// List shadow runs, in place of the others
    #[arg(long)]
    shadow: bool,
}

pub async fn run(ReportsArgs { filter, list }: ReportsArgs) -> Outcome {
    list.show(Listing {
        route: with_query("/v1/validations", &filter)?,
        headings: &["ID", "VERDICT", "CONTRACT", "VERSION", "PARTITION", "INVALID", "ROWS", "SUBMITTED"],
        row,
        if_empty: "No validation matches.",
        default_limit: RECENT,
    })
    .await
}

fn row(summary: Summary) -> Row {
    let (outcome, style) = terminal::outcome(&summary);
    Row::of([
        Cell::text(summary.id),
        Cell::styled(outcome, style),
        Cell::text(feed_name(&summary.contract.name, &summary.contract.dataset)),
        Cell::optional(summary.contract.version),
        Cell::optional(summary.batch.partition),
        Cell::number(summary.rows.invalid),
        Cell::number(summary.rows.total),
        Cell::time(summary.submitted_at),
    ])
}
