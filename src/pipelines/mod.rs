//! Contracts on both sides of a transformation: pipeline runs and verifications.

pub mod dry_run;
pub mod registration;
pub mod routes;
pub mod runs;
pub mod steps;
pub mod store;
pub mod verifications;
pub mod worker;
