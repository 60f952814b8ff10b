//! `sluice push`: registers a contract with a server.

use std::path::PathBuf;

use clap::Args;
use reqwest::{Method, StatusCode};
use sluice_contract::report::text::printable;

use crate::cli::contract_file::DialectArg;
use crate::cli::render::{changes, diagnostics};
use crate::cli::{print, print_json, read_file};
use crate::client::{self, Client, ServerArgs};
use crate::exit::{Exit, Outcome};
use crate::registry::routes::contracts::Registered;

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
    /// Register it as a draft, which is never the latest version
    #[arg(long)]
    draft: bool,
    /// Register it as a draft that also validates each batch submitted to the contract
    #[arg(long)]
    shadow: bool,
    /// Show what the server would answer, and store nothing
    #[arg(long)]
    dry_run: bool,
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
        .query(&[("dialect", arguments.dialect.dialect)])
        .query(&[("status", arguments.draft.then_some("draft"))])
        .query(&[("shadow", arguments.shadow), ("dry_run", arguments.dry_run)]);
    let response = match client.send(request.body(read_file(&arguments.file)?)).await? {
        Ok(response) => response,
        Err(problem) => {
            anstream::eprint!("{}", diagnostics::text(&file, &problem.errors, &problem.warnings));
            anstream::eprint!("{}", changes::changes(&problem.changes));
            if arguments.json {
                print_json(&problem)?;
            }
            return Err(problem.into());
        }
    };
    let outcome = match response.status() {
        _ if arguments.dry_run => "would be accepted",
        StatusCode::CREATED => "registered",
        _ => "already registered",
    };
    let registered: Registered = client::body(response).await?;
    anstream::eprint!("{}", diagnostics::text(&file, &[], &registered.warnings));
    if arguments.json {
        print_json(&registered)?;
    } else {
        let (summary, status) = (&registered.version.summary, registered.version.standing.status);
        let headline = format!("{outcome}: {} {} ({status}, {})", summary.name, summary.version, summary.digest);
        print(&format!("{}\n{}", printable(&headline), changes::changes(&registered.changes)))?;
    }
    Ok(Exit::Success)
}
