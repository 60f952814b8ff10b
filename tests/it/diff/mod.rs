//! Diffs between contracts.

mod explanations;
mod pairs;
mod soundness;

use sluice_contract::model::diff::{self, Diff};

use crate::support::engine::parse_contract;

#[track_caller]
fn between(old: &str, new: &str) -> Diff {
    diff::between(&parse_contract(old), &parse_contract(new))
}
