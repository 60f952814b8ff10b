//! Contracts and their versions.

pub mod feeds;
pub mod inference;
pub mod lifecycle;
pub mod lines;
pub mod notifications;
pub mod reference_rights;
pub mod registration;
pub mod routes;
pub mod store;
pub mod versions;

use std::sync::Arc;

use sluice_contract::model::versions::lifecycle::VersionKey;

use crate::alerts::Alerts;
use crate::blob::Blobs;
use crate::clock::Clock;
use crate::postgres::Database;
use crate::postgres::batcher::QueryBatcher;
use crate::runner::Runner;
use versions::StoredVersion;

/// Registers contract versions, and finds and parses them.
pub struct Registry {
    pub database: Database,
    pub clock: Clock,
    pub blobs: Arc<Blobs>,
    pub runner: Arc<Runner>,
    pub alerts: Arc<Alerts>,
    pub version_keys: QueryBatcher<String, Arc<[VersionKey]>>,
    /// The parsed versions, by id.
    pub parsed: moka::sync::Cache<i64, Arc<StoredVersion>>,
}

/// A cache of parsed versions, bounded by the size of their texts.
pub fn version_cache() -> moka::sync::Cache<i64, Arc<StoredVersion>> {
    const MAX_SOURCE_BYTES: u64 = 16 << 20;
    // Even a short text takes this much memory once it is parsed.
    const MIN_WEIGHT: u32 = 8 << 10;
    let weight =
        |_: &i64, version: &Arc<StoredVersion>| u32::try_from(version.source.len()).unwrap_or(u32::MAX).max(MIN_WEIGHT);
    moka::sync::Cache::builder().max_capacity(MAX_SOURCE_BYTES).weigher(weight).build()
}
