//! A contract's text as a tree with positions, and the diagnostics that point into it.

pub(super) mod diagnostic;
pub mod field;
pub mod key_usage;
pub mod node;
