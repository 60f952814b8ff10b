//! One generic test as a file writes it, and what it is translated to.

use super::{JINJA, has_jinja};
use crate::dialect::shared::Table;
use crate::dialect::shared::arguments::{Arguments, Translated, invalid, number_in, unsupported};
use crate::dialect::shared::queries::{conditions_rule, query_rule};
use crate::model::Comparison::{self, AtLeast, AtMost, Greater, Less};
use crate::model::document::node::Node;
use crate::model::sql::{SqlCondition, quoted_name, quoted_value};
use crate::model::{CellTest, Limit, Literal, NullPolicy, Number, Rule, Scalar};

/// The values of these keys have no bearing on a result, or are read in spite of their Jinja.
#[rustfmt::skip]
const MAY_HOLD_JINJA: [&str; 19] = [
    "name", "test_name", "description", "severity", "enabled", "tags", "meta", "docs", "group", "store_failures",
    "store_failures_as", "alias", "database", "schema", "snowflake_warehouse", "query_tag", "databricks_compute",
    "sql_header", "config",
];

/// What a test is about. dbt writes a column's name into its SQL as it is, so it may be an expression.
#[derive(Clone)]
pub enum Subject {
    Column(String),
    Expression(String),
}

impl Subject {
    pub fn of(text: &str) -> Self {
        let unquoted = ['"', '`'].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
        let has_operator = text.contains(['(', '+', '*', '/', '%'])
            || ["||", "::", " - ", "case when "].iter().any(|it| text.to_lowercase().contains(it));
        match unquoted.filter(|name| !name.contains(['"', '`'])) {
            Some(name) => Self::Column(name.to_owned()),
            None if has_operator && SqlCondition::parse(text).is_ok() => Self::Expression(text.to_owned()),
            None => Self::Column(text.to_owned()),
        }
    }

    /// Like [`Self::of`], for a name under `columns`. That is nearly always a column, even if it has a sign in it.
    pub fn of_described(name: &str) -> Self {
        if name.contains("||") || name.ends_with([')', '"', '`']) {
            Self::of(name)
        } else {
            Self::Column(name.to_owned())
        }
    }

    pub fn text(&self) -> &str {
        let (Self::Column(text) | Self::Expression(text)) = self;
        text
    }

    pub fn sql(&self) -> String {
        match self {
            Self::Column(name) => quoted_name(name),
            Self::Expression(sql) => format!("({sql})"),
        }
    }
}

pub struct Test<'a> {
    pub name: &'a str,
    /// The test's own keys, and those under its `arguments` and `config`.
    pub arguments: Arguments<'a>,
    pub subject: Option<Subject>,
}

pub struct Translation {
    pub rule: Rule,
    /// A SQL condition that picks the rows, beside `where` and `row_condition`.
    pub filter: Option<String>,
    /// Whether dbt counts each failing value once, however many rows have it.
    pub counts_values: bool,
    /// A description, for a rule whose own would be a long query.
    pub wording: Option<String>,
}

impl From<Rule> for Translation {
    fn from(rule: Rule) -> Self {
        Self { rule, filter: None, counts_values: false, wording: None }
    }
}

impl Translation {
    /// For a query that gives the number of failures.
    pub fn of_query(sql: &str, wording: String) -> Translated<Self> {
        Ok(Self { wording: Some(wording), ..query_rule(sql, vec![Limit::exactly_zero()])?.into() })
    }

    /// For a condition on aggregates or windows, which must not be false for any group or row.
    pub fn of_condition(condition: &str, groups: &[String]) -> Translated<Self> {
        let (keys, is_grouped) = (groups.join(", "), !groups.is_empty());
        let [clause, words] =
            [" GROUP BY ", ", for each "].map(|it| if is_grouped { format!("{it}{keys}") } else { String::new() });
        let sql =
            format!("SELECT count(*) FROM (SELECT {condition} AS holds FROM batch{clause}) AS tested WHERE NOT holds");
        Self::of_query(&sql, format!("{condition}{words}"))
    }
}

impl<'a> Test<'a> {
    /// Reads a test, which is a bare name, a name with a mapping, or a mapping with `test_name`.
    pub fn read(item: &'a Node, subject: Option<&Subject>) -> Translated<Self> {
        let (name, own) = match (item.get("test_name"), item.entries()) {
            (Some(name), _) => (name.spelling(), item),
            (None, [call]) => (call.key.as_str(), &call.value),
            (None, []) if !item.spelling().is_empty() && !item.is_null() => (item.spelling(), item),
            _ => return invalid("a test is one name, with its settings indented under it"),
        };
        if !std::ptr::eq(own, item) && !own.is_empty() && own.entries().is_empty() {
            return invalid(format!("the settings of `{name}` must be a mapping"));
        }
        let parts = [own.get("arguments"), own.get("config"), Some(own)].into_iter().flatten();
        let entries = parts.flat_map(Node::entries).filter(|entry| !entry.value.is_null());
        let arguments = Arguments::new(entries.map(|entry| (entry.key.as_str(), &entry.value)));
        arguments.ignore(&MAY_HOLD_JINJA);
        arguments.ignore(&["arguments"]);
        let named = arguments.get("column_name").map(|name| Subject::of(name.spelling()));
        Ok(Self { name, subject: named.or(subject.cloned()), arguments })
    }

    pub fn require_no_jinja(&self) -> Translated<()> {
        // `to` names a model, with or without braces.
        let is_read = |key: &str| !MAY_HOLD_JINJA.contains(&key) && !matches!(key, "to" | "arguments");
        match self.arguments.values.iter().find(|(key, value)| is_read(key) && has_jinja(value)) {
            Some((key, _)) => unsupported(format!("`{key}` is not known, since {JINJA}")),
            None => Ok(()),
        }
    }

    pub fn subject(&self) -> Translated<&Subject> {
        self.subject.as_ref().map_or_else(|| invalid(format!("`{}` on a model needs `column_name`", self.name)), Ok)
    }

    pub fn subject_sql(&self) -> Translated<String> {
        self.subject().map(Subject::sql)
    }

    pub fn column(&self) -> Translated<&str> {
        match self.subject()? {
            Subject::Column(name) => Ok(name),
            Subject::Expression(_) => unsupported(format!("`{}` runs only on a plain column", self.name)),
        }
    }

    /// Builds a rule on the column's values, which nulls pass.
    pub fn cell(&self, test: CellTest) -> Translated<Translation> {
        Ok(Rule::cell(self.column()?, test, NullPolicy::VALUES_ONLY).into())
    }

    /// Reads a column or an expression, as SQL.
    pub fn expression(&self, key: &'static str) -> Translated<String> {
        Ok(Subject::of(self.arguments.text(key)?).sql())
    }

    pub fn subjects(&self, key: &'static str) -> Translated<Vec<Subject>> {
        let is_quoted = self.arguments.flag("quote_columns", false)?;
        let subject = |text: String| if is_quoted { Subject::Column(text) } else { Subject::of(&text) };
        Ok(self.arguments.texts(key)?.into_iter().map(subject).collect())
    }

    /// Reads a list of columns or expressions, as SQL. It may be absent or empty.
    pub fn groups(&self, key: &'static str) -> Translated<Vec<String>> {
        if self.arguments.get(key).is_none_or(Node::is_empty) {
            return Ok(Vec::new());
        }
        Ok(self.arguments.texts(key)?.iter().map(|text| Subject::of(text).sql()).collect())
    }

    /// Reads a list of values. dbt writes each into its SQL, between quotes unless the flag `quote_key` is false.
    pub fn values(&self, key: &'static str, quote_key: &'static str) -> Translated<Vec<Literal>> {
        let is_quoted = self.arguments.flag(quote_key, true)?;
        let value = |written: &Literal| match &written.scalar {
            Scalar::Text if is_quoted => Ok(Literal::of_text(written.text.replace("''", "'"))),
            Scalar::Text => sql_literal(&written.text).map_or_else(
                || unsupported(format!("with `{quote_key}: false`, each value must be a SQL literal")),
                Ok,
            ),
            _ => Ok(written.clone()),
        };
        self.arguments.literals(key)?.into_iter().map(value).collect()
    }

    /// Builds the test that the column's value is in `listed`, or, if `inside` is false, that it is not.
    pub fn membership(&self, listed: &[Literal], inside: bool, table: &Table) -> Translated<CellTest> {
        let column = self.column()?;
        let mut test = table.membership(column, listed, inside);
        if let (CellTest::Member { set, .. }, None) = (&mut test, table.kind(column)) {
            set.iter_mut().for_each(|member| member.is_untyped = true);
        }
        Ok(test)
    }

    /// Returns `min_value` and `max_value`, of which there must be at least one, each with its comparison.
    pub fn bounds(&self, is_inclusive: bool) -> Translated<Vec<(Comparison, &'a Literal)>> {
        let comparisons = if is_inclusive { [AtLeast, AtMost] } else { [Greater, Less] };
        let ends = [self.arguments.literal("min_value")?, self.arguments.literal("max_value")?];
        let ends: Vec<_> = comparisons.into_iter().zip(ends).filter_map(|(sign, end)| Some((sign, end?))).collect();
        if ends.is_empty() { invalid(format!("`{}` needs `min_value` or `max_value`", self.name)) } else { Ok(ends) }
    }
}

/// Returns the condition that `figure` is within the bounds. dbt writes a bound into its SQL as it is.
pub fn within(figure: &str, bounds: &[(Comparison, &Literal)]) -> String {
    let side = |(comparison, end): &(Comparison, &Literal)| match end.stamp() {
        Some(_) => format!("{figure} {} '{}'", comparison.sign(), end.text),
        None => format!("{figure} {} ({})", comparison.sign(), end.text),
    };
    bounds.iter().map(side).collect::<Vec<_>>().join(" AND ")
}

/// Writes values as quoted SQL literals, which take the type of the column that they meet.
pub fn untyped_sql(values: &[Literal]) -> Vec<String> {
    let present = values.iter().filter(|value| !value.is_null());
    present.filter_map(|value| quoted_value(&Literal::of_text(&value.text))).collect()
}

/// Returns the bounds as limits of a number, or `None` if one of them is an expression.
pub fn limits(bounds: &[(Comparison, &Literal)]) -> Option<Vec<Limit>> {
    bounds.iter().map(|(comparison, end)| Some(Limit::Compare(*comparison, number_in(end)?))).collect()
}

/// Builds a rule from a SQL condition. As in any SQL constraint, an unknown result passes.
pub fn sql_constraint(sql: &str) -> Translated<Rule> {
    conditions_rule(&[sql.to_owned()], true)
}

/// Parses a SQL literal: text in single quotes, a number or a boolean.
fn sql_literal(sql: &str) -> Option<Literal> {
    let sql = sql.trim();
    if let Some(text) = sql.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return (!text.replace("''", "").contains('\'')).then(|| Literal::of_text(text.replace("''", "'")));
    }
    let scalar =
        Number::parse(sql).map(Scalar::Number).or_else(|| sql.to_lowercase().parse().ok().map(Scalar::Boolean));
    Some(Literal::new(scalar?, sql))
}
