//! Judging a batch against a contract that need not be registered, storing nothing.

use std::sync::Arc;

use super::registry::Draft;
use super::run::RunOptions;
use super::{Result, Service, ServiceError, Upload};
use crate::engine;
use crate::report::{self, Report, Summary};

impl Service {
    pub async fn preview(
        &self,
        draft: Draft,
        upload: Upload,
        steps: Option<String>,
        options: RunOptions,
        caller: &str,
    ) -> Result<Report> {
        let contract = Arc::new(ServiceError::unless_clean("contract", self.lint(draft).await?)?.0);
        options.check(&contract, &self.config.limits)?;
        let plan = self.plan(contract.clone(), steps, options.tag_filter.clone()).await?;
        let summary = options.summary(&contract, upload.info(), caller);
        let settings = self.engine_settings(summary.as_of, options.samples(&self.config.limits));

        let slot = self.pool.slot_unless_crowded().await.ok_or(ServiceError::QueueFull(self.config.queue_length))?;
        let summary = Summary { started_at: Some(report::now()), ..summary };
        let run = slot.run(Arc::default(), move |control| {
            engine::judge(&plan, upload.spooled.file.path(), upload.label, &settings, control)
        });
        let judgement = tokio::time::timeout(self.config.time_limit, run)
            .await
            .or(Err(ServiceError::OutOfTime(self.config.time_limit.as_secs())))?;
        Ok(summary.judged(judgement.map_err(anyhow::Error::from)?, report::now()))
    }
}
