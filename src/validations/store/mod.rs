//! The SQL of `validations`.

pub mod check_results;
pub mod dead_letters;
pub mod history;
pub mod jobs;
pub mod report_documents;
pub mod reports;
pub mod trend;
pub mod validations;
