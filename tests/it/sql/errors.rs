//! An evaluation error in SQL fails the row or the query, and is never treated as a null.

use serde_json::json;
use sluice_contract::report::{Status, Verdict};

use super::{rows_failing, run_query};
use crate::support::engine::{failing_rows, invalid_rows, row_numbers, run_step, validate};

const SCHEMA: &str = "{a: Int64, b: Int64, x: Float64, s: String}";
/// Only the second row causes errors, and only the third has nulls.
const BATCH: &str = "a,b,x,s\n4,2,1.5,7\n9223372036854775807,0,NaN,secret\n,,,\n";
const ERRORS: [(&str, &str); 8] = [
    ("a / b > 1", "a division by zero"),
    ("a % b = 0", "a division by zero"),
    ("a * a * a > 0", "a value out of range"),
    ("CAST(a AS INTEGER) > 0", "a value out of range"),
    ("power(a, 20) > 0", "a value out of range"),
    ("x > 0", "NaN"),
    ("CAST(s AS INTEGER) > 0", "a value that cannot be cast"),
    ("ln(b) > 0", "an argument that its function does not take"),
];

#[test]
fn a_row_with_an_error_fails_whatever_na_pass_says() {
    for (condition, cause) in ERRORS {
        for condition in
            [condition.to_owned(), format!("coalesce({condition}, true)"), format!("({condition}) IS NOT FALSE")]
        {
            let check =
                run_step(SCHEMA, &format!("col_vals_expr: {{expr: {}, na_pass: true}}", json!(condition)), BATCH);
            assert_eq!(
                (row_numbers(&check.samples), check.reason),
                (vec![2], Some(format!("the SQL produced {cause}"))),
                "{condition}"
            );
        }
    }
}

#[test]
fn when_picks_a_row_with_an_error() {
    for (condition, _) in ERRORS {
        let never = format!("col_vals_expr: {{expr: 'false', when: {}}}", json!(format!("NOT ({condition})")));
        assert_eq!(failing_rows(SCHEMA, &never, BATCH), [2], "{condition}");
    }
}

#[test]
fn a_guard_discards_the_error() {
    for condition in [
        "b = 0 OR a / b > 1",
        "a / b > 1 OR b = 0",
        "NOT (b <> 0 AND a / b < 1)",
        "coalesce(CASE WHEN b <> 0 THEN a / b END, 2) > 1",
        "coalesce(a / nullif(b, 0), 2) > 1",
        "coalesce(a, a / b) > 1",
        "x = 'NaN' OR x > 0",
        "coalesce(TRY_CAST(s AS INTEGER), 1) > 0",
    ] {
        assert_eq!(rows_failing(SCHEMA, &format!("({condition}) IS NOT FALSE"), BATCH), [0; 0], "{condition}");
    }
    assert_eq!(failing_rows(SCHEMA, "col_vals_expr: {expr: a / b > 1, when: b <> 0}", BATCH), [0; 0]);
    assert_eq!(rows_failing(SCHEMA, "(a / b > 1 OR NULL) IS NOT FALSE", BATCH), [2]);
    assert_eq!(rows_failing(SCHEMA, "TRY_CAST(a / b AS INTEGER) IS NULL OR b = 2", BATCH), [2]);
}

#[test]
fn an_error_fails_a_query_unless_it_is_guarded() {
    for query in [
        "SELECT count(*) FROM batch WHERE a / b < 0",
        "SELECT sum(a / b) FROM batch",
        "SELECT max(x) FROM batch",
        "SELECT count(*) FROM (SELECT 1 FROM batch GROUP BY a / b) g",
        "SELECT max(r) FROM (SELECT rank() OVER (ORDER BY a / b) AS r FROM batch) w",
        "SELECT count(*) FROM batch WHERE a IN (SELECT a / b FROM batch)",
        "SELECT count(*) FROM batch o WHERE EXISTS (SELECT 1 FROM batch i WHERE i.a = o.a / o.b)",
        "SELECT count(*) FROM batch WHERE a = (SELECT a FROM batch)",
        "SELECT sum(a) / min(b) FROM batch",
    ] {
        let check = run_query(SCHEMA, query, BATCH);
        assert!(check.status == Status::Failed && check.reason.unwrap().starts_with("the SQL produced"), "{query}");
    }
    for query in [
        "SELECT sum(a / b) FROM batch WHERE b <> 0",
        "SELECT sum(a / b) FILTER (WHERE b <> 0) FROM batch",
        "SELECT max(q) FROM (SELECT a / b AS q, b FROM batch) t WHERE b <> 0",
        "SELECT max(x) + 0.5 FROM batch WHERE x <> 'NaN'",
    ] {
        assert_eq!(run_query(SCHEMA, query, BATCH).observed.as_deref(), Some("2"), "{query}");
    }
}

#[test]
fn an_error_fails_a_dbt_test_and_an_odcs_rule() {
    let dbt = "version: 2\nmodels: [{name: t, data_tests: [dbt_utils.expression_is_true: {expression: a / b > 1}]}]";
    assert_eq!(invalid_rows(&validate(dbt, BATCH)), [2]);
    for (query, limit) in [
        ("SELECT COUNT(*) FROM t WHERE a / b < 0", "mustBe: 0"),
        ("SELECT COUNT(*) FROM t WHERE a / b > 0", "mustBeGreaterThan: 0"),
        ("SELECT SUM(a) FROM t WHERE a / b > 0", "mustBeGreaterThan: 0"),
    ] {
        let odcs = format!(
            "{{apiVersion: v3.1.0, kind: DataContract, id: t, name: t, version: 1.0.0, status: active, schema: [{{name: t,
              properties: [{{name: a, logicalType: integer}}, {{name: b, logicalType: integer}}],
              quality: [{{type: sql, query: '{query}', {limit}}}]}}]}}"
        );
        let check = validate(&odcs, BATCH).findings.checks.remove(1);
        assert_eq!(
            (check.status, check.reason.as_deref()),
            (Status::Failed, Some("the SQL produced a division by zero")),
            "{query}"
        );
        assert_eq!(validate(&odcs, "a,b\n4,2\n").verdict, Verdict::Passed, "{query}");
    }
}
