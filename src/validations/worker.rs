//! One attempt at one job.

use std::sync::Arc;
use std::time::Duration;

use sluice_contract::model::gate::OnError;
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::{Report, State, Summary, ValidationResult, Via};
use sluice_engine::Control;
use sluice_engine::output::Export;
use tempfile::{NamedTempFile, TempDir};
use tokio::time::sleep;

use super::store::jobs::{BatchPlace, Job};
use crate::app::service::{Service, ServiceError, Slot};
use crate::app::workers::{MAX_ATTEMPTS, hold_lease};
use crate::blob::batches::{Contents, LocalBatch};
use crate::blob::download::FetchError;
use crate::blob::store::kept_batches::KeptBatch;
use crate::postgres::StoreError;
use crate::runner::execution;
use crate::runner::spark::SparkError;

/// After this, an outage is taken for a fault that will not pass.
const LONGEST_OUTAGE: Duration = Duration::from_secs(24 * 3600);
const PAUSE_IN_OUTAGE: Duration = Duration::from_secs(2);

enum Ending {
    Report(Box<Report>),
    /// A fault that may pass. The text goes into the report if it was the last attempt.
    Failed(String),
    /// The database or the batch store is away, which is not the job's fault.
    Outage,
    /// The process is shutting down, which is not the job's fault.
    Interrupted,
    /// Cancelled, or now another worker's.
    LeaseLost,
}

pub async fn run_job(service: Arc<Service>, job: Job, slot: Slot) {
    let control = Arc::new(Control::default());
    service.metrics.running.inc();
    // Whichever of these ends first drops the others, and dropping the work cancels the engine.
    let ending = tokio::select! {
        ending = work(&service, &job, slot, control.clone()) => ending,
        () = hold_lease(&service, || service.database.renew_lease(job.lease, service.config.lease, control.progress())) => Ending::LeaseLost,
        () = sleep(service.config.time_limit) => errored(&service, &job, ServiceError::OutOfTime(service.config.time_limit.as_secs()).to_string()),
        () = async { service.stopping.cancelled().await; sleep(service.config.shutdown_grace).await } => Ending::Interrupted,
    };
    service.metrics.running.dec();
    if let Err(error) = record(&service, &job, ending).await {
        tracing::error!(
            error = format!("{error:#}"),
            "cannot record a job's end; it runs again when its lease is over"
        );
    }
}

async fn record(service: &Service, job: &Job, ending: Ending) -> anyhow::Result<()> {
    let ending = match ending {
        Ending::Failed(cause) if job.attempt >= MAX_ATTEMPTS => {
            errored(service, job, format!("{cause} ({MAX_ATTEMPTS} attempts)"))
        }
        Ending::Outage if (service.now() - job.summary.submitted_at).to_std().is_ok_and(|age| age > LONGEST_OUTAGE) => {
            errored(service, job, "the batch store stayed unavailable".to_owned())
        }
        other => other,
    };
    match ending {
        Ending::Report(report) => {
            let news = report.trace.as_ref().map_or(&[][..], |trace| &trace.news);
            match service.end(&report, Some(job.lease.claim)).await {
                Ok(true) => {
                    if let Err(error) = service.merge_ahead(&report.summary.feed(), news).await {
                        tracing::warn!(error = format!("{error:#}"), "cannot merge a feed's remembered values");
                    }
                }
                Ok(false) => service.discard_news(news).await?,
                Err(ServiceError::HistoryConflict) => {
                    tracing::info!("another delivery was accepted first; the batch is judged again");
                    service.database.release_job(job.lease, Duration::ZERO, false).await?;
                    service.work_arrived.notify_one();
                    service.discard_news(news).await?;
                }
                Err(other) => return Err(other.into()),
            }
        }
        Ending::Failed(cause) => {
            tracing::warn!(cause, "an attempt failed; the job will run again");
            service.metrics.retries.inc();
            service
                .database
                .release_job(job.lease, Duration::from_secs(job.attempt.unsigned_abs().pow(2).into()), true)
                .await?;
        }
        Ending::Outage => {
            service.metrics.retries.inc();
            service.database.release_job(job.lease, PAUSE_IN_OUTAGE, false).await?;
        }
        Ending::Interrupted => service.database.release_job(job.lease, Duration::ZERO, false).await?,
        Ending::LeaseLost => tracing::info!("stopped a job that was cancelled or taken over"),
    }
    Ok(())
}

fn errored(service: &Service, job: &Job, reason: String) -> Ending {
    Ending::Report(Box::new(job.summary.clone().abandoned(State::Errored, reason, service.now())))
}

async fn work(service: &Service, job: &Job, slot: Slot, control: Arc<Control>) -> Ending {
    if job.attempt > MAX_ATTEMPTS {
        return errored(service, job, format!("the worker died or stalled in each of {MAX_ATTEMPTS} attempts"));
    }
    let mut summary = job.summary.clone();
    summary.started_at = Some(service.now());
    let (validation_result, delta_folder) = match validate(service, job, &mut summary, slot, control).await {
        Ok(validated) => validated,
        Err(JobError::Fetch(FetchError::Unreadable(cause))) => (ValidationResult::unreadable(cause), None),
        Err(JobError::Fetch(FetchError::Unavailable(cause))) => return Ending::Failed(cause),
        Err(JobError::Fetch(FetchError::Disk(cause))) => return own_fault(&cause.into()),
        Err(JobError::Own(cause)) => return own_fault(&cause),
    };
    let mut report = summary.validated(validation_result, service.now());
    if let (Some(trace), Some(folder)) = (&mut report.trace, delta_folder) {
        let is_accepted = Delivery::of(&report.summary).is_some_and(|(_, delivery)| delivery.passed_in_full());
        trace.news.retain(|_| is_accepted);
        if let Err(cause) = service.keep_news(&mut trace.news, folder.path()).await {
            return own_fault(&cause);
        }
    }
    Ending::Report(Box::new(report))
}

/// The cause may name paths and buckets, so it stays in the log.
fn own_fault(cause: &anyhow::Error) -> Ending {
    tracing::error!(cause = format!("{cause:#}"), "a job failed");
    let is_outage = |cause: &(dyn std::error::Error + 'static)| {
        matches!(cause.downcast_ref(), Some(ServiceError::Unavailable(_)))
            || matches!(cause.downcast_ref(), Some(StoreError::Unavailable(_)))
            || crate::net::is_outage(cause)
    };
    if cause.chain().any(is_outage) {
        return Ending::Outage;
    }
    Ending::Failed("Sluice could not do the work; its log has the cause under this validation's id".to_owned())
}

#[derive(Debug, thiserror::Error)]
enum JobError {
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    Own(#[from] anyhow::Error),
}

impl From<SparkError> for JobError {
    fn from(error: SparkError) -> Self {
        match error {
            SparkError::Unreadable(cause) => FetchError::Unreadable(cause).into(),
            SparkError::Failed(cause) => FetchError::Unavailable(cause).into(),
            SparkError::Own(cause) => Self::Own(cause.into()),
        }
    }
}

async fn validate(
    service: &Service,
    job: &Job,
    summary: &mut Summary,
    slot: Slot,
    control: Arc<Control>,
) -> Result<(ValidationResult, Option<TempDir>), JobError> {
    let plan = async {
        // The job may have waited for a while.
        summary.waivers = service.still_in_force(&summary.waivers, summary.submitted_at).await?;
        let version = service.stored_version(job.version_id).await?;
        service.prepare_again(version.contract.clone(), job.instructions.steps.clone(), summary.scope()).await
    };
    let plan = plan.await.map_err(anyhow::Error::from)?;
    if summary.batch.via == Via::Spark {
        let settings = service.settings_for(&plan.plan, summary, job.instructions.samples).await;
        let validating =
            service.validate_on_spark(plan.plan.clone(), &summary.batch.source, settings.map_err(anyhow::Error::from)?);
        return Ok((validating.await?, None));
    }
    let (batch, contents) = fetch(service, job, summary).await?;
    let mut settings =
        service.settings_for(&plan.plan, summary, job.instructions.samples).await.map_err(anyhow::Error::from)?;
    let delta_folder = service.ask_for_news(&mut settings).map_err(anyhow::Error::from)?;
    let quarantines = summary.gate.on_error == OnError::Quarantine && !summary.shadow;
    let letters =
        quarantines.then(|| NamedTempFile::new_in(service.spool.folder())).transpose().map_err(anyhow::Error::from)?;
    let export = letters.as_ref().map(|file| Export::of_dead_letters(file.path(), (&*summary).into()));
    // The file goes with the work, so that it is not made anew after a cancelled job has deleted it.
    let work = move |control: &_| {
        Ok((execution::validate(&plan, &contents.parts(batch.path()), export.as_slice(), &settings, control)?, letters))
    };
    let (validation_result, letters) = slot.run(control, work).await.map_err(anyhow::Error::from)?;
    if let Some(file) = letters.filter(|_| validation_result.rows.invalid > 0) {
        summary.dead_letters = Some(service.keep_dead_letters(summary, validation_result.rows.invalid, file).await?);
    }
    Ok((validation_result, delta_folder))
}

/// For a URL, this is also when the batch's size and digest become known.
async fn fetch(service: &Service, job: &Job, summary: &mut Summary) -> Result<(LocalBatch, Contents), JobError> {
    match &job.instructions.batch {
        BatchPlace::Kept(label) => Ok((
            service.batches.fetch(summary.id, summary.batch.digest.as_deref(), &service.spool).await?,
            Contents::One(*label),
        )),
        BatchPlace::WithPrimary => {
            let primary =
                service.report(summary.primary.unwrap_or_default()).await.map_err(anyhow::Error::from)?.summary;
            (summary.batch.bytes, summary.batch.digest) = (primary.batch.bytes, primary.batch.digest);
            let unfetched =
                || FetchError::Unreadable(format!("the batch could not be had: {}", primary.reasons.join("; ")));
            let (batch, kept) =
                service.kept_batch(summary).await.map_err(anyhow::Error::from)?.ok_or_else(unfetched)?;
            Ok((batch, kept.contents))
        }
        BatchPlace::Url(url) => {
            // Asked again, since the operator may have withdrawn the prefix while the job waited.
            let allowed = service.sources.allow(url).map_err(|refusal| FetchError::Unreadable(refusal.to_string()))?;
            let (spooled, contents) = allowed.fetch(&service.spool, &service.config.limits).await?;
            (summary.batch.bytes, summary.batch.digest) = (Some(spooled.bytes), Some(spooled.digest.clone()));
            if service.config.retention.batches.is_zero() && summary.companions.is_empty() {
                return Ok((LocalBatch::Passing(spooled), contents));
            }
            // The record goes first, so that a crash leaves no file that nothing names.
            let kept = KeptBatch { contents, steps: job.instructions.steps.clone() };
            service.database.record_kept_batch(summary.id, &kept).await.map_err(anyhow::Error::from)?;
            let batch = service.batches.keep(summary.id, spooled).await?;
            service.batches.settle(summary.id).await?;
            Ok((batch, kept.contents))
        }
    }
}
