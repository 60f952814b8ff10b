//! The SQL that Great Expectations and dbt's packages have in common. Columns and values arrive as SQL text.

use super::arguments::{Translated, unsupported};
use crate::model::rules::query::SqlQuery;
use crate::model::sql::SqlCondition;
use crate::model::{Limit, Measure, Rule};

pub fn query_rule(sql: &str, limits: Vec<Limit>) -> Translated<Rule> {
    Ok(Rule::metric(Measure::Query(SqlQuery::over_named_columns(sql)?.into()), limits))
}

/// Builds the rule that every condition holds. `nulls_pass` says what an unknown result does.
pub fn conditions_rule(conditions: &[String], nulls_pass: bool) -> Translated<Rule> {
    let all = conditions.iter().map(|sql| SqlCondition::parse(sql)).collect::<Result<_, _>>()?;
    Ok(Rule::Conditions { all, nulls_pass })
}

/// Joins the conditions with `AND`. Returns `None` if there are none.
pub fn conjunction(conditions: &[String]) -> Option<String> {
    match conditions {
        [] => None,
        [only] => Some(only.clone()),
        several => Some(format!("({})", several.join(") AND ("))),
    }
}

/// Returns the condition that `column` is one of the values. SQL has no empty list.
pub fn is_listed(column: &str, values: &[String]) -> String {
    if values.is_empty() { "FALSE".to_owned() } else { format!("{column} IN ({})", values.join(", ")) }
}

/// Which rows a rule on several columns leaves out.
#[derive(Debug, Clone, Copy)]
pub enum IgnoreRowIf {
    AllAreNull,
    AnyIsNull,
    Never,
}

impl IgnoreRowIf {
    pub const NAMED: [(&str, Self); 6] = [
        ("all_values_are_missing", Self::AllAreNull),
        ("both_values_are_missing", Self::AllAreNull),
        ("any_value_is_missing", Self::AnyIsNull),
        ("either_value_is_missing", Self::AnyIsNull),
        ("never", Self::Never),
        ("neither", Self::Never),
    ];

    /// Returns the condition that picks the other rows.
    pub fn filter(self, columns: &[String]) -> Option<String> {
        let present: Vec<_> = columns.iter().map(|column| format!("{column} IS NOT NULL")).collect();
        match self {
            Self::AllAreNull => Some(present.join(" OR ")),
            Self::AnyIsNull => Some(present.join(" AND ")),
            Self::Never => None,
        }
    }
}

/// Returns a comparison with `operator` for every two of the columns.
pub fn pairwise(columns: &[String], operator: &str) -> Translated<Vec<String>> {
    const MAX_COLUMNS: usize = 50;
    if !(2..=MAX_COLUMNS).contains(&columns.len()) {
        return unsupported(format!("`column_list` must have 2 to {MAX_COLUMNS} columns"));
    }
    let pairs = (0..columns.len()).flat_map(|first| (first + 1..columns.len()).map(move |second| (first, second)));
    Ok(pairs.map(|(first, second)| format!("{} {operator} {}", columns[first], columns[second])).collect())
}

/// Returns an aggregate that counts the `values` that the column lacks.
pub fn count_missing(column: &str, values: &[String]) -> String {
    let distinct: indexmap::IndexSet<_> = values.iter().collect();
    format!("{} - count(DISTINCT {column}) FILTER (WHERE {})", distinct.len(), is_listed(column, values))
}

/// Returns an aggregate that counts the column's distinct values that are not among `values`, nulls aside.
pub fn count_unlisted(column: &str, values: &[String]) -> String {
    format!("count(DISTINCT {column}) FILTER (WHERE NOT ({}))", is_listed(column, values))
}

/// Returns a query with a row for each value of the column: whether it `is_listed`, and how many `copies` it has.
pub fn value_counts(column: &str, values: &[String]) -> String {
    format!("SELECT {} AS is_listed, count(*) AS copies FROM batch GROUP BY {column}", is_listed(column, values))
}
