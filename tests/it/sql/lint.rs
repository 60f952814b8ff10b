//! Lint refuses invalid SQL and names the cause. In a stored contract, only that check is not evaluated.

use serde_json::{Value, json};
use sluice_contract::report::Status;

use crate::support::assert_contains;
use crate::support::engine::{lint, parse_contract, validate};
use crate::support::requests::pluck;
use crate::support::server::{GOOD, Server, TRADES};

fn lint_error(step: Value) -> String {
    let schema = json!({"n": "Int64", "s": "String", "d": "Date"});
    let linted = lint(&json!({"name": "a", "schema": schema, "steps": [step]}).to_string());
    assert!(linted.errors.len() == 1 && linted.errors[0].suggestion.is_some(), "{step}: {:?}", linted.errors);
    linted.errors[0].message.clone()
}

#[test]
fn an_invalid_condition_is_refused_in_every_kind_of_step() {
    for (condition, cause) in [
        ("n + 1", "`n + 1` is integer, not a boolean"),
        ("n > 'text'", "`'text'` is not a valid integer"),
        ("s > 5", "`s > 5` mixes text and integer"),
        ("d + d > d", "`d + d` is not defined for (date, date)"),
        ("d > '03/01/2026'", "is not a valid date"),
        ("length(n) = 1", "`length(n)` is not defined for (integer)"),
        ("abs(n, n) = 1", "`abs(n, n)` is not defined"),
        ("n ^ 2 > 1", "the operator `^`"),
        ("CAST(d AS INTEGER) > 0", "casts date to integer"),
        ("CAST(n AS CHAR) = '1'", "a cast to `CHAR`"),
        ("EXTRACT(hour FROM d) = 0", "a part that the type date does not have"),
        ("d > now() - INTERVAL '1.5' DAY", "is not an interval"),
        (r"s ~ '\bword'", "not word boundaries"),
        (r"s ~ '(a)\1'", "backreferences"),
        (r"s LIKE 'a\'", "ends with its escape character"),
        ("SUBSTRING(s FROM 'a.') = s", "is not supported"),
    ] {
        for step in [
            json!({"col_vals_expr": {"expr": condition}}),
            json!({"conjointly": {"exprs": ["n > 0", condition]}}),
            json!({"rows_distinct": {"when": condition}}),
            json!({"no_silent_restatement": {"key": "n", "columns": "s", "final_when": condition}}),
            json!({"sql_query": {"query": format!("SELECT count(*) FROM batch WHERE {condition}"), "columns_subset": ["n", "s", "d"], "eq": 0}}),
        ] {
            assert_contains(&lint_error(step).replace('"', ""), cause);
        }
    }
}

#[test]
fn a_query_with_an_invalid_or_unsupported_clause_is_refused() {
    for (query, cause) in [
        ("SELECT n + count(*) FROM batch", "column `n` is neither in GROUP BY"),
        ("SELECT count(*) FROM batch WHERE n > avg(n)", "WHERE cannot hold an aggregate"),
        ("SELECT max(count(*)) FROM batch", "holds another aggregate"),
        ("SELECT max(d) FROM batch", "the query gives date"),
        ("SELECT sum(s) FROM batch", "is not defined for text"),
        ("SELECT max(other) FROM batch", "no column `other`"),
        ("SELECT max(x.n) FROM batch", "no column `x.n`"),
        ("SELECT count(*) FROM batch TABLESAMPLE (10 PERCENT)", "TABLESAMPLE"),
        ("SELECT TOP 1 n FROM batch", "`TOP` is not supported"),
        ("SELECT count(*) FROM batch GROUP BY n WITH ROLLUP", "ROLLUP"),
        ("SELECT sum(n) OVER (ORDER BY n RANGE 1 PRECEDING) FROM batch", "the frame of"),
        ("SELECT lag(n) IGNORE NULLS OVER (ORDER BY n) FROM batch", "IGNORE NULLS"),
        ("SELECT count(*) FROM batch WHERE n IN (SELECT n, s FROM batch)", "must give one column"),
        ("SELECT (SELECT max(a.n) FROM batch) FROM batch a", "only columns of an enclosing query"),
    ] {
        assert_contains(
            &lint_error(json!({"sql_query": {"query": query, "columns_subset": ["n", "s", "d"], "eq": 0}})),
            cause,
        );
    }
}

#[test]
fn the_type_of_an_undeclared_column_is_left_to_the_batch() {
    let contract = "steps: [col_vals_expr: {expr: \"coalesce(a, '2026-01-01') + 1 > DATE '2026-01-01' AND a IN ('2026-03-01', b)\"}]";
    assert_eq!(validate(contract, "a,b\n2026-03-01,2026-03-01\n").findings.checks[0].status, Status::Passed);
    let check = validate(contract, "a,b\nsecret,secret\n").findings.checks.remove(0);
    assert_eq!(check.status, Status::NotEvaluated);
    assert_contains(&check.reason.unwrap(), "is not defined for (text, integer)");
}

#[test]
fn a_dbt_test_keeps_its_id_whether_or_not_its_sql_can_run() {
    let contract = "\
version: 2
models:
  - name: t
    columns: [{name: n, data_type: int}]
    data_tests:
      - dbt_utils.expression_is_true: {expression: n > 0}
      - dbt_utils.expression_is_true: {expression: n ^ 2 > 0}
      - dbt_utils.expression_is_true: {expression: soundex(n) > 0}
";
    let ids: Vec<_> = parse_contract(contract).datasets[0].checks[1..].iter().map(|check| check.id.clone()).collect();
    assert_eq!(
        ids,
        ["578b094e", "b45875b7", "514c2681"].map(|digest| format!("dbt_utils.expression_is_true:{digest}"))
    );
    assert_eq!(lint(contract).warnings.len(), 2);
    let statuses: Vec<_> = validate(contract, "n\n1\n").findings.checks[1..].iter().map(|check| check.status).collect();
    assert_eq!(statuses, [Status::Passed, Status::NotEvaluated, Status::NotEvaluated]);
}

#[tokio::test]
async fn a_registered_version_with_refused_sql_still_opens_and_takes_a_successor() {
    let stored = format!("{TRADES}  - col_vals_expr: {{expr: id > 5, id: refused}}\n");
    let mut server = Server::with_trades(&[]).await;
    server.post("/v1/contracts", stored.replace("1.0.0", "2.0.0")).await.expect(422);
    let as_an_earlier_release_left_it = format!(
        "ALTER TABLE contract_versions DISABLE TRIGGER immutable; UPDATE contract_versions SET source = '\\x{}'",
        hex::encode(&stored)
    );
    server.sql(&as_an_earlier_release_left_it).await;
    server.signal(nix::sys::signal::Signal::SIGTERM);
    server.restart(&[]).await;

    let report = server.upload("", GOOD).await.expect(201).json;
    assert_eq!(
        pluck(report["checks"].as_array().unwrap(), "/status"),
        json!(["passed", "passed", "passed", "not_evaluated"])
    );
    assert_eq!((&report["checks"][3]["id"], &report["verdict"]), (&json!("refused"), &json!("failed")));
    assert_contains(&report["checks"][3]["reason"].to_string(), "`id > 5` mixes text and integer");
    server.post("/v1/contracts", TRADES.replace("1.0.0", "2.0.0")).await.expect(201);
}
