//! Great Expectations suites. The reference cases and the comparison with the library cover each expectation's meaning.

use serde_json::{Value, json};
use sluice_contract::dialect::export::{Target, export};
use sluice_contract::model::Dialect;
use sluice_contract::report::Verdict;

use super::{error_paths, failures, validate};
use crate::support::assert_contains;
use crate::support::engine::lint;

const BATCH: &str = "n,code,day\n1,007,2026-03-01\n,ab,2026-03-02\n3,cd,2026-03-03\n3,,2026-03-04\n";

fn suite(expectations: &[(&str, Value)]) -> String {
    let listed: Vec<_> = expectations.iter().map(|(kind, kwargs)| json!({"type": kind, "kwargs": kwargs})).collect();
    json!({"name": "orders", "expectations": listed, "suite_parameters": {"least": 2}}).to_string()
}

fn old_suite(kind: &str, kwargs: Value) -> String {
    let expectations = [json!({"expectation_type": kind, "kwargs": kwargs})];
    json!({"expectation_suite_name": "orders", "expectations": expectations}).to_string()
}

const BETWEEN: &str = "expect_column_values_to_be_between";

#[test]
fn a_suite_is_detected_and_named() {
    for text in [suite(&[]), old_suite(BETWEEN, json!({"column": "n", "min_value": 0}))] {
        let contract = lint(&text).value.unwrap();
        assert_eq!((contract.dialect, contract.name.as_str()), (Dialect::Gx, "orders"));
    }
}

#[test]
fn what_cannot_run_is_not_evaluated_and_fails_the_batch() {
    for (kind, kwargs) in [
        ("expect_column_values_to_be_prime", json!({"column": "n"})),
        ("expect_column_kurtosis_to_be_between", json!({"column": "n"})),
        ("expect_table_row_count_to_equal_other_table", json!({"other_table_name": "people"})),
        (BETWEEN, json!({"column": "n", "min_value": {"$PARAMETER": "unknown"}})),
        (BETWEEN, json!({"column": "n", "min_value": 0, "row_condition": "code.str.len() > 1"})),
        (BETWEEN, json!({"column": "n", "min_value": 0, "row_condition": "0 < n < 2"})),
        (
            "unexpected_rows_expectation",
            json!({"unexpected_rows_query": "SELECT * FROM {batch} JOIN people USING (n)"}),
        ),
    ] {
        let result = validate(&suite(&[(kind, kwargs)]), BATCH);
        assert_contains(&failures(&result), "not evaluated");
        assert_eq!(result.verdict, Verdict::Failed, "{kind}");
    }
}

#[test]
fn an_unknown_argument_is_refused_or_in_an_old_suite_reported() {
    let with = |key: &str| json!({"column": "n", "min_value": 0, key: 2});
    assert_eq!(error_paths(&suite(&[(BETWEEN, with("colour"))])), ["expectations[0]"]);
    assert_contains(&lint(&old_suite(BETWEEN, with("colour"))).warnings[0].message, "has no effect");
    assert_eq!(validate(&old_suite(BETWEEN, with("colour")), BATCH).verdict, Verdict::Passed);
    assert_contains(&failures(&validate(&old_suite(BETWEEN, with("max_vaule")), BATCH)), "not evaluated");
    let two_tests = json!({"column": "n", "min_value": 0, "condition_parser": "great_expectations",
        "row_condition": r#"col("n") > 1 & col("n") > 3"#});
    assert_eq!(error_paths(&suite(&[(BETWEEN, two_tests)])), ["expectations[0]"]);
}

#[test]
fn mostly_counts_the_values_that_are_not_null_and_survives_a_conversion() {
    for (mostly, expected) in [(0.66, Verdict::Passed), (2.0 / 3.0, Verdict::Passed), (0.67, Verdict::Failed)] {
        let text = suite(&[(BETWEEN, json!({"column": "n", "min_value": {"$PARAMETER": "least"}, "mostly": mostly}))]);
        let native = export(&lint(&text).value.unwrap(), Target::Yaml, None).unwrap();
        assert!(native.left_out.is_empty());
        for contract in [&text, &native.text] {
            let result = validate(contract, BATCH);
            assert_eq!((result.verdict, failures(&result).ends_with(" n 1")), (expected, true), "{contract}");
        }
    }
}

#[test]
fn tolerated_failures_may_leave_no_valid_row() {
    let text = suite(&[("expect_column_values_to_be_null", json!({"column": "day", "mostly": 0}))]);
    let result = validate(&text, BATCH);
    assert_eq!((result.verdict, result.rows.valid), (Verdict::Passed, 0));
}

#[test]
fn an_id_follows_what_is_tested() {
    let id = |kwargs: Value| validate(&suite(&[(BETWEEN, kwargs)]), BATCH).findings.checks.remove(0).id;
    let plain = id(json!({"column": "n", "min_value": 0}));
    assert_eq!(plain, id(json!({"min_value": 0, "max_value": null, "column": "n", "mostly": 0.5})));
    assert_ne!(plain, id(json!({"column": "n", "min_value": 1})));
}

#[test]
fn a_text_format_has_the_types_that_its_values_can_be_read_as() {
    let ndjson = "{\"n\": 1, \"day\": \"2026-03-01\"}\n";
    for (batch, column, type_name, passes) in [
        (BATCH, "n", "int32", true),
        (BATCH, "n", "float64", true),
        (BATCH, "n", "str", true),
        (BATCH, "code", "int64", false),
        (BATCH, "day", "datetime64[ns]", true),
        (BATCH, "day", "BOOLEAN", false),
        (ndjson, "n", "StringType", false),
        (ndjson, "day", "object", true),
    ] {
        let text = suite(&[("expect_column_values_to_be_of_type", json!({"column": column, "type_": type_name}))]);
        assert_eq!(validate(&text, batch).verdict == Verdict::Passed, passes, "{column} as {type_name}");
    }
}

#[test]
fn a_query_sees_the_columns_that_it_names() {
    for (query, expected) in [
        ("SELECT * FROM {batch} WHERE n > 2;", "unexpected_rows_expectation 3,4"),
        ("SELECT b.code FROM {batch} AS b WHERE b.n > 3", ""),
        ("SELECT n, count(*) AS copies FROM {batch} GROUP BY n HAVING copies > 1", "unexpected_rows_expectation"),
        ("SELECT * FROM (SELECT sum(n) AS n FROM {batch}) AS total WHERE n <> 7", ""),
        ("SELECT * FROM {batch} WHERE n > (SELECT avg(n) FROM {batch}) AND code = 'ab'", ""),
        ("SELECT DISTINCT * FROM {batch}", "unexpected_rows_expectation not evaluated"),
    ] {
        let text = suite(&[("unexpected_rows_expectation", json!({"unexpected_rows_query": query}))]);
        assert_eq!(failures(&validate(&text, BATCH)), expected, "{query}");
    }
}

#[test]
fn a_long_list_of_pairs_runs() {
    let pairs: Vec<_> = (0..300).map(|number| json!([number, if number == 3 { "cd" } else { "007" }])).collect();
    let kwargs = json!({"column_A": "n", "column_B": "code", "value_pairs_set": pairs});
    let result = validate(&suite(&[("expect_column_pair_values_to_be_in_set", kwargs)]), BATCH);
    assert_eq!(failures(&result), "expect_column_pair_values_to_be_in_set 2,4");
}
