//! Batches as files: uploads, the batch store, and the URLs that callers may name.

pub mod batches;
pub mod cache;
pub mod deletion;
pub mod download;
pub mod files;
pub mod object_version;
pub mod objects;
pub mod sources;
pub mod spool;
pub mod stage;
pub mod store;
pub mod upload;
