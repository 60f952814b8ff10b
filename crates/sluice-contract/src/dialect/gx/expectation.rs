//! One expectation's kind and arguments, and what it is translated to.

use crate::dialect::shared::arguments::{Arguments, Translated, invalid, number_in, unsupported};
use crate::model::document::node::Node;
use crate::model::sql::{quoted_name, quoted_value};
use crate::model::{Literal, Rule, Scalar, nearest_f64};

const PARAMETER: &str = "$PARAMETER";

pub struct Expectation<'a> {
    pub kind: &'a str,
    pub arguments: Arguments<'a>,
    /// Whether it is written in the layout of version 0.18.
    pub is_old: bool,
}

pub struct Translation {
    pub rule: Rule,
    /// The SQL condition that picks the rows that the expectation does not ignore.
    pub units: Option<String>,
    /// A description, for a rule whose own would be a long query.
    pub wording: Option<String>,
}

impl From<Rule> for Translation {
    fn from(rule: Rule) -> Self {
        Self { rule, units: None, wording: None }
    }
}

impl Translation {
    pub fn worded(rule: Rule, wording: String) -> Self {
        Self { rule, units: None, wording: Some(wording) }
    }
}

impl<'a> Expectation<'a> {
    /// Replaces each `$PARAMETER` for which the suite has a value.
    pub fn new(kind: &'a str, kwargs: Option<&'a Node>, parameters: Option<&'a Node>, is_old: bool) -> Self {
        let resolved = |value: &'a Node| {
            let name = value.get(PARAMETER)?.spelling();
            parameters.and_then(|all| all.get(name)).or_else(|| value.get(&format!("{PARAMETER}.{name}")))
        };
        let entries = kwargs.into_iter().flat_map(Node::entries);
        let entries = entries.map(|entry| (entry.key.as_str(), resolved(&entry.value).unwrap_or(&entry.value)));
        Self { kind, arguments: Arguments::new(entries), is_old }
    }

    pub fn require_parameters(&self) -> Translated<()> {
        let Some(name) = self.arguments.values.values().find_map(|value| value.get(PARAMETER)) else { return Ok(()) };
        let key = if self.is_old { "evaluation_parameters" } else { "suite_parameters" };
        unsupported(format!("the parameter `{}` has no value under `{key}`", name.spelling()))
    }

    pub fn column(&self) -> Translated<&'a str> {
        self.arguments.text("column")
    }

    pub fn column_sql(&self) -> Translated<String> {
        self.column().map(quoted_name)
    }

    /// Whether it is a row expectation on one column for which a null is no unit.
    pub fn ignores_nulls(&self) -> bool {
        self.kind.starts_with("expect_column_value") && !self.kind.ends_with("_be_null")
    }

    /// Returns `mostly`, unless it asks for every row.
    pub fn mostly(&self) -> Translated<Option<f64>> {
        match self.arguments.optional_number("mostly")?.as_ref().map(nearest_f64) {
            Some(share) if !(0.0..=1.0).contains(&share) => invalid("`mostly` must be from 0 to 1"),
            share => Ok(share.filter(|share| *share < 1.0)),
        }
    }

    /// Returns the members of `value_set` that are not null, to be read in the terms of their column.
    pub fn members(&self) -> Translated<Vec<Literal>> {
        let present = self.arguments.literals("value_set")?.into_iter().filter(|member| !member.is_null());
        Ok(present.map(|member| Literal { is_untyped: true, ..member.clone() }).collect())
    }

    /// In version 0.18, an expectation with a null for its set passes.
    pub fn is_without(&self, key: &'static str) -> bool {
        self.is_old && self.arguments.get(key).is_none()
    }

    /// Returns the translation of an expectation that asks for nothing but its column.
    pub fn of_any_values(&self) -> Translated<Option<Translation>> {
        self.mostly()?;
        Ok(Some(Rule::ColumnExists(self.column()?.to_owned()).into()))
    }
}

/// Writes a value as SQL. Numbers are normalised, so that `1` and `1.0` are the same text.
pub fn value_sql(literal: &Literal) -> Translated<String> {
    let number = number_in(literal).filter(|_| matches!(literal.scalar, Scalar::Number(_)));
    let normalized = number.map_or_else(|| literal.clone(), |number| Literal::of_number(&number.normalized()));
    quoted_value(&normalized).map_or_else(|| unsupported("NaN and the infinities cannot be listed"), Ok)
}

pub fn values_sql<'l>(literals: impl IntoIterator<Item = &'l Literal>) -> Translated<Vec<String>> {
    literals.into_iter().filter(|literal| !literal.is_null()).map(value_sql).collect()
}
