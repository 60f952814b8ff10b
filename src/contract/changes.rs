//! What one version of a contract adds, drops or alters against another.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Contract, Dataset, Origin};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

/// A column, check or setting that differs from the version before.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub kind: ChangeKind,
    #[schema(example = "column venue")]
    pub subject: String,
    pub before: Option<String>,
    #[schema(example = "String")]
    pub after: Option<String>,
}

pub fn between(old: &Contract, new: &Contract) -> Vec<Change> {
    let (old, new) = (statements(old), statements(new));
    let subjects = old.keys().chain(new.keys().filter(|subject| !old.contains_key(*subject)));
    let change = |subject: &String| {
        let (before, after) = (old.get(subject).cloned(), new.get(subject).cloned());
        let kind = match (&before, &after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Changed,
        };
        (before != after).then(|| Change { kind, subject: subject.clone(), before, after })
    };
    subjects.filter_map(change).collect()
}

/// Everything that bears on a verdict, in words, by subject.
fn statements(contract: &Contract) -> IndexMap<String, String> {
    let of_dataset = |dataset: &Dataset| {
        let place = if contract.datasets.len() > 1 { format!("{}: ", dataset.name) } else { String::new() };
        statements_of(dataset).into_iter().map(move |(subject, statement)| (format!("{place}{subject}"), statement))
    };
    contract.datasets.iter().flat_map(|dataset| of_dataset(dataset)).collect()
}

fn statements_of(dataset: &Dataset) -> IndexMap<String, String> {
    let mut all = IndexMap::new();
    for (column, meaning) in &dataset.columns {
        all.extend(meaning.coerce.map(|coercion| (format!("coercion of {column}"), coercion.to_string())));
    }
    if let Some(schema) = dataset.schema() {
        for column in &schema.columns {
            let optional = if column.optional { ", optional" } else { "" };
            all.insert(format!("column {}", column.name), format!("{}{optional}", column.type_names()));
        }
        all.insert("schema_match".to_owned(), serde_json::json!(schema.matching).to_string());
    }
    for check in dataset.checks.iter().filter(|check| check.origin == Origin::Step && check.active) {
        let severity = check.severity.map(|level| format!("severity {level}"));
        let worded = check.wording.as_ref().map(|_| check.rule.to_string());
        let terms = [Some(check.description()), worded, severity, check.thresholds.map(|own| own.to_string())];
        all.insert(format!("check {}", check.id), terms.into_iter().flatten().collect::<Vec<_>>().join("; "));
    }
    all.insert("thresholds".to_owned(), dataset.thresholds.to_string());
    all.insert("allow_empty".to_owned(), dataset.allow_empty.to_string());
    all.insert("read".to_owned(), serde_json::json!(dataset.read).to_string());
    all
}
