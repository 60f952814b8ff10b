//! The contract model: plain data that every dialect lowers to and the engine runs.

pub mod calendar;
pub mod catalogue;
mod dataset;
pub mod diff;
pub mod document;
pub mod gate;
mod known_columns;
pub mod lint;
pub mod pipeline;
mod plan;
pub mod read;
pub mod rules;
pub mod sla;
pub mod spec;
pub mod sql;
pub mod stream;
pub mod transform;
pub mod values;
pub mod versions;

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use dataset::{ColumnMeaning, Dataset, Storage};
pub use document::diagnostic::{Diagnostic, DiagnosticLevel, Diagnostics, Position, closest};
pub use known_columns::KnownColumns;
pub use plan::{Plan, Scope, ScopeError};
pub use read::{ColumnOptions, Figure, LineEnd, ReadOptions, SpellingOptions, Trailer};
pub use rules::check::{Check, Origin};
pub use rules::metric::{KeyCount, Limit, Measure, Metric, Score, Summary, Unit};
pub use rules::rule::*;
pub use rules::schema::{DeclaredType, SchemaColumn, SchemaMatch, SchemaRule};
pub use rules::tags::{FilterError, Tag, TagFilter, TagMatch};
pub use rules::thresholds::{Level, Threshold, Thresholds};
pub use rules::typing::{ValueKind, literal_fits_type};
pub use values::coercion::{Coercion, Lax};
pub use values::literal::{Literal, Number, Scalar, nearest_f64};
pub use values::time_zone::Tz;
pub use values::types::{ColumnType, TimeUnit, Zone};
pub use versions::versioning::{Compatibility, Versioning};

pub type JsonMap = serde_json::Map<String, serde_json::Value>;

#[derive(Debug, Clone, Default)]
pub struct Contract {
    pub name: String,
    pub version: Option<String>,
    /// The text that the contract was read from.
    pub source: Arc<[u8]>,
    pub digest: String,
    pub dialect: Dialect,
    pub direction: Direction,
    pub owner: Option<String>,
    pub consumers: Vec<String>,
    pub description: Option<String>,
    /// `None` unless the contract sets it, because a default must not weaken `enforce`.
    pub on_violation: Option<OnViolation>,
    pub versioning: Versioning,
    pub gate: gate::Gate,
    pub datasets: Vec<Arc<Dataset>>,
    /// The custom checks that the contract defines, by name.
    pub definitions: IndexMap<String, catalogue::Definition>,
    /// The steps as they were written, if the contract has a list of steps.
    pub steps: Vec<serde_json::Value>,
    /// The contract's metadata about its status, people and usage, under the keys that the contract uses.
    pub governance: JsonMap,
    /// The contract's service levels, as written.
    pub sla: Vec<serde_json::Value>,
    pub extensions: JsonMap,
}

impl Contract {
    /// Finds a dataset by its name or alias. If the contract has just one dataset, `name` may also be `None` or the
    /// contract's name.
    pub fn dataset(&self, name: Option<&str>) -> Result<&Arc<Dataset>, ScopeError> {
        const LISTED: usize = 20;
        let by_name = self.datasets.iter().find(|dataset| Some(dataset.name.as_str()) == name);
        let by_alias = || self.datasets.iter().find(|dataset| name.is_some() && dataset.alias.as_deref() == name);
        let only =
            self.datasets.first().filter(|_| self.datasets.len() == 1 && name.is_none_or(|name| name == self.name));
        by_name.or_else(by_alias).or(only).ok_or_else(|| {
            let names: Vec<_> =
                self.datasets.iter().take(LISTED).map(|dataset| format!("{:?}", dataset.name)).collect();
            ScopeError::Dataset(match (name, &names[..]) {
                (_, []) => "the contract describes no dataset, so no batch can be validated against it".to_owned(),
                (Some(name), [only]) => format!("the contract has no dataset {name:?}; its only one is {only}"),
                (Some(name), _) => format!("the contract has no dataset {name:?}; it has {}", names.join(", ")),
                (None, _) => {
                    format!("the contract has several datasets, so `dataset` must name one: {}", names.join(", "))
                }
            })
        })
    }

    pub fn label(&self) -> String {
        match &self.version {
            Some(version) => format!("Contract: {} v{version}", self.name),
            None => format!("Contract: {}", self.name),
        }
    }
}

/// The format that a contract is written in. Every Pointblank contract is a native one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    #[serde(alias = "pointblank")]
    Native,
    Expectations,
    Odcs,
    Pycharter,
    Invaract,
    Jsonschema,
    Frictionless,
    Dbt,
    Gx,
}

impl Dialect {
    /// Whether contracts in this dialect have a name of their own, instead of taking it from a table, a title or the
    /// file name.
    pub fn names_its_contracts(self) -> bool {
        match self {
            Self::Native | Self::Expectations | Self::Odcs | Self::Pycharter | Self::Invaract => true,
            Self::Jsonschema | Self::Frictionless | Self::Dbt | Self::Gx => false,
        }
    }
}

impl std::fmt::Display for Dialect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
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

impl OnViolation {
    pub const NAMED: [(&str, Self); 3] = [("warn", Self::Warn), ("raise", Self::Raise), ("log", Self::Log)];
}

pub fn digest_of(bytes: &[u8]) -> String {
    let mut hasher = start_digest();
    hasher.update(bytes);
    finish_digest(hasher)
}

/// Starts a SHA-256 digest. It uses `ring`, because `sha2` is far slower on a processor without SHA instructions.
pub fn start_digest() -> ring::digest::Context {
    ring::digest::Context::new(&ring::digest::SHA256)
}

pub fn finish_digest(hasher: ring::digest::Context) -> String {
    format!("sha256:{}", hex::encode(hasher.finish()))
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
        Some("cannot be used in a URL")
    } else {
        None
    }
}
