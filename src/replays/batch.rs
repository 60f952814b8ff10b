//! Validates the batch of one stored validation against a candidate contract.

use std::sync::Arc;

use sluice_contract::dialect::{self, Identity};
use sluice_contract::model::{Contract, Origin, Rule, Scope};
use sluice_contract::report::replay::{Candidate, ReplayedBatch};
use sluice_contract::report::{Report, Summary, ValidationResult, Verdict, Via};

use super::Replays;
use crate::blob;
use crate::blob::batches::LocalBatch;
use crate::blob::download::Fetched;
use crate::blob::store::kept_batches::StoredBatch;
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::runner::plan::PreparedPlan;
use crate::runner::task::Task;

/// A batch and its record, or the reason why the batch is unavailable.
type BatchLookup = std::result::Result<(LocalBatch, StoredBatch), String>;

/// Whether one of the run's own steps cannot run. Such a step may call a check that the original contract defined, and
/// that the candidate does not.
fn has_unrunnable_local_step(prepared: &PreparedPlan) -> bool {
    prepared.plan.checks().any(|check| check.origin == Origin::Local && matches!(check.rule, Rule::Unrunnable { .. }))
}

impl Replays {
    pub async fn read_candidate(&self, candidate: Candidate, text: Vec<u8>) -> Result<Arc<Contract>> {
        let open = move || {
            let identity = Identity::known(candidate.dialect, &candidate.name, candidate.version.as_deref());
            Arc::new(dialect::open_stored_contract(&text, identity))
        };
        run_blocking(open).await
    }

    /// Validates a batch as of its original time, with the original run's options and state. Errors are transient, so
    /// the caller retries.
    pub async fn replay_batch(&self, candidate: &Arc<Contract>, original: &Report) -> Result<ReplayedBatch> {
        let unavailable = |reason: String| Ok(ReplayedBatch::unavailable(&original.summary, reason));
        let (batch, kept) = match self.original_batch(&original.summary).await? {
            Ok(found) => found,
            Err(reason) => return unavailable(reason),
        };
        let prepared = match self.prepare_like_original(candidate, &original.summary, kept.steps).await {
            Ok(prepared) => prepared,
            Err(ServiceError::Invalid(reason)) => {
                return Ok(ReplayedBatch::validated(
                    original,
                    ValidationResult { verdict: Verdict::Failed, ..ValidationResult::unreadable(reason) },
                ));
            }
            Err(other) => return Err(other),
        };
        let settings = self.feeds.original_settings(&prepared.plan, &original.summary).await?;
        let run = prepared.into_run(kept.contents.parts(batch.path()), settings);
        match self.runner.run_in_background(run.holding(batch)).await {
            Ok((result, _)) => Ok(ReplayedBatch::validated(original, result)),
            Err(error @ ServiceError::ValidationTimedOut(_)) => unavailable(error.to_string()),
            Err(other) => Err(other),
        }
    }

    /// Plans the candidate with the original run's options. The run's own steps and its tag filter are left out if they
    /// do not fit the candidate.
    async fn prepare_like_original(
        &self,
        candidate: &Arc<Contract>,
        original: &Summary,
        steps: Option<String>,
    ) -> Result<PreparedPlan> {
        let version = self.registry.version_of(original).await?;
        let original_contract = &version.stored.contract;
        let mut scope =
            Scope { switches: original.gate.switches_from(Some(&original_contract.gate.policy)), ..original.scope() };
        // If both contracts have a single dataset, it may have been renamed, so do not select it by name.
        scope.dataset.take_if(|_| original_contract.datasets.len() == 1 && candidate.datasets.len() == 1);
        let unfiltered = Scope { tag_filter: None, ..scope.clone() };
        for (steps, scope) in [(steps.clone(), scope.clone()), (None, scope), (steps, unfiltered.clone())] {
            if let Ok(prepared) = self.runner.prepare_from_stored(candidate.clone(), steps, scope).await
                && !has_unrunnable_local_step(&prepared)
            {
                return Ok(prepared);
            }
        }
        self.runner.prepare(candidate.clone(), None, unfiltered).await
    }

    /// Fetches the original batch again from its URL, or else by its record in the batch store, as a table needs.
    async fn original_batch(&self, original: &Summary) -> Result<BatchLookup> {
        if original.batch.digest.is_none() {
            return Ok(Err("the batch was never fetched, or was validated on Spark".to_owned()));
        }
        if original.batch.via == Via::Url && original.batch.table.is_none() {
            let steps = blob::store::kept_batches::stored_batch(&self.database, original.id)
                .await?
                .and_then(|(kept, _)| kept.steps);
            let version = self.registry.version_of(original).await?;
            let dataset = version.stored.contract.dataset(Some(&original.contract.dataset)).ok().map(Arc::as_ref);
            return Ok(match self.blobs.fetch_again((&original.batch.source, None), original, dataset).await {
                Ok(Fetched { spooled, contents, .. }) => {
                    Ok((LocalBatch::Temporary(spooled), StoredBatch::new(contents, steps)))
                }
                Err(cause) => Err(cause.to_string()),
            });
        }
        match self.blobs.stored_batch(original).await {
            Ok(kept) => Ok(kept.ok_or_else(|| ServiceError::BatchGone.to_string())),
            Err(gone @ ServiceError::TableGone(_)) => Ok(Err(gone.to_string())),
            Err(ServiceError::Internal(cause)) => {
                tracing::warn!(validation = %original.id, cause = format!("{cause:#}"), "cannot read a kept batch");
                Ok(Err("the stored batch is missing, or no longer has its digest".to_owned()))
            }
            Err(other) => Err(other),
        }
    }
}
