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

#[test]
fn jinja_or_a_malformed_test_costs_only_that_test() {
    for (test, expected) in [
        (r#"{not_null: {config: {enabled: "{{ var('strict', false) }}"}}}"#, "not_null n 4,5"),
        (r#"{not_null: {where: "day > {{ var('start') }}"}}"#, "not_null n not evaluated"),
        (r#"{accepted_values: {values: "{{ var('sizes') }}"}}"#, "accepted_values n not evaluated"),
        (r#"{accepted_values: {values: [1, 5], quote: "{{ quoted }}"}}"#, "accepted_values n not evaluated"),
        (r#"{dbt_expectations.expect_column_values_to_not_match_regex: {regex: "{{ var('r') }}"}}"#, "not evaluated"),
        ("{accepted_values: {values: [[1]]}}", "accepted_values n not evaluated"),
        ("{not_null: null, severity: warn}", "data_tests n not evaluated"),
        ("{not_null: warn}", "data_tests n not evaluated"),
        ("{dbt_utils.equality: {compare_model: \"ref('people')\"}}", "dbt_utils.equality n not evaluated"),
    ] {
        let found = failures(&validate(&with_tests(&format!("{test}, unique")), BATCH));
        assert!(found.ends_with(&format!("{expected}; unique n 1,2")), "{test}: {found}");
    }
}

#[test]
fn jinja_in_a_setting_or_a_repeated_key_does_not_cost_the_file() {
    let sources = r#"sources:
  - name: shop
    database: "{{ target.database }}"
    description: 2026
    description: "{{ doc('shop') }}"
    loaded_at_field: at
    tables:
      - name: orders
        config: {enabled: "{{ var('orders', true) }}", contract: {enforced: "{{ var('enforced') }}"}}
        freshness: {error_after: {count: "{{ var('hours') }}", period: hour}}
        columns: [{name: n, description: 5, tests: [unique]}]"#;
    assert_eq!(failures(&validate(sources, BATCH)), "contract not evaluated; unique n 1,2; freshness not evaluated");
}

#[test]
fn a_column_name_may_be_an_expression_unless_it_is_quoted() {
    let model = "models: [{name: orders, columns: [
        {name: \"n || '-' || kind\", tests: [unique, not_null]}, {name: 'length(cm)', quote: true, tests: [not_null]}]}]";
    let batch = "n,kind,length(cm)\n1,a,5\n1,b,\n,b,7\n";
    assert_eq!(failures(&validate(model, batch)), "not_null n || '-' || kind 3; not_null length(cm) 2");
}

#[test]
fn package_tests_keep_the_edge_cases_of_their_sql() {
    let hours = "date_col: n, date_part: hour, test_start_date: '2020-01-01 05:00:00', test_end_date";
    let (times, amounts) = ("n\n2020-01-01 05:10:00\n2020-01-01 07:10:00\n", "n\n1.0\n1.0\n2.1\n2.2\n2.3\n");
    let commonest = "expect_column_most_common_value_to_be_in_set: {value_set: [1], top_n: 1, quote_values: false";
    for (test, batch, passes) in [
        (
            format!("expect_row_values_to_have_data_for_every_n_datepart: {{{hours}: '2020-01-01 06:00:00'}}"),
            times,
            true,
        ),
        (
            format!("expect_row_values_to_have_data_for_every_n_datepart: {{{hours}: '2020-01-01 08:00:00'}}"),
            times,
            false,
        ),
        ("expect_column_proportion_of_unique_values_to_be_between: {max_value: 0.5}".into(), "n,kind\n,a\n,b\n", false),
        (r"expect_column_values_to_match_regex: {regex: '^[\w\\]+\s\d$'}".into(), "n\nJose\\ 1\n", true),
        (r"expect_column_values_to_match_regex: {regex: '^\w+$'}".into(), "n\nJosé\n", false),
        (r"expect_column_values_to_match_regex: {regex: '^\S+$', flags: x}".into(), "n\na b\n", false),
        (format!("{commonest}}}"), amounts, true),
        (format!("{commonest}, data_type: integer}}"), amounts, false),
        ("expect_column_values_to_not_be_null: {row_condition: ''}".into(), amounts, true),
        (
            "expect_column_max_to_be_between: {min_value: 1, group_by: [case when n > 2 then 1 end]}".into(),
            amounts,
            true,
        ),
    ] {
        let result = validate(&with_tests(&format!("{{dbt_expectations.{test}}}")), batch);
        assert!(!failures(&result).contains("not evaluated"), "{test}");
        assert_eq!(result.verdict == Verdict::Passed, passes, "{test}: {:?}", result.reasons);
    }
}

#[test]
fn a_map_is_an_object_or_a_list_of_entries() {
    let contract = "version: 2\nmodels: [{name: orders, columns: [{name: m, data_type: 'map<string,int>'}]}]";
    for (cell, passes) in
        [(r#"{"a": 1}"#, true), (r#"[{"key": "a", "value": 1}]"#, true), ("[1, 2]", false), ("1", false)]
    {
        let result = validate(contract, &format!("{{\"m\": {cell}}}\n"));
        assert_eq!(result.verdict == Verdict::Passed, passes, "{cell}: {:?}", result.reasons);
    }
}
