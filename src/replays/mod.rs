//! Validates past batches against a candidate contract.

pub mod batch;
pub mod requests;
pub mod routes;
pub mod store;
pub mod worker;
