//! One rule with everything that says when it applies and how much it matters.

use super::query::SqlQuery;
use crate::model::sql::{SqlCondition, reads_the_clock};
use crate::model::{Columns, Level, Measure, Position, Rule, Tag, Thresholds};

#[derive(Debug, Clone)]
pub struct Check {
    /// Does not depend on the check's place in the contract.
    pub id: String,
    /// The name that the contract used.
    pub method: String,
    pub rule: Rule,
    /// The column to report it under, where that is not the rule's own.
    pub subject: Option<String>,
    /// The contract's own words for the rule.
    pub wording: Option<String>,
    /// What to tell when it fails.
    pub message: Option<String>,
    pub origin: Origin,
    pub active: bool,
    /// Only the rows for which this is true are judged.
    pub when: Option<SqlCondition>,
    /// Its conditions are the `WHERE` of a query, so an error in any row fails the whole figure.
    pub fails_on_sql_error: bool,
    /// Only the rows that are valid by the row checks are judged. For table-level checks.
    pub on_valid_rows: bool,
    /// Samples hold every column of their row.
    pub shows_rows: bool,
    /// The check is reported once for each value of this column.
    pub segment_by: Option<String>,
    pub severity: Option<Level>,
    /// The step's own, which replace the contract's as a whole.
    pub thresholds: Option<Thresholds>,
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
    /// Added by a request for its own run.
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
            tags: Vec::new(),
            brief: None,
            dimension: "validity".to_owned(),
            path,
            at,
        }
    }

    /// Turns it into a check that is reported as not evaluated, under the same id.
    pub fn disable(&mut self, reason: &str) {
        (self.subject, self.wording) = (self.column().map(str::to_owned), Some(self.description()));
        (self.rule, self.when, self.segment_by) = (Rule::unrunnable(reason), None, None);
    }

    pub fn column(&self) -> Option<&str> {
        self.subject.as_deref().or(self.rule.column())
    }

    pub fn description(&self) -> String {
        let rule = self.wording.clone().unwrap_or_else(|| self.rule.to_string());
        match &self.when {
            Some(condition) => format!("{rule} when {}", condition.text),
            None => rule,
        }
    }

    /// Whether a row that fails it is invalid.
    pub fn invalidates_rows(&self) -> bool {
        self.rule.checks_rows() && self.severity != Some(Level::Warning)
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

    /// A step that states its own severity has opted out of the contract's thresholds.
    pub fn thresholds_in_force(&self, of_contract: Thresholds) -> Thresholds {
        self.thresholds.unwrap_or(if self.severity.is_some() { Thresholds::default() } else { of_contract })
    }

    /// The brief with its placeholders filled in, for the check numbered `step`.
    pub fn filled_brief(&self, step: usize, thresholds: Thresholds, segment_value: Option<&str>) -> Option<String> {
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
        // One pass, so that braces inside a filled value stay as they are.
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
