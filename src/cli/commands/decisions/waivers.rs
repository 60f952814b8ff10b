//! `sluice waive` and `sluice waivers`: let a check only warn for a while, and list, approve and revoke such waivers.

use clap::Args;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use sluice_contract::report::segment;
use sluice_contract::report::state::Waiver;
use uuid::Uuid;

use crate::cli::list::{ListArgs, Listing};
use crate::cli::render::table::{self, Cell, Row};
use crate::cli::{print, print_json};
use crate::client::{Client, ServerArgs};
use crate::exit::{Exit, Failure, Outcome};
use crate::registry::routes::contracts::ContractSummary;

const HEADINGS: &[&str] = &["ID", "CHECK", "UNTIL", "OWNER", "MADE BY", "APPROVED BY"];

#[derive(Args)]
#[command(
    after_help = "Where the contract demands a second approver, it takes effect with `sluice waivers NAME --approve ID`."
)]
pub struct WaiveArgs {
    /// The contract's name
    name: String,
    /// The check's id, as `sluice report` shows it
    check: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// When the waiver ends: a time, or a duration such as "14 days"
    #[arg(long, value_name = "TIME")]
    expires_at: String,
    /// Who answers for it [default: the contract's owner]
    #[arg(long)]
    owner: Option<String>,
    /// Which of the contract's datasets, if it has several
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Args)]
pub struct WaiversArgs {
    /// The contract's name
    name: String,
    /// Also list those that have expired or were revoked
    #[arg(long)]
    ended: bool,
    /// Be the second approver of this waiver
    #[arg(long, value_name = "ID", conflicts_with_all = ["revoke", "ended"])]
    approve: Option<Uuid>,
    /// End this waiver now
    #[arg(long, value_name = "ID", conflicts_with = "ended")]
    revoke: Option<Uuid>,
    #[command(flatten)]
    list: ListArgs,
}

pub async fn add(WaiveArgs { name, check, reason, expires_at, owner, dataset, json, server }: WaiveArgs) -> Outcome {
    let (client, route) = (Client::new(server)?, format!("/v1/contracts/{}", segment(&name)));
    let owner = match owner {
        Some(owner) => owner,
        None => {
            let contract: ContractSummary = client.ask(client.request(Method::GET, &route)).await?;
            let unowned = || Failure::usage_error("the contract names no owner; say with --owner who answers for it");
            contract.latest.summary.owner.ok_or_else(unowned)?
        }
    };
    let waiver =
        json!({"check": check, "dataset": dataset, "owner": owner, "reason": reason, "expires_at": expires_at});
    show_one(&client, client.request(Method::POST, &format!("{route}/waivers")).json(&waiver), json).await
}

pub async fn manage(WaiversArgs { name, ended, approve, revoke, list }: WaiversArgs) -> Outcome {
    let route = format!("/v1/contracts/{}/waivers", segment(&name));
    let (method, route) = match (approve, revoke) {
        (Some(id), _) => (Method::POST, format!("{route}/{id}/approve")),
        (_, Some(id)) => (Method::DELETE, format!("{route}/{id}")),
        (None, None) => {
            let (route, if_empty) = (format!("{route}?ended={ended}"), "No check is waived.");
            return list.show(Listing { route, headings: HEADINGS, row, if_empty, default_limit: None }).await;
        }
    };
    let client = Client::new(list.server)?;
    show_one(&client, client.request(method, &route), list.json).await
}

async fn show_one(client: &Client, request: RequestBuilder, as_json: bool) -> Outcome {
    let waiver = client.ask(request).await?;
    if as_json { print_json(&waiver) } else { print(&table::text(HEADINGS, &[row(waiver)])) }?;
    Ok(Exit::Success)
}

fn row(waiver: Waiver) -> Row {
    let revoked = waiver.revoked_by.map(|name| format!("revoked by {name}"));
    Row::of([
        Cell::text(waiver.id),
        Cell::text(waiver.check),
        Cell::time(waiver.revoked_at.map_or(waiver.expires_at, |time| time.min(waiver.expires_at))),
        Cell::text(waiver.owner),
        Cell::text(waiver.created_by),
        Cell::optional(waiver.approved_by),
    ])
    .with_details([waiver.reason].into_iter().chain(revoked))
}
