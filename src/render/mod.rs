//! Reports and diagnostics for people and for CI.

pub mod alerts;
pub mod changes;
pub mod diagnostics;
pub mod html;
pub mod junit;
pub mod terminal;
pub mod transformations;
