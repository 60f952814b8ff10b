//! Contracts in other formats, in and out.

mod dbt;
mod export;
mod frictionless;
mod invaract;
mod json_schema;
mod odcs;
mod pycharter;
mod reference_tools;
mod round_trip;
mod stored;
mod unused_keys;

use sluice_contract::model::Scope;
use sluice_contract::report::{Judgement, Status};
use sluice_engine::input::Label;

use crate::support::judging::{judge_with, lint, plan_in, rows, settings};

#[track_caller]
pub fn judge(contract: &str, batch: &str) -> Judgement {
    judge_dataset(contract, None, batch)
}

#[track_caller]
fn judge_dataset(contract: &str, dataset: Option<&str>, batch: &str) -> Judgement {
    let scope = Scope { dataset: dataset.map(str::to_owned), ..Scope::default() };
    judge_with(&plan_in(contract, scope), batch.as_bytes(), Label::Generic, &settings())
}

/// Each check that did not pass and each read error, as `method column rows`, between semicolons.
#[track_caller]
fn faults(judgement: &Judgement) -> String {
    assert_ne!(judgement.verdict, sluice_contract::report::Verdict::Unreadable, "{:?}", judgement.reasons);
    let line = |method: &str, column: &Option<String>, outcome: String| {
        [method, column.as_deref().unwrap_or_default(), &outcome]
            .join(" ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let numbers = |samples| rows(samples).iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    let findings = &judgement.findings;
    let checks = findings.checks.iter().filter_map(|check| match check.status {
        Status::Failed => Some(line(&check.method, &check.column, numbers(&check.samples))),
        Status::NotEvaluated => Some(line(&check.method, &check.column, "not evaluated".to_owned())),
        _ => None,
    });
    let unread = findings.read_errors.iter().map(|errors| line("read", &errors.column, numbers(&errors.samples)));
    unread.chain(checks).collect::<Vec<_>>().join("; ")
}

/// Where the contract's errors are.
fn error_paths(contract: &str) -> Vec<String> {
    lint(contract).errors.into_iter().map(|error| error.path).collect()
}
