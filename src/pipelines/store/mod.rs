//! The SQL of `pipelines`.

pub mod pipelines;
pub mod verifications;
