//! The Open Data Contract Standard.

use sluice_contract::model::{Dialect, Plan, Scope};
use sluice_contract::report::Verdict;

use super::{error_paths, failures, validate, validate_dataset};
use crate::support::engine::{lint, parse_contract};

const HEAD: &str = "apiVersion: v3.1.0\nkind: DataContract\nid: depot\nversion: 1.0.0\nstatus: active\n";

fn with_properties(properties: &str) -> String {
    format!("{HEAD}schema: [{{name: parcels, properties: [{properties}]}}]\n")
}

/// Returns whether a fixed batch passes one quality rule on the property `n`.
#[track_caller]
fn passes(rule: &str) -> bool {
    let contract = with_properties(&format!(
        "{{name: n, logicalType: integer, quality: [{{{rule}}}]}}, {{name: tag, logicalType: string}}"
    ));
    let validation_result = validate(&contract, "n,tag\n1,a\n1,a\n1,b\n7,b\n,c\n");
    assert!(!failures(&validation_result).contains("not evaluated"), "{rule}: {:?}", validation_result.reasons);
    validation_result.verdict == Verdict::Passed
}

#[test]
fn options_check_values_and_pass_nulls() {
    let contract = with_properties(
        "{name: code, logicalType: string, required: true, logicalTypeOptions: {minLength: 2, pattern: '^\\w+$'}},
         {name: kg, logicalType: number, logicalTypeOptions: {exclusiveMinimum: 0, multipleOf: 0.05}},
         {name: floor, logicalType: integer, logicalTypeOptions: {format: i8}},
         {name: day, logicalType: date, logicalTypeOptions: {format: dd.MM.yyyy, maximum: '2026-01-31'}},
         {name: mail, logicalType: string, unique: true, logicalTypeOptions: {format: email}}",
    );
    let batch =
        "code,kg,floor,day,mail,extra\nab,4.35,1,01.01.2026,,x\né,0,128,01.02.2026,no,x\n,0.01,,2026-01-01,,x\n";
    assert_eq!(
        failures(&validate(&contract, batch)),
        "read day 3; required code 3; minLength code 2; pattern code 2; exclusiveMinimum kg 2; multipleOf kg 3; \
         format floor 2; maximum day 2; format mail 2"
    );
}

#[test]
fn version_3_0_makes_a_bound_strict_with_a_flag() {
    let contract =
        with_properties("{name: n, logicalType: integer, logicalTypeOptions: {minimum: 1, exclusiveMinimum: true}}");
    assert_eq!(failures(&validate(&contract.replace("v3.1.0", "v3.0.2"), "n\n1\n2\n")), "minimum n 1");
    assert_eq!(error_paths(&contract).len(), 1);
}

#[test]
fn a_composite_key_is_unique_as_a_whole() {
    let contract = with_properties("{name: a, primaryKey: true}, {name: b, primaryKey: true}");
    assert_eq!(failures(&validate(&contract, "a,b\n1,1\n1,2\n1,2\n2,\n")), "primaryKey b 4; primaryKey a, b 2,3");
}

#[test]
fn nested_properties_are_checked_where_their_parent_is_present() {
    let contract = with_properties(
        "{name: to, logicalType: object, properties: [{name: zip, logicalType: string, required: true, logicalTypeOptions: {maxLength: 3}}]},
         {name: items, logicalType: array, logicalTypeOptions: {maxItems: 2},
          items: {logicalType: object, properties: [{name: qty, logicalType: integer, logicalTypeOptions: {minimum: 1}}]}}",
    );
    let batch = r#"{"to": {"zip": "123"}, "items": [{"qty": 1}]}
        {"to": null, "items": []}
        {"to": {}, "items": [{"qty": 2}, {"qty": 0}]}
        {"to": {"zip": "1234"}, "items": [{"qty": 1}, {"qty": 1}, {"qty": 1}]}"#;
    assert_eq!(
        failures(&validate(&contract, batch)),
        "required to.zip 3; maxLength to.zip 4; maxItems items 4; minimum items[].qty 3"
    );
}

#[test]
fn every_operator_applies_to_a_metric() {
    for (operator, expected) in [
        ("mustBe: 1", true),
        ("mustBe: 0", false),
        ("mustNotBe: 1", false),
        ("mustBeGreaterThan: 1", false),
        ("mustBeGreaterOrEqualTo: 1", true),
        ("mustBeLessThan: 1", false),
        ("mustBeLessOrEqualTo: 1", true),
        ("mustBeBetween: [1, 2]", true),
        ("mustNotBeBetween: [0, 2]", false),
        ("mustBe: 20, unit: percent", true),
    ] {
        assert_eq!(passes(&format!("metric: nullValues, {operator}")), expected, "{operator}");
    }
}

#[test]
fn library_metrics_count_as_the_standard_says() {
    for rule in [
        "metric: rowCount, mustBe: 5",
        "metric: missingValues, arguments: {missingValues: [null, 7]}, mustBe: 2",
        "metric: invalidValues, arguments: {validValues: [7]}, mustBe: 3",
        "metric: duplicateValues, mustBe: 1",
    ] {
        assert!(passes(rule), "{rule}");
    }
}

#[test]
fn sql_rules_see_the_batch_and_nothing_else() {
    for (query, figure) in [
        ("SELECT COUNT(*) FROM {object} WHERE {property} > 1", "1"),
        ("SELECT SUM(n) FROM parcels", "10"),
        ("SELECT COUNT(DISTINCT tag) FROM ${table}", "3"),
        ("SELECT MAX(c) FROM (SELECT COUNT(*) AS c FROM {object} GROUP BY tag) AS counts", "2"),
        ("SELECT COUNT(*) > 4 FROM {object}", "true"),
    ] {
        assert!(passes(&format!("type: sql, query: '{query}', mustBe: {figure}")), "{query}");
        assert!(!passes(&format!("type: sql, query: '{query}', mustNotBe: {figure}")), "{query}");
    }
    for query in ["SELECT COUNT(*) FROM read_csv(''/etc/passwd'')", "SELECT COUNT(*) FROM other", "DROP TABLE parcels"]
    {
        let contract = with_properties(&format!("{{name: n, quality: [{{type: sql, query: '{query}', mustBe: 0}}]}}"));
        let validation_result = validate(&contract, "n\n1\n");
        assert_eq!(
            (failures(&validation_result).as_str(), validation_result.verdict),
            ("sql n not evaluated", Verdict::Failed),
            "{query}"
        );
    }
}

#[test]
fn a_warning_and_a_rule_for_another_engine_only_degrade() {
    for rule in ["metric: nullValues, mustBe: 0, severity: warning", "type: custom, engine: soda, implementation: x"] {
        let validation_result =
            validate(&with_properties(&format!("{{name: n, quality: [{{{rule}}}]}}, {{name: m}}")), "n,m\n,1\n");
        assert_eq!((validation_result.verdict, validation_result.rows.invalid), (Verdict::Degraded, 0), "{rule}");
        assert_eq!(validation_result.findings.unenforced.len(), usize::from(rule.contains("custom")));
    }
}

#[test]
fn each_object_is_a_dataset_with_its_own_service_levels() {
    let contract = format!(
        "{HEAD}team: {{name: Depot, members: [{{username: ops@example.org, role: Owner}}]}}
schema:
  - {{name: scans, physicalName: scans_v1, properties: [{{name: at, logicalType: timestamp}}]}}
  - {{name: vans, properties: [{{name: at, logicalType: timestamp}}]}}
slaProperties: [{{property: latency, value: 2, unit: h, element: scans.at}}]"
    );
    let stale = "at\n2026-03-31T09:00:00Z\n";
    assert_eq!(failures(&validate_dataset(&contract, Some("scans_v1"), stale)), "freshness at");
    assert_eq!(failures(&validate_dataset(&contract, Some("vans"), stale)), "");
    let read = parse_contract(&contract);
    assert_eq!(
        (read.dialect, read.name.as_str(), read.owner.as_deref()),
        (Dialect::Odcs, "depot", Some("ops@example.org"))
    );
    assert!(Plan::new(read, Vec::new(), Scope::default()).unwrap_err().to_string().contains(r#""scans", "vans""#));
}

#[test]
fn an_invalid_document_is_refused_with_all_its_problems() {
    let contract =
        with_properties("{name: n, logicalType: int, requierd: true, quality: [{metric: nulls, mustBe: 0}]}");
    let paths = error_paths(&(contract.replace("id: depot\n", "") + "owner: me\n"));
    assert_eq!(paths.len(), 5, "{paths:?}");
    let borrowed =
        lint(&format!("{HEAD}servers: [{{server: a, type: local, path: p, format: csv, delimiter: ';'}}]\n"));
    assert!(
        borrowed.errors.is_empty() && borrowed.warnings.iter().any(|warning| warning.path == "servers[0].delimiter")
    );
}
