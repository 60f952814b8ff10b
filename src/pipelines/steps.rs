//! Taking a pipeline's run as far as it can go. Any step may be done again after a crash.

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

use super::runs::side_key;
use super::store::pipelines::StoredRun;
use crate::app::service::{BatchRef, Result, Service, ServiceError, Upload, off_thread};
use crate::auth::rights::Caller;
use crate::blob::spool::Spooled;
use crate::blob::upload::Content;
use crate::runner::transform::{self, Source};
use crate::validations::store::jobs::Lease;

impl Service {
    pub async fn advance_run(self: &Arc<Self>, lease: Lease) -> Result<()> {
        let StoredRun { mut run, version_id, output_prefix } = self.stored_run(lease.id).await?;
        let (_, pipeline) = self.pipeline(&run.pipeline, Some(version_id)).await?;
        for side in &pipeline.sources {
            self.await_side(&mut run, &side.name).await?;
        }
        if let Some(target) = pipeline.target.as_ref().filter(|_| run.goes_on(&pipeline)) {
            match (&pipeline.transform, run.target.as_ref().and_then(|target| target.validation)) {
                (_, Some(_)) => {}
                (Some(query), None) => self.transform_into((&pipeline, target), query, &mut run).await?,
                (None, None) => {
                    return self
                        .save_run(&PipelineRun { state: RunState::Waiting, ..run }, Some(lease.claim))
                        .await
                        .map(drop);
                }
            }
            self.save_run(&run, Some(lease.claim)).await?;
            self.await_side(&mut run, TARGET).await?;
        }
        if let Some(rows) = run.released().and_then(|target| target.rows_handed_on) {
            run.output = Some(match output_prefix {
                Some(prefix) => self.write_output(&run, rows, &prefix).await?,
                None => Output { rows, location: format!("/v1/pipeline-runs/{}/output", run.id), digest: None },
            });
        }
        run.finish(self.now());
        tracing::info!(run = %run.id, pipeline = run.pipeline, run.passed, failed = run.failed.join(", "), "a pipeline's run ended");
        self.save_run(&run, Some(lease.claim)).await.map(drop)
    }

    pub async fn abandon_run(&self, lease: Lease, cause: String) -> Result<()> {
        let mut run = self.stored_run(lease.id).await?.run;
        run.abandon(cause, self.now());
        self.save_run(&run, Some(lease.claim)).await.map(drop)
    }

    async fn await_side(&self, run: &mut PipelineRun, name: &str) -> Result<()> {
        let Some(id) = run.side_mut(name).and_then(|side| side.validation) else { return Ok(()) };
        loop {
            let report = self.await_report(id, Duration::from_secs(60)).await?;
            if report.summary.state.is_final() {
                run.record(name, &report);
                return Ok(());
            }
            if self.stopping.is_cancelled() {
                return Err(ServiceError::Unavailable("the server is shutting down"));
            }
        }
    }

    async fn transform_into(
        self: &Arc<Self>,
        (pipeline, target): (&Pipeline, &Side),
        query: &Transform,
        run: &mut PipelineRun,
    ) -> Result<()> {
        let result = run.target.as_mut().context("the run has no target")?;
        if let Some((id, _)) = self.database.started_under(&run.submitted_by, &side_key(run.id, target)).await? {
            result.validation = Some(id);
            run.record_transform(None);
            return Ok(());
        }
        let contract = self
            .find_version(&result.contract, result.version.as_deref().unwrap_or_default())
            .await?
            .stored
            .contract
            .clone();
        let (dataset, mut sources, mut batches) =
            (contract.dataset(target.dataset.as_deref())?.clone(), Vec::new(), Vec::new());
        for side in &run.sources {
            let summary = self.report(side.validation.unwrap_or(Uuid::nil())).await?.summary;
            let (batch, parts, prepared, settings) = self.as_judged(&summary).await?;
            sources.push(Source::new(&side.name, &prepared, parts, settings).context("cannot hand a source on")?);
            batches.push(batch);
        }
        let (query, file) =
            (query.clone(), NamedTempFile::new_in(self.spool.folder()).context("cannot make the output's file")?);
        let work = move |control: &_| {
            let done = transform::run(&query, sources, &dataset, file.path(), control)?;
            drop(batches);
            Ok(done.map(|()| Spooled::of(file)))
        };
        match self.run_unqueued(work).await? {
            Err(cause) => run.record_transform(Some(cause)),
            Ok(file) => {
                let content = Content::Large(file.context("cannot read the transform's output")?);
                let upload = Upload {
                    content,
                    label: Label::Generic,
                    file_name: Some(format!("transform of {}", run.pipeline)),
                };
                // Their rights were checked when the run began.
                let caller = Caller::administrator(&run.submitted_by).into();
                self.submit_output((pipeline, target), run, BatchRef::Upload(upload), caller).await?;
                run.record_transform(None);
            }
        }
        Ok(())
    }

    /// One object, which appears whole or not at all.
    async fn write_output(&self, run: &PipelineRun, rows: u64, prefix: &str) -> Result<Output> {
        let file = self.released_rows(run, RowFormat::Parquet).await?;
        let file = off_thread(move || Spooled::of(file)).await?.context("cannot read the output")?;
        let location = self.put_in_sink(prefix, (&run.pipeline, &format!("{}.parquet", run.id)), &file).await?;
        Ok(Output { rows, location, digest: Some(file.digest) })
    }
}
