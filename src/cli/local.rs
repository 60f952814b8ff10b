//! Validates a local batch.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use sluice_contract::limits::Limits;
use sluice_contract::report::{BatchInfo, DeadLetters, Report, Summary, ValidationResult};

use sluice_engine::output::Export;
use sluice_engine::{Control, EngineError, Run, STACK_BYTES, Settings};

use super::batch::LocalBatch;

use super::references::ReferenceArgs;
use super::row_files::PendingFiles;
use super::run_args::Bar;
use crate::blob::spool::size_and_digest;
use crate::exit::{Exit, Failure};
use crate::runner::options::RunOptions;
use crate::runner::plan::PreparedPlan;
use crate::runner::task::Task;

/// A local batch with everything that is needed to validate it.
pub struct LocalRun {
    pub prepared: PreparedPlan,
    pub summary: Summary,
    pub batch: LocalBatch,
    /// Why the folder or table is unreadable. The batch then has no parts.
    folder_error: Option<String>,
    pub references: Vec<LocalBatch>,
    pub settings: Settings,
}

impl LocalRun {
    pub fn new(
        prepared: PreparedPlan,
        options: &RunOptions,
        path: &Path,
        references: &ReferenceArgs,
        limits: Limits,
    ) -> Result<Self, Failure> {
        let batch = BatchInfo { source: path.display().to_string(), ..BatchInfo::default() };
        let mut summary = options.summary(&prepared.plan, batch, &user_name(), crate::clock::now());
        let (prior_state, references) = references.open(&prepared.plan, &mut summary, &limits)?;
        let settings = Settings {
            samples: options.samples(&prepared.plan, &limits),
            limits,
            prior_state,
            partition_date: summary.batch.date(),
            ..Settings::at(summary.as_of)
        };
        let (batch, folder_error) =
            match LocalBatch::open(path, (&options.selection, Some(&prepared.plan.dataset)), summary.as_of, &limits)? {
                Ok(batch) => (batch, None),
                Err(cause) => (LocalBatch::default(), Some(cause)),
            };
        summary.batch.table = batch.table.clone();
        Ok(Self { batch, folder_error, prepared, summary, references, settings })
    }

    /// Validates the batch. `files` are published whatever the verdict, while the caller publishes `extra_exports`.
    /// `quarantine_path` is the file that the report names as holding the quarantined rows.
    pub fn validate(
        &self,
        extra_exports: &[Export],
        files: PendingFiles,
        quarantine_path: Option<PathBuf>,
    ) -> Result<Report, Failure> {
        let (mut summary, exports) = (
            Summary { started_at: Some(crate::clock::now()), ..self.summary.clone() },
            [extra_exports, &files.exports].concat(),
        );
        let (validation_result, measured) = thread::scope(|scope| {
            let hashing = scope.spawn(|| self.batch.size_and_digest());
            let run = Run { outputs: exports, ..self.to_run() };
            (with_progress(|control| run.run(control)), hashing.join())
        });
        let (bytes, digest) = measured.map_err(|_| io::Error::other("hashing the batch failed"))??;
        (summary.batch.bytes, summary.batch.digest) = (Some(bytes), Some(digest));
        let validation_result = self.folder_error.clone().map_or(validation_result?, ValidationResult::unreadable);
        let mut report = summary.validated(validation_result, crate::clock::now());
        files.publish()?;
        if let Some(path) = quarantine_path.filter(|_| report.summary.rows.invalid > 0) {
            let (location, digest) = (path.display().to_string(), size_and_digest([path.as_path()])?.1);
            report.summary.dead_letters = Some(DeadLetters { rows: report.summary.rows.invalid, location, digest });
        }
        Ok(report)
    }

    pub fn to_run(&self) -> Run {
        self.prepared.clone().into_run(self.batch.parts.clone(), self.settings.clone())
    }
}

pub fn user_name() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    user.map_or_else(|| "local".to_owned(), |user| user.name)
}

/// Runs `work` on another thread, and shows a progress bar until it ends.
pub fn with_progress<T: Send>(work: impl FnOnce(&Control) -> Result<T, EngineError> + Send) -> Result<T, Failure> {
    let (control, bar) = (&Control::default(), Bar::new());
    let (done, finished) = mpsc::channel();
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || drop(done.send(work(control))))?;
        loop {
            match finished.recv_timeout(Duration::from_millis(100)) {
                Err(mpsc::RecvTimeoutError::Timeout) => bar.show(control.progress()),
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return Err(Failure::new(Exit::Fault, "the engine crashed"));
                }
                Ok(Err(EngineError::Io(unsupported))) if unsupported.kind() == io::ErrorKind::Unsupported => {
                    return Err(Failure::usage_error(unsupported.to_string()));
                }
                Ok(outcome) => return Ok(outcome.map_err(anyhow::Error::from)?),
            }
        }
    })
}
