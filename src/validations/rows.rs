//! Exports the valid or invalid rows of a stored validation, by validating its stored batch again.

use sluice_contract::report::{Findings, Verdict};
use sluice_engine::output::{Export, RowKind, Selection};
use sluice_engine::{EngineError, Run};
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::Validations;
use crate::error::{Result, ServiceError};
use crate::runner::task::Task;

impl Validations {
    pub async fn rows(&self, id: Uuid, selection: Selection) -> Result<NamedTempFile> {
        if selection.check.is_some() && selection.kind == RowKind::Valid {
            return Err(ServiceError::Invalid(
                "`check` gives the rows that fail it, so it goes with `kind=invalid`".to_owned(),
            ));
        }
        let report = self.report(id).await?;
        let summary = &report.summary;
        match summary.verdict {
            None => {
                return Err(ServiceError::NoRows(format!("the validation is {}, so it has no rows", summary.state)));
            }
            Some(Verdict::Unreadable) => {
                return Err(ServiceError::NoRows("the batch is unreadable, so it has no rows".to_owned()));
            }
            Some(_) => {}
        }
        if let Some(check) = selection.check.as_ref().filter(|check| !report.findings.ids().any(|id| id == **check)) {
            return Err(ServiceError::NotFound(format!("the report has no check with the id {check:?}")));
        }
        let (run, batch) = self.restore_run(summary).await?;
        let file = NamedTempFile::new_in(self.blobs.spool.folder()).map_err(anyhow::Error::from)?;
        let outputs = vec![Export { path: file.path().to_owned(), selection, metadata: None }];
        let (again, (file, _)) = match self.runner.run(Run { outputs, ..run }.holding((file, batch))).await {
            // The requested format cannot represent one of the rows.
            Err(ServiceError::Internal(ref cause))
                if let Some(EngineError::Io(error)) = cause.downcast_ref()
                    && error.kind() == std::io::ErrorKind::Unsupported =>
            {
                return Err(ServiceError::NoRows(error.to_string()));
            }
            other => other?,
        };
        let counts = |findings: &Findings| findings.checks.iter().map(|check| check.failed).collect::<Vec<_>>();
        match again.verdict {
            Verdict::Unreadable => Err(ServiceError::NoRows(again.reasons.join("; "))),
            _ if again.rows == summary.rows && counts(&again.findings) == counts(&report.findings) => Ok(file),
            _ => Err(ServiceError::NoRows(
                "the stored batch no longer reproduces its report; a rerun shows how they differ".to_owned(),
            )),
        }
    }
}
