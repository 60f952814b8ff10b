//! What queries hold in memory, and what an expression may build.

use serde_json::json;
use sluice_contract::limits::Limits;
use sluice_contract::report::{CheckResult, Status};
use sluice_engine::Settings;
use sluice_engine::input::Label;

use crate::support::assert_contains;
use crate::support::engine::{lint, plan, row_numbers, settings, validate_with};

const ROWS: u64 = 12_000;

/// Runs queries over the numbers 1 to [`ROWS`], with little memory for keys and `query_bytes` for rows.
fn with_budget(query_bytes: usize, queries: &[&str]) -> Vec<CheckResult> {
    let step = |query: &&str| json!({"sql_query": {"query": query, "columns_subset": "n", "ge": 0}});
    let contract =
        json!({"name": "big", "schema": {"n": "Int64"}, "steps": queries.iter().map(step).collect::<Vec<_>>()});
    let batch: String = (1..=ROWS).fold("n\n".to_owned(), |batch, number| batch + &format!("{number}\n"));
    let limits = Limits { query_bytes, ..Limits::DEFAULT };
    let settings = Settings { limits, key_bytes: 100 << 10, block_bytes: 8 << 10, ..settings() };
    validate_with(&plan(&contract.to_string()), batch.as_bytes(), Label::Generic, &settings)
        .findings
        .checks
        .split_off(1)
}

fn observed(results: &[CheckResult]) -> Vec<u64> {
    results
        .iter()
        .map(|result| result.observed.as_ref().unwrap_or_else(|| panic!("{result:?}")).parse().unwrap())
        .collect()
}

#[test]
fn aggregates_hold_no_rows() {
    let results = with_budget(
        1000,
        &[
            "SELECT sum(n * 2) FROM batch WHERE n > 1",
            "SELECT count(DISTINCT n // 2) FROM batch",
            "SELECT median(n * 2) FROM batch",
            "SELECT count(*) FROM (SELECT 1 FROM batch GROUP BY n // 2 HAVING count(*) > 1) g",
            "SELECT sum(n) AS total FROM batch GROUP BY n % 5000 ORDER BY total DESC LIMIT 1",
            "SELECT (SELECT max(n) FROM batch) - (SELECT count(*) FROM batch WHERE n > 10)",
        ],
    );
    assert_eq!(observed(&results), [ROWS * (ROWS + 1) - 2, ROWS / 2 + 1, ROWS + 1, ROWS / 2 - 1, 21_000, 10]);
}

#[test]
fn a_query_that_holds_rows_has_a_budget_of_its_own() {
    let holding = [
        "SELECT max(n - before) FROM (SELECT n, lag(n) OVER (ORDER BY n) AS before FROM batch) w",
        "SELECT count(*) FROM batch a WHERE NOT EXISTS (SELECT 1 FROM batch b WHERE b.n = a.n + 1)",
        "SELECT count(*) FROM batch WHERE n NOT IN (SELECT n - 1 FROM batch)",
        "SELECT n FROM batch ORDER BY n DESC OFFSET 11999",
    ];
    // Each query fits in this budget, though together they hold more.
    assert_eq!(observed(&with_budget(1200 << 10, &holding)), [1; 4]);
    for result in with_budget(100 << 10, &holding) {
        assert_eq!(result.status, Status::NotEvaluated);
        assert_contains(&result.reason.unwrap(), "SLUICE_MAX_QUERY_BYTES");
    }
}

#[test]
fn a_row_that_would_build_too_much_text_fails_alone() {
    let huge = format!("length(concat_ws(s, {})) > 0", vec!["''"; 3000].join(", "));
    let contract = json!({"name": "long", "steps": [{"col_vals_expr": {"expr": huge, "na_pass": true}}]});
    let batch = format!("s\nab\n{}\ncd\n", "x".repeat(1 << 20));
    let check = validate_with(&plan(&contract.to_string()), batch.as_bytes(), Label::Generic, &settings())
        .findings
        .checks
        .remove(0);
    assert_eq!(
        (row_numbers(&check.samples), check.reason.as_deref()),
        (vec![2], Some("the SQL produced more text than one row may build"))
    );
}

/// The child process that reads Parquet has a limit on its memory, here an eighth of the text that is built.
#[cfg(target_os = "linux")]
#[test]
fn long_texts_are_built_a_few_rows_at_a_time() {
    let long = format!("concat(a, '{}')", "x".repeat(100_000));
    let contract = json!({"name": "long", "steps": [
        {"col_vals_expr": {"expr": format!("length({long}) > 0")}},
        {"sql_query": {"query": format!("SELECT min(length(t)) FROM (SELECT {long} AS t FROM batch) b"), "columns_subset": "a", "eq": 100_002}},
    ]});
    let workdir = crate::support::command::Workdir::with_files(&[
        ("long.json", &contract.to_string()),
        ("plain.yaml", "name: plain\nschema: {a: String}"),
        ("a.csv", &format!("a\n{}", "ab\n".repeat(40_000))),
    ]);
    assert_eq!(workdir.run("validate plain.yaml a.csv --valid-out a.parquet").status, 0);
    let output = workdir.run("validate long.json a.parquet --max-decoder-bytes 500MB --max-query-bytes 1MB");
    assert_eq!(output.status, 0, "{}", output.stdout);
}

#[test]
fn sql_that_would_grow_exponentially_is_refused() {
    let nested = format!("{}a{} > 0", "nullif(".repeat(20), ", 1)".repeat(20));
    let tables = (1..20).map(|level| format!(", t{level} AS (SELECT (SELECT n FROM t{0}) AS n FROM t{0})", level - 1));
    let doubling = format!("WITH t0 AS (SELECT n FROM batch){} SELECT max(n) FROM t19", tables.collect::<String>());
    for step in [
        json!({"col_vals_expr": {"expr": nested}}),
        json!({"sql_query": {"query": doubling, "columns_subset": "n", "ge": 0}}),
    ] {
        assert_contains(&lint(&json!({"name": "deep", "steps": [step]}).to_string()).errors[0].message, "too often");
    }
}
