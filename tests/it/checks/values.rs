//! Row checks that Pointblank lacks, or gets wrong.

use sluice_contract::report::Status;

use crate::support::engine::{failing_rows, row_numbers, run_step, validate};

#[test]
fn a_column_is_compared_with_a_column() {
    let batch = "a,b\n1,0.5\n1,1.5\n2,\n";
    assert_eq!(failing_rows("{a: Int64, b: Float64}", "col_vals_gt: {columns: a, value: {column: b}}", batch), [2, 3]);
    let between = "col_vals_between: {columns: b, left: 0, right: {column: a}, na_pass: true}";
    assert_eq!(failing_rows("{a: Int64, b: Float64}", between, batch), [2]);
    let days = "a,b\n2026-03-31,2026-03-31T16:00:00\n2026-03-30,2026-03-31T00:00:00\n";
    assert_eq!(failing_rows("{a: Date, b: Datetime}", "col_vals_ge: {columns: a, value: {column: b}}", days), [2]);
}

#[test]
fn decimals_and_large_integers_compare_exactly() {
    let batch = "a\n100000000000000000.01\n100000000000000000.02\n";
    assert_eq!(
        failing_rows("{a: 'Decimal(20,2)'}", "col_vals_le: {columns: a, value: 100000000000000000.015}", batch),
        [2]
    );
    let batch = "a\n9007199254740992\n9007199254740993\n";
    assert_eq!(failing_rows("{a: Int64}", "col_vals_eq: {columns: a, value: 9007199254740993}", batch), [1]);
}

#[test]
fn times_compare_as_instants_in_any_zone() {
    let schema = "{a: \"Datetime('us', 'Europe/Paris')\"}";
    let batch = "a\n2026-07-01 11:59:00\n2026-07-01 12:01:00\n2026-07-01T06:01:00-04:00\n";
    assert_eq!(failing_rows(schema, "col_vals_le: {columns: a, value: 2026-07-01T10:00:00Z}", batch), [2, 3]);
    assert_eq!(failing_rows(schema, "col_vals_le: {columns: a, value: 2026-07-01 12:00:00}", batch), [2, 3]);
}

#[test]
fn length_counts_characters() {
    let length = "col_vals_str_len: {columns: a, min_val: 2, max_val: 3}";
    assert_eq!(failing_rows("{a: String}", length, "a\né\néèê\nabcd\n\"\"\n"), [1, 3, 4]);
}

#[test]
fn null_and_nan_follow_na_pass_everywhere() {
    assert_eq!(failing_rows("{a: String}", "col_vals_regex: {columns: a, pattern: x, inverse: true}", "a\ny\n\n"), [2]);
    for method in ["between: {left: 0, right: 2", "outside: {left: 5, right: 6"] {
        assert_eq!(failing_rows("{a: Float64}", &format!("col_vals_{method}, columns: a}}"), "a\n1\nNaN\n"), [2]);
        assert_eq!(
            failing_rows("{a: Float64}", &format!("col_vals_{method}, columns: a, na_pass: true}}"), "a\nNaN\n"),
            [0; 0]
        );
    }
}

#[test]
fn every_type_can_be_compared_and_listed() {
    assert_eq!(failing_rows("{a: Boolean}", "col_vals_eq: {columns: a, value: true}", "a\ntrue\nfalse\n"), [2]);
    let days = "a\n2026-01-01\n2026-01-02\n";
    assert_eq!(failing_rows("{a: Date}", "col_vals_in_set: {columns: a, set: [2026-01-01]}", days), [2]);
    assert_eq!(failing_rows("{a: String}", "col_vals_eq: {columns: a, value: '2026-01-01'}", days), [2]);
    assert_eq!(failing_rows("{a: Float32}", "col_vals_in_set: {columns: a, set: [0.1]}", "a\n0.1\n0.2\n"), [2]);
    assert_eq!(failing_rows("{a: Categorical}", "col_vals_regex: {columns: a, pattern: x}", "a\nx\ny\n"), [2]);
    assert_eq!(failing_rows("{a: String}", "col_vals_in_set: {columns: a, set: [NO, SE]}", "a\nNO\nDK\n"), [2]);
    let lists = "{\"a\": [1, 2]}\n{\"a\": [1]}\n{\"a\": [1,2]}\n";
    assert_eq!(failing_rows("{a: List(Int64)}", "rows_distinct: {}", lists), [1, 3]);
}

#[test]
fn order_checks_neither_wrap_around_nor_trust_nan() {
    assert_eq!(failing_rows("{a: UInt8}", "col_vals_increasing: {columns: a}", "a\n200\n3\n4\n"), [2]);
    assert_eq!(failing_rows("{a: Float64}", "col_vals_increasing: {columns: a}", "a\n2\nNaN\n1\n"), [2, 3]);
    let days = "a\n2026-01-05\n2026-01-04\n2026-01-02\n";
    assert_eq!(failing_rows("{a: Date}", "col_vals_increasing: {columns: a, decreasing_tol: 1}", days), [3]);
}

#[test]
fn when_selects_the_rows_that_count_as_units() {
    let check = run_step(
        "{kind: String, a: Int64}",
        "col_vals_gt: {columns: a, value: 0, when: \"kind = 'buy'\"}",
        "kind,a\nbuy,1\nsell,-1\nbuy,-1\n,-1\n",
    );
    assert_eq!((check.units, row_numbers(&check.samples)), (2, vec![3]));
}

#[test]
fn segments_number_rows_in_the_whole_table_and_never_vanish() {
    let contract =
        "schema: {g: String, a: Int64}\nsteps: [col_vals_gt: {columns: a, value: 0, segments: g, brief: '{segment}'}]";
    let checks = validate(contract, "g,a\ny,1\nx,0\ny,0\n").findings.checks;
    let found: Vec<_> =
        checks[1..].iter().map(|check| (check.brief.as_deref().unwrap(), row_numbers(&check.samples))).collect();
    assert_eq!(found, [("g / x", vec![2]), ("g / y", vec![3])]);
    assert_eq!(validate(contract, "g,a\n").findings.checks.len(), 2);
}

#[test]
fn a_lenient_schema_takes_other_orders_and_extra_or_optional_columns() {
    let strict = "schema: {a: Int64, b: Int64, c: Int64}\nsteps: [col_vals_not_null: {columns: c}]\n";
    let lenient =
        format!("{strict}schema_match: {{complete: false, in_order: false}}\ncolumns: {{c: {{optional: true}}}}");
    let statuses = |contract: &str| {
        validate(contract, "b,a,z\n1,2,3\n").findings.checks.iter().map(|check| check.status).collect::<Vec<_>>()
    };
    assert_eq!(statuses(strict), [Status::Failed, Status::NotEvaluated]);
    assert_eq!(statuses(&lenient), [Status::Passed, Status::Skipped]);
}

#[test]
fn a_schema_step_works_from_yaml() {
    let status =
        |schema: &str| run_step("{a: Int64}", &format!("col_schema_match: {{schema: {schema}}}"), "a\n1\n").status;
    assert_eq!((status("{a: Int64}"), status("{a: String}")), (Status::Passed, Status::Failed));
}

#[test]
fn samples_show_cells_as_sent_and_mask_sensitive_ones() {
    let contract = "\
schema: {card: String, a: Float64}
columns: {card: {sensitive: true}}
steps: [col_vals_expr: {expr: \"a > 0 OR card = ''\"}]";
    let validation_result = validate(contract, "card,a\n\"41\n11\",1\n4111,-2.50\n");
    let sample = serde_json::json!(validation_result.findings.checks[1].samples);
    assert_eq!(sample, serde_json::json!([{"row": 2, "line": 4, "values": {"a": "-2.50", "card": "***"}}]));
}
