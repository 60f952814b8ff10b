//! Derives check ids that stay stable from one contract version to the next.
//!
//! An id depends only on what the check tests, and not on its position, its neighbours, its thresholds or its labels.
//! Stored reports hold these ids, so the derivation must not change.

use std::collections::{BTreeMap, HashMap};

use sha2::{Digest, Sha256};

use crate::model::document::field::{Field, Mapping};
use crate::model::{Check, Origin, label_problem};

const NOT_PART_OF_THE_RULE: [&str; 11] = [
    "columns",
    "column",
    "column_name",
    "segments",
    "id",
    "tags",
    "severity",
    "thresholds",
    "active",
    "brief",
    "dimension",
];

/// What the ids of one step's checks are made from.
pub enum StepIdentity<'a> {
    Explicit(&'a str, Field<'a>),
    Derived { method: String, fingerprint: String },
}

impl<'a> StepIdentity<'a> {
    pub fn of(check: &Check, arguments: &Mapping<'a>) -> Self {
        if let Some((id, field)) = arguments.get("id").and_then(|field| Some((field.spelling()?, field))) {
            if let Some(problem) = label_problem(id) {
                field.report(field.error(format!("the id {problem}")).suggest("use 1 to 255 printable characters"));
            }
            return Self::Explicit(id, field);
        }
        let is_option = |name: &str| NOT_PART_OF_THE_RULE.contains(&name) || name == "mostly" && check.mostly.is_some();
        let tested = arguments.fields().filter(|field| !is_option(field.name) && !field.node.is_null());
        let sorted: BTreeMap<_, _> = tested.map(|field| (field.name, field.node.to_json())).collect();
        let fingerprint = if sorted.is_empty() {
            String::new()
        } else {
            hex::encode(&Sha256::digest(serde_json::json!(sorted).to_string())[..4])
        };
        Self::Derived { method: check.method.clone(), fingerprint }
    }
}

pub struct CheckIds {
    prefix: &'static str,
    uses: HashMap<String, usize>,
}

impl CheckIds {
    pub fn new(origin: Origin, earlier: &[Check]) -> Self {
        let prefix = if origin == Origin::Local { "local" } else { "" };
        Self { prefix, uses: earlier.iter().map(|check| (check.id.clone(), 1)).collect() }
    }

    /// Returns a unique id for one of the step's checks. `several` is true if the step names more than one column.
    pub fn assign(
        &mut self,
        step: &StepIdentity,
        column: Option<&str>,
        several: bool,
        segment_by: Option<&str>,
    ) -> String {
        let column = column.unwrap_or_default();
        let parts = match step {
            StepIdentity::Explicit(id, _) => vec![*id, if several { column } else { "" }],
            StepIdentity::Derived { method, fingerprint } => vec![self.prefix, method, column, fingerprint],
        };
        let mut id = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(":");
        if let Some(segment_by) = segment_by {
            id = format!("{id}@{segment_by}");
        }
        let uses = self.uses.entry(id.clone()).or_default();
        *uses += 1;
        if *uses == 1 {
            return id;
        }
        if let StepIdentity::Explicit(_, field) = step {
            field.report(field.error(format!("the id `{id}` is already taken")).suggest("give each step its own id"));
        }
        // Checks with the same derived id test the same thing, so it does not matter which gets which number.
        format!("{id}~{uses}")
    }
}
