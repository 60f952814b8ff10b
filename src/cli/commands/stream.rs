//! `sluice stream`: validates Kafka topics as a client of the server, so each window is an ordinary validation.

use std::path::PathBuf;

use clap::Args;
use sluice_contract::dialect::read_streams;

use crate::cli::logging::LogArgs;
use crate::cli::read_file;
use crate::cli::render::diagnostics;
use crate::client::ServerArgs;
use crate::exit::{Exit, Failure, Outcome};

#[cfg(feature = "kafka")]
use crate::kafka::runner::run as run_streams;

#[derive(Args)]
pub struct StreamArgs {
    /// The file that lists the streams
    config: PathBuf,
    /// Only read the file, and list its problems
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    log: LogArgs,
}

pub async fn run(arguments: StreamArgs) -> Outcome {
    let file = arguments.config.display().to_string();
    let linted = read_streams(&read_file(&arguments.config)?, &|name| std::env::var(name).ok());
    anstream::eprint!("{}", diagnostics::text(&file, &linted.errors, &linted.warnings));
    let streams = linted.value.ok_or_else(|| Failure::usage_error(format!("{file} is unusable")))?;
    if arguments.dry_run {
        return Ok(Exit::Success);
    }
    arguments.log.start()?;
    let folder = arguments.config.parent().unwrap_or(".".as_ref());
    run_streams(&streams, folder, &crate::client::Client::new(arguments.server)?).await
}

#[cfg(not(feature = "kafka"))]
async fn run_streams(
    _: &[sluice_contract::model::stream::Stream],
    _: &std::path::Path,
    _: &crate::client::Client,
) -> Outcome {
    Err(Failure::usage_error("this build has no Kafka client; build with `--features kafka`, or use the Docker image"))
}
