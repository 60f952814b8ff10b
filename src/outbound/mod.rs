//! Batches on disk and in object stores, and every request that the server sends out.

pub mod batches;
pub mod download;
mod objects;
pub mod sources;
pub mod spool;

pub use objects::Credentials;
