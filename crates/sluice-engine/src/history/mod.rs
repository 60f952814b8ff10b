//! Checks against earlier deliveries and reference tables, and the state that they read.

pub(crate) mod drift;
pub(crate) mod feed_rules;
pub mod key_table;
pub(crate) mod like_history;
pub(crate) mod lookups;
pub mod prior_state;
pub(crate) mod sketch;
pub mod value_history;
