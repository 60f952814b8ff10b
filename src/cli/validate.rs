//! `sluice validate`.

use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};

use clap::Args;

use super::contract_file::{DialectArg, usable};
use super::exit::{Failure, Outcome};
use super::local::{LocalBatch, with_progress};
use super::row_files::RowArgs;
use super::run_args::RunArgs;
use super::settings::LimitArgs;
use crate::contract::Plan;
use crate::contract::gate::OnError;
use crate::dialect;
use crate::engine::Settings;
use crate::outbound::spool::size_and_digest;
use crate::render::printable;
use crate::report::{self, BatchInfo, DeadLetters, Summary};
use crate::service::execution;
use crate::service::run::Prepared;

#[derive(Debug, Args)]
pub struct ValidateArgs {
    /// The contract, in YAML or JSON
    contract: PathBuf,
    /// A file, a folder of files, or - for standard input
    batch: PathBuf,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    dialect: DialectArg,
    #[command(flatten)]
    references: super::references::ReferenceArgs,
    #[command(flatten)]
    rows: RowArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(arguments: &ValidateArgs) -> Outcome {
    let (limits, options) = (arguments.limits.limits(), arguments.run.options()?);
    let contract = Arc::new(arguments.dialect.read(&arguments.contract, &limits, arguments.run.json)?);
    options.check(&contract, &limits)?;
    let (steps, dataset) = (arguments.run.read_steps()?, contract.dataset(options.scope.dataset.as_deref())?);
    let lint_steps = |(path, text): (&PathBuf, &String)| {
        usable(
            path,
            "steps",
            dialect::read_local_steps(text.as_bytes(), &contract, dataset, &limits),
            arguments.run.json,
        )
    };
    let local = arguments.run.steps.as_ref().zip(steps.as_ref()).map_or(Ok(Vec::new()), lint_steps)?;
    let prepared = Prepared { plan: Plan::new(contract, local, options.scope.clone())?, steps };

    let (source, policy) = (arguments.batch.display().to_string(), &prepared.plan.policy);
    let mut summary =
        options.summary(&prepared.plan, BatchInfo { source, ..BatchInfo::default() }, &user_name(), report::now());
    let (memory, references) = arguments.references.open(&prepared.plan, &mut summary, &limits)?;
    let quarantines = policy.on_error == OnError::Quarantine;
    let letters = options.scope.switches.dead_letters.as_ref().filter(|_| quarantines).map(PathBuf::from);
    let set_aside = letters.as_ref().or(arguments.rows.invalid_out.as_ref()).filter(|_| quarantines).cloned();
    match (&set_aside, policy.dead_letter_target()) {
        (Some(_), _) | (None, Ok(None)) => {}
        (None, Ok(Some(target))) => anstream::eprintln!(
            "warning: only a server writes dead letters to {}; here, --dead-letters FILE keeps them",
            printable(target)
        ),
        (None, Err(_)) => {
            return Err(Failure::wrong_call(
                "quarantine needs a place for its dead letters; add --dead-letters FILE or --invalid-out FILE",
            ));
        }
    }
    let batch = LocalBatch::at(&arguments.batch, &limits)?;
    let files = arguments.rows.prepare(
        batch.paths().chain(references.iter().flat_map(LocalBatch::paths)).chain([arguments.contract.as_path()]),
        letters.map(|path| (path, (&summary).into())),
    )?;
    let mut summary = Summary { started_at: Some(report::now()), ..summary };
    let settings =
        Settings { samples: options.samples(&prepared.plan, &limits), limits, memory, ..Settings::at(summary.as_of) };
    let (judgement, measured) = thread::scope(|scope| {
        let hashing = scope.spawn(|| size_and_digest(batch.paths()));
        let judge = |control: &_| execution::judge(&prepared, &batch.parts, &files.exports, &settings, control);
        (with_progress(judge), hashing.join())
    });
    let (bytes, digest) = measured.map_err(|_| io::Error::other("hashing the batch failed"))??;
    (summary.batch.bytes, summary.batch.digest) = (Some(bytes), Some(digest));
    let mut report = summary.judged(judgement?, report::now());
    files.publish()?;
    if let Some(path) = set_aside.filter(|_| report.summary.rows.invalid > 0) {
        let (location, digest) = (path.display().to_string(), size_and_digest([path.as_path()])?.1);
        report.summary.dead_letters = Some(DeadLetters { rows: report.summary.rows.invalid, location, digest });
    }
    arguments.run.conclude(&report)
}

fn user_name() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    user.map_or_else(|| "local".to_owned(), |user| user.name)
}
