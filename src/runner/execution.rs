//! The tasks that run the engine: in this process for text formats, and in a child process for binary formats.

use std::io;

use serde::{Deserialize, Serialize};
use sluice_contract::report::{ValidationResult, Verdict};
use sluice_engine::input::Part;
use sluice_engine::output::Export;
use sluice_engine::{Control, EngineError, Run, Settings};

use super::inference::{self, Inference};

use super::plan_text::PlanText;
use super::search::Search;
use super::task::Task;
use super::transform::TransformTask;
use crate::isolation;

#[derive(Serialize, Deserialize)]
pub enum ChildRequest {
    Read { task: Box<ReadTask>, parts: Vec<Part>, settings: Box<Settings> },
    Transform(TransformTask),
}

#[derive(Serialize, Deserialize)]
pub enum ReadTask {
    Validate {
        plan: PlanText,
        exports: Vec<Export>,
    },
    /// The samples take the place of the request's parts.
    Infer(Inference, Vec<Vec<Part>>),
    Search(Search),
}

/// Runs `task` in a child process. The inner error says why the batch is unreadable.
fn run_in_child<T: serde::de::DeserializeOwned>(
    task: ReadTask,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<T, String>, EngineError> {
    let request = ChildRequest::Read { task: task.into(), parts: parts.to_vec(), settings: settings.clone().into() };
    isolation::run(&request, isolation::ChildLimits::of_decoder(&settings.limits), control)
}

#[derive(Serialize)]
#[serde(untagged)]
enum ChildResponse {
    Validated(Box<ValidationResult>),
    Drafted(Result<String, String>),
    Searched(Result<bool, String>),
    Transformed(Result<(), String>),
}

fn needs_isolation(parts: &[Part], settings: &Settings, control: &Control) -> bool {
    let references = settings.prior_state.references.iter().filter_map(|(_, table)| table.as_ref().ok());
    parts.iter().chain(references.flat_map(|table| &table.parts)).any(|part| part.is_binary(&settings.scratch(control)))
}

/// The entry point of the child process: reads one request, runs it and writes the result.
pub fn serve_child_request() -> io::Result<()> {
    isolation::serve(|request, control| match request {
        ChildRequest::Transform(task) => task.execute(control).map(ChildResponse::Transformed),
        ChildRequest::Read { task, parts, settings } => match *task {
            ReadTask::Infer(inference, samples) => {
                inference::draft(&inference, &samples, &settings, control).map(ChildResponse::Drafted)
            }
            ReadTask::Search(search) => search.execute(&parts, &settings, control).map(ChildResponse::Searched),
            ReadTask::Validate { plan, exports } => {
                let run = Run { outputs: exports, ..plan.read()?.into_run(parts, *settings) };
                Ok(ChildResponse::Validated(run.execute(control)?.into()))
            }
        },
    })
}

/// The outputs are written whatever the verdict. If the batch is unreadable, they contain no rows.
impl Task for Run {
    type Output = ValidationResult;

    fn run(self, control: &Control) -> Result<ValidationResult, EngineError> {
        let result = if needs_isolation(&self.input, &self.settings, control) {
            let plan = PlanText::of(&self.plan, self.local_steps.as_deref())?;
            let mut settings = self.settings.clone();
            if self.plan.checks().any(|check| check.query().is_some()) {
                // A query has a budget of its own, and a growing buffer reserves up to twice what it holds.
                let query_bytes = (settings.limits.query_bytes as u64).saturating_mul(2);
                settings.limits.decoder_bytes = settings.limits.decoder_bytes.saturating_add(query_bytes);
            }
            let task = ReadTask::Validate { plan, exports: self.outputs.clone() };
            run_in_child(task, &self.input, &settings, control)?.unwrap_or_else(ValidationResult::unreadable)
        } else {
            self.execute(control)?
        };
        if result.verdict == Verdict::Unreadable {
            self.clear_outputs()?;
        }
        Ok(result)
    }
}

/// Drafts a contract from samples. The output is its text, or why a sample is unreadable.
pub struct InferTask {
    pub inference: Inference,
    /// Each sample is one batch.
    pub samples: Vec<Vec<Part>>,
    pub settings: Settings,
}

impl Task for InferTask {
    type Output = Result<String, String>;

    fn run(self, control: &Control) -> Result<Self::Output, EngineError> {
        if !self.samples.iter().any(|parts| needs_isolation(parts, &self.settings, control)) {
            return inference::draft(&self.inference, &self.samples, &self.settings, control);
        }
        Ok(run_in_child(ReadTask::Infer(self.inference, self.samples), &[], &self.settings, control)?.flatten())
    }
}

/// Searches a batch. The output is whether the batch contains the value, or why the batch is unreadable.
pub struct SearchTask {
    pub search: Search,
    pub input: Vec<Part>,
    pub settings: Settings,
}

impl Task for SearchTask {
    type Output = Result<bool, String>;

    fn run(self, control: &Control) -> Result<Self::Output, EngineError> {
        if !needs_isolation(&self.input, &self.settings, control) {
            return self.search.execute(&self.input, &self.settings, control);
        }
        Ok(run_in_child(ReadTask::Search(self.search), &self.input, &self.settings, control)?.flatten())
    }
}

impl Task for TransformTask {
    type Output = Result<(), String>;

    fn run(self, control: &Control) -> Result<Self::Output, EngineError> {
        let child_limits = isolation::ChildLimits::of_transform(self.limits());
        Ok(isolation::run(&ChildRequest::Transform(self), child_limits, control)?.flatten())
    }
}
