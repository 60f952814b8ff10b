//! Runs the engine in the test's own process.

use std::sync::Arc;

use serde_json::Value;
use sluice_contract::dialect::{self, Identity, Linted};
use sluice_contract::limits::Limits;
use sluice_contract::model::gate::Switches;
use sluice_contract::model::{Contract, Plan, Scope};
use sluice_contract::report::{CheckResult, Sample, Status, ValidationResult, Verdict};
use sluice_engine::input::{Label, Part};
use sluice_engine::output::{Export, RowFiles, RowFormat, RowKind, Selection};
use sluice_engine::{Control, Settings};

pub const AS_OF: &str = "2026-03-31T12:00:00Z";

pub fn lint(contract: &str) -> Linted<Contract> {
    dialect::read_contract(
        contract.as_bytes(),
        Identity { fallback_name: Some("test"), ..Identity::default() },
        &Limits::DEFAULT,
    )
}

/// Builds the plan of a contract. A contract without a name is named `test`.
#[track_caller]
pub fn plan(contract: &str) -> Plan {
    let is_named = contract.contains("name: ") || contract.contains("\"name\"") || contract.starts_with('{');
    plan_in(&if is_named { contract.to_owned() } else { format!("name: test\n{contract}") }, Scope::default())
}

#[track_caller]
pub fn plan_in(contract: &str, scope: Scope) -> Plan {
    Plan::new(parse_contract(contract), Vec::new(), scope).unwrap()
}

#[track_caller]
pub fn plan_with(contract: &str, switches: Switches) -> Plan {
    plan_in(contract, Scope { switches, ..Scope::default() })
}

/// Parses a contract, and panics if lint refuses it.
#[track_caller]
pub fn parse_contract(contract: &str) -> Arc<Contract> {
    let linted = lint(contract);
    Arc::new(linted.value.unwrap_or_else(|| panic!("the contract is unusable: {:#?}\n{contract}", linted.errors)))
}

pub fn settings() -> Settings {
    Settings { samples: 100, ..Settings::at(AS_OF.parse().unwrap()) }
}

#[track_caller]
pub fn validate(contract: &str, batch: impl AsRef<[u8]>) -> ValidationResult {
    validate_with(&plan(contract), batch.as_ref(), Label::Generic, &settings())
}

pub fn validate_with(plan: &Plan, batch: &[u8], label: Label, settings: &Settings) -> ValidationResult {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, batch).unwrap();
    sluice_engine::validate(plan, &[Part::file(file.path(), label)], settings, &Control::default()).unwrap()
}

/// Validates a batch against a contract of `schema` and one step, and returns that step's result.
#[track_caller]
pub fn run_step(schema: &str, step: &str, batch: &str) -> CheckResult {
    let mut validation_result = validate(&format!("schema: {schema}\nsteps: [{step}]"), batch);
    assert_eq!(validation_result.findings.read_errors, []);
    assert_eq!(validation_result.findings.checks.len(), 2, "{validation_result:#?}");
    validation_result.findings.checks.remove(1)
}

/// Returns the numbers of the rows that fail one step, and asserts that the step ran.
#[track_caller]
pub fn failing_rows(schema: &str, written: &str, batch: &str) -> Vec<u64> {
    let check = run_step(schema, written, batch);
    assert!(matches!(check.status, Status::Passed | Status::Failed), "{written}: {:?}", check.reason);
    row_numbers(&check.samples)
}

pub fn row_numbers(samples: &[Sample]) -> Vec<u64> {
    samples.iter().map(|sample| sample.row).collect()
}

/// Returns the numbers of the rows that the report's samples show to be invalid.
pub fn invalid_rows(validation_result: &ValidationResult) -> Vec<u64> {
    let findings = &validation_result.findings;
    let invalidating =
        findings.checks.iter().filter(|check| check.severity != Some(sluice_contract::model::Level::Warning));
    let samples = invalidating.map(|check| &check.samples).chain(findings.read_errors.iter().map(|read| &read.samples));
    samples.flat_map(|samples| row_numbers(samples)).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Asserts that the batch is unreadable, and returns the reason.
#[track_caller]
pub fn unreadable_reason(contract: &str, batch: impl AsRef<[u8]>) -> String {
    let validation_result = validate(contract, batch);
    assert_eq!(validation_result.verdict, Verdict::Unreadable, "{validation_result:#?}");
    validation_result.reasons.concat()
}

/// Returns the kinds of the report's notices, which name the read options that were detected.
pub fn notice_kinds(validation_result: &ValidationResult) -> Vec<&str> {
    let mut kinds: Vec<_> = validation_result.findings.notices.iter().map(|notice| notice.kind.as_str()).collect();
    kinds.dedup();
    kinds
}

/// Validates a batch, and returns the result with the valid and the invalid rows as NDJSON records.
#[track_caller]
pub fn split_rows(plan: &Plan, batch: &[u8], settings: &Settings) -> (ValidationResult, [Vec<Value>; 2]) {
    let folder = tempfile::TempDir::new().unwrap();
    let input = folder.path().join("batch");
    std::fs::write(&input, batch).unwrap();
    let exports = [RowKind::Valid, RowKind::Invalid].map(|kind| Export {
        path: folder.path().join(format!("{kind:?}")),
        selection: Selection { kind, format: RowFormat::Ndjson, check: None, escape_formulas: None },
        metadata: None,
    });
    let (files, parts) = (RowFiles::create(&exports, plan).unwrap(), [Part::file(&input, Label::Generic)]);
    let validation_result =
        sluice_engine::validate_and_split(plan, &parts, settings, &Control::default(), Some(&files)).unwrap();
    files.finish().unwrap();
    (validation_result, exports.map(|export| parse_ndjson(&std::fs::read_to_string(export.path).unwrap())))
}

#[track_caller]
pub fn parse_ndjson(ndjson: &str) -> Vec<Value> {
    ndjson.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"))).collect()
}
