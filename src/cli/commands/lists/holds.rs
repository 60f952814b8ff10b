//! `sluice holds`: lists the deliveries that wait for a decision.

use clap::Args;

use super::feed_name;
use crate::cli::list::{ListArgs, Listing, with_query};
use crate::cli::render::table::{Cell, Row};
use crate::exit::Outcome;
use crate::gate::store::holds::Hold;

#[derive(Args)]
#[command(after_help = "`sluice report ID` shows one, and `sluice release ID` or `sluice reject ID` decides on it.")]
pub struct HoldsArgs {
    /// Only the holds of this contract
    #[arg(long, value_name = "NAME")]
    contract: Option<String>,
    /// Only the holds of this owner's contracts
    #[arg(long)]
    owner: Option<String>,
    #[command(flatten)]
    list: ListArgs,
}

pub async fn run(HoldsArgs { contract, owner, list }: HoldsArgs) -> Outcome {
    list.show(Listing {
        route: with_query("/v1/holds", &[("contract", contract), ("owner", owner)])?,
        headings: &["ID", "CONTRACT", "PARTITION", "HELD SINCE", "INVALID", "ROWS"],
        row,
        if_empty: "Nothing waits for a decision.",
        default_limit: None,
    })
    .await
}

fn row(Hold { key, delivery, held_since }: Hold) -> Row {
    let approvals = delivery
        .decisions
        .iter()
        .map(|first| format!("{} would release it, and needs a second approver: {}", first.author(), first.reason));
    Row::of([
        Cell::text(delivery.validation),
        Cell::text(feed_name(&key.contract, &key.dataset)),
        Cell::text(key.partition),
        Cell::time(held_since),
        Cell::number(delivery.rows.invalid),
        Cell::number(delivery.rows.total),
    ])
    .with_details(delivery.reasons.into_iter().chain(approvals))
}
