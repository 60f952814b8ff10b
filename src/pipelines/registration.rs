//! Registers and looks up pipelines.

use std::sync::Arc;

use bytes::Bytes;
use sluice_contract::dialect;
use sluice_contract::model::pipeline::{Pipeline, Side};
use sluice_contract::model::versions::version;
use sluice_contract::model::{Contract, Diagnostic, Dialect, label_problem};
use uuid::Uuid;

use super::dry_run::DryRun;
use super::store::pipelines::{PipelineVersion, SideContract};
use super::{Pipelines, store};
use crate::auth::rights::{Caller, Right};
use crate::blocking::{run_blocking, run_parser};
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::registry::registration::{RegistrationOptions, Text};

pub struct PipelineRegistration {
    /// Whether a version was added. It is false if the latest version has the same text and contracts.
    pub is_new: bool,
    pub version: PipelineVersion,
    pub warnings: Vec<Diagnostic>,
}

fn text_of(contract: &Contract) -> Text {
    Text { source: contract.source.to_vec().into(), dialect: Some(Dialect::Native), ..Text::default() }
}

impl Pipelines {
    /// Registers a pipeline. Its inline contracts are registered under their own names, so that their reports can name
    /// a version.
    pub async fn register_pipeline(
        &self,
        source: Bytes,
        name: Option<String>,
        caller: &Caller,
    ) -> Result<PipelineRegistration> {
        let (text, limits) = (source.clone(), self.runner.limits);
        let linted = run_parser(move || dialect::read_pipeline(&text, name.as_deref(), &limits)).await?;
        let (pipeline, warnings) = ServiceError::require_valid("pipeline", linted)?;
        caller.require(Right::Manage, Some(&pipeline.name))?;
        let mut contracts = Vec::new();
        for side in pipeline.sides() {
            contracts.push(self.contract_of_side(side, caller).await?);
        }
        let dry_run = DryRun {
            pipeline: pipeline.clone(),
            contracts,
            settings: self.runner.engine_settings(self.clock.now(), 0),
        };
        if let Some(problem) = self.runner.run(dry_run).await? {
            return Err(ServiceError::InvalidPipeline(problem));
        }

        let mut sides = Vec::new();
        for side in pipeline.sides() {
            let version = match &side.inline {
                Some(contract) => {
                    self.registry
                        .register(text_of(contract), RegistrationOptions::default(), caller)
                        .await?
                        .version
                        .summary
                        .version
                }
                None => side.version.clone().unwrap_or(version::LATEST.to_owned()),
            };
            sides.push(SideContract { name: side.name.clone(), contract: side.contract.clone(), version });
        }
        let mut tx = self.database.begin().await?;
        let latest = store::pipelines::lock_pipeline(&mut tx, &pipeline.name).await?;
        let number = latest.as_ref().map_or(1, |latest| latest.version + 1);
        if let Some(version) = latest.filter(|latest| latest.digest == pipeline.digest && latest.sides == sides) {
            return Ok(PipelineRegistration { is_new: false, version, warnings });
        }
        let (Pipeline { name, digest, label, transform, .. }, registered_by) = (pipeline, caller.name.clone());
        let transform = transform.map(|query| query.syntax.to_string());
        let version = PipelineVersion {
            id: Uuid::now_v7(),
            name,
            version: number,
            digest,
            label,
            sides,
            transform,
            registered_by,
            registered_at: self.clock.now(),
        };
        store::pipelines::add_pipeline(&mut tx, &version, &source).await?;
        tx.commit().await?;
        Ok(PipelineRegistration { is_new: true, version, warnings })
    }

    /// Resolves a side's contract. An inline contract is only registered as a dry run here, so that a refusal leaves
    /// none of the pipeline's contracts registered.
    async fn contract_of_side(&self, side: &Side, caller: &Caller) -> Result<Arc<Contract>> {
        // Whoever writes a pipeline decides what is sent under its contracts, and where their rows go.
        caller.require(Right::Manage, Some(&side.contract))?;
        let contract = match &side.inline {
            Some(contract) => {
                self.registry
                    .register(text_of(contract), RegistrationOptions { dry_run: true, ..Default::default() }, caller)
                    .await?;
                contract.clone()
            }
            None => self
                .registry
                .find_version(&side.contract, side.version.as_deref().unwrap_or(version::LATEST))
                .await?
                .stored
                .contract
                .clone(),
        };
        self.blobs.require_dead_letter_target(&contract.gate.policy.with(&side.switches))?;
        Ok(contract)
    }

    /// Returns the version `id` with its text, or the latest version if `id` is None.
    pub async fn pipeline_version(&self, name: &str, id: Option<Uuid>) -> Result<(PipelineVersion, Vec<u8>)> {
        let found = if label_problem(name).is_none() {
            store::pipelines::pipeline(&self.database, name, id).await?
        } else {
            None
        };
        found.ok_or_else(|| ServiceError::NotFound(format!("no pipeline is registered under the name {name:?}")))
    }

    /// Returns the latest version and its text. The text contains the inline contracts, so the caller must be allowed
    /// to read every side.
    pub async fn readable_pipeline(&self, name: &str, caller: &Caller) -> Result<(PipelineVersion, Vec<u8>)> {
        let (version, text) = self.pipeline_version(name, None).await?;
        version.sides.iter().try_for_each(|side| caller.require(Right::Read, Some(&side.contract)))?;
        Ok((version, text))
    }

    pub async fn pipeline(&self, name: &str, id: Option<Uuid>) -> Result<(PipelineVersion, Pipeline)> {
        let (version, text) = self.pipeline_version(name, id).await?;
        let name = name.to_owned();
        let pipeline = run_blocking(move || dialect::open_stored_pipeline(&text, &name)).await?;
        Ok((version, pipeline.map_err(ServiceError::InvalidPipeline)?))
    }

    pub async fn list_pipelines(&self, caller: &Caller, request: &PageRequest) -> Result<Page<PipelineVersion>> {
        let patterns: Vec<_> = caller.patterns(Right::Read).collect();
        let found =
            store::pipelines::pipelines(&self.database, &patterns, request.after()?, request.rows_to_fetch()?).await?;
        let mut page = request.page(found.into_iter().map(|version| (version.id, version)).collect());
        page.items.retain(|version| version.sides.iter().all(|side| caller.may(Right::Read, &side.contract)));
        Ok(page)
    }
}
