//! `sluice convert`.

use std::path::PathBuf;

use clap::Args;

use super::contract_file::{DialectArg, by_name};
use super::exit::{Exit, Outcome};
use super::settings::LimitArgs;
use super::{print_json, print_verbatim};
use crate::dialect::export::{self, Target};
use crate::render::printable;

#[derive(Debug, Args)]
pub struct ConvertArgs {
    /// The contract, in any dialect
    file: PathBuf,
    /// yaml or json for the native contract, or pointblank, odcs, jsonschema, frictionless or dbt
    #[arg(long, value_name = "DIALECT", value_parser = by_name::<Target>)]
    to: Target,
    /// Only this dataset
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// Print a JSON object with the text and what was left out
    #[arg(long)]
    json: bool,
    /// Exit with 1 if anything was left out
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    from: DialectArg,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(arguments: &ConvertArgs) -> Outcome {
    let contract = arguments.from.read(&arguments.file, &arguments.limits.limits(), arguments.json)?;
    let export = export::export(&contract, arguments.to, arguments.dataset.as_deref())?;
    if arguments.json {
        print_json(&export)?;
    } else {
        print_verbatim(&export.text)?;
        export
            .left_out
            .iter()
            .for_each(|omission| anstream::eprintln!("left out: {}", printable(&omission.to_string())));
    }
    Ok(if arguments.strict && !export.left_out.is_empty() { Exit::Failed } else { Exit::Success })
}
