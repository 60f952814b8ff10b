//! Validates a batch against a contract that need not be registered, and stores nothing.

use std::sync::Arc;

use sluice_contract::report::state::Feed;
use sluice_contract::report::{Report, Summary};

use super::Validations;
use super::reports::shown_to;
use crate::auth::rights::{Caller, Right};
use crate::blob::upload::Upload;
use crate::error::{Result, ServiceError};
use crate::registry::reference_rights::require_references;
use crate::registry::registration::Text;
use crate::runner::options::RunOptions;
use crate::runner::task::Task;

impl Validations {
    pub async fn preview(
        &self,
        text: Text,
        upload: Upload,
        steps: Option<String>,
        options: RunOptions,
        caller: &Caller,
    ) -> Result<Report> {
        let contract = Arc::new(ServiceError::require_valid("contract", self.registry.lint(text).await?)?.0);
        self.check_options(&options, &contract)?;
        let prepared = self.runner.prepare(contract, steps, options.scope.clone()).await?;
        let (plan, clock) = (&prepared.plan, self.clock.clone());
        let mut summary = options.summary(plan, upload.info(), &caller.name, clock.now());
        require_references(caller, (&plan.contract, &plan.dataset), plan.checks(), &[Right::Read, Right::Values])?;
        let loaded_state =
            self.feeds.load_state(plan, &summary, &self.feed_for_preview(summary.feed(), caller).await?, None).await?;
        let settings = self.feeds.pin(loaded_state, &mut summary, options.samples(plan, &self.runner.limits));

        let upload = self.blobs.spooled(upload).await?;
        let run = prepared.into_run(upload.parts(), settings).holding(upload);
        let ((result, _), started_at) = self.runner.run(run.timed(clock)).await?;
        let saw_history =
            summary.pinned.as_ref().is_some_and(|pinned| pinned.history > Some(0) || !pinned.inherited.is_empty());
        let report = Summary { started_at: Some(started_at), ..summary }.validated(result, self.clock.now());
        // The findings may then show values of earlier deliveries, and not only those that the caller sent.
        Ok(if saw_history { shown_to(caller, report) } else { report })
    }

    /// Picks the feed whose history a preview uses: that of its own major version if it is registered, or else the
    /// latest. A caller who may not submit to the contract gets an empty history.
    async fn feed_for_preview(&self, own: Feed, caller: &Caller) -> Result<Feed> {
        if !caller.may(Right::Submit, &own.contract) {
            return Ok(Feed { contract: String::new(), ..own });
        }
        Ok(match self.registry.feed_if_known(&own.contract, Some(&own.dataset), Some(&own.line)).await? {
            Some(_) => own,
            None => self.registry.feed_if_known(&own.contract, Some(&own.dataset), None).await?.unwrap_or(own),
        })
    }
}
