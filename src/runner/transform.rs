//! Runs a pipeline's transform in a child process, with limits on its time and memory.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluice_contract::limits::Limits;
use sluice_contract::model::transform::Transform;
use sluice_contract::model::{ColumnType, Dataset};
use sluice_engine::input::{Part, path_as_bytes};
use sluice_engine::output::write_parquet;
use sluice_engine::{Control, EngineError, Run, Settings, transform};

use super::plan_text::PlanText;

/// A source's batch, with the plan and settings that it was validated with.
#[derive(Serialize, Deserialize)]
pub struct Source {
    name: String,
    plan: PlanText,
    parts: Vec<Part>,
    settings: Settings,
}

impl Source {
    pub fn new(name: &str, run: Run) -> io::Result<Self> {
        let plan = PlanText::of(&run.plan, run.local_steps.as_deref())?;
        Ok(Self { name: name.to_owned(), plan, parts: run.input, settings: run.settings })
    }
}

#[derive(Serialize, Deserialize)]
pub struct TransformTask {
    query: String,
    sources: Vec<Source>,
    /// Whether this is a dry run, in which each batch is only a header and the contracts' read options are ignored.
    is_trial: bool,
    /// The names of the types that the target declares, by column.
    declared: Vec<(String, String)>,
    #[serde(with = "path_as_bytes")]
    output: PathBuf,
}

impl TransformTask {
    /// Runs the transform. This is called in the child process.
    pub fn execute(self, control: &Control) -> Result<Result<(), String>, EngineError> {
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

    /// The result is written to `output` as Parquet.
    pub fn new(query: &Transform, sources: Vec<Source>, target: &Dataset, output: &Path) -> Self {
        let columns = target.schema().into_iter().flat_map(|schema| &schema.columns);
        let declared =
            columns.filter_map(|column| Some((column.name.clone(), column.only_type()?.to_string()))).collect();
        Self { query: query.syntax.to_string(), sources, is_trial: false, declared, output: output.to_owned() }
    }

    /// Marks the task as a dry run, in which each source is only a CSV header.
    pub fn on_headers(self) -> Self {
        Self { is_trial: true, ..self }
    }

    pub fn limits(&self) -> &Limits {
        &self.sources[0].settings.limits
    }
}
