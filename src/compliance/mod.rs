//! The signed audit log, erasure, legal holds and retention.

pub mod erasure;
pub mod evidence;
pub mod legal_holds;
pub mod log;
pub mod rerun;
pub mod retention;
pub mod routes;
pub mod sealing;
pub mod store;
pub mod subject_search;
