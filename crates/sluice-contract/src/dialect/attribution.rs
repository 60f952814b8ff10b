//! Which datasets a place in a contract's text bears on.

use std::sync::Arc;

use crate::model::Dataset;

/// Whether `path` is `outer`, or leads into it.
pub fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// The positions of the datasets whose own paths have the most in common with `path`. A top-level key bears on all.
pub fn datasets_at(datasets: &[Arc<Dataset>], path: &str) -> Vec<usize> {
    let shared_steps = |dataset: &Arc<Dataset>| {
        dataset.path.split('.').zip(path.split('.')).take_while(|(own, other)| own == other).count()
    };
    let most = datasets.iter().map(shared_steps).max();
    (0..datasets.len()).filter(|index| Some(shared_steps(&datasets[*index])) == most).collect()
}
