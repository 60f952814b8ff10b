//! Validations that run on Spark.

use sluice_contract::model::Plan;
use sluice_contract::model::gate::OnError;
use sluice_contract::report::{BatchInfo, ValidationResult, Via};
use sluice_engine::Settings;

use super::Submission;
use crate::app::service::{Service, ServiceError};
use crate::auth::rights::Denied;
use crate::runner::spark::{SparkError, is_under, relation};

impl Service {
    pub fn admit_table(
        &self,
        source: &str,
        submission: &Submission,
        plan: &Plan,
    ) -> crate::app::service::Result<BatchInfo> {
        let invalid = |problem: &str| ServiceError::Invalid(problem.to_owned());
        self.config.spark.endpoint().and(relation(source)).map_err(invalid)?;
        if submission.all_lines || submission.shadow.is_some() || submission.options.scope.stream.is_some() {
            return Err(invalid("`engine=spark` goes with none of `lines`, `shadow` and `stream`"));
        }
        if plan.policy.on_error == OnError::Quarantine {
            return Err(invalid("rows stay on Spark, so none can be quarantined; choose another `on_error`"));
        }
        if !self.config.spark.allows(source) {
            return Err(
                Denied("the operator has not allowed this table or path (SLUICE_SPARK_SOURCES)".to_owned()).into()
            );
        }
        if submission.caller.sources.as_ref().is_some_and(|own| !own.iter().any(|prefix| is_under(source, prefix))) {
            return Err(Denied("the table is not under one of the key's `sources`".to_owned()).into());
        }
        Ok(BatchInfo { source: source.to_owned(), via: Via::Spark, ..BatchInfo::default() })
    }

    /// Dropping the future stops the job on Spark.
    #[cfg(feature = "spark")]
    pub async fn validate_on_spark(
        &self,
        plan: Plan,
        source: &str,
        settings: Settings,
    ) -> Result<ValidationResult, SparkError> {
        use std::io::Error;

        use crate::runner::spark::{Relation, Session};

        // Asked again, since the operator may have withdrawn it while the job waited.
        if !self.config.spark.allows(source) {
            return Err(SparkError::Unreadable("the table is no longer allowed".to_owned()));
        }
        let session = Session::open(&self.config.spark).await?;
        let Relation { sql: table, notice } = Relation::of(source, &self.config.spark, &session).await?;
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

    /// For a job that a replica with Spark took in.
    #[cfg(not(feature = "spark"))]
    pub async fn validate_on_spark(&self, _: Plan, _: &str, _: Settings) -> Result<ValidationResult, SparkError> {
        Err(SparkError::Failed(self.config.spark.endpoint().err().unwrap_or_default().to_owned()))
    }
}
