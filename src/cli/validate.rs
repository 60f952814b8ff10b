//! `sluice validate`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use clap::Args;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::exit::{Exit, Failure, Outcome};
use super::run_args::{Bar, RunArgs};
use super::settings::LimitArgs;
use super::{STACK_BYTES, print_json, read_file};
use crate::contract::{Contract, Diagnostic, Plan, finish_digest};
use crate::dialect::{self, Identity, Linted};
use crate::engine::{self, Control, Settings};
use crate::input::Label;
use crate::limits::Limits;
use crate::render::diagnostics;
use crate::report::{self, BatchInfo, Judgement, Summary};
use crate::service::ServiceError;

#[derive(Debug, Args)]
pub struct ValidateArgs {
    /// The contract, in YAML or JSON
    contract: PathBuf,
    /// The batch, or - for standard input
    batch: PathBuf,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(arguments: &ValidateArgs) -> Outcome {
    let (limits, options) = (arguments.limits.limits(), arguments.run.options()?);
    let contract =
        Arc::new(arguments.usable(&arguments.contract, "contract", |text| {
            dialect::read_contract(text, Identity::default(), &limits)
        })?);
    options.check(&contract, &limits)?;
    let plan = Plan::new(contract.clone(), arguments.local_steps(&contract, &limits)?, options.tag_filter.clone())?;

    let copy =
        copy_unless_seekable(&arguments.batch).map_err(|error| Failure::cannot_read(&arguments.batch, &error))?;
    let path = copy.as_ref().map_or(arguments.batch.as_path(), NamedTempFile::path);
    let source = arguments.batch.display().to_string();
    let label = Label::of_file_name(&source);

    let summary = options.summary(&contract, BatchInfo { source, ..BatchInfo::default() }, &user_name());
    let mut summary = Summary { started_at: Some(report::now()), ..summary };
    let settings = Settings { samples: options.samples(&limits), limits, ..Settings::at(summary.as_of) };
    let (judgement, measured) = thread::scope(|scope| {
        let hashing = scope.spawn(|| size_and_digest(path));
        (judge_with_progress(&plan, path, label, &settings), hashing.join())
    });
    let (bytes, digest) = measured.map_err(|_| io::Error::other("hashing the batch failed"))??;
    (summary.batch.bytes, summary.batch.digest) = (Some(bytes), Some(digest));
    arguments.run.conclude(&summary.judged(judgement?, report::now()))
}

impl ValidateArgs {
    /// Reads a file, prints its problems, and fails if one is an error.
    fn usable<T>(&self, path: &Path, what: &'static str, read: impl FnOnce(&[u8]) -> Linted<T>) -> Result<T, Failure> {
        let linted = read(&read_file(path)?);
        anstream::eprint!("{}", diagnostics::text(&path.display().to_string(), &linted.errors, &linted.warnings));
        if self.run.json && linted.value.is_none() {
            print_json(&Refusal { errors: &linted.errors, warnings: &linted.warnings })?;
        }
        Ok(ServiceError::unless_clean(what, linted)?.0)
    }

    fn local_steps(&self, contract: &Contract, limits: &Limits) -> Result<Vec<crate::contract::Check>, Failure> {
        let read =
            |path: &PathBuf| self.usable(path, "steps", |text| dialect::read_local_steps(text, contract, limits));
        self.run.steps.as_ref().map_or(Ok(Vec::new()), read)
    }
}

/// What `--json` prints in place of a report.
#[derive(serde::Serialize)]
struct Refusal<'a> {
    errors: &'a [Diagnostic],
    warnings: &'a [Diagnostic],
}

/// The engine reads by position, which a pipe does not allow.
fn copy_unless_seekable(path: &Path) -> io::Result<Option<NamedTempFile>> {
    let mut stream: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            return Ok(None);
        }
        Box::new(file)
    };
    let mut copy = NamedTempFile::new()?;
    io::copy(&mut stream, &mut copy)?;
    Ok(Some(copy))
}

fn size_and_digest(path: &Path) -> io::Result<(u64, String)> {
    let (mut file, mut hasher, mut bytes) = (File::open(path)?, Sha256::new(), 0);
    let mut buffer = vec![0; 256 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok((bytes, finish_digest(hasher))),
            length => {
                hasher.update(&buffer[..length]);
                bytes += length as u64;
            }
        }
    }
}

fn judge_with_progress(plan: &Plan, path: &Path, label: Label, settings: &Settings) -> Result<Judgement, Failure> {
    let (control, bar) = (&Control::default(), Bar::new());
    let (done, finished) = mpsc::channel();
    thread::scope(|scope| {
        let judge = move || drop(done.send(engine::judge(plan, path, label, settings, control)));
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, judge)?;
        loop {
            match finished.recv_timeout(Duration::from_millis(100)) {
                Err(mpsc::RecvTimeoutError::Timeout) => bar.show(control.progress()),
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return Err(Failure::new(Exit::Fault, "the engine crashed"));
                }
                Ok(judgement) => return Ok(judgement.map_err(anyhow::Error::from)?),
            }
        }
    })
}

fn user_name() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    user.map_or_else(|| "local".to_owned(), |user| user.name)
}
