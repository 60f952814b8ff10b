//! Admits validations that run on Spark.

use sluice_contract::model::Plan;
use sluice_contract::model::gate::OnError;
use sluice_contract::report::{BatchInfo, Via};

use super::Submission;
use crate::error::{Denied, Result, ServiceError};
use crate::runner::spark::{is_under, relation};
use crate::validations::Validations;

impl Validations {
    /// Checks that the submission can run on Spark and that the caller may read `source`, and describes its batch.
    pub fn admit_table(&self, source: &str, submission: &Submission, plan: &Plan) -> Result<BatchInfo> {
        let invalid = |problem: &str| ServiceError::Invalid(problem.to_owned());
        self.runner.spark.endpoint().and(relation(source)).map_err(invalid)?;
        if submission.all_lines || submission.shadow.is_some() || submission.options.scope.stream.is_some() {
            return Err(invalid("`engine=spark` cannot be combined with `lines`, `shadow` or `stream`"));
        }
        if plan.policy.on_error == OnError::Quarantine {
            return Err(invalid("rows stay on Spark, so none can be quarantined; choose another `on_error`"));
        }
        if !self.runner.spark.allows(source) {
            return Err(
                Denied("the operator has not allowed this table or path (SLUICE_SPARK_SOURCES)".to_owned()).into()
            );
        }
        if submission.caller.sources.as_ref().is_some_and(|own| !own.iter().any(|prefix| is_under(source, prefix))) {
            return Err(Denied("the table is not under one of the key's `sources`".to_owned()).into());
        }
        Ok(BatchInfo { source: source.to_owned(), via: Via::Spark, ..BatchInfo::default() })
    }
}
