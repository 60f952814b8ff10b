//! Drafts a contract from a sample.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluice_contract::dialect::{self, Identity};
use sluice_contract::limits::Limits;
use sluice_contract::model::{Origin, Plan, ReadOptions, label_problem};
use sluice_contract::report::{Status, ValidationResult};
use sluice_engine::input::Part;
use sluice_engine::{Control, EngineError, Settings, profile};

use super::draft::Draft;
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

/// Drafts a contract, validates the sample against it, and removes the types and steps that the sample fails.
pub fn draft(
    inference: &Inference,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<String, String>, EngineError> {
    let options = ReadOptions { sheet: inference.sheet.clone(), ..ReadOptions::default() };
    let mut draft = match profile::of(parts, &options, settings, control)? {
        Ok(profile) => Draft::of(&inference.name, profile),
        Err(cause) => return Ok(Err(cause)),
    };
    loop {
        let linted =
            dialect::read_contract(draft.to_string().as_bytes(), Identity::default(), &Limits::FOR_STORED_CONTRACTS);
        let Some(contract) = linted.value.map(Arc::new) else {
            return Ok(Err("a name or type of one of its columns cannot be written in a contract".to_owned()));
        };
        let plan = Plan::new(contract, Vec::new(), Default::default()).map_err(io::Error::other)?;
        let validation_result = sluice_engine::validate(&plan, parts, settings, control)?;
        if !relax_draft(&mut draft, &plan, &validation_result) {
            let problems =
                validation_result.reasons.iter().map(|reason| format!("The sample has faults of its own: {reason}"));
            draft.remarks.extend(problems);
            return Ok(Ok(draft.to_string()));
        }
    }
}

/// Removes the column types and steps that the sample failed. Returns false if there were none.
fn relax_draft(draft: &mut Draft, plan: &Plan, validation_result: &ValidationResult) -> bool {
    let is_misread =
        |name: &str| validation_result.findings.read_errors.iter().any(|errors| errors.column.as_deref() == Some(name));
    let mut is_relaxed = false;
    for column in draft.columns.iter_mut().filter(|column| column.kind.is_some() && is_misread(&column.name)) {
        (column.kind, column.comment, is_relaxed) = (None, "any type: the sample's values are of several", true);
    }
    let step_results =
        plan.checks().zip(&validation_result.findings.checks).filter(|(check, _)| check.origin == Origin::Step);
    let (mut passed, before) = (step_results.map(|(_, result)| result.status == Status::Passed), draft.steps.len());
    draft.steps.retain(|_| passed.next().unwrap_or(true));
    is_relaxed || draft.steps.len() < before
}
