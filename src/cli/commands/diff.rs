//! `sluice diff`: compares two versions of a contract.

use std::path::PathBuf;

use clap::Args;
use sluice_contract::dialect::{self, Identity};
use sluice_contract::model::diff;
use sluice_contract::model::versions::version::Bump;

use crate::cli::contract_file::{parse_enum, require_usable};
use crate::cli::limits::ContractLimits;
use crate::cli::render::changes;
use crate::cli::{print, print_json, read_file};
use crate::exit::{Exit, Outcome};

#[derive(Debug, Args)]
pub struct DiffArgs {
    /// The old contract, in any dialect
    old: PathBuf,
    /// The new contract
    new: PathBuf,
    /// Print the diff as JSON
    #[arg(long)]
    json: bool,
    /// Exit with 1 if the version bump is too small for the changes
    #[arg(long)]
    check: bool,
    /// Exit with 1 on any change of this level or above: patch, minor or major
    #[arg(long, value_name = "LEVEL", value_parser = parse_enum::<Bump>)]
    fail_on: Option<Bump>,
    #[command(flatten)]
    limits: ContractLimits,
}

pub fn run(arguments: &DiffArgs) -> Outcome {
    let read = |path: &PathBuf, what| {
        // Both files get the same fallback name, so that in a dialect without names the file names do not show as a
        // change.
        let identity = Identity { fallback_name: Some("contract"), ..Identity::default() };
        require_usable(
            path,
            what,
            dialect::read_contract(&read_file(path)?, identity, &arguments.limits.limits()),
            arguments.json,
        )
    };
    let diff = diff::between(&read(&arguments.old, "old contract")?, &read(&arguments.new, "new contract")?);
    if arguments.json { print_json(&diff) } else { print(&changes::diff(&diff)) }?;
    let is_too_much = arguments.fail_on.is_some_and(|level| diff.bump >= level.max(Bump::Patch));
    Ok(if is_too_much || arguments.check && !diff.allowed { Exit::Failed } else { Exit::Success })
}
