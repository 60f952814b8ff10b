//! `sluice verify`: checks a transformation against a contract, with no data.

use std::path::PathBuf;

use clap::Args;
use sluice_contract::report::Verdict;
use sluice_contract::verify::{Options, verify};

use crate::cli::contract_file::DialectArg;
use crate::cli::limits::ContractLimits;
use crate::cli::local::{user_name, with_progress};
use crate::cli::render::transformations;
use crate::cli::{name_and_value, print, print_json, read_file};
use crate::exit::{Exit, Failure, Outcome};

#[derive(Args)]
#[command(after_help = "Exit status: 0 if the contract is provably kept, and otherwise 1.")]
pub struct VerifyArgs {
    /// A contract with inputs and outputs
    contract: PathBuf,
    /// SQL, or the OpenLineage events of one run
    file: PathBuf,
    /// The only output that must be written, and the one that a bare SELECT is for
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// Let the transformation read tables that the contract does not list
    #[arg(long)]
    allow_undeclared_inputs: bool,
    /// Refuse columns that the contract does not list
    #[arg(long)]
    reject_undeclared_fields: bool,
    /// Also fail on what could not be checked, and on a CONTROL input that feeds a column
    #[arg(long)]
    strict: bool,
    /// The real location of one that is written as ref://ID; may be repeated
    #[arg(long, value_name = "ID=PLACE", value_parser = name_and_value::<String>)]
    location: Vec<(String, String)>,
    /// Print the verification as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    dialect: DialectArg,
    #[command(flatten)]
    limits: ContractLimits,
}

pub fn run(arguments: VerifyArgs) -> Outcome {
    let VerifyArgs { dataset, allow_undeclared_inputs, reject_undeclared_fields, strict, location, json, file, .. } =
        arguments;
    let contract = arguments.dialect.read(&arguments.contract, &arguments.limits.limits(), json)?;
    let bytes = read_file(&file)?;
    let text = sluice_contract::dialect::decode(&bytes)
        .map_err(|_| Failure::usage_error(format!("{} is not UTF-8 text", file.display())))?;
    let options = Options {
        dataset,
        allow_undeclared_inputs,
        reject_undeclared_fields,
        strict,
        locations: location.into_iter().collect(),
    };
    let verification = with_progress(|_| Ok(verify(&contract, &text, options, (crate::clock::now(), &user_name()))))??;
    if json { print_json(&verification) } else { print(&transformations::verification(&verification)) }?;
    Ok(if verification.verdict == Verdict::Passed { Exit::Success } else { Exit::Failed })
}
