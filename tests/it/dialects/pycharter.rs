//! What PyCharter's reference cases do not cover.

use sluice_contract::model::gate::Switches;
use sluice_contract::report::{MASK, Verdict};

use super::{error_paths, failures, validate};
use crate::support::engine::{invalid_rows, parse_contract, plan_with, settings, split_rows};

fn contract(properties: &str, sections: &str) -> String {
    format!(
        "metadata: {{name: parcels, version: 1.0.0}}\njson_schema: {{type: object, required: [id], properties: {{{properties}}}}}\n{sections}"
    )
}

/// Builds NDJSON with one record for each of the space-separated values.
fn records(values: &str) -> String {
    values.split(' ').map(|value| format!("{{\"id\": {value}}}\n")).collect()
}

#[test]
fn types_are_lax_unless_the_contract_says_otherwise() {
    let batch = records(r#"4 4.0 "4" "4.0" "4." true 4.5"#);
    let invalid = |property, sections| invalid_rows(&validate(&contract(property, sections), &batch));
    assert_eq!(invalid("id: {type: integer}", ""), [5, 7]);
    assert_eq!(invalid("id: {type: integer}", "strict_types: true"), [2, 3, 4, 5, 6, 7]);
    assert_eq!(invalid("id: {type: integer, enum: [4]}", ""), [3, 4, 5, 6, 7]);
}

#[test]
fn a_native_contract_has_the_coercions_too_and_a_run_can_turn_them_off() {
    let contract = "name: t\nschema: {id: Int64, day: Date}\ncolumns: {id: {coerce: coerce_to_integer}, day: {coerce: coerce_to_date}}";
    let batch = br#"{"id": " -3.9", "day": "20260105"}"#;
    let run = |coerce| {
        split_rows(&plan_with(contract, Switches { coerce: Some(coerce), ..Switches::default() }), batch, &settings())
    };
    assert_eq!(run(true).1[0], [serde_json::json!({"id": -3, "day": "2026-01-05"})]);
    assert_eq!(run(false).0.rows.invalid, 1);
}

#[test]
fn pii_is_masked_and_governance_is_kept() {
    let text = contract(
        "id: {type: string, maxLength: 2}",
        "field_bindings: {id: {primary: {concept: {concept: Email}, concept_scheme: 'post:1.0.0'}, pii: true}}
sla_properties: [{property: latency, value: 2, unit: h}]",
    )
    .replace("version: 1.0.0", "version: 1.0.0, governance_rules: {sensitivity: high}");
    let report = serde_json::json!(validate(&text, &records(r#""secret""#))).to_string();
    assert!(report.contains(MASK) && !report.contains("secret"));
    let read = parse_contract(&text);
    assert_eq!(read.datasets[0].columns["id"].concept.as_deref(), Some("Email"));
    assert_eq!(read.sla[0]["property"], "latency");
    assert!(serde_json::json!(read.governance).to_string().contains(r#""sensitivity":"high""#));
}

#[test]
fn quality_rules_see_only_the_valid_records() {
    let rules = "data_quality: {rules: [{name: once, rule: unique_check, column: id}, {name: rows, rule: row_count, mustBe: 2}]}";
    assert_eq!(
        failures(&validate(&contract("id: {type: integer, maximum: 5}", rules), &records("1 2 9 9"))),
        "maximum id 3,4"
    );
}

#[test]
fn scores_are_checked_against_the_targets() {
    let batch = records(r#"1 2 "x""#) + "{\"other\": 1}\n";
    let targets = "data_quality: {targets: {min_overall_score: 62.5, min_accuracy: 0.6, min_completeness: 0.75, max_violation_rate: 0.5}}";
    let validation_result = validate(&contract("id: {type: integer}", targets), &batch);
    assert_eq!(failures(&validation_result), "read id 3; required id 4; min_accuracy");
    assert!(validation_result.findings.checks.iter().any(|check| check.observed.as_deref() == Some("62.5")));
}

#[test]
fn an_expression_beyond_the_subset_fails_closed() {
    let with = |expression: &str| {
        let rules =
            format!("data_quality: {{rules: [{{name: e, type: expression, expression: '{expression}', column: id}}]}}");
        contract("id: {type: integer}", &rules)
    };
    assert_eq!(failures(&validate(&with("$id * 2 in [2, 4]"), &records("1 2"))), "");
    let validation_result = validate(&with("$count($map([$id], function($v) { $v })) = 1"), &records("1"));
    assert!(failures(&validation_result).ends_with("not evaluated") && validation_result.verdict == Verdict::Failed);
}

#[test]
fn unknown_sections_rules_and_coercions_are_all_refused() {
    let sections = "ontology: {}\ncoercion_rules: {id: to_integer}\nvalidation_rules: {id: {is_even: null}}";
    assert_eq!(
        error_paths(&contract("id: {type: integer}", sections)),
        ["ontology", "coercion_rules.id", "validation_rules.id.is_even"]
    );
}
