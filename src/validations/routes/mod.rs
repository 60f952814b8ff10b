//! The HTTP handlers of the `validations` feature.

pub mod check_results;
pub mod decisions;
pub mod previews;
pub mod reports;
pub mod rows;
pub mod run_query;
pub mod submission;
pub mod trend;
