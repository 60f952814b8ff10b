//! Accepts a submitted batch, and either queues a durable job for it or validates it inline.

pub mod enqueue;
pub mod idempotency;
pub mod inline;
pub mod secondary_runs;
pub mod spark;

use std::sync::Arc;
use std::time::Duration;

use sluice_contract::model::{Contract, Origin, label_problem};
use sluice_contract::report::state::Waiver;
use sluice_contract::report::{BatchInfo, Report, Summary, Via};
use uuid::Uuid;

use super::Validations;
use super::reports::shown_to;
use super::store::jobs::{BatchLocation, Instructions};
use super::store::reports::{InlineBatch, ReportOrigin};
use super::store::validations::{Idempotency, NewJob};
use crate::auth::rights::{Caller, Right};
use crate::blob::batches::Contents;

use crate::blob::store::kept_batches::StoredBatch;
use crate::blob::store::loose_files::BlobKind;
use crate::blob::upload::{SMALL_BYTES, Upload};
use crate::error::{Denied, Result, ServiceError};
use crate::gate::waivers;

use crate::registry::reference_rights::require_references;
use crate::registry::versions::FoundVersion;
use crate::runner::options::{Engine, RunOptions};
use crate::runner::plan::PreparedPlan;
use crate::tables::Selection;
use inline::InlineResult;
use secondary_runs::SecondaryRun;

#[derive(Debug, Clone)]
pub struct Submission {
    pub contract: String,
    pub version: Option<String>,
    /// Whether every other live major version validates the batch too.
    pub all_lines: bool,
    /// A draft to run in shadow, in addition to the drafts that always do.
    pub shadow: Option<String>,
    pub options: RunOptions,
    pub caller: Arc<Caller>,
    pub idempotency_key: Option<String>,
    /// How long the caller waits for the report.
    pub wait: Duration,
}

/// A submission that has passed every check that needs no body.
pub struct Admission {
    submission: Submission,
    pub version: FoundVersion,
    secondaries: Vec<SecondaryRun>,
    waivers: Vec<Waiver>,
    /// Whether the queue's capacity has been checked. For a small upload, that waits until it has to be queued.
    is_capacity_checked: bool,
}

pub enum BatchRef {
    Upload(Upload),
    Url(String),
}

pub struct Submitted {
    /// The report at the end of the validation, or at the end of the wait if that comes first.
    pub report: Report,
    /// Whether an earlier request with the same idempotency key started the validation.
    pub is_replay: bool,
}

/// The validations that one submission asks for.
pub struct PlannedRuns {
    version_id: i64,
    summary: Summary,
    secondaries: Vec<(i64, Summary)>,
    samples: usize,
    selection: Selection,
    key_sources: Option<Vec<String>>,
}

/// What became of a submitted batch: it was validated inline, was queued, or repeats an earlier request.
enum Intake {
    Ended(Box<Report>),
    Queued(Uuid),
    Replay(Uuid),
}

impl Validations {
    /// Runs the checks that need no body, so that a request is refused before the caller has sent gigabytes. `length`
    /// is the body's length, if the request states it.
    pub async fn admit(&self, submission: Submission, length: Option<u64>) -> Result<Admission> {
        // A backfill is exempt from freshness, so a producer must not be able to ask for one.
        if submission.options.backfill {
            submission.caller.require(Right::Manage, Some(&submission.contract))?;
        }
        let name = if label_problem(&submission.contract).is_none() { &submission.contract } else { "" };
        let (versions, waivers) =
            tokio::join!(self.versions_for(&submission), self.gate.unexpired_waivers(name, self.clock.now()));
        let ((version, secondaries), waivers) = (versions?, waivers?);
        self.check_options(&submission.options, &version.stored.contract)?;
        let is_capacity_checked = length.is_none_or(|length| length > SMALL_BYTES as u64);
        if is_capacity_checked {
            self.refuse_if_queue_is_full(&submission).await?;
        }
        Ok(Admission { submission, version, secondaries, waivers, is_capacity_checked })
    }

    /// Submits a batch and waits for its report. Once this returns, the validation has or will get its report, even if
    /// this process dies.
    pub async fn submit(
        self: &Arc<Self>,
        admission: Admission,
        batch: BatchRef,
        steps: Option<String>,
    ) -> Result<Submitted> {
        // Use a separate task, or a caller who disconnects between storing and queueing would orphan the batch.
        let (validations, wait, caller) =
            (self.clone(), admission.submission.wait, admission.submission.caller.clone());
        let selection = admission.submission.options.selection.clone();
        let url = if let BatchRef::Url(url) = &batch { Some(url.clone()) } else { None };
        let task = tokio::spawn(async move { validations.take_in(admission, batch, steps).await });
        let (report, is_replay) = match task.await.map_err(|panic| ServiceError::Internal(panic.into()))?? {
            Intake::Ended(report) => (*report, false),
            Intake::Queued(id) => (self.await_report(id, wait).await?, false),
            Intake::Replay(id) => (self.await_report(id, wait).await?, true),
        };
        if let Some(url) = url.filter(|_| is_replay) {
            self.require_unchanged((&url, &selection), &report.summary, &caller).await?;
        }
        Ok(Submitted { report: shown_to(&caller, report), is_replay })
    }

    /// Checks that both the operator and the caller's key allow the URL, and describes its batch.
    pub fn admit_url(&self, url: &str, caller: &Caller) -> Result<BatchInfo> {
        let allowed = self.blobs.sources.allow(url)?;
        if !allowed.is_under_any(caller.sources.as_deref()) {
            return Err(Denied("the URL is not under one of the key's `sources`".to_owned()).into());
        }
        let via = if allowed.is_signed() { Via::SignedUrl } else { Via::Url };
        Ok(BatchInfo { source: allowed.public(), via, ..BatchInfo::default() })
    }

    /// Validates the batch inline or queues it, unless the request repeats an earlier one.
    async fn take_in(self: &Arc<Self>, admission: Admission, batch: BatchRef, steps: Option<String>) -> Result<Intake> {
        let submission = &admission.submission;
        let idempotency = Idempotency::of(submission, &batch, steps.as_deref());
        let idempotency = idempotency.as_ref();
        if let Some(id) = self.find_repeated_request(submission, idempotency).await? {
            return Ok(Intake::Replay(id));
        }
        let (runs, prepared) = self.plan_runs(&admission, &batch, steps.clone()).await?;
        if let BatchRef::Upload(upload) = &batch
            && runs.secondaries.is_empty()
            && let Some(InlineResult { report, content }) =
                self.validate_inline(upload, prepared, &runs.summary, runs.samples, submission.wait).await
        {
            let reading = StoredBatch::new(Contents::One(upload.label), steps);
            let batch =
                InlineBatch { version_id: runs.version_id, idempotency: idempotency.cloned(), reading, content };
            if self.store_report(&report, ReportOrigin::Inline(batch)).await? {
                return Ok(Intake::Ended(report.into()));
            }
        } else {
            if !admission.is_capacity_checked {
                self.refuse_if_queue_is_full(submission).await?;
            }
            let job = self.new_job(runs, batch, steps).await?;
            if self.enqueue(&job, submission, idempotency).await? {
                return Ok(Intake::Queued(job.summary.id));
            }
        }
        self.find_repeated_request(submission, idempotency)
            .await?
            .map(Intake::Replay)
            .ok_or(ServiceError::IdempotencyKeyReused)
    }

    /// Plans the primary and secondary validations. This is the last step that can refuse a batch, and it stores
    /// nothing.
    pub async fn plan_runs(
        &self,
        admission: &Admission,
        batch: &BatchRef,
        steps: Option<String>,
    ) -> Result<(PlannedRuns, PreparedPlan)> {
        let Admission { submission, version: FoundVersion { stored: version, standing }, secondaries, waivers, .. } =
            admission;
        let options = &submission.options;
        let mut prepared = self.runner.prepare(version.contract.clone(), steps.clone(), options.scope.clone()).await?;
        let (plan, caller) = (&prepared.plan, &*submission.caller);
        let local = plan.checks().filter(|check| check.origin == Origin::Local);
        require_references(caller, (&plan.contract, &plan.dataset), local, &[Right::Read, Right::Values])?;
        let samples = options.samples(&prepared.plan, &self.runner.limits);
        let is_on_spark = options.engine == Engine::Spark;
        let info = match batch {
            BatchRef::Url(source) if is_on_spark => self.admit_table(source, submission, plan)?,
            BatchRef::Upload(upload) => options.check_for_upload().map(|()| upload.info())?,
            BatchRef::Url(url) => self.admit_url(url, caller)?,
        };
        let mut summary = options.summary(&prepared.plan, info, &caller.name, self.clock.now());
        // A waiver may have ended during a long upload.
        let waivers = self.gate.still_in_force(waivers, summary.submitted_at).await?;
        summary.waivers = waivers::applicable_waivers(&waivers, &prepared.plan, &summary);
        if !summary.waivers.is_empty() {
            prepared = self.runner.prepare(version.contract.clone(), steps, summary.scope()).await?;
        }
        // Spark stores no batch, so other versions cannot validate it.
        let secondaries =
            if is_on_spark { Vec::new() } else { self.secondary_runs(secondaries, &summary, &waivers).await? };
        (summary.version_status, summary.companions) =
            (Some(standing.status), secondaries.iter().map(|(_, other)| other.id).collect());
        let (selection, key_sources) = (options.selection.clone(), caller.sources.clone());
        Ok((PlannedRuns { version_id: version.id, summary, secondaries, samples, selection, key_sources }, prepared))
    }

    /// Puts an upload into the batch store. Unless the job is then stored, the file is deleted within a day.
    pub async fn new_job(&self, runs: PlannedRuns, batch: BatchRef, steps: Option<String>) -> Result<NewJob> {
        let PlannedRuns { version_id, summary, secondaries, samples, selection, key_sources } = runs;
        let instructions =
            Instructions { batch: self.store_batch(summary.id, batch).await?, samples, steps, selection, key_sources };
        Ok(NewJob { version_id, summary, secondaries, instructions })
    }

    async fn store_batch(&self, id: Uuid, batch: BatchRef) -> Result<BatchLocation> {
        match batch {
            BatchRef::Url(url) => Ok(BatchLocation::Url(url)),
            BatchRef::Upload(upload) => {
                let upload = self.blobs.spooled(upload).await?;
                self.blobs.store_file(BlobKind::Batches, id, upload.spooled).await?;
                Ok(BatchLocation::Kept(upload.label))
            }
        }
    }

    /// Runs [`RunOptions::check`], and also checks that this server may write to the dead letter target.
    pub fn check_options(&self, options: &RunOptions, contract: &Contract) -> Result<()> {
        options.check(contract, &self.runner.limits)?;
        self.blobs.require_dead_letter_target(&contract.gate.policy.with(&options.scope.switches))
    }
}
