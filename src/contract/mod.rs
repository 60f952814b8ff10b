//! The contract model: plain data that every dialect lowers to and the engine runs.

pub mod catalogue;
pub mod changes;
mod check;
mod describe;
mod diagnostic;
pub mod duration;
pub mod field;
pub mod iso8601;
pub mod lint;
mod literal;
pub mod node;
pub mod path;
mod plan;
mod read;
mod rule;
mod schema;
pub mod spec;
pub mod sql;
mod tags;
mod thresholds;
mod type_name;
mod types;
mod typing;
pub mod version;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

pub use check::{Check, Origin};
pub use diagnostic::{Diagnostic, DiagnosticLevel, Diagnostics, Position, closest};
pub use literal::{Literal, Number, Scalar, nearest_f64};
pub use plan::Plan;
pub use read::{Figure, LineEnd, ReadOptions, SpellingOptions, Trailer};
pub use rule::*;
pub use schema::{DeclaredType, SchemaColumn, SchemaMatch, SchemaRule};
pub use tags::{FilterError, Tag, TagFilter, TagMatch};
pub use thresholds::{Level, Threshold, Thresholds};
pub use types::{ColumnType, TimeUnit, Zone};
pub use typing::ValueKind;

#[derive(Debug, Clone)]
pub struct Contract {
    pub name: String,
    pub version: Option<String>,
    /// The text that the contract was read from.
    pub source: std::sync::Arc<[u8]>,
    pub digest: String,
    pub direction: Direction,
    pub owner: Option<String>,
    pub consumers: Vec<String>,
    pub description: Option<String>,
    /// Only what the contract itself says: an absent value must not soften `enforce`.
    pub on_violation: Option<OnViolation>,
    pub allow_empty: bool,
    pub columns: IndexMap<String, ColumnMeaning>,
    pub read: ReadOptions,
    pub thresholds: Thresholds,
    /// The schema check, if any, and then one check for each step and column.
    pub checks: Vec<Check>,
    /// The steps as they were written.
    pub steps: serde_json::Value,
    pub extensions: serde_json::Map<String, serde_json::Value>,
}

impl Contract {
    pub fn schema(&self) -> Option<&SchemaRule> {
        self.checks.iter().find_map(|check| match &check.rule {
            Rule::Schema(schema) if check.origin == Origin::Schema => Some(schema),
            _ => None,
        })
    }

    /// A nested column shares the secret of a path into it, and the other way round.
    pub fn is_sensitive(&self, column: &str) -> bool {
        // Letter case is ignored so that a header spelled otherwise cannot unmask a column.
        let column = path::without_list_steps(&column.trim().to_lowercase());
        let sensitive = self.columns.iter().filter(|(_, meaning)| meaning.sensitive);
        let mut names = sensitive.map(|(name, _)| path::without_list_steps(&name.trim().to_lowercase()));
        names.any(|name| path::is_within(&name, &column) || path::is_within(&column, &name))
    }

    pub fn has_sensitive_columns(&self) -> bool {
        self.columns.values().any(|meaning| meaning.sensitive)
    }

    pub fn is_optional(&self, column: &str) -> bool {
        let mut names = path::roots(column).map(|(root, _)| root).chain([column]);
        names.any(|name| self.columns.get(name).is_some_and(|meaning| meaning.optional))
    }

    pub fn label(&self) -> String {
        match &self.version {
            Some(version) => format!("Contract: {} v{version}", self.name),
            None => format!("Contract: {}", self.name),
        }
    }
}

/// Which side of a transformation the contract describes. A label only.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Source,
    Target,
}

/// What `enforce=true` does with a failed batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnViolation {
    Warn,
    Raise,
    Log,
}

/// What a column's values mean.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ColumnMeaning {
    pub description: Option<String>,
    pub unit: Option<String>,
    pub concept: Option<String>,
    /// Its values are masked in reports.
    pub sensitive: bool,
    /// A batch may leave the column out; its checks are then skipped.
    pub optional: bool,
}

pub fn digest_of(bytes: &[u8]) -> String {
    finish_digest(Sha256::new_with_prefix(bytes))
}

pub fn finish_digest(hasher: Sha256) -> String {
    format!("sha256:{}", hex::encode(hasher.finalize()))
}

/// Why `text` cannot serve as a name, version or partition, all of which end up in routes and indexes.
pub fn label_problem(text: &str) -> Option<&'static str> {
    const LONGEST: usize = 255;
    if text.trim().is_empty() {
        Some("is empty")
    } else if text.chars().count() > LONGEST {
        Some("is longer than 255 characters")
    } else if text.chars().any(char::is_control) {
        Some("holds a control character")
    } else if matches!(text, "." | "..") {
        Some("cannot stand in a URL")
    } else {
        None
    }
}
