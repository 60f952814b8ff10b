//! The SQL that users write.

mod conditions;
mod errors;
pub mod generator;
mod grammar;
mod limits;
mod lint;
mod postgres;
mod reference;
mod transforms;

use serde_json::json;
use sluice_contract::report::CheckResult;

use crate::support::engine::{failing_rows, run_step};

/// Returns the numbers of the rows that do not meet a condition.
#[track_caller]
fn rows_failing(schema: &str, condition: &str, batch: &str) -> Vec<u64> {
    failing_rows(schema, &format!("col_vals_expr: {{expr: {}}}", json!(condition)), batch)
}

/// Runs a `sql_query` check over all the batch's columns. The check passes if the query gives at least 0.
#[track_caller]
fn run_query(schema: &str, query: &str, batch: &str) -> CheckResult {
    let columns = batch.lines().next().unwrap();
    run_step(schema, &format!("sql_query: {{query: {}, columns_subset: [{columns}], ge: 0}}", json!(query)), batch)
}
