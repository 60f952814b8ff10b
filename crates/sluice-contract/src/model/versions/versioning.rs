//! What a contract promises about its own changes.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Which changes need a new major version. Each choice is stricter than the one before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compatibility {
    /// Version numbers are not enforced.
    None,
    /// Those by which consumers lose a promise.
    #[default]
    Consumers,
    /// Also those by which data that passed may fail.
    Both,
}

impl Compatibility {
    pub const NAMED: [(&str, Self); 3] = [("consumers", Self::Consumers), ("both", Self::Both), ("none", Self::None)];
}

#[derive(Debug, Clone, Default)]
pub struct Versioning {
    pub compatibility: Compatibility,
    /// The minimum time between setting a sunset and the sunset itself.
    pub sunset_notice: Option<TimeDelta>,
    /// Whether the contract declares itself a draft.
    pub is_draft: bool,
}
