//! dbt's properties files.

use sluice_contract::report::Verdict;

use super::{failures, validate, validate_dataset};

fn with_tests(tests: &str) -> String {
    format!(
        "version: 2\nmodels: [{{name: orders, columns: [{{name: n, data_tests: [{tests}]}}, {{name: kind}}, {{name: unsent}}]}}]"
    )
}

const BATCH: &str = "n,kind\n1,a\n1,b\n5,a\n,a\n,b\n";

#[test]
fn tests_skip_nulls_as_their_sql_does() {
    for (test, expected) in [
        ("not_null", "not_null n 4,5"),
        ("unique", "unique n 1,2"),
        ("{accepted_values: {values: [1], quote: false}}", "accepted_values n 3"),
        ("{accepted_values: {arguments: {values: ['5']}, config: {where: \"kind = 'b'\"}}}", "accepted_values n 2"),
        ("{dbt_utils.accepted_range: {min_value: 1, inclusive: false}}", "dbt_utils.accepted_range n 1,2"),
        ("{dbt_utils.expression_is_true: {expression: '< 5'}}", "dbt_utils.expression_is_true n 3"),
        ("{not_null: {config: {enabled: false}}}", ""),
        ("{relationships: {to: \"ref('people')\", field: id}}", "relationships n not evaluated"),
        ("my_own_test", "my_own_test n not evaluated"),
    ] {
        assert_eq!(failures(&validate(&with_tests(test), BATCH)), expected, "{test}");
    }
}

#[test]
fn severity_and_counts_decide_the_verdict() {
    for (config, expected) in [
        ("severity: warn", Verdict::Degraded),
        ("error_if: '>2'", Verdict::Degraded),
        ("error_if: '>=2'", Verdict::Failed),
        ("error_if: '>9', warn_if: '>2'", Verdict::Passed),
    ] {
        assert_eq!(
            validate(&with_tests(&format!("{{not_null: {{config: {{{config}}}}}}}")), BATCH).verdict,
            expected,
            "{config}"
        );
    }
}

#[test]
fn an_enforced_contract_fixes_the_columns_and_their_constraints() {
    let model = "models:
  - name: orders
    config: {contract: {enforced: true}}
    constraints: [{type: check, expression: 'total >= 0'}]
    columns: [{name: id, data_type: bigint, constraints: [{type: primary_key}]}, {name: total, data_type: 'numeric(6,2)'}]";
    assert_eq!(
        failures(&validate(model, "id,total\n1,-1\n1,\n2,0.001\n")),
        "read total 3; primary_key id 1,2; check 1"
    );
    assert_eq!(failures(&validate(model, "id,total,more\n1,1,1\n")), "col_schema_match");
}

#[test]
fn a_source_table_has_its_freshness() {
    let sources = "sources:
  - name: shop
    loaded_at_field: at
    freshness: {warn_after: {count: 1, period: hour}, error_after: {count: 1, period: day}}
    tables: [{name: orders}, {name: people, freshness: null}]";
    let verdict = |table, at: &str| validate_dataset(sources, Some(table), &format!("at\n{at}\n")).verdict;
    assert_eq!(verdict("orders", "2026-03-31T09:00:00Z"), Verdict::Degraded);
    assert_eq!(verdict("shop.orders", "2026-03-01T09:00:00Z"), Verdict::Failed);
    assert_eq!(verdict("people", "2026-03-01T09:00:00Z"), Verdict::Passed);
}
