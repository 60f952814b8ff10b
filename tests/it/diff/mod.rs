//! Diffs between contracts.

mod explanations;
mod pairs;
mod soundness;

use sluice_contract::model::diff::{self, Diff};

use crate::support::validating::usable;

#[track_caller]
fn between(old: &str, new: &str) -> Diff {
    diff::between(&usable(old), &usable(new))
}
