//! Batches as files: uploads, the batch store, and the URLs that callers may name.

pub mod backup;
pub mod batches;
pub mod cache;
pub mod deletion;
pub mod download;
pub mod fetch;
pub mod files;
mod flusher;
pub mod object_version;
pub mod objects;
pub mod resume;
pub mod sinks;
pub mod sources;
pub mod spool;
pub mod stage;
pub mod store;
pub mod stored_batch;
pub mod tables;
pub mod upload;

use sluice_contract::limits::Limits;

use crate::postgres::Database;
use batches::BatchStore;
use cache::Cache;
use sources::Sources;
use spool::Spool;

/// Receives, stores, fetches and deletes files.
pub struct Blobs {
    pub database: Database,
    pub limits: Limits,
    /// How long fetching a batch again may take.
    pub time_limit: std::time::Duration,
    /// The URL prefixes that batches may be fetched from.
    pub sources: Sources,
    /// The URL prefixes that dead letters and output may be written to.
    pub sinks: Sources,
    pub spool: Spool,
    pub cache: Cache,
    pub batches: BatchStore,
    pub dead_letters: BatchStore,
    pub references: BatchStore,
    /// The files of the feeds' value history.
    pub remembered: BatchStore,
}
