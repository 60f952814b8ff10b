//! `sluice partitions`: lists a feed's partitions with their status.

use chrono::NaiveDate;
use clap::Args;
use serde::Serialize;
use sluice_contract::report::partition::PartitionStatus;
use sluice_contract::report::segment;

use crate::cli::contract_file::parse_enum;
use crate::cli::list::{ListArgs, Listing, RECENT, with_query};
use crate::cli::render::table::{BAD, Cell, DIM, GOOD, Row, WARNING};
use crate::exit::Outcome;
use crate::gate::partition_list::ListedPartition;

#[derive(Args)]
pub struct PartitionsArgs {
    /// The contract's name
    name: String,
    #[command(flatten)]
    filter: PartitionFilter,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(Args, Serialize)]
struct PartitionFilter {
    /// clear, degraded, pending, held or missing; may be repeated
    #[arg(long, value_parser = parse_enum::<PartitionStatus>)]
    status: Vec<PartitionStatus>,
    /// The first day
    #[arg(long, value_name = "DATE")]
    from: Option<NaiveDate>,
    /// The last day
    #[arg(long, value_name = "DATE")]
    to: Option<NaiveDate>,
    /// Which of the contract's datasets, if it has several
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// A major version, or any version within it [default: latest]
    #[arg(long)]
    version: Option<String>,
}

pub async fn run(PartitionsArgs { name, filter, list }: PartitionsArgs) -> Outcome {
    list.show(Listing {
        route: with_query(&format!("/v1/contracts/{}/partitions", segment(&name)), &filter)?,
        headings: &["PARTITION", "STATUS", "ROWS", "SUBMITTED", "ID"],
        row,
        if_empty: "No partition matches.",
        default_limit: RECENT,
    })
    .await
}

fn row(ListedPartition { key, status, validation, batch, .. }: ListedPartition) -> Row {
    let style = match status {
        PartitionStatus::Clear => GOOD,
        PartitionStatus::Degraded => WARNING,
        PartitionStatus::Held => BAD,
        PartitionStatus::Pending | PartitionStatus::Missing => DIM,
    };
    let why = batch.as_ref().and_then(|batch| match batch.decision() {
        Some(decision) => Some(format!("{} by {}: {}", decision.action, decision.author(), decision.reason)),
        None => batch.reasons.first().cloned(),
    });
    let (rows, time) = batch.map(|batch| (Cell::number(batch.rows.total), Cell::time(batch.submitted_at))).unzip();
    Row::of([
        Cell::text(key.partition),
        Cell::styled(status, style),
        rows.unwrap_or_default(),
        time.unwrap_or_default(),
        validation.map(Cell::text).unwrap_or_default(),
    ])
    .with_details(why)
}
