//! Batches on disk and in object stores, and every request that the server sends out.

pub mod batches;
pub mod cache;
pub mod download;
pub mod guard;
mod objects;
pub mod sources;
pub mod spool;
mod stage;
pub mod webhooks;

pub use objects::Credentials;
