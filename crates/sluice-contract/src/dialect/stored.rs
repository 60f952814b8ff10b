//! Opens stored texts that an earlier release accepted.
//! A rule that the current lint rejects is reported as not evaluated.

use std::sync::Arc;

use super::attribution::{datasets_at, is_within};
use super::{Identity, contract_from_node, local_steps_from_node, pipeline, read_document};
use crate::limits::Limits;
use crate::model::pipeline::Pipeline;
use crate::model::{Check, Contract, Dataset, Diagnostic, Diagnostics, Origin, Position, Rule, digest_of};

const LIMITS: &Limits = &Limits::FOR_STORED_CONTRACTS;

/// These top-level keys hold no rule in any dialect, so an error under one of them disables no check.
#[rustfmt::skip]
const DESCRIPTIVE_KEYS: [&str; 20] = [
    "name", "id", "version", "title", "label", "description", "owner", "consumers", "status", "metadata", "team", "roles",
    "support", "price", "servers", "tags", "domain", "tenant", "apiVersion", "kind",
];

pub fn open_stored_contract(source: &[u8], identity: Identity) -> Contract {
    let (contract, errors) = read_document(source, LIMITS, Diagnostics::lenient(), |node, diagnostics| {
        contract_from_node(node, source, identity, (LIMITS, diagnostics))
    });
    let errors = errors_in_rules(errors);
    let Some(mut contract) = contract else { return unreadable_contract(source, identity, &errors) };
    for error in &errors {
        for index in datasets_at(&contract.datasets, &error.path) {
            disable_rule(&mut Arc::make_mut(&mut contract.datasets[index]).checks, error, Origin::Step);
        }
    }
    contract
}

/// Opens the stored steps that a request added to its run.
pub fn open_stored_steps(source: &[u8], contract: &Contract, dataset: &Dataset) -> Vec<Check> {
    let (checks, errors) = read_document(source, LIMITS, Diagnostics::lenient(), |node, diagnostics| {
        local_steps_from_node(&node, (contract, dataset), (LIMITS, diagnostics))
    });
    let mut checks = checks.unwrap_or_default();
    errors_in_rules(errors).iter().for_each(|error| disable_rule(&mut checks, error, Origin::Local));
    checks
}

/// Opens a stored pipeline. Fails only if not even its sources and target can be read.
pub fn open_stored_pipeline(source: &[u8], name: &str) -> Result<Pipeline, String> {
    let (pipeline, errors) = read_document(source, LIMITS, Diagnostics::lenient(), |node, diagnostics| {
        pipeline::read(&node, (source, Some(name)), LIMITS, diagnostics)
    });
    let errors = errors_in_rules(errors);
    let Some(pipeline) = pipeline else { return Err(errors.iter().map(reason).collect::<Vec<_>>().join("; ")) };
    // An inline contract is registered separately, and its own reports show its problems.
    let is_of_inline_contract = |error: &&Diagnostic| {
        let mut sides = pipeline.sides().filter(|side| side.inline.is_some());
        sides.any(|side| is_within(error.path.trim_start_matches("sources."), &side.name))
    };
    let not_evaluated = errors.iter().filter(|error| !is_of_inline_contract(error)).map(reason).collect();
    Ok(Pipeline { not_evaluated, ..pipeline })
}

/// Keeps only the errors that may affect a rule, dropping warnings and errors under descriptive keys.
fn errors_in_rules(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    diagnostics.retain(|diagnostic| {
        let path = diagnostic.path.trim_start_matches("contract.").trim_start_matches("pipeline.");
        diagnostic.is_error() && !DESCRIPTIVE_KEYS.iter().any(|key| is_within(path, key))
    });
    diagnostics
}

fn reason(error: &Diagnostic) -> String {
    format!("this release refuses line {} of the stored text: {}", error.line, error.message)
}

/// Disables the checks whose definition contains `error`. If there are none, adds an unrunnable check that reports it.
fn disable_rule(checks: &mut Vec<Check>, error: &Diagnostic, origin: Origin) {
    let is_affected =
        |check: &Check| check.origin != Origin::Schema && !check.path.is_empty() && is_within(&error.path, &check.path);
    if checks.iter().any(is_affected) {
        return checks.iter_mut().filter(|check| is_affected(check)).for_each(|check| check.disable(&reason(error)));
    }
    let at = Position { line: error.line, column: error.column };
    let (id, rule) = (format!("lint:{}", error.path), Rule::unrunnable(reason(error)));
    checks.push(Check::plain(id, "lint", rule, origin, error.path.clone(), at));
}

/// Builds a stand-in for a contract that can no longer be read.
/// Its text can still be fetched and superseded, and every batch fails.
fn unreadable_contract(source: &[u8], identity: Identity, errors: &[Diagnostic]) -> Contract {
    let name = identity.name.unwrap_or_default().to_owned();
    // It is no longer known which columns are sensitive, so no samples are retained.
    let mut dataset = Dataset { samples: Some(0), ..Dataset::named(&name) };
    let unknown = Diagnostic::error("", Position::START, "it describes no dataset");
    disable_rule(&mut dataset.checks, errors.first().unwrap_or(&unknown), Origin::Step);
    Contract {
        name,
        version: identity.version.map(str::to_owned),
        source: source.into(),
        digest: digest_of(source),
        dialect: identity.dialect.unwrap_or_default(),
        datasets: vec![dataset.into()],
        ..Contract::default()
    }
}
