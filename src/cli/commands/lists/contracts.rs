//! `sluice contracts`: lists the registered contracts.

use clap::Args;

use crate::cli::list::{ListArgs, Listing, with_query};
use crate::cli::render::table::{Cell, Row};
use crate::exit::Outcome;
use crate::registry::routes::contracts::ContractSummary;

#[derive(Args)]
pub struct ContractsArgs {
    /// Only the contracts of this owner
    #[arg(long)]
    owner: Option<String>,
    #[command(flatten)]
    list: ListArgs,
}

pub async fn run(ContractsArgs { owner, list }: ContractsArgs) -> Outcome {
    list.show(Listing {
        route: with_query("/v1/contracts", &[("owner", owner)])?,
        headings: &["CONTRACT", "LATEST", "STATUS", "VERSIONS", "OWNER", "REGISTERED"],
        row,
        if_empty: "No contract is listed. `sluice push FILE` registers one.",
        default_limit: None,
    })
    .await
}

fn row(ContractSummary { latest, versions }: ContractSummary) -> Row {
    Row::of([
        Cell::text(latest.summary.name),
        Cell::text(latest.summary.version),
        Cell::text(latest.standing.status),
        Cell::number(versions.len() as u64),
        Cell::optional(latest.summary.owner),
        Cell::time(latest.summary.registered_at),
    ])
}
