//! Judging a batch against a contract that need not be registered, storing nothing.

use std::sync::Arc;

use sluice_contract::report::state::Feed;
use sluice_contract::report::{Report, Summary};

use crate::app::service::{Result, Service, ServiceError, Upload};
use crate::auth::rights::{Caller, Right};
use crate::registry::registration::Text;
use crate::runner::execution;
use crate::runner::options::RunOptions;

impl Service {
    pub async fn preview(
        &self,
        text: Text,
        upload: Upload,
        steps: Option<String>,
        options: RunOptions,
        caller: &Caller,
    ) -> Result<Report> {
        let contract = Arc::new(ServiceError::unless_clean("contract", self.lint(text).await?)?.0);
        self.check_options(&options, &contract)?;
        let prepared = self.prepare(contract, steps, options.scope.clone()).await?;
        let (plan, clock) = (&prepared.plan, self.config.clock.clone());
        let mut summary = options.summary(plan, upload.info(), &caller.name, clock.now());
        crate::auth::scope::require_references(
            caller,
            (&plan.contract, &plan.dataset),
            plan.checks(),
            &[Right::Read, Right::Values],
        )?;
        let recalled = self.recall(plan, &summary, &self.feed_for_preview(summary.feed(), caller).await?, None).await?;
        let settings = self.pin(recalled, &mut summary, options.samples(plan, &self.config.limits));

        let upload = self.spooled(upload).await?;
        let work = move |control: &_| {
            let summary = Summary { started_at: Some(clock.now()), ..summary };
            Ok(summary
                .validated(execution::validate(&prepared, &upload.parts(), &[], &settings, control)?, clock.now()))
        };
        self.run_unqueued(work).await
    }

    /// A version that is not registered sees the history of its line, or else of the latest. An outsider sees none.
    async fn feed_for_preview(&self, own: Feed, caller: &Caller) -> Result<Feed> {
        if !caller.may(Right::Submit, &own.contract) {
            return Ok(Feed { contract: String::new(), ..own });
        }
        Ok(match self.feed_if_known(&own.contract, Some(&own.dataset), Some(&own.line)).await? {
            Some(_) => own,
            None => self.feed_if_known(&own.contract, Some(&own.dataset), None).await?.unwrap_or(own),
        })
    }
}
