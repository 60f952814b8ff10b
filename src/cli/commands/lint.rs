//! `sluice lint`: lists the problems of contracts and pipelines.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use sluice_contract::dialect::{Linted, is_pipeline, read_pipeline};
use sluice_contract::model::pipeline::Pipeline;
use sluice_contract::model::{Contract, Diagnostic, Position};
use sluice_contract::report::text::printable;

use crate::cli::contract_file::DialectArg;
use crate::cli::limits::ContractLimits;
use crate::cli::render::diagnostics;
use crate::cli::{print, print_json};
use crate::exit::{Exit, Outcome};
use crate::registry::routes::contracts::LintResult;

#[derive(Debug, Args)]
pub struct LintArgs {
    /// The contracts or pipelines, in YAML or JSON
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Print a JSON list, with an entry for each file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    dialect: DialectArg,
    #[command(flatten)]
    limits: ContractLimits,
}

#[derive(Serialize)]
struct FileResult {
    file: String,
    #[serde(flatten)]
    result: LintResult,
}

pub fn run(arguments: &LintArgs) -> Outcome {
    let limits = arguments.limits.limits();
    let lint = |path: &PathBuf| {
        let linted = match std::fs::read(path) {
            Ok(text) if is_pipeline(&text, &limits) => {
                let Linted { value, errors, warnings } = read_pipeline(&text, None, &limits);
                let named = |pipeline: Pipeline| Contract { name: pipeline.name, ..Default::default() };
                Linted { value: value.map(named), errors, warnings }
            }
            Ok(text) => arguments.dialect.lint(path, &text, &limits),
            // One missing file must not hide the problems of the others.
            Err(error) => {
                let errors = vec![Diagnostic::error("", Position::START, format!("cannot read the file: {error}"))];
                Linted { value: None, errors, warnings: Vec::new() }
            }
        };
        FileResult { file: path.display().to_string(), result: linted.into() }
    };
    let results: Vec<_> = arguments.files.iter().map(lint).collect();
    if arguments.json {
        print_json(&results)?;
    } else {
        results.iter().try_for_each(|linted| print(&text(linted)))?;
    }
    Ok(if results.iter().all(|linted| linted.result.valid) { Exit::Success } else { Exit::Unusable })
}

fn text(FileResult { file, result }: &FileResult) -> String {
    let tally = match (result.errors.len(), result.warnings.len()) {
        (0, 0) => "ok".to_owned(),
        (0, warnings) => format!("ok, warnings: {warnings}"),
        (errors, warnings) => format!("unusable, errors: {errors}, warnings: {warnings}"),
    };
    format!("{}{}: {tally}\n", diagnostics::text(file, &result.errors, &result.warnings), printable(file))
}
