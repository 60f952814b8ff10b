//! `sluice replay`: has a server validate its stored batches against a candidate contract.

use std::path::{Path, PathBuf};

use clap::Args;
use reqwest::Method;
use sluice_contract::limits::Limits;
use sluice_contract::report::replay::Replay;
use sluice_contract::report::{State, segment};

use crate::cli::contract_file::DialectArg;
use crate::cli::render::{changes, diagnostics};
use crate::cli::run_args::Bar;
use crate::cli::{print, print_json, read_file};
use crate::client::{self, Client, ServerArgs};
use crate::exit::{Exit, Outcome};

#[derive(Args)]
#[command(override_usage = "sluice replay [OPTIONS] [NAME] <FILE>")]
pub struct ReplayArgs {
    /// The candidate contract's file, preceded by the registered contract's name if the file does not state it
    #[arg(value_name = "FILE", required = true, num_args = 1..=2)]
    operands: Vec<PathBuf>,
    /// Replay the batches since this time, or within this duration before now [default: "30 days"]
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only the batches validated against this version, or a version prefix such as 1 or 1.2
    #[arg(long)]
    version: Option<String>,
    /// Print the replay as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    dialect: DialectArg,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn run(arguments: ReplayArgs) -> Outcome {
    let file = arguments.operands.last().map_or(Path::new(""), PathBuf::as_path);
    let name = match &arguments.operands[..] {
        [name, _] => name.to_string_lossy().into_owned(),
        _ => arguments.dialect.read(file, &Limits::FOR_STORED_CONTRACTS, arguments.json)?.name,
    };
    let client = Client::new(arguments.server)?;
    let request = client.request(Method::POST, &format!("/v1/contracts/{}/replays", segment(&name)));
    let request = request
        .query(&[("since", arguments.since), ("version", arguments.version)])
        .query(&[("dialect", arguments.dialect.dialect)]);
    let replay: Replay = match client.send(request.query(&[("wait", 0.5)]).body(read_file(file)?)).await? {
        Ok(response) => client::body(response).await?,
        Err(problem) => {
            anstream::eprint!("{}", diagnostics::text(&file.display().to_string(), &problem.errors, &problem.warnings));
            return Err(problem.into());
        }
    };

    let (bar, route) = (Bar::new(), format!("/v1/replays/{}", replay.request.id));
    let has_ended = |replay: &Replay| {
        let done = replay.replayed + replay.unavailable;
        bar.set(
            done as f64 / replay.total.max(1) as f64,
            format!("{done} of {} batches, {} newly failing", replay.total, replay.newly_failing),
        );
        replay.state.is_final()
    };
    let replay = client.follow(&route, replay, has_ended).await?;
    drop(bar);
    if arguments.json { print_json(&replay) } else { print(&changes::replay(&replay)) }?;
    Ok(match replay.state {
        State::Finished if replay.newly_failing == 0 => Exit::Success,
        State::Finished => Exit::Failed,
        _ => Exit::Fault,
    })
}
