//! A stream: the topics that it reads and writes, and the contract that validates its messages.

use std::time::Duration;

use indexmap::IndexMap;

use super::gate::Switches;
use super::values::path;
use super::{CellTest, Check, Dataset, NullPolicy, Rule, SchemaRule};

/// Settings of a Kafka client, under librdkafka's names. They may hold secrets.
pub type Properties = IndexMap<String, String>;

pub struct Stream {
    pub name: String,
    pub source: Source,
    pub contract: ContractChoice,
    pub mode: Mode,
    pub validated: Sink,
    pub dead_letters: Sink,
    pub retry_policy: RetryPolicy,
}

pub struct Source {
    pub topics: Vec<String>,
    pub properties: Properties,
    /// A window closes at this many messages, or when it has been open for `window_time`.
    pub window_messages: usize,
    pub window_time: Duration,
    /// The stream stops after this many messages, or after `max_windows` windows.
    pub max_messages: u64,
    pub max_windows: u64,
    /// If it is set, every message is in Confluent's framing.
    pub schema_registry: Option<SchemaRegistry>,
}

pub struct SchemaRegistry {
    pub url: String,
    pub username: Option<String>,
    pub password: Option<String>,
}

pub struct Sink {
    pub topic: String,
    pub properties: Properties,
}

pub struct ContractChoice {
    /// The contract for messages that do not name one. Without it, such messages become dead letters.
    pub fixed: Option<Fixed>,
    /// Whether a message may name its contract in its headers.
    pub follows_headers: bool,
    pub dataset: Option<String>,
    pub switches: Switches,
}

pub enum Fixed {
    Registered(ContractRef),
    /// A contract file, which is registered when the stream starts.
    File(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ContractRef {
    pub name: String,
    /// An exact version, or a prefix such as `1` or `1.2`. The default is the latest version.
    pub version: Option<String>,
}

/// Where an invalid message goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// It goes to the dead-letter topic.
    Enforce,
    /// It goes to both the dead-letter topic and the validated topic.
    Shadow,
    /// It goes to the validated topic.
    Detect,
}

/// How the stream retries while the server is unavailable.
pub struct RetryPolicy {
    pub initial_delay: Duration,
    pub max_delay: Duration,
    /// How long to keep retrying. `None`, the default, retries indefinitely.
    pub max_wait: Option<Duration>,
}

/// Turns the dataset's rules on columns into rules on rows, and turns format detection off. A message's result must not
/// depend on the keys and value formats of the other messages in its window.
pub(super) fn validate_per_record(dataset: &mut Dataset) {
    dataset.read.strict = true;
    if std::mem::replace(&mut dataset.records, true) {
        return;
    }
    let has_key =
        |name: &str| Rule::cell(name, CellTest::Always, NullPolicy { absent: false, ..NullPolicy::all(true) });
    for mut check in std::mem::take(&mut dataset.checks) {
        let mut row_checks = Vec::new();
        match &mut check.rule {
            Rule::ColumnExists(name) => check.rule = has_key(&name.clone()),
            Rule::Schema(SchemaRule { columns, matching }) => {
                let is_nested = |name: &str| path::roots(name).next().is_some();
                let required = columns.iter().filter(|column| !column.optional && !is_nested(&column.name));
                for name in required.map(|column| &column.name).filter(|name| !dataset.is_optional(name)) {
                    row_checks.push((format!("key:{name}"), has_key(name)));
                }
                if matching.complete {
                    let names = columns.iter().map(|column| column.name.as_str());
                    let keys = names.flat_map(|name| path::roots(name).map(|(root, _)| root).chain([name]));
                    row_checks.push(("keys".to_owned(), Rule::OnlyColumns(keys.map(str::to_owned).collect())));
                }
                (matching.complete, matching.in_order) = (false, false);
            }
            _ => {}
        }
        let row_check =
            |(part, rule)| Check { id: format!("{}:{part}", check.id), rule, wording: None, ..check.clone() };
        let row_checks: Vec<_> = row_checks.into_iter().map(row_check).collect();
        dataset.checks.extend([check].into_iter().chain(row_checks));
    }
}
