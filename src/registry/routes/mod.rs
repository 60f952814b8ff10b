//! The HTTP handlers of the `registry` feature.

pub mod catalogue;
pub mod contracts;
pub mod diffs;
pub mod dry_runs;
pub mod exports;
pub mod inference;
pub mod lifecycle;
pub mod lines;
pub mod version_view;
pub mod versions;
