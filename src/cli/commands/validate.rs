//! `sluice validate`: validates a local batch, with no server.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use sluice_contract::dialect;
use sluice_contract::model::Plan;
use sluice_contract::model::gate::OnError;
use sluice_contract::report::text::printable;

use crate::cli::batch::LocalBatch;
use crate::cli::contract_file::{DialectArg, require_usable};
use crate::cli::limits::BatchLimits;
use crate::cli::local::LocalRun;
use crate::cli::references::ReferenceArgs;
use crate::cli::row_files::RowArgs;
use crate::cli::run_args::RunArgs;
use crate::exit::{Failure, Outcome};
use crate::runner::plan::PreparedPlan;

#[derive(Debug, Args)]
pub struct ValidateArgs {
    /// The contract, in YAML or JSON
    contract: PathBuf,
    /// A file, a folder of files, a Delta or Iceberg table, or - for standard input
    batch: PathBuf,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    dialect: DialectArg,
    #[command(flatten)]
    references: ReferenceArgs,
    #[command(flatten)]
    rows: RowArgs,
    #[command(flatten)]
    limits: BatchLimits,
}

pub fn run(arguments: &ValidateArgs) -> Outcome {
    let (limits, options) = (arguments.limits.limits(), arguments.run.options()?);
    let contract = Arc::new(arguments.dialect.read(&arguments.contract, &limits, arguments.run.output.json)?);
    options.check(&contract, &limits)?;
    let (steps, dataset) = (arguments.run.read_steps()?, contract.dataset(options.scope.dataset.as_deref())?);
    let lint_steps = |(path, text): (&PathBuf, &String)| {
        require_usable(
            path,
            "steps",
            dialect::read_local_steps(text.as_bytes(), &contract, dataset, &limits),
            arguments.run.output.json,
        )
    };
    let local = arguments.run.steps.as_ref().zip(steps.as_ref()).map_or(Ok(Vec::new()), lint_steps)?;
    let prepared = PreparedPlan { plan: Plan::new(contract, local, options.scope.clone())?, steps };

    let policy = &prepared.plan.policy;
    let quarantines = policy.on_error == OnError::Quarantine;
    let dead_letters_path = options.scope.switches.dead_letters.as_ref().filter(|_| quarantines).map(PathBuf::from);
    let quarantine_path =
        dead_letters_path.as_ref().or(arguments.rows.invalid_out.as_ref()).filter(|_| quarantines).cloned();
    match (&quarantine_path, policy.dead_letter_target()) {
        (Some(_), _) | (None, Ok(None)) => {}
        (None, Ok(Some(target))) => anstream::eprintln!(
            "warning: only a server writes dead letters to {}; here, --dead-letters FILE keeps them",
            printable(target)
        ),
        (None, Err(_)) => {
            return Err(Failure::usage_error(
                "quarantine needs a place for its dead letters; add --dead-letters FILE or --invalid-out FILE",
            ));
        }
    }
    let run = LocalRun::new(prepared, &options, &arguments.batch, &arguments.references, limits)?;
    let inputs = run
        .batch
        .paths()
        .chain(run.references.iter().flat_map(LocalBatch::paths))
        .chain([arguments.contract.as_path()]);
    let files = arguments.rows.prepare(inputs, dead_letters_path.map(|path| (path, (&run.summary).into())))?;
    arguments.run.output.print(&run.validate(&[], files, quarantine_path)?)
}
