//! Runs a pipeline's transform for every entrance, in a child process with limits on its time and memory.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluice_contract::model::transform::Transform;
use sluice_contract::model::{ColumnType, Dataset};
use sluice_engine::input::{Part, path_as_bytes};
use sluice_engine::output::write_parquet;
use sluice_engine::{Control, Fault, Settings, transform};

use super::execution::{Order, PlanText};
use super::isolation::{self, Allowance};
use super::options::Prepared;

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
pub struct Task {
    query: String,
    sources: Vec<Source>,
    /// The batches are just headers, whatever the contracts say of how to read one.
    is_trial: bool,
    /// The names of the types that the target declares, by column.
    declared: Vec<(String, String)>,
    #[serde(with = "path_as_bytes")]
    output: PathBuf,
}

impl Task {
    /// The child's side.
    pub fn run(self, control: &Control) -> Result<Result<(), String>, Fault> {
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
        let declared: Vec<_> =
            self.declared.iter().filter_map(|(name, kind)| Some((name.clone(), ColumnType::named(kind)?))).collect();
        Ok(match transform::run(&query, &tables, &declared, self.sources[0].settings.as_of) {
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

/// As [`run`], where each source is just a CSV header.
pub fn try_on_headers(
    query: &Transform,
    sources: Vec<Source>,
    target: &Dataset,
    output: &Path,
    control: &Control,
) -> Result<Result<(), String>, Fault> {
    in_child(Task { is_trial: true, ..task(query, sources, target, output) }, control)
}

fn task(query: &Transform, sources: Vec<Source>, target: &Dataset, output: &Path) -> Task {
    let columns = target.schema().into_iter().flat_map(|schema| &schema.columns);
    let declared = columns.filter_map(|column| Some((column.name.clone(), column.only_type()?.to_string()))).collect();
    Task { query: query.syntax.to_string(), sources, is_trial: false, declared, output: output.to_owned() }
}

fn in_child(task: Task, control: &Control) -> Result<Result<(), String>, Fault> {
    let allowance = Allowance::of_transform(&task.sources[0].settings.limits);
    Ok(isolation::run(&Order::Transform(task), allowance, control)?.flatten())
}
