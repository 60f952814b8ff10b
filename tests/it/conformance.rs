//! The reference cases under `tests/cases`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sluice_contract::model::gate::Switches;
use sluice_contract::model::{Scope, TagFilter};
use sluice_contract::report::{CheckResult, Status, Verdict};
use sluice_engine::input::Label;

use crate::support::engine::{invalid_rows, lint, plan_in, row_numbers, settings, split_rows, validate_with};
use crate::support::project_file;

#[test]
fn pointblank_cases() {
    run_cases("tests/cases/pointblank.jsonl", 348);
}

#[test]
fn field_cases() {
    run_cases("tests/cases/field.jsonl", 32);
}

#[test]
fn fault_cases() {
    run_cases("tests/cases/faults.jsonl", 22);
}

#[test]
fn sql_cases() {
    run_cases("tests/cases/sql.jsonl", 300);
}

#[test]
fn pycharter_cases() {
    run_cases("tests/cases/pycharter.jsonl", 160);
}

#[test]
fn expectations_cases() {
    run_cases("tests/cases/expectations.jsonl", 120);
}

#[test]
fn gx_cases() {
    run_cases("tests/cases/gx.jsonl", 120);
}

fn run_cases(file: &str, count: usize) {
    let cases: Vec<Value> = project_file(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), count);
    for case in cases {
        let mut expected = case["expect"].clone();
        expected.get_mut("valid_records").into_iter().for_each(|records| *records = canonical_records(records));
        assert_eq!(restrict_to_expected(&outcome(&case), &expected), expected, "{}", case["id"]);
    }
}

/// Runs a case, and returns its result in the shape of the case's `expect`.
fn outcome(case: &Value) -> Value {
    let contract = case["contract"].as_str().unwrap();
    if lint(contract).value.is_none() {
        return json!({"contract_error": true});
    }
    let batch = match case["data_base64"].as_str() {
        Some(encoded) => BASE64_STANDARD.decode(encoded).unwrap(),
        None => case["data"].as_str().unwrap_or_default().into(),
    };
    let label = Label::of_file_name(&format!("batch.{}", case["format"].as_str().unwrap_or("csv")));
    let plan = plan_in(contract, scope(&case["options"]));
    let validation_result = validate_with(&plan, &batch, label, &settings());
    let valid_records = case["expect"]
        .get("valid_records")
        .map(|_| canonical_records(&json!(split_rows(&plan, &batch, &settings()).1[0])));
    let check = |check: &CheckResult| {
        let mut fields = json!(check);
        fields["failing_rows"] = row_numbers(&check.samples).into_iter().take(5).collect();
        fields["passed"] = (check.status == Status::Passed).into();
        fields
    };
    json!({
        "rows": validation_result.rows.total,
        "verdict": validation_result.verdict,
        "quality_passed": validation_result.verdict < Verdict::Failed,
        "valid_records": valid_records,
        "invalid_rows": invalid_rows(&validation_result),
        "checks": validation_result.findings.checks.iter().map(check).collect::<Vec<_>>(),
    })
}

fn scope(options: &Value) -> Scope {
    let tags = serde_json::from_value::<Option<_>>(options["tags"].clone()).unwrap().unwrap_or_default();
    let tag_filter = TagFilter::new(tags, serde_json::from_value(options["tag_match"].clone()).unwrap()).unwrap();
    Scope {
        tag_filter,
        switches: Switches { coerce: options["coerce"].as_bool(), ..Switches::default() },
        ..Scope::default()
    }
}

/// Turns each record into a text in which 5 equals 5.0, a null equals an absent key, and keys have no order.
fn canonical_records(records: &Value) -> Value {
    let canonical = |record: &Value| {
        let members = record.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
        let number = |value: &Value| value.as_f64().map_or_else(|| value.clone(), Value::from);
        let mut record: Value = members.map(|(key, value)| (key, number(value))).collect();
        record.sort_all_objects();
        record.to_string()
    };
    records.as_array().unwrap().iter().map(canonical).collect()
}

/// Returns `got` with only the keys that `expected` has.
fn restrict_to_expected(got: &Value, expected: &Value) -> Value {
    match (got, expected) {
        (Value::Object(_), Value::Object(keys)) => {
            keys.iter().map(|(key, value)| (key.clone(), restrict_to_expected(&got[key], value))).collect()
        }
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().map(|(index, item)| restrict_to_expected(item, &expected[index])).collect()
        }
        _ => got.clone(),
    }
}
