//! Runs a pipeline's transform for every entrance, in a child process with limits on its time and memory.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::execution::{self, Order, PlanText};
use super::isolation::{self, Allowance};
use super::run::{self, Prepared};
use crate::contract::pipeline::Pipeline;
use crate::contract::sql::quoted_name;
use crate::contract::transform::Transform;
use crate::contract::{ColumnType, Contract, Dataset, Plan, Rule};
use crate::engine::{Control, Fault, Settings, transform};
use crate::input::{Label, Part, path_as_bytes};
use crate::render::rows::write_parquet;
use crate::report::Status;
use crate::verify::{Options, Sides, ViolationType};

/// A source's batch, with all that it was judged by.
#[derive(Serialize, Deserialize)]
pub struct Source {
    name: String,
    plan: PlanText,
    parts: Vec<Part>,
    settings: Settings,
}

impl Source {
    pub fn new(name: &str, prepared: &Prepared, parts: Vec<Part>, settings: Settings) -> io::Result<Self> {
        Ok(Self { name: name.to_owned(), plan: PlanText::of(prepared)?, parts, settings })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    query: String,
    sources: Vec<Source>,
    /// The batches are just headers, whatever the contracts say of how to read one.
    is_trial: bool,
    longs: Vec<String>,
    #[serde(with = "path_as_bytes")]
    output: PathBuf,
}

impl Task {
    /// The child's side.
    pub(super) fn run(self, control: &Control) -> Result<Result<(), String>, Fault> {
        let mut tables = Vec::new();
        for Source { name, plan, parts, settings } in &self.sources {
            let mut plan = plan.read()?.plan;
            if self.is_trial {
                Arc::make_mut(&mut plan.dataset).read = Default::default();
            }
            match transform::handed_on(&plan, parts, settings, control)? {
                Ok(table) => tables.push((name.clone(), table)),
                Err(cause) => return Ok(Err(format!("{name} is unreadable: {cause}"))),
            }
        }
        let names: Vec<_> = tables.iter().map(|(name, _)| (name.as_str(), name.as_str())).collect();
        let query = Transform::parse(&self.query, &names).map_err(|problem| io::Error::other(problem.message))?;
        Ok(match transform::run(&query, &tables, &self.longs, self.sources[0].settings.as_of) {
            Ok(table) => Ok(write_parquet(&table, &self.output)?),
            Err(cause) => Err(cause),
        })
    }
}

/// Writes the result to `output` as Parquet. The inner error says why the transform failed.
pub fn run(
    query: &Transform,
    sources: Vec<Source>,
    target: &Dataset,
    output: &Path,
    control: &Control,
) -> Result<Result<(), String>, Fault> {
    in_child(task(query, sources, target, output), control)
}

fn task(query: &Transform, sources: Vec<Source>, target: &Dataset, output: &Path) -> Task {
    let columns = target.schema().into_iter().flat_map(|schema| &schema.columns);
    let longs = columns
        .filter(|column| column.only_type() == Some(&ColumnType::INT64))
        .map(|column| column.name.clone())
        .collect();
    Task { query: query.syntax.to_string(), sources, is_trial: false, longs, output: output.to_owned() }
}

fn in_child(task: Task, control: &Control) -> Result<Result<(), String>, Fault> {
    let allowance = Allowance::of_transform(&task.sources[0].settings.limits);
    Ok(isolation::run(&Order::Transform(task), allowance, control)?.flatten())
}

/// Why the pipeline could never pass, if that shows without data. `contracts` are its sides', in their order.
pub fn flaw(
    pipeline: &Pipeline,
    contracts: &[Arc<Contract>],
    settings: &Settings,
    control: &Control,
) -> Result<Option<String>, Fault> {
    let mut plans = Vec::new();
    for (side, contract) in pipeline.sides().zip(contracts) {
        let steps = pipeline.steps(|_| 0).filter(|_| plans.len() == pipeline.sources.len());
        match run::prepare(contract.clone(), steps, pipeline.scope_of(side), &settings.limits) {
            Ok(prepared) => plans.push(prepared),
            Err(super::ServiceError::Unusable { errors, .. }) => {
                return Ok(Some(format!("under `quality_checks`, {}", errors[0].message)));
            }
            Err(other) => return Ok(Some(format!("{}: {other}", side.name))),
        }
    }
    let (Some(query), Some((target, plans))) = (&pipeline.transform, plans.split_last()) else { return Ok(None) };
    let (mut headers, mut sources, mut datasets) = (Vec::new(), Vec::new(), Vec::new());
    for (side, prepared) in pipeline.sources.iter().zip(plans) {
        let Some(schema) = prepared.plan.dataset.schema() else {
            return Ok(Some(format!("the transform needs a `schema` in {}", side.name)));
        };
        let names: Vec<_> = schema
            .columns
            .iter()
            .filter(|column| !schema.is_nested(&column.name))
            .map(|column| quoted_name(&column.name))
            .collect();
        let header = NamedTempFile::new_in(&settings.spill_folder)?;
        std::fs::write(&header, names.join(",") + "\n")?;
        sources.push(Source::new(
            &side.name,
            prepared,
            vec![Part::file(header.path(), Label::of_file_name(".csv"))],
            settings.clone(),
        )?);
        datasets.push(Dataset {
            name: side.name.clone(),
            storage: Default::default(),
            ..(*prepared.plan.dataset).clone()
        });
        headers.push(header);
    }
    let output = NamedTempFile::new_in(&settings.spill_folder)?;
    if let Err(cause) =
        in_child(Task { is_trial: true, ..task(query, sources, &target.plan.dataset, output.path()) }, control)?
    {
        return Ok(Some(format!("the transform cannot run: {cause}")));
    }
    let judgement = execution::judge(target, &[Part::file(output.path(), Label::Generic)], &[], settings, control)?;
    let misfit =
        misfit(&target.plan, &judgement).map(|cause| format!("the transform cannot give the target's schema: {cause}"));
    Ok(misfit.or_else(|| leak(query, &datasets, &target.plan.dataset)))
}

fn misfit(target: &Plan, judgement: &crate::report::Judgement) -> Option<String> {
    let findings = &judgement.findings;
    let of_shape = |rule: &Rule| matches!(rule, Rule::Schema(_) | Rule::ColumnExists(_) | Rule::ColumnCount { .. });
    let is_of_shape = |id: &str| target.checks().any(|check| check.id == id && of_shape(&check.rule));
    let failed = findings.checks.iter().find(|check| check.status == Status::Failed && is_of_shape(&check.id));
    let is_there = |name: &str| findings.columns.iter().any(|column| crate::contract::path::is_within(name, column));
    let lacking = || {
        target.rules().flat_map(Rule::named_columns).find(|name| !is_there(name) && !target.dataset.is_optional(name))
    };
    failed
        .map(|check| check.reason.clone().unwrap_or(check.description.clone()))
        .or_else(|| Some(format!("column `{}` is missing", lacking()?)))
}

/// A sensitive column that went unmarked would show in the target's samples.
fn leak(query: &Transform, sources: &[Dataset], target: &Dataset) -> Option<String> {
    let options = Options { dataset: Some(target.name.clone()), ..Options::default() };
    let findings =
        Sides::new(sources.iter().collect(), vec![target], &options).findings_of_sql(&query.syntax.to_string());
    let is_opaque = findings.outputs.iter().all(|output| output.columns.is_empty())
        && sources.iter().any(Dataset::has_sensitive_columns);
    let leak = findings
        .violations
        .into_iter()
        .find(|found| found.kind == ViolationType::OutputFieldSensitivityMismatch || is_opaque && found.unverifiable)?;
    Some(format!("{}; {}", leak.message, leak.remediation))
}
