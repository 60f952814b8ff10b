//! Finds the datasets that a path in a contract's text belongs to.

use std::sync::Arc;

use crate::model::Dataset;

/// Whether `path` equals `outer` or names something nested inside it.
pub fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Returns the indexes of the datasets whose paths share the longest prefix with `path`.
/// A top-level key belongs to all of them.
pub fn datasets_at(datasets: &[Arc<Dataset>], path: &str) -> Vec<usize> {
    let shared_steps = |dataset: &Arc<Dataset>| {
        dataset.path.split('.').zip(path.split('.')).take_while(|(own, other)| own == other).count()
    };
    let most = datasets.iter().map(shared_steps).max();
    (0..datasets.len()).filter(|index| Some(shared_steps(&datasets[*index])) == most).collect()
}
