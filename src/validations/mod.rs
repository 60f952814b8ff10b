//! From a submitted batch to its stored report.

pub mod completion;
pub mod dead_letters;
pub mod decisions;
pub mod downloads;
pub mod previews;
pub mod reports;
pub mod routes;
pub mod rows;
pub mod store;
pub mod stored_runs;
pub mod submission;
pub mod worker;
