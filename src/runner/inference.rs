//! Drafts a contract from samples.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluice_contract::dialect::{self, Identity};
use sluice_contract::limits::Limits;
use sluice_contract::model::{Origin, Plan, ReadOptions, label_problem};
use sluice_contract::report::{Status, ValidationResult, Verdict};
use sluice_engine::input::Part;
use sluice_engine::{Control, EngineError, Settings, profile};

use super::draft::{Draft, Evidence};
use crate::error::ServiceError;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inference {
    name: String,
    sheet: Option<String>,
}

impl Inference {
    /// Without a `name`, the contract is named after the sample's file.
    pub fn new(name: Option<String>, file_name: Option<&str>, sheet: Option<String>) -> crate::error::Result<Self> {
        if let Some(problem) = name.as_deref().and_then(label_problem) {
            return Err(ServiceError::Invalid(format!("the name {problem}")));
        }
        let stem = file_name
            .and_then(|name| name.split('.').next())
            .filter(|stem| *stem != "-" && label_problem(stem).is_none());
        Ok(Self { name: name.unwrap_or_else(|| stem.unwrap_or("feed").to_owned()), sheet })
    }
}

/// Drafts a contract, validates each sample against it, and removes the types and steps that one of them fails.
pub fn draft(
    inference: &Inference,
    samples: &[Vec<Part>],
    settings: &Settings,
    control: &Control,
) -> Result<Result<String, String>, EngineError> {
    let options = ReadOptions { sheet: inference.sheet.clone(), ..ReadOptions::default() };
    let mut draft = match profile::of(samples, &options, settings, control)? {
        Ok(profile) => Draft::of(&inference.name, profile),
        Err(cause) => return Ok(Err(cause)),
    };
    // Relaxing the draft cannot make an earlier sample fail, so each is validated only until it has nothing to relax.
    for parts in samples {
        let faults = loop {
            let text = draft.to_string();
            let linted = dialect::read_contract(text.as_bytes(), Identity::default(), &Limits::FOR_STORED_CONTRACTS);
            let Some(contract) = linted.value.map(Arc::new) else {
                return Ok(Err("a name or type of one of its columns cannot be written in a contract".to_owned()));
            };
            let plan = Plan::new(contract, Vec::new(), Default::default()).map_err(io::Error::other)?;
            let validation_result = sluice_engine::validate(&plan, parts, settings, control)?;
            if !relax_draft(&mut draft, &plan, &validation_result) {
                break validation_result.reasons;
            }
        };
        let sample = match &parts[..] {
            [Part { name: Some(name), .. }] if samples.len() > 1 => format!("The sample {name:?}"),
            _ => "The sample".to_owned(),
        };
        draft.remarks.extend(faults.iter().map(|reason| format!("{sample} has faults of its own: {reason}")));
    }
    Ok(Ok(draft.to_string()))
}

/// Removes the column types, steps and trailer figures that the sample failed. Returns false if there were none.
fn relax_draft(draft: &mut Draft, plan: &Plan, validation_result: &ValidationResult) -> bool {
    let (findings, before) = (&validation_result.findings, draft.to_string());
    draft.allows_empty |= validation_result.rows.total == 0 && validation_result.verdict != Verdict::Unreadable;
    let is_misread = |name: &str| findings.read_errors.iter().any(|errors| errors.column.as_deref() == Some(name));
    for column in draft.columns.iter_mut().filter(|column| column.kind.is_some() && is_misread(&column.name)) {
        (column.kind, column.comment) = (None, "any type: the sample's values are of several");
        draft.read.columns.shift_remove(&column.name);
    }
    let results_of = |origin| {
        let results = plan.checks().zip(&findings.checks).filter(move |(check, _)| check.origin == origin);
        results.map(|(_, result)| matches!(result.status, Status::Passed | Status::Skipped))
    };
    let mut passed = results_of(Origin::Step);
    draft.steps.retain(|step| step.evidence == Evidence::Weak || passed.next().unwrap_or(true));

    if let Some(trailer) = draft.read.trailer.take() {
        let failed = trailer.figures.iter().zip(results_of(Origin::Trailer)).filter(|(_, passed)| !passed);
        let template = failed
            .fold(trailer.template.clone(), |template, (figure, _)| template.replace(&figure.to_string(), "{any}"));
        draft.read.trailer = template.try_into().ok();
    }
    draft.to_string() != before
}
