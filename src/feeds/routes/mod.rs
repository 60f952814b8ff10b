//! The HTTP handlers of the `feeds` feature.

pub mod history;
pub mod references;
