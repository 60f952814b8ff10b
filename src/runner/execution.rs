//! Runs the engine for every entrance: here for text, and in a child process for binary formats.

use std::io;

use serde::{Deserialize, Serialize};
use sluice_contract::dialect::{self, Identity};
use sluice_contract::model::{Dialect, Plan, Scope};
use sluice_contract::report::ValidationResult;
use sluice_engine::input::Part;
use sluice_engine::output::{Export, RowFiles};
use sluice_engine::{Control, Fault, Settings};

use super::inference::{self, Inference};
use super::isolation;
use super::options::{self, Prepared};

/// Everything that a child needs.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Read { task: Box<Task>, parts: Vec<Part>, settings: Box<Settings> },
    Transform(super::transform::Task),
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Judge { plan: PlanText, exports: Vec<Export> },
    Infer(Inference),
    Search(Search),
}

#[derive(Serialize, Deserialize)]
pub struct Search {
    pub value: String,
    pub read: sluice_contract::model::ReadOptions,
    /// The columns, if there is no header.
    pub names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PlanText {
    text: String,
    dialect: Dialect,
    name: String,
    version: Option<String>,
    steps: Option<String>,
    scope: Scope,
}

impl PlanText {
    pub fn of(Prepared { plan, steps }: &Prepared) -> io::Result<Self> {
        let contract = &plan.contract;
        let text = dialect::decode(&contract.source).map_err(|problem| io::Error::other(problem.message))?.into_owned();
        let (name, version) = (contract.name.clone(), contract.version.clone());
        Ok(Self { text, dialect: contract.dialect, name, version, steps: steps.clone(), scope: plan.scope.clone() })
    }

    /// The parent has held the texts to the limits already.
    pub fn read(&self) -> io::Result<Prepared> {
        let identity = Identity::known(self.dialect, &self.name, self.version.as_deref());
        let contract = dialect::open_stored_contract(self.text.as_bytes(), identity);
        options::prepare_stored(contract.into(), self.steps.clone(), self.scope.clone()).map_err(io::Error::other)
    }
}

/// The inner error says why the batch is unreadable.
fn in_child<T: serde::de::DeserializeOwned>(
    task: Task,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<T, String>, Fault> {
    let order = Order::Read { task: task.into(), parts: parts.to_vec(), settings: settings.clone().into() };
    isolation::run(&order, isolation::Allowance::of_decoder(&settings.limits), control)
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Judged(Box<ValidationResult>),
    Drafted(Result<String, String>),
    Searched(Result<bool, String>),
    Transformed(Result<(), String>),
}

fn needs_isolation(parts: &[Part], settings: &Settings, control: &Control) -> bool {
    // A part of another format than the first is refused before it is decoded.
    let references = settings.prior_state.references.iter().filter_map(|(_, table)| table.as_ref().ok()?.parts.first());
    parts.first().into_iter().chain(references).any(|first| first.is_binary(&settings.scratch(control)))
}

/// The `exports` are written whatever the verdict. Those of an unreadable batch hold no rows.
pub fn validate(
    prepared: &Prepared,
    parts: &[Part],
    exports: &[Export],
    settings: &Settings,
    control: &Control,
) -> Result<ValidationResult, Fault> {
    let validation_result = if needs_isolation(parts, settings, control) {
        let task = Task::Judge { plan: PlanText::of(prepared)?, exports: exports.to_vec() };
        let mut settings = settings.clone();
        if prepared.plan.checks().any(|check| check.query().is_some()) {
            // A query's budget is its own, and a buffer that grows reserves up to twice what it holds.
            let held = (settings.limits.query_bytes as u64).saturating_mul(2);
            settings.limits.decoder_bytes = settings.limits.decoder_bytes.saturating_add(held);
        }
        in_child(task, parts, &settings, control)?.unwrap_or_else(ValidationResult::unreadable)
    } else {
        validate_in_process(&prepared.plan, parts, exports, settings, control)?
    };
    if validation_result.verdict == sluice_contract::report::Verdict::Unreadable {
        RowFiles::create(exports, &prepared.plan)?.finish()?;
    }
    Ok(validation_result)
}

fn validate_in_process(
    plan: &Plan,
    parts: &[Part],
    exports: &[Export],
    settings: &Settings,
    control: &Control,
) -> Result<ValidationResult, Fault> {
    if exports.is_empty() {
        return sluice_engine::validate(plan, parts, settings, control);
    }
    let mut files = RowFiles::create(exports, plan)?;
    let validation_result = sluice_engine::validate_and_split(plan, parts, settings, control, Some(&mut files))?;
    files.finish()?;
    Ok(validation_result)
}

/// A contract's text, or why the sample is unreadable.
pub fn infer(
    inference: Inference,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<String, String>, Fault> {
    if !needs_isolation(parts, settings, control) {
        return inference::draft(&inference, parts, settings, control);
    }
    Ok(in_child(Task::Infer(inference), parts, settings, control)?.flatten())
}

/// Whether a cell holds the value, or why the batch is unreadable.
pub fn search(
    search: Search,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<bool, String>, Fault> {
    if !needs_isolation(parts, settings, control) {
        return search_here(&search, parts, settings, control);
    }
    Ok(in_child(Task::Search(search), parts, settings, control)?.flatten())
}

fn search_here(
    search: &Search,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<bool, String>, Fault> {
    let needle = sluice_engine::search::Needle::new(&search.value)
        .ok_or_else(|| io::Error::other("the value cannot be searched for"))?;
    sluice_engine::search::holds(parts, (&search.read, &search.names), &needle, settings, control)
}

/// What the child process does.
pub fn serve_order() -> io::Result<()> {
    isolation::serve(|order, control| match order {
        Order::Transform(task) => task.run(control).map(Answer::Transformed),
        Order::Read { task, parts, settings } => match *task {
            Task::Infer(inference) => inference::draft(&inference, &parts, &settings, control).map(Answer::Drafted),
            Task::Search(search) => search_here(&search, &parts, &settings, control).map(Answer::Searched),
            Task::Judge { plan, exports } => Ok(Answer::Judged(
                validate_in_process(&plan.read()?.plan, &parts, &exports, &settings, control)?.into(),
            )),
        },
    })
}
