//! `sluice validate`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, thread};

use clap::Args;

use super::exit::{Failure, Outcome};
use super::local::{LocalBatch, with_progress};
use super::row_files::RowArgs;
use super::run_args::RunArgs;
use super::settings::LimitArgs;
use super::{print_json, read_file};
use crate::contract::{Diagnostic, Plan};
use crate::dialect::{self, Identity, Linted};
use crate::engine::Settings;
use crate::outbound::spool::size_and_digest;
use crate::render::diagnostics;
use crate::report::{self, BatchInfo, Summary};
use crate::service::run::Prepared;
use crate::service::{ServiceError, execution};

#[derive(Debug, Args)]
pub struct ValidateArgs {
    /// The contract, in YAML or JSON
    contract: PathBuf,
    /// A file, a folder of files, or - for standard input
    batch: PathBuf,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    rows: RowArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(arguments: &ValidateArgs) -> Outcome {
    let (limits, options) = (arguments.limits.limits(), arguments.run.options()?);
    let linted = dialect::read_contract(&read_file(&arguments.contract)?, Identity::default(), &limits);
    let contract = Arc::new(arguments.usable(&arguments.contract, "contract", linted)?);
    options.check(&contract, &limits)?;
    let steps = arguments.run.read_steps()?;
    let lint_steps = |(path, text): (&PathBuf, &String)| {
        arguments.usable(path, "steps", dialect::read_local_steps(text.as_bytes(), &contract, &limits))
    };
    let local = arguments.run.steps.as_ref().zip(steps.as_ref()).map_or(Ok(Vec::new()), lint_steps)?;
    let prepared = Prepared { plan: Plan::new(contract.clone(), local, options.tag_filter.clone())?, steps };

    let (batch, source) = (LocalBatch::at(&arguments.batch, &limits)?, arguments.batch.display().to_string());
    let files = arguments.rows.prepare(batch.paths().chain([arguments.contract.as_path()]))?;

    let summary = options.summary(&contract, BatchInfo { source, ..BatchInfo::default() }, &user_name());
    let mut summary = Summary { started_at: Some(report::now()), ..summary };
    let settings = Settings { samples: options.samples(&limits), limits, ..Settings::at(summary.as_of) };
    let (judgement, measured) = thread::scope(|scope| {
        let hashing = scope.spawn(|| size_and_digest(batch.paths()));
        let judge = |control: &_| execution::judge(&prepared, &batch.parts, &files.exports, &settings, control);
        (with_progress(judge), hashing.join())
    });
    let (bytes, digest) = measured.map_err(|_| io::Error::other("hashing the batch failed"))??;
    (summary.batch.bytes, summary.batch.digest) = (Some(bytes), Some(digest));
    let report = summary.judged(judgement?, report::now());
    files.publish()?;
    arguments.run.conclude(&report)
}

impl ValidateArgs {
    /// Prints a file's problems, and fails if one is an error.
    fn usable<T>(&self, path: &Path, what: &'static str, linted: Linted<T>) -> Result<T, Failure> {
        anstream::eprint!("{}", diagnostics::text(&path.display().to_string(), &linted.errors, &linted.warnings));
        if self.run.json && linted.value.is_none() {
            print_json(&Refusal { errors: &linted.errors, warnings: &linted.warnings })?;
        }
        Ok(ServiceError::unless_clean(what, linted)?.0)
    }
}

/// What `--json` prints in place of a report.
#[derive(serde::Serialize)]
struct Refusal<'a> {
    errors: &'a [Diagnostic],
    warnings: &'a [Diagnostic],
}

fn user_name() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    user.map_or_else(|| "local".to_owned(), |user| user.name)
}
