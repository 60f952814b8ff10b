//! `sluice release`, `reject` and `recall`: record a decision on a batch.

use clap::Args;
use reqwest::Method;
use serde_json::json;
use sluice_contract::report::partition::Action;
use sluice_contract::report::text::printable;
use uuid::Uuid;

use crate::cli::render::table::{self, Cell, Row};
use crate::cli::{print, print_json};
use crate::client::{Client, ServerArgs};
use crate::exit::{Exit, Outcome};
use crate::feeds::recalls::Dependents;
use crate::ui::html::decision_text;
use crate::validations::routes::decisions::Decided;

#[derive(Args)]
pub struct DecisionArgs {
    /// The validation's id
    id: Uuid,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Args)]
pub struct ReleaseArgs {
    /// The data is right and the check was wrong, so the partition becomes clear and not degraded
    #[arg(long)]
    pub false_alarm: bool,
    #[command(flatten)]
    pub decision: DecisionArgs,
}

pub async fn run(
    action: Action,
    false_alarm: bool,
    DecisionArgs { id, reason, json, server }: DecisionArgs,
) -> Outcome {
    let client = Client::new(server)?;
    let request = client.request(Method::POST, &format!("/v1/validations/{id}/decisions"));
    let decided =
        client.ask(request.json(&json!({"action": action, "reason": reason, "false_alarm": false_alarm}))).await?;
    if json { print_json(&decided) } else { print(&text(decided)) }?;
    Ok(Exit::Success)
}

fn text(Decided { decision, partition, dependents }: Decided) -> String {
    let (key, status) = (partition.key, partition.status);
    let name = format!("{} {}", key.contract, key.partition);
    let fallback = partition.validation.filter(|current| status.may_be_loaded() && *current != decision.validation);
    let state = match (decision.effective, fallback) {
        (true, Some(current)) => format!("{name} is now {status}, with the batch of the validation {current}."),
        (true, None) => format!("{name} is now {status}."),
        (false, _) => format!("{name} stays {status} until a second approver does the same."),
    };
    let lines = format!("{}\n{}\n", printable(&decision_text(&decision)), printable(&state));
    lines + &dependents.map(dependents_text).unwrap_or_default()
}

fn dependents_text(Dependents { validations, unlisted }: Dependents) -> String {
    let rows = validations.into_iter().map(|other| {
        Row::of([
            Cell::text(other.validation),
            Cell::text(other.contract),
            Cell::optional(other.partition),
            Cell::text(other.reliance.in_words()),
        ])
    });
    let mut text = match &rows.collect::<Vec<_>>()[..] {
        [] => String::new(),
        rows => {
            "\nThese validations relied on it:\n".to_owned()
                + &table::text(&["ID", "CONTRACT", "PARTITION", "HOW"], rows)
        }
    };
    if unlisted > 0 {
        text += &format!("Validations that relied on it and are not listed: {unlisted}\n");
    }
    text
}
