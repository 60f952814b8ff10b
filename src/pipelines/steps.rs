//! Advances a pipeline run as far as it can go. Every step is safe to repeat after a crash.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use sluice_contract::model::pipeline::{Pipeline, Side, TARGET};
use sluice_contract::model::transform::Transform;
use sluice_contract::report::pipeline::{Output, PipelineRun, RunState};
use sluice_engine::input::Label;
use sluice_engine::output::RowFormat;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::Pipelines;
use super::runs::side_idempotency_key;
use super::store::pipelines::StoredRun;
use crate::auth::rights::Caller;
use crate::blob::sinks::sink_url;
use crate::blob::spool::Spooled;
use crate::blob::upload::{Content, Upload};
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::queue::job::Lease;
use crate::runner::task::Task;
use crate::runner::transform::{Source, TransformTask};
use crate::validations::submission::BatchRef;
use crate::{queue, validations};

impl Pipelines {
    pub async fn advance_run(self: &Arc<Self>, lease: Lease) -> Result<()> {
        let StoredRun { mut run, version_id, output_prefix } = self.stored_run(lease.id).await?;
        let (_, pipeline) = self.pipeline(&run.pipeline, Some(version_id)).await?;
        for side in &pipeline.sources {
            self.await_side(&mut run, &side.name).await?;
        }
        if let Some(target) = pipeline.target.as_ref().filter(|_| run.goes_on(&pipeline)) {
            match (&pipeline.transform, run.target.as_ref().and_then(|target| target.validation)) {
                (_, Some(_)) => {}
                (Some(query), None) => self.transform_into(&pipeline, target, query, &mut run).await?,
                (None, None) => {
                    return self
                        .save_run(&PipelineRun { state: RunState::Waiting, ..run }, Some(lease))
                        .await
                        .map(drop);
                }
            }
            self.save_run(&run, Some(lease)).await?;
            self.await_side(&mut run, TARGET).await?;
        }
        if let Some(rows) = run.released().and_then(|target| target.rows_handed_on) {
            run.output = Some(match output_prefix {
                Some(prefix) => self.write_output(lease, &run, rows, &prefix).await?,
                None => Output { rows, location: format!("/v1/pipeline-runs/{}/output", run.id), digest: None },
            });
        }
        run.finish(self.clock.now());
        tracing::info!(run = %run.id, pipeline = run.pipeline, run.passed, failed = run.failed.join(", "), "a pipeline's run ended");
        self.save_run(&run, Some(lease)).await.map(drop)
    }

    pub async fn abandon_run(&self, lease: Lease, cause: String) -> Result<()> {
        let mut run = self.stored_run(lease.id).await?.run;
        run.abandon(cause, self.clock.now());
        self.save_run(&run, Some(lease)).await.map(drop)
    }

    /// Waits for a side's validation to end, and records its result in `run`.
    async fn await_side(&self, run: &mut PipelineRun, name: &str) -> Result<()> {
        let Some(id) = run.side_mut(name).and_then(|side| side.validation) else { return Ok(()) };
        loop {
            let report = self.validations.await_report(id, Duration::from_secs(60)).await?;
            if report.summary.state.is_final() {
                run.record(name, &report);
                return Ok(());
            }
            if self.queue.stopping.is_cancelled() {
                return Err(ServiceError::Unavailable("the server is shutting down"));
            }
        }
    }

    /// Runs the transform on the sources and submits its output as the target, unless an earlier attempt already has.
    async fn transform_into(
        self: &Arc<Self>,
        pipeline: &Pipeline,
        target: &Side,
        query: &Transform,
        run: &mut PipelineRun,
    ) -> Result<()> {
        let result = run.target.as_mut().context("the run has no target")?;
        if let Some((id, _)) = validations::store::validations::find_by_idempotency_key(
            &self.database,
            &run.submitted_by,
            &side_idempotency_key(run.id, target),
        )
        .await?
        {
            result.validation = Some(id);
            run.record_transform(None);
            return Ok(());
        }
        let contract = self
            .registry
            .find_version(&result.contract, result.version.as_deref().unwrap_or_default())
            .await?
            .stored
            .contract
            .clone();
        let (dataset, mut sources, mut batches) =
            (contract.dataset(target.dataset.as_deref())?.clone(), Vec::new(), Vec::new());
        for side in &run.sources {
            let summary = self.validations.report(side.validation.unwrap_or(Uuid::nil())).await?.summary;
            let (source_run, batch) = self.validations.restore_run(&summary).await?;
            sources.push(Source::new(&side.name, source_run).context("cannot pass a source to the transform")?);
            batches.push(batch);
        }
        let file = NamedTempFile::new_in(self.blobs.spool.folder()).context("cannot make the output's file")?;
        let task = TransformTask::new(query, sources, &dataset, file.path());
        let (outcome, (file, _)) = self.runner.run(task.holding((file, batches))).await?;
        match outcome {
            Err(cause) => run.record_transform(Some(cause)),
            Ok(()) => {
                let file = run_blocking(move || Spooled::of(file)).await?;
                let content = Content::Large(file.context("cannot read the transform's output")?);
                let upload = Upload {
                    content,
                    label: Label::Generic,
                    file_name: Some(format!("transform of {}", run.pipeline)),
                };
                // The submitter's rights were checked when the run began.
                let caller = Caller::administrator(&run.submitted_by).into();
                self.submit_target_validation(pipeline, target, run, BatchRef::Upload(upload), caller).await?;
                run.record_transform(None);
            }
        }
        Ok(())
    }

    /// Writes the released rows under `prefix` as one Parquet object, which appears whole or not at all.
    async fn write_output(&self, lease: Lease, run: &PipelineRun, rows: u64, prefix: &str) -> Result<Output> {
        let file = self.released_rows(run, RowFormat::Parquet).await?;
        let file = run_blocking(move || Spooled::of(file)).await?.context("cannot read the output")?;
        let location = sink_url(prefix, &run.pipeline, &format!("{}.parquet", run.id));
        if !queue::store::lock(&mut *self.database.begin().await?, lease).await? {
            return Err(ServiceError::Unavailable("another worker has taken the run over"));
        }
        self.blobs.put_in_sink(&location, &file).await?;
        Ok(Output { rows, location, digest: Some(file.digest) })
    }
}
