//! The checks of a contract, and the few kinds of rule that every step and dialect is translated to.

pub(super) mod check;
pub(super) mod describe;
pub mod file_rule;
pub mod json_schema;
pub mod layout;
pub(super) mod metric;
pub mod outliers;
pub mod query;
mod query_columns;
pub(super) mod rule;
pub(super) mod schema;
pub mod stateful;
pub(super) mod tags;
pub mod target;
pub mod text;
pub(super) mod thresholds;
pub(super) mod typing;
