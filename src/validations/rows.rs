//! The valid or invalid rows of a stored validation, found by judging its kept batch again.

use sluice_contract::report::{Findings, ValidationResult, Verdict};
use sluice_engine::Fault;
use sluice_engine::output::{Export, RowKind, Selection};
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::app::service::{Result, Service, ServiceError};
use crate::runner::execution;

impl Service {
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
        let (_batch, parts, prepared, settings) = self.as_judged(summary).await?;
        let file = NamedTempFile::new_in(self.spool.folder()).map_err(anyhow::Error::from)?;
        let exports = [Export { path: file.path().to_owned(), selection, metadata: None }];
        // The file goes with the work, so that it is not made anew after a caller who hung up has deleted it.
        let work = move |control: &_| match execution::validate(&prepared, &parts, &exports, &settings, control) {
            Err(Fault::Io(misfit)) if misfit.kind() == std::io::ErrorKind::Unsupported => {
                Ok((ValidationResult::unreadable(misfit.to_string()), file))
            }
            validated => Ok((validated?, file)),
        };
        let (again, file) = self.run_unqueued(work).await?;
        let counts = |findings: &Findings| findings.checks.iter().map(|check| check.failed).collect::<Vec<_>>();
        match again.verdict {
            Verdict::Unreadable => Err(ServiceError::NoRows(again.reasons.join("; "))),
            _ if again.rows == summary.rows && counts(&again.findings) == counts(&report.findings) => Ok(file),
            _ => Err(ServiceError::NoRows(
                "the kept batch no longer gives its report; a rerun shows how they differ".to_owned(),
            )),
        }
    }
}
