//! The SQL of `compliance`.

pub mod erasure;
pub mod erasure_jobs;
pub mod evidence;
pub mod legal_holds;
pub mod log;
