//! `sluice push`.

use std::path::PathBuf;

use clap::Args;
use reqwest::{Method, StatusCode};

use super::client::{self, Client, ServerArgs};
use super::contract_file::DialectArg;
use super::exit::{Exit, Outcome};
use super::{print, print_json, read_file};
use crate::contract::changes::Change;
use crate::http::Registered;
use crate::render::{diagnostics, printable};

#[derive(Args)]
pub struct PushArgs {
    /// The contract, in YAML or JSON
    file: PathBuf,
    /// The name, for a contract that states none
    #[arg(long)]
    name: Option<String>,
    /// The version, for a contract that states none
    #[arg(long)]
    version: Option<String>,
    /// Print the server's answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    dialect: DialectArg,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn run(arguments: PushArgs) -> Outcome {
    let (client, file) = (Client::new(arguments.server)?, arguments.file.display().to_string());
    let request = client
        .request(Method::POST, "/v1/contracts")
        .query(&[("name", arguments.name), ("version", arguments.version)])
        .query(&[("dialect", arguments.dialect.dialect)]);
    let response = match client.send(request.body(read_file(&arguments.file)?)).await? {
        Ok(response) => response,
        Err(problem) => {
            anstream::eprint!("{}", diagnostics::text(&file, &problem.errors, &problem.warnings));
            if arguments.json {
                print_json(&problem)?;
            }
            return Err(problem.into());
        }
    };
    let outcome = if response.status() == StatusCode::CREATED { "registered" } else { "already registered" };
    let registered: Registered = client::body(response).await?;
    anstream::eprint!("{}", diagnostics::text(&file, &[], &registered.warnings));
    if arguments.json {
        print_json(&registered)?;
    } else {
        let summary = &registered.summary;
        let headline = format!("{outcome}: {} {} ({})", summary.name, summary.version, summary.digest);
        let lines = std::iter::once(headline).chain(registered.changes.iter().map(change_line));
        print(&lines.map(|line| printable(&line) + "\n").collect::<String>())?;
    }
    Ok(Exit::Success)
}

fn change_line(Change { subject, before, after, .. }: &Change) -> String {
    match (before, after) {
        (Some(before), Some(after)) => format!("  changed {subject}: {before} -> {after}"),
        (Some(before), None) => format!("  removed {subject}: {before}"),
        (None, after) => format!("  added {subject}: {}", after.as_deref().unwrap_or_default()),
    }
}
