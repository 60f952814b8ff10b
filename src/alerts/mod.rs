//! Webhooks, and the outbox of the messages to them.

pub mod client;
pub mod lineage;
pub mod payload;
pub mod routes;
pub mod slack;
pub mod store;
pub mod webhooks;
pub mod worker;
