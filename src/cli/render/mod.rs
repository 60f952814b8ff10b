//! Reports and diagnostics as text, for terminals and CI.

pub mod changes;
pub mod diagnostics;
pub mod junit;
pub mod table;
pub mod terminal;
pub mod transformations;
