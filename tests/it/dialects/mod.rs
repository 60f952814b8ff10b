//! Importing and exporting contracts in other formats.

mod dbt;
mod export;
mod frictionless;
mod gx;
mod invaract;
mod json_schema;
mod odcs;
mod pycharter;
mod reference_tools;
mod round_trip;
mod stored;
mod unused_keys;

use sluice_contract::model::Scope;
use sluice_contract::report::{Status, ValidationResult};
use sluice_engine::input::Label;

use crate::support::engine::{lint, plan_in, row_numbers, settings, validate_with};

#[track_caller]
pub fn validate(contract: &str, batch: &str) -> ValidationResult {
    validate_dataset(contract, None, batch)
}

#[track_caller]
fn validate_dataset(contract: &str, dataset: Option<&str>, batch: &str) -> ValidationResult {
    let scope = Scope { dataset: dataset.map(str::to_owned), ..Scope::default() };
    validate_with(&plan_in(contract, scope), batch.as_bytes(), Label::Generic, &settings())
}

/// Lists each read error and each check that did not pass as `method column rows`, separated by semicolons.
#[track_caller]
fn failures(validation_result: &ValidationResult) -> String {
    assert_ne!(
        validation_result.verdict,
        sluice_contract::report::Verdict::Unreadable,
        "{:?}",
        validation_result.reasons
    );
    let line = |method: &str, column: &Option<String>, outcome: String| {
        [method, column.as_deref().unwrap_or_default(), &outcome]
            .join(" ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let numbers = |samples| row_numbers(samples).iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    let findings = &validation_result.findings;
    let checks = findings.checks.iter().filter_map(|check| match check.status {
        Status::Failed => Some(line(&check.method, &check.column, numbers(&check.samples))),
        Status::NotEvaluated => Some(line(&check.method, &check.column, "not evaluated".to_owned())),
        _ => None,
    });
    let unread = findings.read_errors.iter().map(|errors| line("read", &errors.column, numbers(&errors.samples)));
    unread.chain(checks).collect::<Vec<_>>().join("; ")
}

/// Returns the path of each lint error in the contract.
fn error_paths(contract: &str) -> Vec<String> {
    lint(contract).errors.into_iter().map(|error| error.path).collect()
}
