//! The worker that runs queued validations, and records or retries each attempt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sluice_contract::model::Dataset;
use sluice_contract::model::gate::OnError;
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::{Report, State, Summary, ValidationResult, Via};
use sluice_engine::output::Export;
use sluice_engine::{Control, Run};
use tempfile::{NamedTempFile, TempDir};
use tracing::Instrument;

use super::Validations;
use super::store::jobs::{self, BatchLocation, Instructions};
use super::store::reports::ReportOrigin;
use crate::blob;
use crate::blob::batches::{Contents, LocalBatch};
use crate::blob::download::{Download, FetchError, FetchRequest, Fetched};
use crate::blob::store::kept_batches::{StoredBatch, TableSource};
use crate::blob::upload::SMALL_BYTES;
use crate::error::ServiceError;
use crate::postgres::StoreError;
use crate::queue::job::{Attempt, Job, JobKind, Lane, Lease, MAX_ATTEMPTS};
use crate::queue::{self, WorkerOptions};
use crate::runner::pool::Slot;
use crate::runner::spark::SparkError;
use crate::runner::task::Task;

/// Once a job is this old, an outage counts as a permanent failure.
const MAX_OUTAGE: Duration = Duration::from_secs(24 * 3600);
const OUTAGE_RETRY_DELAY: Duration = Duration::from_secs(2);

/// How long a job may use a reserved slot. A small file can unpack to a lot, and a URL can be slow.
const RESERVED_TIME_LIMIT: Duration = Duration::from_secs(2);

enum AttemptOutcome {
    Report(Box<Report>),
    /// The attempt failed, possibly for a transient reason. The text goes into the report if it was the last attempt.
    Failed(String),
    /// The database or the batch store is unavailable. The attempt does not count against the job.
    Outage,
    /// The process is shutting down. The attempt does not count against the job.
    Interrupted,
    /// The batch is too much for a reserved slot. The attempt does not count against the job.
    NotSmall,
    /// The job was cancelled, or another worker has taken it over.
    LeaseLost,
}

struct ValidationJob {
    lease: Lease,
    attempt: i32,
    lane: Lane,
    version_id: i64,
    summary: Summary,
    instructions: Instructions,
    /// Whether this attempt has begun to write dead letters.
    writes_dead_letters: AtomicBool,
}

impl Validations {
    /// Validates queued batches until shutdown.
    pub async fn work(self: &Arc<Self>) {
        let run = |job: Job, permit| {
            let (validations, span) =
                (self.clone(), tracing::info_span!("job", validation = %job.lease.id, attempt = job.attempt));
            let running = async move {
                if let Err(error) = run_job(&validations, job, Slot(permit)).await {
                    tracing::error!(
                        error = format!("{error:#}"),
                        "cannot record a job's end; it runs again when its lease is over"
                    );
                }
            };
            running.instrument(span)
        };
        let options = WorkerOptions {
            reserved_permits: self.runner.reserved_slots(),
            ..WorkerOptions::new(JobKind::Validation, self.runner.slots())
        };
        self.queue.work(options, run).await;
    }
}

async fn run_job(
    validations: &Arc<Validations>,
    Job { lease, attempt: number, lane, instructions, .. }: Job,
    slot: Slot,
) -> anyhow::Result<()> {
    let Some((version_id, summary)) = jobs::start_validation(&validations.database, lease).await? else {
        return Ok(());
    };
    let job = ValidationJob {
        lease,
        attempt: number,
        lane,
        writes_dead_letters: false.into(),
        version_id,
        summary,
        instructions: serde_json::from_slice(&instructions)?,
    };
    let control = Arc::new(Control::default());
    validations.metrics.running.inc();
    // Whichever of these ends first drops the others, and dropping the attempt cancels the engine.
    let outcome = tokio::select! {
        outcome = attempt(validations, &job, slot, control.clone()) => outcome,
        () = validations.queue.hold_lease(lease, || control.progress()) => AttemptOutcome::LeaseLost,
        error = validations.runner.wait_for_time_limit() => errored(validations, &job, error.to_string()),
        () = validations.queue.shutdown_deadline() => AttemptOutcome::Interrupted,
        () = tokio::time::sleep(RESERVED_TIME_LIMIT), if lane == Lane::Reserved => AttemptOutcome::NotSmall,
    };
    validations.metrics.running.dec();
    let recorded = record_outcome(validations, &job, outcome, &control).await;
    if job.writes_dead_letters.into_inner() {
        validations.check_dead_letters_again(&job.summary).await?;
    }
    recorded
}

/// Stores the attempt's report, or puts the job back in the queue.
async fn record_outcome(
    validations: &Arc<Validations>,
    job: &ValidationJob,
    outcome: AttemptOutcome,
    control: &Control,
) -> anyhow::Result<()> {
    let outcome = match outcome {
        AttemptOutcome::Failed(cause) if job.attempt >= MAX_ATTEMPTS => {
            errored(validations, job, format!("{cause} ({MAX_ATTEMPTS} attempts)"))
        }
        AttemptOutcome::Outage
            if (validations.clock.now() - job.summary.submitted_at).to_std().is_ok_and(|age| age > MAX_OUTAGE) =>
        {
            errored(validations, job, "the batch store stayed unavailable".to_owned())
        }
        other => other,
    };
    match outcome {
        AttemptOutcome::Report(report) => {
            let deltas = report.history_entry.as_ref().map_or(&[][..], |history_entry| &history_entry.deltas);
            let mut storing = std::pin::pin!(validations.store_report(&report, ReportOrigin::Worker(job.lease)));
            // The report may have to wait behind others of its feed. The lease also ends when the report is stored.
            let stored = tokio::select! {
                stored = &mut storing => stored,
                () = validations.queue.hold_lease(job.lease, || control.progress()) => storing.await,
            };
            match stored {
                Ok(true) => {
                    if let Err(error) = validations.feeds.premerge_key_tables(&report.summary.feed(), deltas).await {
                        tracing::warn!(error = format!("{error:#}"), "cannot merge a feed's remembered values");
                    }
                }
                Ok(false) => validations.feeds.discard_deltas(deltas).await?,
                Err(ServiceError::HistoryConflict) => {
                    tracing::info!("another delivery was accepted first; the batch is validated again");
                    jobs::requeue(&validations.database, job.lease, Duration::ZERO, Attempt::Refunded).await?;
                    validations.queue.wake(JobKind::Validation);
                    validations.feeds.discard_deltas(deltas).await?;
                }
                Err(other) => return Err(other.into()),
            }
        }
        AttemptOutcome::Failed(cause) => {
            tracing::warn!(cause, "an attempt failed; the job will run again");
            validations.metrics.retries.inc();
            jobs::requeue(
                &validations.database,
                job.lease,
                Duration::from_secs(job.attempt.unsigned_abs().pow(2).into()),
                Attempt::Counted,
            )
            .await?;
        }
        AttemptOutcome::Outage => {
            validations.metrics.retries.inc();
            jobs::requeue(&validations.database, job.lease, OUTAGE_RETRY_DELAY, Attempt::Refunded).await?;
        }
        AttemptOutcome::Interrupted => {
            jobs::requeue(&validations.database, job.lease, Duration::ZERO, Attempt::Refunded).await?
        }
        AttemptOutcome::NotSmall => {
            queue::store::mark_as_large(&validations.database, job.lease.id).await?;
            jobs::requeue(&validations.database, job.lease, Duration::ZERO, Attempt::Refunded).await?;
            validations.queue.wake(JobKind::Validation);
        }
        AttemptOutcome::LeaseLost => tracing::info!("stopped a job that was cancelled or taken over"),
    }
    Ok(())
}

/// Returns an outcome that ends the validation in the `errored` state.
fn errored(validations: &Validations, job: &ValidationJob, reason: String) -> AttemptOutcome {
    AttemptOutcome::Report(Box::new(job.summary.clone().abandoned(State::Errored, reason, validations.clock.now())))
}

async fn attempt(validations: &Validations, job: &ValidationJob, slot: Slot, control: Arc<Control>) -> AttemptOutcome {
    if job.attempt > MAX_ATTEMPTS {
        return errored(validations, job, format!("the worker died or stalled in each of {MAX_ATTEMPTS} attempts"));
    }
    let mut summary = job.summary.clone();
    summary.started_at = Some(validations.clock.now());
    let (validation_result, delta_folder) = match validate(validations, job, &mut summary, slot, control).await {
        Ok(validated) => validated,
        Err(JobError::LeaseLost) => return AttemptOutcome::LeaseLost,
        // The cause may be the lower size limit of this lane.
        Err(JobError::Fetch(FetchError::Unreadable(_))) if job.lane == Lane::Reserved => {
            return AttemptOutcome::NotSmall;
        }
        Err(JobError::Fetch(FetchError::Unreadable(cause))) => (ValidationResult::unreadable(cause), None),
        Err(JobError::Fetch(FetchError::Unavailable(cause))) => return AttemptOutcome::Failed(cause),
        Err(JobError::Fetch(FetchError::Disk(cause))) => return internal_failure(&cause.into()),
        Err(JobError::Internal(cause)) => return internal_failure(&cause),
    };
    let mut report = summary.validated(validation_result, validations.clock.now());
    if let (Some(history_entry), Some(folder)) = (&mut report.history_entry, delta_folder) {
        let is_accepted = Delivery::of(&report.summary).is_some_and(|(_, delivery)| delivery.passed_in_full());
        history_entry.deltas.retain(|_| is_accepted);
        if let Err(cause) = validations.feeds.store_deltas(&mut history_entry.deltas, folder.path()).await {
            return internal_failure(&cause);
        }
    }
    AttemptOutcome::Report(Box::new(report))
}

/// Classifies an internal error as an outage or a failure. The cause may name paths and buckets, so it goes into the
/// log and not into the report.
fn internal_failure(cause: &anyhow::Error) -> AttemptOutcome {
    tracing::error!(cause = format!("{cause:#}"), "a job failed");
    let is_outage = |cause: &(dyn std::error::Error + 'static)| {
        matches!(cause.downcast_ref(), Some(ServiceError::Unavailable(_)))
            || matches!(cause.downcast_ref(), Some(StoreError::Unavailable(_)))
            || blob::objects::is_outage(cause)
    };
    if cause.chain().any(is_outage) {
        return AttemptOutcome::Outage;
    }
    AttemptOutcome::Failed("Sluice could not do the work; its log has the cause under this validation's id".to_owned())
}

#[derive(Debug, thiserror::Error)]
enum JobError {
    #[error("the lease was lost")]
    LeaseLost,
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

impl From<SparkError> for JobError {
    fn from(error: SparkError) -> Self {
        match error {
            SparkError::Unreadable(cause) => FetchError::Unreadable(cause).into(),
            SparkError::Failed(cause) => FetchError::Unavailable(cause).into(),
            SparkError::Own(cause) => Self::Internal(cause.into()),
        }
    }
}

/// Runs the engine and stores any dead letters. Also returns the folder with the run's state deltas.
async fn validate(
    validations: &Validations,
    job: &ValidationJob,
    summary: &mut Summary,
    slot: Slot,
    control: Arc<Control>,
) -> Result<(ValidationResult, Option<TempDir>), JobError> {
    let plan = async {
        // A waiver may have ended while the job was queued.
        summary.waivers = validations.gate.still_in_force(&summary.waivers, summary.submitted_at).await?;
        let version = validations.registry.stored_version(job.version_id).await?;
        validations
            .runner
            .prepare_from_stored(version.contract.clone(), job.instructions.steps.clone(), summary.scope())
            .await
    };
    let plan = plan.await.map_err(anyhow::Error::from)?;
    if summary.batch.via == Via::Spark {
        let settings = validations.feeds.settings_for(&plan.plan, summary, job.instructions.samples).await;
        let validating = validations.runner.validate_on_spark(
            plan.plan.clone(),
            &summary.batch.source,
            settings.map_err(anyhow::Error::from)?,
        );
        return Ok((validating.await?, None));
    }
    summary.weakened.extend(validations.gate.evaded_hold(summary).await.map_err(anyhow::Error::from)?);
    let (batch, contents) = fetch(validations, job, &plan.plan.dataset, summary).await?;
    let mut settings = validations
        .feeds
        .settings_for(&plan.plan, summary, job.instructions.samples)
        .await
        .map_err(anyhow::Error::from)?;
    let delta_folder = validations.feeds.request_deltas(&mut settings).map_err(anyhow::Error::from)?;
    let quarantines = summary.gate.on_error == OnError::Quarantine && !summary.shadow;
    let letters = quarantines
        .then(|| NamedTempFile::new_in(validations.blobs.spool.folder()))
        .transpose()
        .map_err(anyhow::Error::from)?;
    let export = letters.as_ref().map(|file| Export::of_dead_letters(file.path(), (&*summary).into()));
    let run = Run { outputs: export.into_iter().collect(), ..plan.into_run(contents.parts(batch.path()), settings) };
    let (validation_result, (letters, _)) =
        slot.run(run.holding((letters, batch)), control).await.map_err(anyhow::Error::from)?;
    if let Some(file) = letters.filter(|_| validation_result.rows.invalid > 0) {
        job.writes_dead_letters.store(true, Ordering::Relaxed);
        let stored = validations.store_dead_letters(job.lease, summary, validation_result.rows.invalid, file).await?;
        summary.dead_letters = Some(stored.ok_or(JobError::LeaseLost)?);
    }
    Ok((validation_result, delta_folder))
}

/// Fetches the job's batch. For a URL, this also fills in the batch's size, digest and table.
async fn fetch(
    validations: &Validations,
    job: &ValidationJob,
    dataset: &Dataset,
    summary: &mut Summary,
) -> Result<(LocalBatch, Contents), JobError> {
    match &job.instructions.batch {
        BatchLocation::Kept(label) => Ok((
            validations
                .blobs
                .batches
                .fetch(summary.id, summary.batch.digest.as_deref(), &validations.blobs.spool)
                .await?,
            Contents::One(*label),
        )),
        BatchLocation::WithPrimary => {
            let primary =
                validations.report(summary.primary.unwrap_or_default()).await.map_err(anyhow::Error::from)?.summary;
            (summary.batch.bytes, summary.batch.digest) = (primary.batch.bytes, primary.batch.digest);
            summary.batch.table = primary.batch.table;
            let unfetched =
                || FetchError::Unreadable(format!("the batch could not be fetched: {}", primary.reasons.join("; ")));
            let (batch, kept) = match validations.blobs.stored_batch(summary).await {
                Err(gone @ ServiceError::TableGone(_)) => return Err(FetchError::Unreadable(gone.to_string()).into()),
                stored => stored.map_err(anyhow::Error::from)?.ok_or_else(unfetched)?,
            };
            Ok((batch, kept.contents))
        }
        BatchLocation::Url(url) => {
            let mut limits = validations.runner.limits;
            if job.lane == Lane::Reserved {
                limits.upload_bytes = limits.upload_bytes.min(SMALL_BYTES as u64);
            }
            let Instructions { selection, key_sources, .. } = &job.instructions;
            let request = FetchRequest {
                selection,
                dataset: Some(dataset),
                as_of: summary.as_of,
                key_sources: key_sources.as_deref(),
            };
            let download = Download { spool: &validations.blobs.spool, limits: &limits, request };
            let Fetched { spooled, bytes, contents, table } = validations.blobs.sources.fetch(url, &download).await?;
            summary.batch.table = table;
            (summary.batch.bytes, summary.batch.digest) = (Some(bytes), Some(spooled.digest.clone()));
            if !validations.keeps_batches && summary.companions.is_empty() && !contents.is_table() {
                return Ok((LocalBatch::Temporary(spooled), contents));
            }
            let table_source = validations.blobs.sources.allow(url).ok().filter(|_| contents.is_table());
            let table_source =
                table_source.map(|url| TableSource { url: url.public(), key_sources: key_sources.clone() });
            // Write the record before the file, so that a crash cannot leave an orphaned file.
            let kept = StoredBatch { contents, steps: job.instructions.steps.clone(), table_source };
            blob::store::kept_batches::record_stored_batch(&validations.database, summary.id, &kept)
                .await
                .map_err(anyhow::Error::from)?;
            let batch = match kept.contents.is_table() {
                true => LocalBatch::Temporary(spooled),
                false => validations.blobs.batches.keep(summary.id, spooled).await?,
            };

            Ok((batch, kept.contents))
        }
    }
}
