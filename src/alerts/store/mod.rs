//! The SQL of `alerts`.

pub mod messages;
pub mod webhooks;
