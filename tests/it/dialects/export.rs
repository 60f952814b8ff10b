//! What exports say and what they list as left out.

use sluice_contract::dialect::export::{Export, Target, export};
use sluice_contract::report::Verdict;

use super::{failures, validate, validate_dataset};
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::{invalid_rows, parse_contract};

fn convert(contract: &str, target: Target) -> Export {
    export(&parse_contract(contract), target, None).unwrap()
}

fn left_out(export: &Export) -> Vec<&str> {
    export.left_out.iter().map(|omission| omission.rule.as_str()).collect()
}

#[test]
fn rules_and_settings_that_are_lost_are_listed_in_the_text_too() {
    let contract = "name: t\nread: {delimiter: ';'}\nthresholds: {error: 0.1}\ncolumns: {a: {sensitive: true}}
steps: [{col_vals_increasing: {columns: \"a\\nb: 1\"}}, {col_vals_not_null: {columns: a, severity: warning}}]";
    let export = convert(contract, Target::Frictionless);
    let expected = [
        "a\nb: 1 increases",
        "a is not null",
        "the thresholds W: None / E: 0.1 / C: None",
        "the `read` options",
        "that a is sensitive",
    ];
    assert_eq!(left_out(&export), expected);
    assert_contains(&export.text, "Left out: a is not null (t): the format has no rules that only warn");
    let dbt = convert(contract, Target::Dbt).text;
    assert!(dbt.starts_with("# Left out: a b: 1 increases (t)") && parse_contract(&dbt).datasets.len() == 1, "{dbt}");
}

#[test]
fn a_contract_in_the_wanted_format_keeps_its_text() {
    let native =
        "# Mine\nname: t\ndefine: {big: {expr: '{column} > 12345678901234567890.123'}}\nsteps: [{big: {columns: a}}]\n";
    assert_eq!(convert(native, Target::Yaml).text, native);
    let json: serde_json::Value = serde_json::from_str(&convert(native, Target::Json).text).unwrap();
    assert_eq!(json["steps"], serde_json::json!([{"big": {"columns": "a"}}]));
}

#[test]
fn every_digit_and_every_check_id_is_kept() {
    let contract = "name: t\nschema: {d: 'Decimal(38,20)'}\nsteps: [{col_vals_gt: {columns: d, value: 1.00000000000000000001, na_pass: no}}]";
    let json = convert(contract, Target::Json).text;
    assert_eq!(invalid_rows(&validate(&json, "d\n1.00000000000000000001\n1.00000000000000000002\n")), [1]);
    assert_eq!(parse_contract(&json).datasets[0].checks[1].id, parse_contract(contract).datasets[0].checks[1].id);
}

/// Exports the other dialects' reference cases to the native format, and compares the results.
#[test]
fn the_native_format_can_express_the_other_dialects() {
    for file in ["pycharter", "field"] {
        let mut compared = 0;
        for line in crate::support::project_file(&format!("tests/cases/{file}.jsonl")).lines() {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            let (Some(contract), Some(batch)) = (case["contract"].as_str(), case["data"].as_str()) else { continue };
            let Some(read) = crate::support::engine::lint(contract).value else { continue };
            let export = export(&read, Target::Yaml, None).unwrap();
            let (before, after) = (validate(contract, batch), validate(&export.text, batch));
            assert_eq!(invalid_rows(&after), invalid_rows(&before), "{}", export.text);
            assert!(after.verdict == before.verdict || !export.left_out.is_empty(), "{}", export.text);
            compared += 1;
        }
        assert!(compared > 0, "{file}");
    }
}

#[test]
fn several_datasets_stay_together_where_the_format_allows() {
    let contract = "name: shop\ndatasets:\n  people: {steps: [{col_vals_not_null: {columns: id}}]}\n  orders: {schema: {id: Int64, n: Int64}}";
    for target in [Target::Json, Target::Odcs, Target::Frictionless, Target::Dbt] {
        let text = convert(contract, target).text;
        let verdict = |dataset| validate_dataset(&text, Some(dataset), "id,n\n,1\n").verdict;
        assert_eq!((verdict("people"), verdict("orders")), (Verdict::Failed, Verdict::Passed), "{text}");
    }
    assert!(export(&parse_contract(contract), Target::Jsonschema, None).is_err());
    assert_eq!(
        failures(&validate(
            &export(&parse_contract(contract), Target::Jsonschema, Some("people")).unwrap().text,
            "id,n\n,1\n"
        )),
        "required id 1"
    );
}

#[test]
fn convert_prints_the_contract_and_lists_omissions_on_standard_error() {
    let workdir = Workdir::with_files(&[(
        "c.yaml",
        "name: t\nsteps: [{col_vals_not_null: {columns: a}}, {col_sum_eq: {columns: a, value: 1}}]",
    )]);
    let output = workdir.run("convert c.yaml --to pointblank");
    assert_eq!(
        (output.status, output.stderr.as_str()),
        (0, "left out: the sum of a equals 1 (t): the format has no such rule\n")
    );
    assert_contains(&output.stdout, "contract:\n  name: t\n  steps:\n    - col_vals_not_null:\n        columns: a\n");
    let strict = workdir.run("convert c.yaml --to dbt --strict --json");
    assert_eq!((strict.status, strict.json()["left_out"].as_array().unwrap().len()), (1, 1));
    assert_contains(&workdir.run("convert c.yaml --to avro").stderr, "`odcs`");
}

#[test]
fn the_native_export_keeps_the_rules_that_need_state() {
    let workdir = crate::support::command::Workdir::with_files(&[(
        "c.yaml",
        &crate::support::project_file("examples/vendor-prices/contract.yaml"),
    )]);
    workdir.write("again.json", workdir.run("convert c.yaml --to json").stdout);
    assert_eq!(workdir.run("diff c.yaml again.json --json").json()["changes"], serde_json::json!([]));
    crate::support::assert_contains(&workdir.run("convert c.yaml --to odcs").stderr, "the `sla`");
}
