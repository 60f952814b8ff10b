//! What lint finds in a contract.

use crate::support::assert_contains;
use crate::support::engine::{lint, plan};

#[test]
fn every_problem_comes_at_once_with_its_line_and_a_suggestion() {
    let linted = lint(
        "\
contract:
  name: trades
  schema: {price: Flaot64, side: String}
  stpes: []
  thresholds: {warn: 1}
  steps:
    - col_vals_gtt: {columns: price, value: 0}
    - col_vals_gt: {columns: price, value: 0, na_pas: true}
    - col_vals_regex: {columns: side, pattern: '('}
    - col_vals_within_spec: {columns: side, spec: emial}
",
    );
    assert!(linted.value.is_none());
    let found: Vec<_> = linted.errors.iter().map(|error| (error.line, error.suggestion.as_deref().unwrap())).collect();
    assert_eq!(
        found,
        [
            (3, "did you mean `Float64`?"),
            (4, "did you mean `steps`?"),
            (5, "did you mean `warning`?"),
            (7, "did you mean `col_vals_gt`?"),
            (8, "did you mean `na_pass`?"),
            (9, "use the syntax of Rust's regex crate, in single quotes"),
            (10, "did you mean `email`?"),
        ]
    );
    assert_eq!((&*linted.errors[4].path, linted.errors[4].column), ("contract.steps[1].col_vals_gt.na_pas", 47));
}

#[test]
fn rules_are_never_dropped_in_silence() {
    for (contract, message) in [
        ("name: a\nsteps: []\nsteps: []", "given twice"),
        ("contract: {name: a}\nsteps: [rows_distinct: {}]", "is at the same level as `contract`"),
        ("name: a\nchecks: [missing_count(a) = 0]", "another contract format"),
        ("name: a\n---\nname: b", "a second document"),
        ("name: a\n\0steps: []", "not UTF-8"),
        ("name: a\nsteps: [col_vals_in_set: {columns: a, set: abc}]", "must be a list"),
        ("name: a\nsteps: [col_vals_expr: {expr: \"a IN (SELECT b FROM read_csv('f'))\"}]", "subquery"),
        (
            "name: a\nsteps: [rows_distinct: {when: \"read_parquet('f') IS NULL\"}]",
            "not a supported row-level function",
        ),
    ] {
        let errors = lint(contract).errors;
        assert_contains(&errors.first().unwrap_or_else(|| panic!("{contract} was accepted")).message, message);
    }
}

#[test]
fn a_column_outside_the_schema_is_a_warning_with_the_likely_name() {
    let linted = lint("name: a\nschema: {price: Float64}\nsteps: [col_vals_not_null: {columns: prise}]");
    assert_eq!(linted.warnings[0].suggestion.as_deref(), Some("did you mean `price`?"));
    assert!(linted.value.is_some());
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels = (1..12).map(|level| format!("x-{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    let errors = lint(&format!("name: a\nx-0: &a0 [a]\n{}", levels.collect::<String>())).errors;
    assert_contains(&errors[0].message, "SLUICE_MAX_CONTRACT_BYTES");
}

#[test]
fn unknown_keys_are_kept_as_extensions() {
    let contract = lint("name: a\nschema: {a: Int64}\nx-catalog: {id: 7}").value.unwrap();
    assert_eq!(contract.extensions["x-catalog"], serde_json::json!({"id": 7}));
}

fn ids(contract: &str) -> Vec<String> {
    plan(contract).checks().map(|check| check.id.clone()).collect()
}

#[test]
fn yaml_and_json_with_or_without_the_wrapper_are_one_contract() {
    let expected = ids("name: a\nsteps:\n  - col_vals_gt: {columns: b, value: 0}");
    assert_eq!(ids("contract:\n  name: a\n  steps:\n    - col_vals_gt: {value: 0, columns: [b]}"), expected);
    assert_eq!(
        ids(r#"{"contract": {"name": "a", "steps": [{"col_vals_gt": {"columns": "b", "value": 0}}]}}"#),
        expected
    );
}

#[test]
fn an_id_survives_other_steps_and_its_own_thresholds() {
    let before = ids("steps: [col_vals_gt: {columns: b, value: 0}]");
    let after = ids("steps: [rows_distinct: {id: unique}, col_vals_gt: {columns: [a, b], value: 0, thresholds: 3}]");
    assert_eq!(before, ["col_vals_gt:b:23d7b286"]);
    assert_eq!(after, ["unique", "col_vals_gt:a:23d7b286", "col_vals_gt:b:23d7b286"]);
}

#[test]
fn common_beginner_mistakes_get_a_hint() {
    let mistakes = [
        ("name: a\nschema: {mail: String}\ncolumns: {mial: {sensitive: true}}", false, "nothing would be masked"),
        ("name: a\nschema: {n: Int64}\nthresholds: {error: 5%}", false, "5% is 0.05"),
        ("name: a\nschema: {n: Int64}\nprimary_key: n", true, "`rows_distinct` step"),
        ("name: a\nschema: {n: Int64}\nmin_rows: 1", true, "`row_count` step"),
        ("name: aschema:  n: Int64  m: Int64", false, "--data-binary"),
        ("source: a\ntarget: b", false, "this is a pipeline"),
    ];
    for (contract, is_usable, help) in mistakes {
        let linted = crate::support::engine::lint(contract);
        assert_eq!(linted.value.is_some(), is_usable, "{contract}");
        crate::support::assert_contains(&format!("{:?}", [linted.errors, linted.warnings]), help);
    }
}
