//! Runs the engine for every entrance: here for text, and in a child process for binary formats.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::inference::{self, Inference};
use super::isolation;
use super::run::{self, Prepared};
use crate::contract::{Dialect, Plan, Scope};
use crate::dialect::{self, Identity};
use crate::engine::{self, Control, Fault, Settings};
use crate::input::Part;
use crate::limits::Limits;
use crate::render::rows::{Export, RowFiles};
use crate::report::Judgement;

/// Everything that a child needs.
#[derive(Serialize, Deserialize)]
struct Order {
    task: Task,
    parts: Vec<Part>,
    settings: Settings,
}

#[derive(Serialize, Deserialize)]
enum Task {
    Judge { contract: ContractText, steps: Option<String>, scope: Scope, exports: Vec<Export> },
    Infer(Inference),
    Search(Search),
}

#[derive(Serialize, Deserialize)]
pub struct Search {
    pub value: String,
    pub read: crate::contract::ReadOptions,
    /// The columns, if there is no header.
    pub names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct ContractText {
    text: String,
    dialect: Dialect,
    name: String,
    version: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Judged(Box<Judgement>),
    Drafted(Result<String, String>),
    Searched(Result<bool, String>),
}

fn needs_isolation(parts: &[Part], settings: &Settings, control: &Control) -> bool {
    // A part of another format than the first is refused before it is decoded.
    let references = settings.memory.references.iter().filter_map(|(_, table)| table.as_ref().ok()?.parts.first());
    parts.first().into_iter().chain(references).any(|first| first.is_binary(&settings.scratch(control)))
}

/// The `exports` are written whatever the verdict. Those of an unreadable batch hold no rows.
pub fn judge(
    prepared: &Prepared,
    parts: &[Part],
    exports: &[Export],
    settings: &Settings,
    control: &Control,
) -> Result<Judgement, Fault> {
    let judgement = if needs_isolation(parts, settings, control) {
        let contract = &prepared.plan.contract;
        let text = dialect::decode(&contract.source).map_err(|problem| io::Error::other(problem.message))?.into_owned();
        let contract = ContractText {
            text,
            dialect: contract.dialect,
            name: contract.name.clone(),
            version: contract.version.clone(),
        };
        let task = Task::Judge {
            contract,
            steps: prepared.steps.clone(),
            scope: prepared.plan.scope.clone(),
            exports: exports.to_vec(),
        };
        let order = Order { task, parts: parts.to_vec(), settings: settings.clone() };
        isolation::run(&order, settings.limits.decoder_bytes, control)?.unwrap_or_else(Judgement::unreadable)
    } else {
        judge_here(&prepared.plan, parts, exports, settings, control)?
    };
    if judgement.verdict == crate::report::Verdict::Unreadable {
        RowFiles::create(exports, &prepared.plan)?.finish()?;
    }
    Ok(judgement)
}

fn judge_here(
    plan: &Plan,
    parts: &[Part],
    exports: &[Export],
    settings: &Settings,
    control: &Control,
) -> Result<Judgement, Fault> {
    if exports.is_empty() {
        return engine::judge(plan, parts, settings, control);
    }
    let mut files = RowFiles::create(exports, plan)?;
    let judgement = engine::judge_and_split(plan, parts, settings, control, Some(&mut files))?;
    files.finish()?;
    Ok(judgement)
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
    let order = Order { task: Task::Infer(inference), parts: parts.to_vec(), settings: settings.clone() };
    Ok(isolation::run(&order, settings.limits.decoder_bytes, control)?.flatten())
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
    let order = Order { task: Task::Search(search), parts: parts.to_vec(), settings: settings.clone() };
    Ok(isolation::run(&order, settings.limits.decoder_bytes, control)?.flatten())
}

fn search_here(
    search: &Search,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<bool, String>, Fault> {
    let needle = engine::search::Needle::new(&search.value)
        .ok_or_else(|| io::Error::other("the value cannot be searched for"))?;
    engine::search::holds(parts, (&search.read, &search.names), &needle, settings, control)
}

/// What the child process does.
pub fn serve_order() -> io::Result<()> {
    isolation::serve(|Order { task, parts, settings }, control| match task {
        Task::Infer(inference) => inference::draft(&inference, &parts, &settings, control).map(Answer::Drafted),
        Task::Search(search) => search_here(&search, &parts, &settings, control).map(Answer::Searched),
        Task::Judge { contract, steps, scope, exports } => {
            // The parent has held the texts to the limits already.
            let limits = Limits::FOR_STORED_CONTRACTS;
            let identity = Identity::known(contract.dialect, &contract.name, contract.version.as_deref());
            let contract = dialect::read_contract(contract.text.as_bytes(), identity, &limits).value;
            let contract = Arc::new(contract.ok_or_else(|| io::Error::other("the contract no longer reads"))?);
            let prepared = run::prepare(contract, steps, scope, &limits).map_err(io::Error::other)?;
            Ok(Answer::Judged(judge_here(&prepared.plan, &parts, &exports, &settings, control)?.into()))
        }
    })
}
