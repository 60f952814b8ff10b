//! Starts and reads pipeline runs. Each side of a run is an ordinary validation.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::json;
use sluice_contract::model::digest_of;
use sluice_contract::model::pipeline::{Pipeline, Side, TARGET};
use sluice_contract::report::pipeline::{PipelineRun, RunState};
use sluice_engine::output::{RowFormat, RowKind, Selection};
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::store::pipelines::StoredRun;
use super::{Pipelines, dry_run, store};
use crate::audit::{self, Attribution};
use crate::auth::ownership::{FindOwner, OwnerLookup};
use crate::auth::rights::{Caller, Right};
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::queue::job::{JobKind, Lease};
use crate::runner::options::{Engine, RunOptions};
use crate::validations::submission::{BatchRef, Submission};

pub struct RunRequest {
    /// The batches, each with its side's name. A single batch may be unnamed, and then belongs to the first side.
    pub batches: Vec<(Option<String>, BatchRef)>,
    /// Only the partition, the context and `as_of` are used.
    pub options: RunOptions,
    pub output_prefix: Option<String>,
}

/// Matches batches to sides by name. Returns the sources' batches in their order, and the target's batch if given.
pub fn assign_batches<B>(pipeline: &Pipeline, mut batches: Vec<(Option<String>, B)>) -> Result<(Vec<B>, Option<B>)> {
    let expected: Vec<_> = pipeline
        .sides()
        .filter(|side| side.name != TARGET || pipeline.transform.is_none())
        .map(|side| side.name.as_str())
        .collect();
    if let [(unnamed @ None, _)] = &mut batches[..] {
        *unnamed = Some(expected[0].to_owned());
    }
    let mut take =
        |name: &str| Some(batches.remove(batches.iter().position(|(own, _)| own.as_deref() == Some(name))?).1);
    let sources: Option<Vec<_>> = pipeline.sources.iter().map(|side| take(&side.name)).collect();
    let target = expected.contains(&TARGET).then(|| take(TARGET)).flatten();
    let mismatch = || {
        ServiceError::Invalid(format!(
            "the pipeline takes one batch under each of these names: {}",
            expected.join(", ")
        ))
    };
    Ok((sources.filter(|_| batches.is_empty()).ok_or_else(mismatch)?, target))
}

/// Returns the options for the validation of one side.
pub fn options_of(pipeline: &Pipeline, side: &Side, run: &PipelineRun) -> RunOptions {
    let mut context = run.context.clone();
    context.extend([
        ("pipeline".to_owned(), run.pipeline.clone().into()),
        ("pipeline_run".to_owned(), run.id.to_string().into()),
    ]);
    let as_of = Some(run.as_of).filter(|as_of| *as_of != run.submitted_at);
    RunOptions {
        engine: Engine::Local,
        backfill: false,
        selection: Default::default(),
        partition: run.partition.clone(),
        scope: pipeline.scope_of(side),
        label: Some(pipeline.label_of(side)),
        samples: None,
        as_of,
        context,
    }
}

fn submission_for_side(pipeline: &Pipeline, side: &Side, run: &PipelineRun, caller: Arc<Caller>) -> Submission {
    let result = run.sides().find(|result| result.name == side.name).expect("the run has its pipeline's sides");
    Submission {
        contract: result.contract.clone(),
        version: result.version.clone(),
        all_lines: false,
        shadow: None,
        options: options_of(pipeline, side, run),
        caller,
        idempotency_key: None,
        wait: Duration::ZERO,
    }
}

impl Pipelines {
    pub async fn start_run(self: &Arc<Self>, name: &str, request: RunRequest, caller: Arc<Caller>) -> Result<Uuid> {
        let ((version, pipeline), RunRequest { batches, options, output_prefix }) =
            (self.pipeline(name, None).await?, request);
        let ((sources, target), mut contracts) = (assign_batches(&pipeline, batches)?, Vec::new());
        for side in &version.sides {
            caller.require(Right::Submit, Some(&side.contract))?;
            contracts.push(self.registry.find_version(&side.contract, &side.version).await?.stored.contract.clone());
        }
        if let Some(prefix) = &output_prefix {
            let target = pipeline
                .target
                .as_ref()
                .ok_or_else(|| ServiceError::Invalid("the pipeline has no target, so it has no `output`".to_owned()))?;
            caller.require(Right::Values, Some(&target.contract))?;
            self.blobs.require_sink(prefix)?;
        }
        if let Some(BatchRef::Url(url)) = &target {
            self.validations.admit_url(url, &caller)?;
        }
        // A side may follow a major version, in which a column may have become sensitive since registration.
        let (tried, versions) = (pipeline.clone(), contracts.clone());
        if let Some(leak) = run_blocking(move || dry_run::find_leak(&tried, &versions)).await? {
            return Err(ServiceError::InvalidPipeline(leak));
        }
        let run = PipelineRun::new(&pipeline, &contracts, (self.clock.now(), &caller.name));
        let mut run = PipelineRun {
            partition: options.partition,
            context: options.context,
            as_of: options.as_of.unwrap_or(run.as_of),
            ..run
        };
        // Every side is admitted before any is stored, so that a refusal leaves no delivery behind.
        if let Some(side) = &pipeline.target {
            self.validations.admit(submission_for_side(&pipeline, side, &run, caller.clone()), None).await?;
        }
        let mut admitted = Vec::new();
        for (side, batch) in pipeline.sources.iter().zip(sources) {
            let admission =
                self.validations.admit(submission_for_side(&pipeline, side, &run, caller.clone()), None).await?;
            admitted.push((self.validations.plan_runs(&admission, &batch, None).await?.0, batch));
        }
        let mut jobs = Vec::new();
        for ((runs, batch), side) in admitted.into_iter().zip(&mut run.sources) {
            let job = self.validations.new_job(runs, batch, None).await?;

            side.validation = Some(job.summary.id);
            jobs.push(job);
        }
        let (id, mut tx) = (run.id, self.database.begin().await?);
        self.validations.enqueue_in(&mut tx, &jobs.iter().collect::<Vec<_>>(), None).await?;
        store::pipelines::add_run(&mut tx, &StoredRun { run, version_id: version.id, output_prefix }).await?;
        tx.commit().await?;
        self.queue.wake(JobKind::Validation);
        self.queue.wake(JobKind::PipelineRun);
        if let Some(batch) = target {
            match self.await_run(id, self.runner.time_limit).await?.state {
                RunState::Waiting => self.submit_target(id, batch, caller).await?,
                RunState::Running => {
                    return Err(ServiceError::Unavailable(
                        "the sources were not validated in time, so the target was not taken",
                    ));
                }
                RunState::Finished | RunState::Errored => {}
            }
        }
        Ok(id)
    }

    /// Submits the target's batch for validation, and records the validation's id in `run`.
    pub async fn submit_target_validation(
        self: &Arc<Self>,
        pipeline: &Pipeline,
        target: &Side,
        run: &mut PipelineRun,
        batch: BatchRef,
        caller: Arc<Caller>,
    ) -> Result<()> {
        let steps = pipeline.steps(|source| run.rows_in(source));
        let submission = Submission {
            idempotency_key: Some(side_idempotency_key(run.id, target)),
            ..submission_for_side(pipeline, target, run, caller)
        };
        let id = self
            .validations
            .submit(self.validations.admit(submission, None).await?, batch, steps)
            .await?
            .report
            .summary
            .id;
        run.target.iter_mut().for_each(|result| result.validation = Some(id));
        Ok(())
    }

    /// Resumes a waiting run with the batch that the caller's own code made from the sources. Only a pipeline without a
    /// transform waits for one.
    pub async fn submit_target(self: &Arc<Self>, id: Uuid, batch: BatchRef, caller: Arc<Caller>) -> Result<()> {
        let StoredRun { mut run, version_id, .. } = self.stored_run(id).await?;
        let (_, pipeline) = self.pipeline(&run.pipeline, Some(version_id)).await?;
        let not_waiting = || ServiceError::WrongStatus("the run is not waiting for its target".to_owned());
        let target = pipeline.target.as_ref().filter(|_| run.state == RunState::Waiting).ok_or_else(not_waiting)?;
        caller.require(Right::Submit, Some(&target.contract))?;
        self.submit_target_validation(&pipeline, target, &mut run, batch, caller).await?;
        self.save_run(&PipelineRun { state: RunState::Running, ..run }, None)
            .await?
            .then_some(())
            .ok_or_else(not_waiting)?;
        self.queue.wake(JobKind::PipelineRun);
        Ok(())
    }

    /// Stores a run and wakes the requests that wait for it. Returns false if the lease is lost or the run's state has
    /// changed meanwhile.
    pub async fn save_run(&self, run: &PipelineRun, lease: Option<Lease>) -> Result<bool> {
        let mut tx = self.database.begin().await?;
        let is_stored = store::pipelines::update_run(&mut tx, run, lease).await?;
        tx.commit().await?;
        self.queue.announce_end(run.id);
        Ok(is_stored)
    }

    pub async fn stored_run(&self, id: Uuid) -> Result<StoredRun> {
        store::pipelines::run(&self.database, id).await?.ok_or_else(|| ServiceError::no_such("pipeline run", id))
    }

    /// Returns the run as soon as it has ended or waits for its target, or its current state after `wait`.
    pub async fn await_run(&self, id: Uuid, wait: Duration) -> Result<PipelineRun> {
        self.queue
            .await_end(
                &[id],
                wait,
                || async { Ok(self.stored_run(id).await?.run) },
                |run| run.state != RunState::Running,
            )
            .await
    }

    pub async fn list_runs(&self, name: &str, caller: &Caller, request: &PageRequest) -> Result<Page<PipelineRun>> {
        self.readable_pipeline(name, caller).await?;
        let runs = store::pipelines::runs(&self.database, name, request.after()?, request.rows_to_fetch()?).await?;
        let mut page = request.page(runs.into_iter().map(|run| (run.id, run)).collect());
        page.items.retain(|run| may_read_sides(caller, run));
        Ok(page)
    }

    /// Exports the target's valid rows, if the run has released them.
    pub async fn released_rows(&self, run: &PipelineRun, format: RowFormat) -> Result<NamedTempFile> {
        let withheld = || ServiceError::NoRows("a run has an output only once its target has passed".to_owned());
        let validation = run.released().and_then(|target| target.validation).ok_or_else(withheld)?;
        self.validations
            .rows(validation, Selection { kind: RowKind::Valid, format, check: None, escape_formulas: None })
            .await
    }

    pub fn owner_lookup(self: &Arc<Self>) -> OwnerLookup {
        OwnerLookup { collection: "pipeline-runs", noun: "pipeline run", feature: self.clone() }
    }

    pub async fn download_output(&self, id: Uuid, format: RowFormat, caller: &Caller) -> Result<NamedTempFile> {
        let run = self.stored_run(id).await?.run;
        run.target.iter().try_for_each(|target| caller.require(Right::Values, Some(&target.contract)))?;
        let file = self.released_rows(&run, format).await?;
        if let Some(target) = &run.target {
            let details = json!({"what": "pipeline_output", "format": format, "validation": target.validation});
            audit::log_download(
                &self.database,
                &target.contract,
                id,
                Attribution { at: self.clock.now(), by: &caller.name },
                details,
            )
            .await?;
        }
        Ok(file)
    }
}

/// Whether the caller may read every side's contract. That is required, since a run reveals each side's outcome.
pub fn may_read_sides(caller: &Caller, run: &PipelineRun) -> bool {
    run.sources.iter().chain(&run.target).all(|side| caller.may(Right::Read, &side.contract))
}

/// Returns the key that makes a side be submitted only once, however often its run is resumed. The key is not ASCII,
/// unlike any `Idempotency-Key`, so no caller can substitute a batch of their own for the side's.
pub fn side_idempotency_key(run: Uuid, side: &Side) -> String {
    format!("{run}§{}", &digest_of(side.name.as_bytes())[..23])
}

impl FindOwner for Pipelines {
    fn owner_of<'a>(&'a self, id: Uuid, caller: &'a Caller) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let run = self.stored_run(id).await?.run;
            Ok(may_read_sides(caller, &run).then_some(run.pipeline))
        })
    }
}
