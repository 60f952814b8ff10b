//! `sluice check-results`: lists the results of single checks across contracts.

use clap::Args;
use serde::Serialize;
use sluice_contract::report::Status;
use uuid::Uuid;

use super::feed_name;
use crate::cli::contract_file::parse_enum;
use crate::cli::list::{ListArgs, Listing, RECENT, with_query};
use crate::cli::render::table::{Cell, Row};
use crate::cli::render::terminal;
use crate::exit::Outcome;
use crate::validations::check_results::ListedCheckResult;

#[derive(Args)]
pub struct CheckResultsArgs {
    #[command(flatten)]
    filter: ResultFilter,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(Args, Serialize)]
struct ResultFilter {
    #[command(flatten)]
    #[serde(flatten)]
    common: super::HistoryFilter,
    /// Only the checks on this column
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// passed, failed, skipped or not_evaluated; may be repeated
    #[arg(long, value_parser = parse_enum::<Status>)]
    status: Vec<Status>,
    /// Only the results of this validation
    #[arg(long, value_name = "ID")]
    validation: Option<Uuid>,
}

pub async fn run(CheckResultsArgs { filter, list }: CheckResultsArgs) -> Outcome {
    list.show(Listing {
        route: with_query("/v1/check-results", &filter)?,
        headings: &["STATUS", "CONTRACT", "PARTITION", "CHECK", "FAILED", "UNITS", "FAILING SINCE", "ID"],
        row,
        if_empty: "No result matches.",
        default_limit: RECENT,
    })
    .await
}

fn row(item: ListedCheckResult) -> Row {
    let (result, (status, style)) = (&item.result, terminal::status(item.result.status, item.result.level));
    let segment = result.segment.as_ref().map(|it| format!(" [{}]", it.value.as_deref().unwrap_or("null")));
    Row::of([
        Cell::styled(status, style),
        Cell::text(feed_name(&item.contract, &item.dataset)),
        Cell::optional(item.partition),
        Cell::text(result.check.clone() + &segment.unwrap_or_default()),
        Cell::number(result.failed),
        Cell::number(result.units),
        Cell::optional(item.failing_since.map(|start| start.partition)),
        Cell::text(item.validation),
    ])
}
