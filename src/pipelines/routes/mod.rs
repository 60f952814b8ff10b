//! The HTTP handlers of the `pipelines` feature.

pub mod pipelines;
pub mod runs;
pub mod verifications;
