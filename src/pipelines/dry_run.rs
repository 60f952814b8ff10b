//! Checks a pipeline without data: whether its transform can produce the target's schema, and whether it leaks
//! sensitive columns.

use std::sync::Arc;

use sluice_contract::model::pipeline::Pipeline;
use sluice_contract::model::sql::quoted_name;
use sluice_contract::model::values::path;
use sluice_contract::model::{Contract, Dataset, Plan, Rule};
use sluice_contract::report::{Status, ValidationResult};
use sluice_contract::verify::{Options, VerifyContext, Violation, ViolationType};
use sluice_engine::input::{Label, Part};
use sluice_engine::{Control, EngineError, Settings};
use tempfile::NamedTempFile;

use crate::error::ServiceError;
use crate::runner::plan;
use crate::runner::task::Task;
use crate::runner::transform::{Source, TransformTask};

/// A task that returns the reason why the pipeline could never pass, if that can be found without data.
pub struct DryRun {
    pub pipeline: Pipeline,
    /// The contracts of the pipeline's sides, in their order.
    pub contracts: Vec<Arc<Contract>>,
    pub settings: Settings,
}

impl Task for DryRun {
    type Output = Option<String>;

    fn run(self, control: &Control) -> Result<Option<String>, EngineError> {
        find_problem(&self.pipeline, &self.contracts, &self.settings, control)
    }
}

fn find_problem(
    pipeline: &Pipeline,
    contracts: &[Arc<Contract>],
    settings: &Settings,
    control: &Control,
) -> Result<Option<String>, EngineError> {
    let mut plans = Vec::new();
    for (side, contract) in pipeline.sides().zip(contracts) {
        let steps = pipeline.steps(|_| 0).filter(|_| plans.len() == pipeline.sources.len());
        match plan::prepare(contract.clone(), steps, pipeline.scope_of(side), &settings.limits) {
            Ok(prepared) => plans.push(prepared),
            Err(ServiceError::Unusable { errors, .. }) => {
                return Ok(Some(format!("under `quality_checks`, {}", errors[0].message)));
            }
            Err(other) => return Ok(Some(format!("{}: {other}", side.name))),
        }
    }
    let (Some(query), Some((target, plans))) = (&pipeline.transform, plans.split_last()) else { return Ok(None) };
    let (mut headers, mut sources) = (Vec::new(), Vec::new());
    for (side, prepared) in pipeline.sources.iter().zip(plans) {
        let Some(schema) = prepared.plan.dataset.schema() else {
            return Ok(Some(format!("the transform needs a `schema` in {}", side.name)));
        };
        let names: Vec<_> = schema.outermost().map(|column| quoted_name(&column.name)).collect();
        let header = NamedTempFile::new_in(&settings.spill_folder)?;
        std::fs::write(&header, names.join(",") + "\n")?;
        let parts = vec![Part::file(header.path(), Label::of_file_name(".csv"))];
        sources.push(Source::new(&side.name, prepared.clone().into_run(parts, settings.clone()))?);
        headers.push(header);
    }
    let output = NamedTempFile::new_in(&settings.spill_folder)?;
    if let Err(cause) =
        TransformTask::new(query, sources, &target.plan.dataset, output.path()).on_headers().run(control)?
    {
        return Ok(Some(format!("the transform cannot run: {cause}")));
    }
    let validation_result =
        target.clone().into_run(vec![Part::file(output.path(), Label::Generic)], settings.clone()).run(control)?;
    let mismatch = schema_mismatch(&target.plan, &validation_result)
        .map(|cause| format!("the transform cannot give the target's schema: {cause}"));
    Ok(mismatch.or_else(|| find_leak(pipeline, contracts)))
}

/// Describes how the transform's output differs from the target's schema, if it does.
fn schema_mismatch(target: &Plan, validation_result: &ValidationResult) -> Option<String> {
    let findings = &validation_result.findings;
    let is_of_shape = |id: &str| target.checks().any(|check| check.id == id && check.rule.checks_shape());
    let failed = findings.checks.iter().find(|check| check.status == Status::Failed && is_of_shape(&check.id));
    let is_there = |name: &str| findings.columns.iter().any(|column| path::is_within(name, column));
    let missing = || {
        target.rules().flat_map(Rule::named_columns).find(|name| !is_there(name) && !target.dataset.is_optional(name))
    };
    failed
        .map(|check| check.reason.clone().unwrap_or(check.description.clone()))
        .or_else(|| Some(format!("column `{}` is missing", missing()?)))
}

/// Describes a sensitive column that flows, or may flow, into a target column that is not marked sensitive. Its values
/// would appear in the target's samples.
pub fn find_leak(pipeline: &Pipeline, contracts: &[Arc<Contract>]) -> Option<String> {
    let query = pipeline.transform.as_ref()?;
    let mut datasets = Vec::new();
    for (side, contract) in pipeline.sides().zip(contracts) {
        datasets.push(match contract.dataset(side.dataset.as_deref()) {
            Ok(dataset) => Dataset { name: side.name.clone(), storage: Default::default(), ..(**dataset).clone() },
            Err(error) => return Some(format!("{}: {error}", side.name)),
        });
    }
    let (target, sources) = datasets.split_last()?;
    let options = Options { dataset: Some(target.name.clone()), ..Options::default() };
    let sides = VerifyContext::new(sources.iter().collect(), vec![target], &options);
    let has_sensitive_source = sources.iter().any(Dataset::has_sensitive_columns);
    // An unverifiable violation that names a column concerns only that column's type or nulls.
    let hides_the_flow = |found: &Violation| has_sensitive_source && found.unverifiable && found.column.is_none();
    let mut violations = sides.findings_of_sql(&query.syntax.to_string()).violations.into_iter();
    let leak = violations
        .find(|found| found.kind == ViolationType::OutputFieldSensitivityMismatch || hides_the_flow(found))?;
    let why = if hides_the_flow(&leak) { "nothing shows where the sensitive columns flow: " } else { "" };
    Some(format!("{why}{}; {}", leak.message, leak.remediation))
}
