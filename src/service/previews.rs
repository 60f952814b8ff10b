//! Judging a batch against a contract that need not be registered, storing nothing.

use std::sync::Arc;

use super::registration::Text;
use super::run::RunOptions;
use super::{Result, Service, ServiceError, Upload, execution};
use crate::report::{self, Report, Summary};

impl Service {
    pub async fn preview(
        &self,
        text: Text,
        upload: Upload,
        steps: Option<String>,
        options: RunOptions,
        caller: &str,
    ) -> Result<Report> {
        let contract = Arc::new(ServiceError::unless_clean("contract", self.lint(text).await?)?.0);
        self.check_options(&options, &contract)?;
        let prepared = self.prepare(contract, steps, options.scope.clone()).await?;
        let summary = options.summary(&prepared.plan, upload.info(), caller);
        let settings = self.engine_settings(summary.as_of, options.samples(&prepared.plan, &self.config.limits));

        let upload = self.spooled(upload).await?;
        let work = move |control: &_| {
            let summary = Summary { started_at: Some(report::now()), ..summary };
            Ok(summary.judged(execution::judge(&prepared, &upload.parts(), &[], &settings, control)?, report::now()))
        };
        self.run_unqueued(work).await
    }
}
