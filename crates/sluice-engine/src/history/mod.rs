//! Checks against earlier deliveries and reference tables, and the state that they read.

pub(crate) mod drift;
pub(crate) mod feed_rules;
pub mod key_table;
pub(crate) mod lookups;
pub mod prior_state;
pub mod value_history;
