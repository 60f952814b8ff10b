//! Runs a plan over a batch in one pass over bounded chunks, which all checks share.
//!
//! Each chunk is decoded and validated on its own, on any thread, and the partial results are merged in file order. The
//! report is the same however the batch is cut into chunks.

mod bind;
mod blocks;
mod columns;
mod conclude;
mod file_rules;
pub mod history;
pub mod input;
mod kernel;
pub mod output;
pub mod partition_filter;
mod pass;
pub mod profile;
mod request;
mod run;
mod samples;
mod score_rows;
pub mod search;
pub mod spark;
mod spill;
mod split;
mod sql;
mod tally;
mod totals;
pub mod transform;
mod values;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use chrono::{DateTime, NaiveDate, Utc};
use input::{Batch, Contents, Part, Reader, Request, Scratch, Stop, path_as_bytes};
use serde::{Deserialize, Serialize};
use sluice_contract::limits::Limits;
use sluice_contract::model::Plan;
use sluice_contract::model::sql::bind::Times;
use sluice_contract::report::state::HistoryEntry;
use sluice_contract::report::{CheckResult, Compression, DEFAULT_SAMPLES, Notice, Progress, ValidationResult};

use bind::BoundCheck;
use conclude::Conclusion;
use history::sketch::BatchSketch;
use history::{drift, feed_rules, lookups, prior_state};
use totals::Totals;

pub use run::Run;
pub use split::{Append, FailedRow, RowError, RowSink, ValidatedRows};

/// The stack size of a thread that runs the engine. It is large because Polars walks expressions recursively.
pub const STACK_BYTES: usize = 16 << 20;

/// Everything beside the plan and the batch that a run depends on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    pub as_of: DateTime<Utc>,
    pub partition_date: Option<NaiveDate>,
    pub samples: usize,
    pub limits: Limits,
    pub threads: usize,
    pub block_bytes: usize,
    /// The memory budget for the keys of uniqueness and order checks. Keys beyond it go to `spill_folder`.
    pub key_bytes: usize,
    /// The folder for temporary files, which hold spilled keys and decompressed text.
    #[serde(with = "path_as_bytes")]
    pub spill_folder: PathBuf,
    pub prior_state: prior_state::PriorState,
}

impl Settings {
    pub fn at(as_of: DateTime<Utc>) -> Self {
        // The core count is cached because asking the system for it takes longer than validating a small batch.
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        Self {
            as_of,
            partition_date: None,
            samples: DEFAULT_SAMPLES,
            limits: Limits::DEFAULT,
            // Only one thread at a time cuts or merges, so more threads would only use more memory.
            threads: (*CORES).min(16),
            block_bytes: 256 << 10,
            key_bytes: 160 << 20,
            spill_folder: std::env::temp_dir(),
            prior_state: prior_state::PriorState::default(),
        }
    }

    fn times(&self) -> Times {
        Times { as_of: self.as_of, partition_date: self.partition_date }
    }

    /// Every delivery is profiled, so that its feed has a history by the time that a step asks for one.
    fn needs_profile(&self, plan: &Plan) -> bool {
        self.prior_state
            .feed
            .as_ref()
            .is_some_and(|feed| feed.partition.is_some() || plan.like_history_rules().next().is_some())
    }

    pub fn scratch(&self, control: &Control) -> Scratch {
        Scratch::new(self.spill_folder.clone(), self.limits.decompressed_bytes, control.cancelled.clone())
    }
}

/// Lets another thread watch a run and stop it.
#[derive(Debug, Default)]
pub struct Control {
    cancelled: Arc<AtomicBool>,
    rows: AtomicU64,
    fraction_bits: AtomicU64,
}

impl Control {
    /// Asks the run to stop before its next chunk.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn progress(&self) -> Progress {
        Progress {
            rows: self.rows.load(Ordering::Relaxed),
            fraction: f64::from_bits(self.fraction_bits.load(Ordering::Relaxed)),
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Records how many rows have been read and which fraction of the batch that is.
    pub fn advance(&self, rows: u64, fraction: f64) {
        self.rows.store(rows, Ordering::Relaxed);
        self.fraction_bits.store(fraction.to_bits(), Ordering::Relaxed);
    }

    /// Returns an error if the run has been cancelled.
    fn check_cancelled(&self) -> Result<(), Stop> {
        if self.is_cancelled() { Err(Stop::Cancelled) } else { Ok(()) }
    }
}

/// An error that kept Sluice from doing the work. Bad data is never such an error: it is reported in the verdict.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("the validation was cancelled")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<EngineError> for Stop {
    fn from(fault: EngineError) -> Self {
        match fault {
            EngineError::Cancelled => Self::Cancelled,
            EngineError::Io(error) => Self::Io(error),
        }
    }
}

pub fn validate(
    plan: &Plan,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<ValidationResult, EngineError> {
    validate_and_split(plan, parts, settings, control, None)
}

/// Validates like [`validate`] and also passes every row to `sink`. If the batch turns out to be unreadable, the caller
/// must discard what the sink received.
pub fn validate_and_split(
    plan: &Plan,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
    sink: Option<&dyn RowSink>,
) -> Result<ValidationResult, EngineError> {
    let (scratch, stores_failing_rows) = (settings.scratch(control), sink.is_some());
    let request = request::of(plan, settings, &scratch);
    let contents = match separate_faults(Contents::of(parts, &request))? {
        Ok(contents) => contents,
        Err(cause) => return Ok(ValidationResult::unreadable(cause)),
    };
    let parts = &contents.parts[..];
    let mut batch = Batch::of(parts);
    let concluded = with_redetection(&mut batch, &request, |reader| {
        let (inputs, mut aborted) =
            (lookups::RunInputs::open(plan, (parts, reader.layout()), settings, control)?, HashMap::new());
        loop {
            let mut checks = bind::bind(plan, reader.layout(), &inputs, &aborted);
            let start = |checks: &[_]| Totals::new(checks, settings, stores_failing_rows);
            let mut totals = start(&checks);
            totals.sketch = settings.needs_profile(plan).then(|| BatchSketch::new(plan, reader.layout(), &request));
            let mut totals = pass::run(reader, &checks, (totals, None), settings.threads, control)?;
            // Rows that a check failed before it was aborted must not count, or the result would depend on the chunk
            // size.
            if totals.needs_rerun() {
                aborted.extend(totals.abort_reasons());
                continue;
            }
            // The first pass assumed that every row is valid, so the checks that depend on validity run again.
            if totals.invalid.count() > 0 && checks.iter().any(BoundCheck::needs_validity) {
                let second_checks: Vec<_> = checks.iter_mut().map(BoundCheck::take_for_second_pass).collect();
                let second = pass::run(
                    reader,
                    &second_checks,
                    (start(&second_checks), Some(&totals)),
                    settings.threads,
                    control,
                )?;
                for (index, redone) in second_checks
                    .into_iter()
                    .zip(second.checks)
                    .enumerate()
                    .filter(|(_, (bound, _))| bound.needs_validity())
                {
                    (checks[index], totals.checks[index]) = redone;
                }
            }
            let (mut conclusion, failing) =
                conclude::conclude((plan, settings), &checks, &mut totals, reader, &contents, control)?;
            contents.describe_in(&mut conclusion.findings, &request);
            if let Some(sink) = sink {
                split::run(
                    blocks::Blocks { reader, threads: settings.threads, control },
                    parts,
                    (&failing, &totals),
                    sink,
                )?;
            }
            return Ok(conclusion);
        }
    })?;
    let (format, compression) = (batch.format, contents.is_zipped.then_some(Compression::Zip).or(batch.compression));
    let validation_result =
        match (concluded, settings.prior_state.feed.as_ref().filter(|feed| feed.partition.is_some())) {
            (Err(cause), _) => ValidationResult::unreadable(cause),
            (Ok(Conclusion { findings, sources, rows, .. }), None) => {
                ValidationResult::from_findings(plan, &sources, findings, rows)
            }
            (Ok(Conclusion { mut findings, sources, rows, history_entry }), Some(feed)) => {
                let mut profile = drift::format_profile_of(&findings, format, compression);
                let digests = drift::digests_of_unknown_headings(plan, &findings);
                let headings = digests.iter().map(|(heading, digest)| (digest.clone(), heading.clone())).collect();
                let before = feed.format_profile.as_ref().map(|before| drift::with_columns_renamed(before, &headings));
                let drift = before
                    .as_ref()
                    .map(|before| drift::compare((before, &mut profile), plan, (parts, &request), control));
                let (check, outcome) = drift.transpose()?.unzip();
                let profile = drift::with_columns_renamed(&profile, &digests);
                let sources: Vec<_> = sources.into_iter().chain(&check).collect();
                let result =
                    |(check, outcome)| CheckResult::new(check, outcome, None, sources.len(), plan.dataset.thresholds);
                findings.checks.extend(check.as_ref().zip(outcome).map(result));
                findings
                    .notices
                    .extend(feed_rules::resent(feed, rows.total).map(|message| Notice::of_batch("resent", message)));
                let validation_result = ValidationResult::from_findings(plan, &sources, findings, rows);
                ValidationResult {
                    history_entry: Some(HistoryEntry {
                        format_profile: profile,
                        marks: validation_result.marks(plan, &sources),
                        ..history_entry
                    }),
                    ..validation_result
                }
            }
        };
    Ok(ValidationResult { format, compression, ..validation_result })
}

/// Runs `work` as [`Batch::read`] does. The inner error says why the batch is unreadable.
fn with_redetection<'a, T>(
    batch: &mut Batch<'a>,
    request: &Request<'a>,
    work: impl FnMut(&dyn Reader) -> Result<T, Stop>,
) -> Result<Result<T, String>, EngineError> {
    separate_faults(batch.read(request, work))
}

/// Separates a fault of Sluice from the reason why a batch is unreadable, which becomes the inner error.
fn separate_faults<T>(outcome: Result<T, Stop>) -> Result<Result<T, String>, EngineError> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Unreadable(cause)) => Ok(Err(cause)),
        Err(Stop::Cancelled) => Err(EngineError::Cancelled),
        Err(Stop::Io(error)) => Err(EngineError::Io(error)),
        Err(Stop::NeedsSurvey | Stop::NeedsScan(_)) => {
            Err(io::Error::other("the batch changed while it was being read").into())
        }
    }
}
