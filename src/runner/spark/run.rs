//! Runs a plan on Spark.

use sluice_contract::model::Plan;
use sluice_contract::report::ValidationResult;
use sluice_engine::Settings;

use super::SparkError;
use crate::runner::Runner;

impl Runner {
    /// Validates `source` on Spark. Dropping the future stops the Spark job.
    #[cfg(feature = "spark")]
    pub async fn validate_on_spark(
        &self,
        plan: Plan,
        source: &str,
        settings: Settings,
    ) -> Result<ValidationResult, SparkError> {
        use std::io::Error;

        use crate::runner::spark::{Relation, Session};

        // The source is checked again, because the operator may have disallowed it while the job was queued.
        if !self.spark.allows(source) {
            return Err(SparkError::Unreadable("the table is no longer allowed".to_owned()));
        }
        let session = Session::open(&self.spark).await?;
        let Relation { sql: table, notice } = Relation::of(source, &self.spark, &session).await?;
        let (queries, mut asked) = tokio::sync::mpsc::channel(1);
        let ask = move |query: &str| {
            let (reply, answer) = tokio::sync::oneshot::channel();
            queries.blocking_send((query.to_owned(), reply)).map_err(|_| Error::other("cancelled"))?;
            answer.blocking_recv().map_err(Error::other)?
        };
        let validating =
            tokio::task::spawn_blocking(move || sluice_engine::spark::validate(&plan, &table, &settings, ask));
        while let Some((query, reply)) = asked.recv().await {
            let _ = reply.send(session.ask(&query).await);
        }
        let mut validation_result = validating.await.map_err(Error::other)??;
        validation_result.findings.notices.extend(notice);
        Ok(validation_result)
    }

    /// Always fails. A build without Spark can still claim a job that a replica with Spark accepted.
    #[cfg(not(feature = "spark"))]
    pub async fn validate_on_spark(&self, _: Plan, _: &str, _: Settings) -> Result<ValidationResult, SparkError> {
        Err(SparkError::Failed(self.spark.endpoint().err().unwrap_or_default().to_owned()))
    }
}
