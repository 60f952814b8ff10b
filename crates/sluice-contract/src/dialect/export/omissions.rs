//! Records what an export had to leave out.

use std::fmt;

use serde::Serialize;
use utoipa::ToSchema;

use super::ExportResult;
use crate::model::{Check, Dataset, Origin, ReadOptions};

/// A rule, or a part of the contract that bears on verdicts, that an export leaves out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct LeftOut {
    #[schema(example = "trades")]
    pub dataset: String,
    /// The check's id; null for a setting. The id `schema` is listed once for each part of that check that is lost.
    #[schema(example = "data_freshness:traded_at:5f0c11aa")]
    pub id: Option<String>,
    #[schema(example = "the newest traded_at is at most 6 hours old")]
    pub rule: String,
    #[schema(example = "the format has no such rule")]
    pub reason: String,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.rule, self.dataset, self.reason)
    }
}

const STRICTER: &str = "the first failure fails a batch";

pub const NO_SUCH_RULE: &str = "the format has no such rule";

#[derive(Default)]
pub struct Omissions(Vec<LeftOut>);

impl Omissions {
    pub fn into_list(self) -> Vec<LeftOut> {
        self.0
    }

    fn add(&mut self, dataset: &Dataset, id: Option<&str>, rule: impl Into<String>, reason: impl Into<String>) {
        self.0.push(LeftOut {
            dataset: dataset.name.clone(),
            id: id.map(str::to_owned),
            rule: rule.into(),
            reason: reason.into(),
        });
    }

    /// Calls `write` on each check except the schema check, and records those that it rejects. `write` must write all
    /// of a check or none of it.
    pub fn try_each(&mut self, dataset: &Dataset, mut write: impl FnMut(&Check) -> ExportResult<()>) {
        for check in dataset.checks.iter().filter(|check| check.origin != Origin::Schema) {
            let rule = match &check.rule {
                crate::model::Rule::Unrunnable { .. } => check.id.clone(),
                _ => check.description(),
            };
            write(check).unwrap_or_else(|reason| self.add(dataset, Some(&check.id), rule, reason));
        }
    }

    pub fn schema_part(&mut self, dataset: &Dataset, part: impl Into<String>) {
        self.add(dataset, Some("schema"), part, "the format cannot express it");
    }

    pub fn setting(&mut self, dataset: &Dataset, setting: impl Into<String>, consequence: &str) {
        self.add(dataset, None, setting, format!("the format cannot express it, so {consequence}"));
    }

    /// Records the settings that only the native format can express.
    pub fn native_settings(&mut self, dataset: &Dataset) {
        if dataset.allow_empty {
            self.setting(dataset, "`allow_empty`", "Sluice would fail a batch with no rows");
        }
        if dataset.sla.is_some() {
            self.setting(dataset, "the `sla`", "no batch is ever late");
        }
        if dataset.read != ReadOptions::default() {
            self.setting(dataset, "the `read` options", "a batch's file format settings are not enforced");
        }
        let converted: Vec<_> =
            dataset.columns.iter().filter(|(_, meaning)| meaning.coerce.is_some() || meaning.lax.is_some()).collect();
        if !converted.is_empty() {
            let names: Vec<_> = converted.iter().map(|(name, _)| name.as_str()).collect();
            self.setting(
                dataset,
                format!("the conversions of {}", names.join(", ")),
                "the rules describe the values after conversion",
            );
        }
    }

    /// Records each sensitive column, for a format that cannot mark one.
    pub fn masking(&mut self, dataset: &Dataset) {
        for (name, _) in dataset.columns.iter().filter(|(_, meaning)| meaning.sensitive) {
            self.setting(dataset, format!("that {name} is sensitive"), "its values would not be masked");
        }
    }

    /// Records the thresholds, for a format that has none.
    pub fn thresholds(&mut self, dataset: &Dataset) {
        if !dataset.thresholds.is_empty() {
            self.setting(dataset, format!("the thresholds {}", dataset.thresholds), STRICTER);
        }
        for check in &dataset.checks {
            if let Some(own) = check.thresholds.filter(|own| !own.is_empty() && own.first_failure_level().is_none()) {
                self.setting(dataset, format!("the thresholds {own} of \"{}\"", check.description()), STRICTER);
            }
        }
        self.mostly(dataset);
    }

    /// Records each `mostly`, which only the native format has.
    pub fn mostly(&mut self, dataset: &Dataset) {
        for check in dataset.checks.iter().filter(|check| check.mostly.is_some()) {
            self.setting(dataset, format!("the `mostly` of \"{}\"", check.description()), STRICTER);
        }
    }
}
