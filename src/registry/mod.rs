//! Contracts and their versions.

pub mod lifecycle;
pub mod lines;
pub mod registration;
pub mod routes;
pub mod store;
pub mod versions;
