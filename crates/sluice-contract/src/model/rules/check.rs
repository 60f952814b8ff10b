//! One rule with everything that says when it applies and how much it matters.

use super::query::SqlQuery;
use crate::model::sql::{SqlCondition, reads_the_clock};
use crate::model::{Columns, Level, Measure, Position, Rule, Tag, Thresholds};

#[derive(Debug, Clone)]
pub struct Check {
    /// The check's id, which does not depend on its position in the contract.
    pub id: String,
    /// The name of the method, as the contract wrote it.
    pub method: String,
    pub rule: Rule,
    /// The column to report the check under, if that differs from the rule's own column.
    pub subject: Option<String>,
    /// The contract's own description of the rule, which replaces the generated one.
    pub wording: Option<String>,
    /// The message to report when the check fails.
    pub message: Option<String>,
    pub origin: Origin,
    pub active: bool,
    /// If set, only the rows for which this condition is true are validated.
    pub when: Option<SqlCondition>,
    /// Whether a SQL error in any row fails the whole check. It is set when the conditions come from the `WHERE` clause
    /// of a query.
    pub fails_on_sql_error: bool,
    /// Whether a table-level check is evaluated only on the rows that pass the row checks.
    pub on_valid_rows: bool,
    /// Whether samples of failing rows include every column.
    pub shows_rows: bool,
    /// The check is reported once for each value of this column.
    pub segment_by: Option<String>,
    pub severity: Option<Level>,
    /// The step's own thresholds, which replace all of the contract's.
    pub thresholds: Option<Thresholds>,
    /// If at least this share of the rows passes, the failures of the others do not count against the batch.
    pub mostly: Option<f64>,
    pub tags: Vec<Tag>,
    pub brief: Option<String>,
    pub dimension: String,
    pub path: String,
    pub at: Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The contract's `schema`.
    Schema,
    /// The contract's `read.trailer`.
    Trailer,
    Step,
    /// A step that a request adds for its own run.
    Local,
}

impl Check {
    /// An active check with no options.
    pub fn plain(id: String, method: &str, rule: Rule, origin: Origin, path: String, at: Position) -> Self {
        Self {
            id,
            method: method.to_owned(),
            rule,
            subject: None,
            wording: None,
            message: None,
            on_valid_rows: false,
            shows_rows: false,
            origin,
            active: true,
            when: None,
            fails_on_sql_error: false,
            segment_by: None,
            severity: None,
            thresholds: None,
            mostly: None,
            tags: Vec::new(),
            brief: None,
            dimension: "validity".to_owned(),
            path,
            at,
        }
    }

    /// Turns this check into one that is reported as not evaluated, under the same id.
    pub fn disable(&mut self, reason: &str) {
        (self.subject, self.wording) = (self.column().map(str::to_owned), Some(self.description()));
        (self.rule, self.when, self.segment_by) = (Rule::unrunnable(reason), None, None);
    }

    pub fn column(&self) -> Option<&str> {
        self.subject.as_deref().or(self.rule.column())
    }

    pub fn description(&self) -> String {
        let rule = self.wording.clone().unwrap_or_else(|| self.rule.to_string());
        let rule = match self.mostly {
            Some(share) => format!("{rule}, in at least {}% of the rows", (share * 1e10).round() / 1e8),
            None => rule,
        };
        match &self.when {
            Some(condition) => format!("{rule} when {}", condition.text),
            None => rule,
        }
    }

    /// Whether a row that fails this check is invalid.
    pub fn invalidates_rows(&self) -> bool {
        self.rule.checks_rows() && self.severity != Some(Level::Warning)
    }

    /// Whether enough of the `units` passed for `mostly`.
    pub fn tolerates(&self, failed: u64, units: u64) -> bool {
        self.mostly.is_some_and(|share| units > 0 && (units - failed) as f64 / units as f64 >= share)
    }

    /// The SQL conditions of the check's rule, and its `when`.
    pub fn conditions(&self) -> impl Iterator<Item = &SqlCondition> {
        let of_rule: Vec<_> = match self.rule.innermost() {
            Rule::Conditions { all, .. } => all.iter().collect(),
            Rule::Restatement(rule) => rule.final_when.iter().chain(&rule.restated_when).collect(),
            _ => Vec::new(),
        };
        of_rule.into_iter().chain(&self.when)
    }

    pub fn query(&self) -> Option<&SqlQuery> {
        if let Some(Measure::Query(query)) = self.rule.measure() { Some(query) } else { None }
    }

    pub fn reads_the_clock_in_sql(&self) -> bool {
        self.conditions().any(|condition| reads_the_clock(&*condition.syntax))
            || self.query().is_some_and(|query| reads_the_clock(&query.syntax))
    }

    /// Every column that the check names and whose cells it reads.
    pub fn named_columns(&self) -> Vec<&str> {
        let selecting_columns = self.when.iter().flat_map(|condition| &condition.columns).chain(&self.segment_by);
        self.rule.named_columns().into_iter().chain(selecting_columns.map(String::as_str)).collect()
    }

    /// The thresholds that apply to this check. A step that sets its own severity or `mostly` does not inherit the
    /// contract's thresholds.
    pub fn effective_thresholds(&self, of_contract: Thresholds) -> Thresholds {
        let has_own_limit = self.severity.is_some() || self.mostly.is_some();
        self.thresholds.unwrap_or(if has_own_limit { Thresholds::default() } else { of_contract })
    }

    /// The brief with its placeholders filled in, for the check numbered `step`.
    pub fn render_brief(&self, step: usize, thresholds: Thresholds, segment_value: Option<&str>) -> Option<String> {
        let column = match &self.rule {
            Rule::Complete(Columns::Named(names)) | Rule::Distinct { columns: Columns::Named(names), .. } => {
                Some(names.join(", "))
            }
            _ => self.column().map(str::to_owned),
        };
        let segment = self.segment_by.as_deref().zip(segment_value);
        let placeholder_value = |name: &str| match name {
            "auto" => Some(self.description()),
            "step" | "i" => Some(step.to_string()),
            "col" | "column" => column.clone(),
            "value" => self.rule.value_in_words(),
            "thresholds" => Some(thresholds.to_string()),
            "segment" => segment.map(|(column, value)| format!("{column} / {value}")),
            "segment_column" => segment.map(|(column, _)| column.to_owned()),
            "segment_value" => segment.map(|(_, value)| value.to_owned()),
            _ => None,
        };
        // Placeholders are replaced in one pass, so that braces inside a substituted value are left alone.
        let mut pieces = self.brief.as_ref()?.split('{');
        let mut filled = pieces.next()?.to_owned();
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some((placeholder_value(name)?, rest))) {
                Some((value, rest)) => filled.extend([value.as_str(), rest]),
                None => filled.extend(["{", piece]),
            }
        }
        Some(filled)
    }
}
