//! The state that a run reads in addition to its batch, and the state that it leaves for later runs.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::history::profile::Profile;
use crate::model::Tz;
use crate::model::rules::stateful::ReferenceName;

/// The deliveries of one contract, dataset and major line.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Feed {
    #[schema(example = "trades")]
    pub contract: String,
    #[schema(example = "trades")]
    pub dataset: String,
    #[schema(example = "1")]
    pub line: String,
}

/// Exactly which state a batch was validated against.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pinned {
    /// When the state was looked up.
    pub at: DateTime<Utc>,
    /// The feed's history is its first so many accepted deliveries. Null without a server.
    #[schema(example = 19)]
    pub history: Option<u64>,
    /// How many of the contract's deliveries had been recalled. Those were no longer part of the history.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub recalls: u64,
    /// The last one that was accepted.
    pub last_accepted: Option<Uuid>,
    /// What it has from earlier major versions, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<InheritedHistory>,
    /// Those that were found.
    pub references: Vec<PinnedReference>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The first so many accepted deliveries of an earlier major version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct InheritedHistory {
    #[schema(example = "trades")]
    pub dataset: String,
    #[schema(example = "1")]
    pub line: String,
    #[schema(example = 19)]
    pub history: u64,
}

impl InheritedHistory {
    pub fn feed(&self, contract: &str) -> Feed {
        Feed { contract: contract.to_owned(), dataset: self.dataset.clone(), line: self.line.clone() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PinnedReference {
    /// As the contract names it.
    pub reference: ReferenceName,
    /// Of a stored reference.
    pub version: Option<u64>,
    /// Of another feed's batch.
    pub validation: Option<Uuid>,
    pub digest: String,
}

/// Until it expires, its check only warns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Waiver {
    pub id: Uuid,
    #[schema(example = "trades")]
    pub contract: String,
    #[schema(example = "trades")]
    pub dataset: String,
    #[schema(example = "col_vals_gt:price:23d7b286")]
    pub check: String,
    /// Who answers for it.
    #[schema(example = "market-data")]
    pub owner: String,
    pub reason: String,
    pub expires_at: DateTime<Utc>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    /// Where the contract demands a second approver, it has no effect without one.
    pub approved_by: Option<String>,
    pub revoked_by: Option<String>,
    pub revoked_at: Option<DateTime<Utc>>,
}

/// A batch's format: each `read` option that is not the default, keyed by `option` or `option:column`. This is stored.
pub type FormatProfile = BTreeMap<String, String>;

/// What a delivery adds to its feed's history. It is not part of the report.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub format_profile: FormatProfile,
    /// A run on Spark has none.
    pub profile: Option<Profile>,
    /// Whether a check read the history or a reference, so that a recall may invalidate the verdict.
    pub needs_prior_state: bool,
    /// The rows that were dropped, as a serialized roaring bitmap.
    pub dropped: Option<Vec<u8>>,
    pub marks: Vec<Mark>,
    pub deltas: Vec<StateDelta>,
    /// Whether the verdict becomes invalid if another delivery is accepted first.
    pub depends_on_history: bool,
    /// The time zone of the feed's windows, if it has any.
    pub schedule_zone: Option<Tz>,
}

/// The outcome of one check in a delivery, with all its segments combined.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub check: String,
    pub columns: Vec<String>,
    pub failed: bool,
    /// Whether this check alone fails the batch.
    pub stops: bool,
}

/// The values that one check adds to its value history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StateDelta {
    /// The name of the value history.
    pub memory: String,
    /// The name of the file that contains the values.
    pub file: Uuid,
    /// The file's digest, which is known once the file is stored.
    pub digest: String,
    /// The position in the history of the latest delivery whose final value the batch changes without declaring a
    /// restatement. An inherited delivery's position is 0.
    pub contradicts: Option<u64>,
    /// Whether the file has every key of the batch and is read on its own, as for `col_vals_change`.
    pub is_snapshot: bool,
}
