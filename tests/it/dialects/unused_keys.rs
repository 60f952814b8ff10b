//! No key of a contract is ignored: each is enforced, is documentation, or is reported as unenforced or not evaluated.

use serde_json::{Value, json};
use sluice_contract::report::Verdict::{self, Degraded, Failed, Passed};

use super::validate;
use crate::support::engine::lint;

const BATCH: &str = "id,code,at\n1,abcd,2020-01-01T00:00:00Z\n2,abcd,2020-01-01T00:00:00Z\n";

fn odcs() -> Value {
    json!({
        "apiVersion": "v3.1.0", "kind": "DataContract", "id": "t", "version": "1.0.0", "status": "active",
        "schema": [{
            "name": "t",
            "quality": [{"metric": "rowCount", "mustBe": 2}],
            "properties": [
                {"name": "id", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}},
                {"name": "code", "logicalType": "string", "quality": [
                    {"metric": "invalidValues", "arguments": {"validValues": ["abcd"]}, "mustBe": 0},
                ]},
                {"name": "at", "logicalType": "timestamp"},
            ],
        }],
        "slaProperties": [{"property": "latency", "value": 20, "unit": "y", "element": "t.at"}],
    })
}

fn dbt() -> Value {
    json!({"version": 2, "models": [{
        "name": "t",
        "config": {"contract": {"enforced": true}},
        "constraints": [{"type": "check", "expression": "id > 0"}],
        "columns": [
            {"name": "id", "data_type": "int", "data_tests": [{"unique": {"config": {"severity": "error"}}}]},
            {"name": "code", "data_type": "varchar", "constraints": [{"type": "not_null"}]},
            {"name": "at", "data_type": "timestamp"},
        ],
    }]})
}

fn frictionless() -> Value {
    json!({"name": "t", "dialect": {"header": true}, "stats": {"rows": 2}, "schema": {"fields": [
        {"name": "id", "type": "integer", "constraints": {"unique": true}},
        {"name": "code", "type": "string"},
        {"name": "at", "type": "datetime"},
    ]}})
}

fn invaract() -> Value {
    json!({"id": "t", "version": "1.0", "outputs": [{"name": "t", "location": "t", "csv": {"header": true}, "schema": {"fields": [
        {"name": "id", "type": "long", "constraints": [{"type": "range", "gte": 0}]},
        {"name": "code", "type": "string"},
    ]}}]})
}

fn pycharter() -> Value {
    json!({
        "metadata": {"name": "t", "version": "1.0.0"},
        "json_schema": {"type": "object", "properties": {"id": {"type": "integer"}, "at": {"type": "string", "format": "date-time"}}},
        "validation_rules": {"rules": [{"target": "id", "assertion": "greater_than_or_equal_to", "parameters": {"threshold": 0}}]},
        "sla_properties": [{"property": "latency", "value": 20, "unit": "y", "element": "at"}],
    })
}

fn json_schema() -> Value {
    json!({"title": "t", "type": "object", "properties": {"id": {"type": "integer"}, "code": {"anyOf": [{"type": "string"}]}}})
}

fn native() -> Value {
    json!({
        "name": "t", "read": {"columns": {"id": {"decimal": "."}}}, "gate": {"on_error": "fail"}, "thresholds": {"error": 1},
        "columns": {"id": {"description": "The key."}}, "steps": [{"col_vals_gt": {"columns": "id", "value": 0}}],
    })
}

/// Returns the JSON pointer of every mapping in `value`.
fn mappings(value: &Value, pointer: String) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| mappings(child, format!("{pointer}/{step}")));
    below.chain(value.is_object().then(|| pointer.clone())).collect()
}

/// Adds `members` to the mapping at `pointer`, and returns the verdict, or `None` if lint refuses the contract.
fn verdict_with(mut contract: Value, pointer: &str, members: Value) -> Option<Verdict> {
    let mapping = contract.pointer_mut(pointer).and_then(Value::as_object_mut).unwrap();
    mapping.extend(members.as_object().unwrap().clone());
    lint(&contract.to_string()).value.map(|_| validate(&contract.to_string(), BATCH).verdict)
}

#[test]
fn an_unknown_key_is_never_ignored_at_any_level() {
    let mut silent = Vec::new();
    for contract in [odcs(), dbt(), frictionless(), invaract(), pycharter(), json_schema(), native()] {
        assert_eq!(verdict_with(contract.clone(), "", json!({})), Some(Passed), "{contract}");
        for pointer in mappings(&contract, String::new()) {
            if verdict_with(contract.clone(), &pointer, json!({"max_rows": 1})) == Some(Passed) {
                silent.push(format!("{pointer} of {contract}"));
            }
        }
    }
    assert_eq!(silent, [""; 0]);
}

#[test]
fn enforceable_keys_are_enforced_and_descriptive_keys_change_no_verdict() {
    let level = |property: &str| json!({"slaProperties": [{"property": property, "value": 1, "unit": "d"}]});
    let (code, rule) = ("/schema/0/properties/1", "/schema/0/properties/1/quality/0");
    let cases = [
        (odcs(), "/slaProperties/0", json!({"value": 1}), Failed),
        (odcs(), "/slaProperties/0", json!({"element": "other.at"}), Degraded),
        (odcs(), "", level("frequency"), Degraded),
        (odcs(), "", level("timeOfAvailability"), Degraded),
        (odcs(), "", level("retention"), Passed),
        (odcs(), rule, json!({"unit": "pct"}), Failed),
        (odcs(), rule, json!({"arguments": {"validValues": ["abcd"], "patern": "x"}}), Failed),
        (odcs(), code, json!({"physicalType": "varchar(3)"}), Failed),
        (odcs(), code, json!({"physicalType": "varchar(4)", "businessName": "Code"}), Passed),
        (dbt(), "/models/0/columns/1", json!({"data_type": "varchar(3)"}), Failed),
        (dbt(), "/models/0/columns/1", json!({"data_test": ["unique"]}), Failed),
        (dbt(), "/models/0/config/contract", json!({"enforced": false}), Degraded),
        (dbt(), "/models/0/config", json!({"materialized": "table", "tags": ["daily"]}), Passed),
        (dbt(), "/models/0/columns/1", json!({"data_type": "uuid"}), Failed),
        (dbt(), "/models/0/columns/1", json!({"data_type": "varchr"}), Degraded),
        (
            dbt(),
            "/models/0/columns/0",
            json!({"constraints": [{"type": "unique", "expression": "deferrable"}]}),
            Degraded,
        ),
        (dbt(), "/models/0/columns/0", json!({"data_tests": [{"unique": {"column_name": "code"}}]}), Failed),
        (dbt(), "/models/0/columns/1", json!({"data_tests": [{"unique": {"enabled": "{{ var('on') }}"}}]}), Failed),
        (dbt(), "/models/0", json!({"freshness": {"error_after": {"count": 1}}, "loaded_at_field": "at"}), Degraded),
        (odcs(), code, json!({"physicalType": "uuid"}), Failed),
        (frictionless(), "", json!({"path": ["a.csv", "b.csv"]}), Degraded),
        (frictionless(), "", json!({"rows": [2]}), Failed),
        (frictionless(), "/dialect", json!({"commentChar": "#"}), Degraded),
        (frictionless(), "/dialect", json!({"nullSequence": "1", "header": false}), Failed),
        (frictionless(), "", json!({"encoding": "utf-16be"}), Verdict::Unreadable),
        (frictionless(), "", json!({"bytes": BATCH.len() + 1}), Failed),
        (frictionless(), "", json!({"rows": 3}), Failed),
        (frictionless(), "", json!({"hash": "0".repeat(32)}), Failed),
        (
            frictionless(),
            "",
            json!({"bytes": BATCH.len(), "hash": sluice_contract::model::digest_of(BATCH.as_bytes())}),
            Passed,
        ),
        (frictionless(), "/schema/fields/1", json!({"required": true, "missingValues": ["abcd"]}), Failed),
        (invaract(), "/outputs/0/schema/fields/1", json!({"unique": true}), Failed),
        (
            invaract(),
            "/outputs/0/schema/fields/1",
            json!({"quality": [{"metric": "duplicateValues", "mustBe": 0}]}),
            Failed,
        ),
        (invaract(), "/outputs/0/schema/fields/0", json!({"unique": true, "description": "The key."}), Passed),
        (pycharter(), "/sla_properties/0", json!({"value": 1}), Failed),
        (pycharter(), "/sla_properties/0", json!({"property": "frequency"}), Degraded),
        (pycharter(), "/sla_properties/0", json!({"property": "retention"}), Passed),
        (json_schema(), "/properties/id", json!({"maximun": 1}), Failed),
    ];
    for (contract, pointer, members, expected) in cases {
        assert_eq!(verdict_with(contract.clone(), pointer, members.clone()), Some(expected), "{members} in {contract}");
    }
    assert_ne!(verdict_with(odcs(), rule, json!({"mustBeLesThan": 0})), Some(Passed));
}

#[test]
fn a_rule_within_an_odcs_map_is_enforced_or_reported() {
    for (key, value, expected) in [
        ("{logicalType: string}", "{logicalType: integer, logicalTypeOptions: {maximum: 300}}", Passed),
        ("{logicalType: string}", "{logicalType: integer, logicalTypeOptions: {format: i8}}", Failed),
        ("{logicalType: integer, logicalTypeOptions: {minimum: 5}}", "{logicalType: integer}", Failed),
        ("{logicalType: string}", "{logicalType: time}", Degraded),
    ] {
        let contract = format!(
            "apiVersion: v3.2.0\nkind: DataContract\nid: t\nversion: 1.0.0\nstatus: active
schema: [{{name: t, properties: [{{name: m, logicalType: map, map: {{key: {key}, value: {value}}}}}]}}]"
        );
        assert_eq!(validate(&contract, r#"{"m": {"1": 300}}"#).verdict, expected, "{contract}");
    }
}
