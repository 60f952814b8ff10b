//! `sluice gate`: asks a server whether a partition may be loaded.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use clap::Args;
use reqwest::Method;
use sluice_contract::model::values::duration;
use sluice_contract::report::partition::{Partition, PartitionStatus};
use sluice_contract::report::segment;
use sluice_contract::report::text::printable;

use crate::cli::{print, print_json};
use crate::client::{Client, ServerArgs};
use crate::exit::{Exit, Failure, Outcome};
use crate::parameters::parse_time;

#[derive(Args)]
#[command(after_help = "Exit status: 0 clear or degraded, 1 pending, held or missing.")]
pub struct GateArgs {
    /// The contract's name
    name: String,
    /// The partition, such as a business date
    partition: String,
    /// Which of the contract's datasets, if it has several
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// A major version, or any version within it [default: latest]
    #[arg(long)]
    version: Option<String>,
    /// How long to wait until the partition may be loaded: seconds, or a duration such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "as_of")]
    wait: Option<Duration>,
    /// Answer as of this past moment
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    as_of: Option<DateTime<Utc>>,
    /// Exit with 1 for a degraded partition too
    #[arg(long)]
    strict: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let length = duration::parse(text).or_else(|| duration::parse(&format!("{text}s")));
    length.and_then(|length| length.to_std().ok()).ok_or("write seconds, or a length such as 90m")
}

pub async fn run(arguments: GateArgs) -> Outcome {
    const MAX_POLL_WAIT: Duration = Duration::from_secs(20);
    let (client, deadline) = (Client::new(arguments.server)?, Instant::now() + arguments.wait.unwrap_or_default());
    let route = format!("/v1/contracts/{}/partitions/{}", segment(&arguments.name), segment(&arguments.partition));
    let is_open =
        |status: PartitionStatus| status == PartitionStatus::Clear || status.may_be_loaded() && !arguments.strict;
    let partition: Partition = loop {
        let wait = deadline.saturating_duration_since(Instant::now()).min(MAX_POLL_WAIT);
        let request =
            client.request(Method::GET, &route).timeout(wait + MAX_POLL_WAIT).query(&[("wait", wait.as_secs_f64())]);
        let request = request
            .query(&[("dataset", &arguments.dataset), ("version", &arguments.version)])
            .query(&[("as_of", arguments.as_of)]);
        match client.ask::<Partition>(request).await {
            Ok(partition) if is_open(partition.status) || Instant::now() >= deadline => break partition,
            // Until the deadline, an unreachable server is retried too.
            Ok(_) | Err(Failure { exit: Exit::Fault, .. }) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(500)).await
            }
            other => break other?,
        }
    };
    if arguments.json { print_json(&partition) } else { print(&text(&partition, arguments.version.is_some())) }?;
    Ok(if is_open(partition.status) { Exit::Success } else { Exit::Failed })
}

fn text(Partition { key, status, validation, batch, .. }: &Partition, is_version_chosen: bool) -> String {
    let mut lines = vec![format!("{status}: {} {}", key.contract, key.partition)];
    if let Some(batch) = batch {
        lines.push(format!(
            "  {} {} (/v1/validations/{})",
            batch.verdict.map_or_else(|| "not validated".to_owned(), |verdict| verdict.to_string()),
            batch.digest.as_deref().unwrap_or("without a digest"),
            batch.validation
        ));
        lines.extend(batch.backfill.then(|| "  It was a backfill.".to_owned()));
        lines.extend(batch.reasons.iter().map(|reason| format!("  - {reason}")));
        lines.extend(
            batch
                .decisions
                .iter()
                .map(|decision| format!("  {} by {}: {}", decision.action, decision.author(), decision.reason)),
        );
    }
    if let (PartitionStatus::Pending, Some(id)) = (status, validation) {
        lines.push(format!("  A delivery is being validated (/v1/validations/{id}); --wait waits for it."));
    }
    if *status == PartitionStatus::Held {
        lines.push("  Deliver it again, or decide on it at the server's page /holds.".to_owned());
    }
    if *status == PartitionStatus::Missing && !is_version_chosen && key.line != "1" {
        lines.push(format!("  This is major version {}, the latest; --version asks about another.", key.line));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}
