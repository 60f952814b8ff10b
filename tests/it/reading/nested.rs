//! Paths into objects and lists.

use polars::prelude::*;
use sluice_contract::report::{Status, Verdict};
use sluice_engine::Settings;
use sluice_engine::input::Label;

use crate::support::engine::{invalid_rows, plan, row_numbers, settings, validate, validate_with};
use crate::support::formats::{arrow_stream, plain_parquet};

const ORDERS: &str = r#"{"to": {"city": "Bern", "p.o. box": 1}, "items": [{"n": 1}, {"n": 2}]}
{"to": {"city": null, "p.o. box": -1}, "items": []}
{"to": null, "items": [{"n": 3}, {"n": -4}]}
{"to": {"city": "Bonn", "p.o. box": 2}, "items": null}
"#;

fn orders() -> Vec<Series> {
    let fields = [
        Series::new("city".into(), [Some("Bern"), None, Some("hidden"), Some("Bonn")]),
        Series::new("p.o. box".into(), [1_i64, -1, -1, 2]),
    ];
    let to = StructChunked::from_series("to".into(), 4, fields.iter())
        .unwrap()
        .with_outer_validity(Some([true, true, false, true].into()));
    let items = |numbers: &[i64]| {
        Some(
            StructChunked::from_series("".into(), numbers.len(), [Series::new("n".into(), numbers)].iter())
                .unwrap()
                .into_series(),
        )
    };
    vec![to.into_series(), Series::new("items".into(), [items(&[1, 2]), items(&[]), items(&[3, -4]), None])]
}

#[test]
fn a_path_reads_the_same_in_every_format() {
    for batch in [ORDERS.into(), plain_parquet(&orders()), arrow_stream(&orders(), 3)] {
        for (step, expected) in [
            ("col_vals_not_null: {columns: to.city}", Some(vec![2, 3])),
            ("col_vals_gt: {columns: to.p.o. box, value: 0, na_pass: true}", Some(vec![2])),
            ("col_vals_expr: {expr: \"to.city LIKE 'Be%'\", na_pass: true}", Some(vec![4])),
            ("rows_distinct: {columns_subset: to.city}", Some(vec![2, 3])),
            ("col_vals_gt: {columns: items.n, value: 0, na_pass: true}", Some(vec![3])),
            ("col_vals_gt: {columns: 'items[].n', value: 0}", Some(vec![3, 4])),
            ("col_vals_eq: {columns: 'items[1].n', value: 2}", Some(vec![2, 3, 4])),
            ("col_vals_eq: {columns: items.0.n, value: 1, na_pass: true}", Some(vec![3])),
            ("col_sum_eq: {columns: items.n, value: 2}", Some(vec![])),
            ("rows_distinct: {columns_subset: items.n}", None),
            ("col_vals_not_null: {columns: to.street}", None),
        ] {
            let plan = plan(&format!("steps: [{step}]"));
            let validation_result =
                validate_with(&plan, &batch, Label::Generic, &Settings { block_bytes: 1, ..settings() });
            let check = &validation_result.findings.checks[0];
            assert_eq!(
                (check.status != Status::NotEvaluated).then(|| row_numbers(&check.samples)),
                expected,
                "{step}: {check:?}"
            );
            assert_eq!(validation_result.verdict == Verdict::Passed, expected == Some(vec![]), "{step}");
        }
    }
}

#[test]
fn a_schema_declares_structs_or_paths() {
    for schema in [
        "{to: \"Struct({'city': String, 'p.o. box': Int64})\", items: List}",
        "{to.city: String, to.p.o. box: Int64, 'items[].n': Int64}",
    ] {
        for batch in [ORDERS.into(), plain_parquet(&orders())] {
            assert_eq!(validate(&format!("schema: {schema}"), batch).reasons, [""; 0], "{schema}");
        }
    }
    let wrong = "{\"to\": {\"zip\": 1}}\n{\"to\": {\"zip\": \"1\"}}\n{\"to\": \"home\"}\n{\"to\": {}}\n";
    assert_eq!(invalid_rows(&validate("schema: {to.zip: Int64}", wrong)), [2, 3]);
}

#[test]
fn an_exact_name_comes_before_a_path() {
    let contract = "steps: [col_vals_gt: {columns: a.b, value: 0}]";
    assert_eq!(
        invalid_rows(&validate(contract, "{\"a.b\": 1, \"a\": {\"b\": -1}}\n{\"a.b\": -1, \"a\": {\"b\": 1}}")),
        [2]
    );
}

#[test]
fn a_key_may_first_appear_in_a_later_block() {
    let batch = format!("{}{{\"to\": {{\"zip\": -1}}, \"new\": -1}}\n", "{\"to\": {}}\n".repeat(50));
    let plan = plan("steps: [col_vals_gt: {columns: [to.zip, new], value: 0, na_pass: true}]");
    let validation_result =
        validate_with(&plan, batch.as_bytes(), Label::Generic, &Settings { block_bytes: 50, ..settings() });
    assert!(
        validation_result.findings.checks.iter().all(|check| row_numbers(&check.samples) == [51]),
        "{validation_result:#?}"
    );
}

#[test]
fn a_sensitive_path_masks_its_parents_and_its_children() {
    for (sensitive, checked) in [("to", "to.city"), ("to.city", "to"), ("'items[].n'", "items.0.n")] {
        let contract =
            format!("columns: {{{sensitive}: {{sensitive: true}}}}\nsteps: [col_vals_null: {{columns: {checked}}}]");
        assert_eq!(validate(&contract, ORDERS).findings.checks[0].samples[0].values[checked].as_deref(), Some("***"));
    }
}
