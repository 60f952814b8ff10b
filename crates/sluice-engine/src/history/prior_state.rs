//! The state that a run is handed. The engine looks nothing up itself.

use std::collections::HashMap;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::ReadOptions;
use sluice_contract::model::rules::stateful::ReferenceName;
use sluice_contract::report::state::FormatProfile;

use crate::input::{Part, path_as_bytes};

pub const NO_HISTORY: &str = "the check needs the feed's history, which only a server has";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PriorState {
    /// None without a server.
    pub feed: Option<FeedState>,
    /// An error says why that one cannot be had.
    pub references: Vec<(ReferenceName, Result<ReferenceTable, String>)>,
    /// Where the references' indexes are kept from run to run.
    pub index_folder: Option<Location>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Location(#[serde(with = "path_as_bytes")] pub PathBuf);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ReferenceTable {
    pub parts: Vec<Part>,
    pub digest: String,
    pub read: ReadOptions,
    /// Its columns, if it has no header.
    pub names: Vec<String>,
    /// The rows that do not count, as a roaring bitmap.
    pub dropped: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FeedState {
    /// The batch's own, if it is a delivery.
    pub partition: Option<String>,
    /// Its day, where no partition has a date. A caller can choose `as_of`, and not this.
    pub submitted_at: DateTime<Utc>,
    /// How many deliveries have been accepted.
    pub length: u64,
    /// What stands for each of the other partitions, newest first.
    pub recent: Vec<Accepted>,
    /// Another partition that was delivered with the batch's very bytes.
    pub same_bytes: Option<String>,
    /// That of the last accepted delivery.
    pub writing: Option<FormatProfile>,
    /// For each restatement check's memory, its key tables, oldest first.
    pub remembered: HashMap<String, Vec<Location>>,
    /// How many of each memory's tables are from earlier major versions.
    pub inherited_tables: HashMap<String, usize>,
    /// Where to write the values that are new, should the batch be accepted next.
    pub delta_folder: Option<Location>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Accepted {
    pub partition: String,
    pub submitted_at: DateTime<Utc>,
    pub rows: u64,
}
