//! The reference cases under `tests/cases`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sluice::input::Label;
use sluice::report::CheckResult;

use crate::support::judging::{invalid_rows, judge_with, lint, plan, rows, settings};
use crate::support::project_file;

#[test]
fn pointblank_cases() {
    run("tests/cases/pointblank.jsonl", 348);
}

#[test]
fn field_cases() {
    run("tests/cases/field.jsonl", 10);
}

fn run(file: &str, count: usize) {
    let cases: Vec<Value> = project_file(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), count);
    for case in cases {
        assert_eq!(as_expected(&outcome(&case), &case["expect"]), case["expect"], "{}", case["id"]);
    }
}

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
    let judgement = judge_with(&plan(contract), &batch, label, &settings());
    let check = |check: &CheckResult| {
        let mut fields = json!(check);
        fields["failing_rows"] = rows(&check.samples).into_iter().take(5).collect();
        fields
    };
    json!({
        "rows": judgement.rows.total,
        "invalid_rows": invalid_rows(&judgement),
        "checks": judgement.findings.checks.iter().map(check).collect::<Vec<_>>(),
    })
}

/// `got` with only the keys that the case states.
fn as_expected(got: &Value, expected: &Value) -> Value {
    match (got, expected) {
        (Value::Object(_), Value::Object(keys)) => {
            keys.iter().map(|(key, value)| (key.clone(), as_expected(&got[key], value))).collect()
        }
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().map(|(index, item)| as_expected(item, &expected[index])).collect()
        }
        _ => got.clone(),
    }
}
