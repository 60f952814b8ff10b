//! The state that the caller passes to a run. The engine looks nothing up itself.

use std::collections::HashMap;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::history::profile::ProfiledDelivery;
use sluice_contract::model::ReadOptions;
use sluice_contract::model::rules::stateful::ReferenceName;
use sluice_contract::report::state::FormatProfile;

use crate::input::{Part, path_as_bytes};

pub const NO_HISTORY: &str = "the check needs the feed's history, which only a server has";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PriorState {
    /// The feed's history, or `None` for a run without a server.
    pub feed: Option<FeedState>,
    /// The reference tables by name. An error says why that reference is unavailable.
    pub references: Vec<(ReferenceName, Result<ReferenceTable, String>)>,
    /// The folder in which the references' indexes are cached between runs.
    pub index_folder: Option<Location>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Location(#[serde(with = "path_as_bytes")] pub PathBuf);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ReferenceTable {
    pub parts: Vec<Part>,
    pub digest: String,
    pub read: ReadOptions,
    /// The table's column names, if it has no header.
    pub names: Vec<String>,
    /// The rows to ignore, as a serialised roaring bitmap.
    pub dropped: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FeedState {
    /// The batch's partition, if the batch is a delivery.
    pub partition: Option<String>,
    /// When the batch was submitted, which gives its day if the partition has no date. Unlike `as_of`, a caller cannot
    /// choose it.
    pub submitted_at: DateTime<Utc>,
    /// How many deliveries have been accepted.
    pub length: u64,
    /// The current accepted delivery of each other partition, newest first.
    pub recent: Vec<Accepted>,
    /// The profiles of the deliveries that stand for the earlier partitions, newest first.
    pub profiles: Vec<ProfiledDelivery>,
    /// For each `col_vals_change` check's id of stored values, the partitions before this one, newest first.
    pub earlier_days: HashMap<String, Vec<EarlierDay<Location>>>,
    /// Another partition for which exactly the same bytes were delivered.
    pub same_bytes: Option<String>,
    /// The format profile of the last accepted delivery.
    pub format_profile: Option<FormatProfile>,
    /// The key tables of each restatement check's value history, oldest first, by the history's name.
    pub remembered: HashMap<String, Vec<Location>>,
    /// How many of each value history's tables come from earlier major versions.
    pub inherited_tables: HashMap<String, usize>,
    /// The folder for the state delta, which holds the new values to store if the batch is the next one accepted.
    pub delta_folder: Option<Location>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Accepted {
    pub partition: String,
    pub submitted_at: DateTime<Utc>,
    pub rows: u64,
}

/// The partitions of one date, or one partition that has no date.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EarlierDay<T> {
    /// Whether this is the date of the batch's own partition.
    pub is_own: bool,
    /// The tables of each partition, newest first. It has none if its values were not stored, or were erased.
    pub partitions: Vec<Vec<T>>,
}
