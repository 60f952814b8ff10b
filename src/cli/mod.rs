//! The `sluice` command.

pub mod batch;
mod commands;
pub mod render;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use sluice_contract::report::partition::Action;
use sluice_contract::report::text::printable;
use sluice_engine::STACK_BYTES;

use crate::exit::{self, Exit, Failure};
use crate::runner::execution;
use crate::{isolation, tables};
use commands::decisions::{decide, report, rows, waivers};
use commands::lists;
use commands::{
    audit, backup, checks, convert, diff, gate, infer, keys, lint, pipeline, push, replay, serve, stream, submit,
    validate, verify,
};

mod contract_file;
mod limits;
mod list;
mod local;
mod logging;
mod references;
mod report_output;
mod row_files;
mod run_args;
mod settings;

#[derive(Parser)]
#[command(
    name = "sluice",
    version,
    about,
    max_term_width = 100,
    after_help = "Exit status: 0 passed or degraded, 1 failed, 2 unusable contract or wrong call, \
        3 unreadable batch, 4 a fault of Sluice or its server."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the API and its workers
    Serve(serve::ServeArgs),
    /// Run workers alone, on the database and batch store of a server
    Worker(settings::ServiceArgs),
    /// Back up the private database and the stored files, whether or not the server is running
    Backup(backup::BackupArgs),
    /// Restore a backup into a new data folder
    Restore(backup::BackupArgs),
    /// Validate a local file against a contract, with no server
    Validate(validate::ValidateArgs),
    /// List every problem of some contracts
    Lint(lint::LintArgs),
    /// Show what a new version of a contract changes, and whom it affects
    Diff(diff::DiffArgs),
    /// Check a transformation's SQL against a contract, with no data
    Verify(verify::VerifyArgs),
    /// Run a pipeline on local files, with no server
    Pipeline(pipeline::PipelineArgs),
    /// Draft a contract from a sample
    Infer(infer::InferArgs),
    /// Write a contract in another dialect
    Convert(convert::ConvertArgs),
    /// List the check methods, or the checks that a run would make
    Checks(checks::ChecksArgs),
    /// Register contracts with a server
    Push(push::PushArgs),
    /// List a server's contracts
    Contracts(lists::contracts::ContractsArgs),
    /// List a server's reference tables, or store one
    References(lists::references::ReferencesArgs),
    /// Have a server validate a file or a URL
    Submit(submit::SubmitArgs),
    /// Have a server validate Kafka messages, and route them to a validated or dead-letter topic
    Stream(stream::StreamArgs),
    /// Ask a server whether a partition may be loaded
    Gate(gate::GateArgs),
    /// List a feed's partitions with their status, missing days included
    Partitions(lists::partitions::PartitionsArgs),
    /// List the batches that wait for a decision, with why and since when
    Holds(lists::holds::HoldsArgs),
    /// List a server's validations
    Reports(lists::reports::ReportsArgs),
    /// Print a stored report
    Report(report::ReportArgs),
    /// Show or save the invalid or valid rows of a stored batch
    Rows(rows::RowsArgs),
    /// List the results of single checks across contracts
    CheckResults(lists::check_results::CheckResultsArgs),
    /// Let a held batch through
    Release(decide::ReleaseArgs),
    /// Refuse a held batch, so that its partition waits for another
    Reject(decide::DecisionArgs),
    /// Take back a batch that was accepted
    Recall(decide::DecisionArgs),
    /// Let a check only warn for a while
    Waive(waivers::WaiveArgs),
    /// List, approve and revoke a contract's waivers
    Waivers(waivers::WaiversArgs),
    /// Have a server validate its stored batches against a candidate contract
    Replay(replay::ReplayArgs),
    /// Create, list, rotate and revoke a server's API keys
    Keys(keys::KeysArgs),
    /// Export a server's evidence, and check that nothing on record was changed
    Audit(audit::AuditArgs),
    /// Print the API's OpenAPI document
    Openapi,
    #[command(name = isolation::COMMAND, hide = true)]
    Isolated,
    #[command(name = tables::COMMAND, hide = true)]
    ResolveTable,
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    logging::keep_values_out_of_panics();
    allow_many_files();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(command)));
    let outcome =
        outcome.unwrap_or_else(|_| Err(Failure::new(Exit::Fault, "Sluice crashed; RUST_BACKTRACE=1 shows where")));
    let exit = outcome.unwrap_or_else(|failure| {
        let style = anstyle::AnsiColor::Red.on_default().bold();
        let lines: Vec<_> = failure.message.lines().map(printable).collect();
        anstream::eprintln!("{style}error{style:#}: {}", lines.join("\n"));
        failure.exit
    });
    ExitCode::from(exit as u8)
}

fn run(command: Command) -> exit::Outcome {
    match command {
        Command::Serve(arguments) => block_on(serve::serve(arguments)),
        Command::Worker(arguments) => block_on(serve::work(arguments)),
        Command::Backup(arguments) => block_on(backup::back_up(arguments)),
        Command::Restore(arguments) => block_on(backup::restore(arguments)),
        Command::Validate(arguments) => validate::run(&arguments),
        Command::Verify(arguments) => verify::run(arguments),
        Command::Pipeline(arguments) => pipeline::run(&arguments),
        Command::Lint(arguments) => lint::run(&arguments),
        Command::Infer(arguments) => infer::run(arguments),
        Command::Convert(arguments) => convert::run(&arguments),
        Command::Checks(arguments) => checks::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
        Command::Replay(arguments) => block_on(replay::run(arguments)),
        Command::Gate(arguments) => block_on(gate::run(arguments)),
        Command::Contracts(arguments) => block_on(lists::contracts::run(arguments)),
        Command::References(arguments) => block_on(lists::references::run(arguments)),
        Command::Partitions(arguments) => block_on(lists::partitions::run(arguments)),
        Command::Holds(arguments) => block_on(lists::holds::run(arguments)),
        Command::Reports(arguments) => block_on(lists::reports::run(arguments)),
        Command::CheckResults(arguments) => block_on(lists::check_results::run(arguments)),
        Command::Report(arguments) => block_on(report::run(arguments)),
        Command::Rows(arguments) => block_on(rows::run(arguments)),
        Command::Release(release) => block_on(decide::run(Action::Release, release.false_alarm, release.decision)),
        Command::Reject(arguments) => block_on(decide::run(Action::Reject, false, arguments)),
        Command::Recall(arguments) => block_on(decide::run(Action::Recall, false, arguments)),
        Command::Waive(arguments) => block_on(waivers::add(arguments)),
        Command::Waivers(arguments) => block_on(waivers::manage(arguments)),
        Command::Keys(arguments) => block_on(keys::run(arguments)),
        Command::Audit(arguments) => block_on(audit::run(arguments)),
        Command::Isolated => Ok(execution::serve_child_request().map(|()| Exit::Success)?),
        Command::ResolveTable => Ok(tables::serve_child_request().map(|()| Exit::Success)?),
        Command::Push(arguments) => block_on(push::run(arguments)),
        Command::Submit(arguments) => block_on(submit::run(arguments)),
        Command::Stream(arguments) => block_on(stream::run(arguments)),
        Command::Openapi => print_json(&crate::app::openapi::document()).map(|()| Exit::Success),
    }
}

/// Raises the limit on open files. A batch of many objects has them all open, and the usual soft limit is 1,024.
fn allow_many_files() {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    let _ =
        getrlimit(RLIMIT_NOFILE).and_then(|(soft, hard)| setrlimit(RLIMIT_NOFILE, hard.min(1 << 20).max(soft), hard));
}

fn block_on(command: impl Future<Output = exit::Outcome>) -> exit::Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_timeout(std::time::Duration::from_secs(2));
    outcome
}

fn name_and_value<T: for<'t> From<&'t str>>(text: &str) -> Result<(String, T), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.into()))
        .ok_or("write it with an = between the two")
}

fn read_file(path: &Path) -> Result<Vec<u8>, Failure> {
    std::fs::read(path).map_err(|error| Failure::cannot_read(path, &error))
}

/// Prints to standard output, with colours only on a terminal. A closed pipe, as with `head`, is not an error.
fn print(text: &str) -> Result<(), Failure> {
    ignore_broken_pipe(anstream::stdout().write_all(text.as_bytes()))
}

/// Prints without the filter that strips colours, for formats in which the exact bytes matter.
fn print_verbatim(text: &str) -> Result<(), Failure> {
    ignore_broken_pipe(writeln!(std::io::stdout(), "{}", text.trim_end()))
}

fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    print_verbatim(&serde_json::to_string_pretty(value).map_err(anyhow::Error::from)?)
}

fn ignore_broken_pipe(result: std::io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
