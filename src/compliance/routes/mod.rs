//! The HTTP handlers of the `compliance` feature.

pub mod audit;
pub mod erasure;
