//! Validates a stored batch again under its original conditions, and compares the result with its report.

use serde::{Deserialize, Serialize};
use sluice_contract::report::{ENGINE_VERSION, Findings, Rows, Verdict};
use utoipa::ToSchema;
use uuid::Uuid;

use super::Compliance;
use crate::error::{Result, ServiceError};
use crate::runner::task::Task;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rerun {
    pub validation: Uuid,
    /// Whether the verdict, the row counts and every check's counts are those of the report.
    pub matches: bool,
    /// The stored bytes were checked against it.
    pub digest: Option<String>,
    pub verdict: Verdict,
    pub rows: Rows,
    #[schema(example = json!([]))]
    pub differences: Vec<String>,
    pub engine_version: String,
}

/// Describes the counts of each check and read error, keyed by its id without cell values.
fn counts(mut findings: Findings) -> indexmap::IndexMap<String, String> {
    findings.take_values();
    let of_checks = findings
        .checks
        .into_iter()
        .map(|check| (check.id, format!("{}, {} of {}", check.status, check.failed, check.units)));
    of_checks
        .chain(
            findings
                .read_errors
                .into_iter()
                .map(|errors| (errors.id, format!("{} of {}", errors.failed, errors.units))),
        )
        .collect()
}

impl Compliance {
    pub async fn rerun(&self, id: Uuid) -> Result<Rerun> {
        let report = self.validations.report(id).await?;
        let summary = &report.summary;
        let verdict = summary.verdict.ok_or_else(|| {
            ServiceError::NoRows(format!("the validation is {}, so it has no verdict", summary.state))
        })?;
        let (run, batch) = self.validations.restore_run(summary).await?;
        let (again, _) = self.runner.run(run.holding(batch)).await?;
        let rows = |rows: Rows| format!("{} invalid of {}", rows.invalid, rows.total);
        // Both results must use the same column names, and an old report may not store its unknown columns separately.
        let unknown_columns = report.findings.unknown_columns.clone();
        let (then, now) = (counts(report.findings), counts(Findings { unknown_columns, ..again.findings }));
        let of_check = |id: &String| {
            (id.clone(), [&then, &now].map(|all| all.get(id).map_or("absent", String::as_str).to_owned()))
        };
        let compared = [
            ("the verdict".to_owned(), [verdict, again.verdict].map(|it| it.to_string())),
            ("rows".to_owned(), [summary.rows, again.rows].map(rows)),
        ];
        let compared = compared
            .into_iter()
            .chain(then.keys().chain(now.keys().filter(|id| !then.contains_key(*id))).map(of_check));
        let differences: Vec<_> = compared
            .filter(|(_, [was, is])| was != is)
            .map(|(what, [was, is])| format!("{what}: was {was}; is {is}"))
            .collect();
        let (digest, engine_version) = (summary.batch.digest.clone(), ENGINE_VERSION.to_owned());
        Ok(Rerun {
            validation: id,
            matches: differences.is_empty(),
            digest,
            verdict: again.verdict,
            rows: again.rows,
            differences,
            engine_version,
        })
    }
}
