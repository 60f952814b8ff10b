//! Writes a contract in another format. Each rule is either exported with the same meaning, or left out and listed.

mod dbt;
mod frictionless;
mod json_schema;
mod native;
mod odcs;
mod omissions;
mod original;
mod patterns;
mod pointblank;
mod source;
mod sql;
mod step;
mod values;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::syntax::write;
use crate::model::{Contract, Dataset, ScopeError};
use omissions::Omissions;

pub use omissions::LeftOut;

/// The result of exporting a rule. The error says why the target format cannot express it.
type ExportResult<T> = Result<T, String>;

/// A format that a contract can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ExportDialect)]
pub enum Target {
    /// The native contract.
    #[serde(alias = "native")]
    Yaml,
    /// The native contract.
    Json,
    /// Only what Pointblank itself runs.
    Pointblank,
    Odcs,
    Jsonschema,
    Frictionless,
    Dbt,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A contract in another format.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = ContractExport)]
pub struct Export {
    pub dialect: Target,
    /// YAML or JSON. It lists what was left out too, in a comment.
    pub text: String,
    pub left_out: Vec<LeftOut>,
}

/// Exports a contract. If it has several datasets and the format describes only one table, `dataset` must name one.
pub fn export(contract: &Contract, target: Target, dataset: Option<&str>) -> Result<Export, ScopeError> {
    let takes_several =
        matches!(target, Target::Yaml | Target::Json | Target::Odcs | Target::Dbt | Target::Frictionless);
    let datasets: Vec<&Dataset> = match dataset {
        None if takes_several && !contract.datasets.is_empty() => {
            contract.datasets.iter().map(|dataset| &**dataset).collect()
        }
        None if target == Target::Odcs => Vec::new(),
        name => vec![contract.dataset(name)?],
    };
    if let Some(text) = original::text(contract, target).filter(|_| datasets.len() == contract.datasets.len()) {
        return Ok(Export { dialect: target, text, left_out: Vec::new() });
    }

    let mut omissions = Omissions::default();
    let mut document = match target {
        Target::Yaml | Target::Json => native::write(contract, &datasets, target == Target::Json, &mut omissions),
        Target::Pointblank => pointblank::write(contract, datasets[0], &mut omissions),
        Target::Odcs => odcs::write(contract, &datasets, &mut omissions),
        Target::Jsonschema => json_schema::write(contract, datasets[0], &mut omissions),
        Target::Frictionless => frictionless::write(contract, &datasets, &mut omissions),
        Target::Dbt => dbt::write(contract, &datasets, &mut omissions),
    };
    if contract.gate != Default::default() && !matches!(target, Target::Yaml | Target::Json | Target::Odcs) {
        omissions.setting(
            datasets[0],
            "the `gate`",
            "every rule is checked, and a failing row counts against its batch",
        );
    }
    let left_out = omissions.into_list();
    let lines: Vec<_> = left_out.iter().map(|omission| format!("Left out: {omission}")).collect();
    let text = match target {
        Target::Json | Target::Jsonschema | Target::Frictionless => {
            if !lines.is_empty() {
                let (key, note) = if target == Target::Jsonschema {
                    ("$comment", lines.join("\n").into())
                } else {
                    ("x-left-out", lines.into())
                };
                document[key] = note;
            }
            write::json(&document)
        }
        _ => lines.iter().map(|line| comment(line)).chain([write::yaml(&document)]).collect(),
    };
    Ok(Export { dialect: target, text, left_out })
}

/// Formats a YAML comment. Line breaks in a user's text are replaced, since they would end the comment.
fn comment(line: &str) -> String {
    let breaks =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    format!("# {}\n", line.replace(breaks, " "))
}

/// Removes the members of a mapping that are null, empty lists or empty mappings.
fn pruned(mut mapping: Value) -> Value {
    let is_empty = |value: &Value| match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        other => other.is_null(),
    };
    mapping.as_object_mut().into_iter().for_each(|members| members.retain(|_, member| !is_empty(member)));
    mapping
}

/// Appends to the list at `destination`, creating the list if needed.
fn push(destination: &mut Value, item: Value) {
    match destination {
        Value::Array(items) => items.push(item),
        _ => *destination = vec![item].into(),
    }
}

/// Adds keywords to the mapping at `destination`. Returns false and adds nothing if it already has one of them.
fn merge(destination: &mut Value, keywords: &Value) -> bool {
    let Some(keywords) =
        keywords.as_object().filter(|keywords| keywords.keys().all(|key| destination.get(key).is_none()))
    else {
        return false;
    };
    keywords.iter().for_each(|(key, value)| destination[key] = value.clone());
    true
}
