//! Converts a rule's values to their column's type, since some formats write `"5"` for 5 and write dates in the
//! column's own pattern.

use regex::Regex;
use serde_json::json;

use super::Table;
use crate::model::document::field::Field;
use crate::model::read::TimePattern;
use crate::model::rules::json_schema::JsonSchema;
use crate::model::{CellTest, ColumnType, Comparison, Literal, Number, Operand, Scalar, literal_fits_type};

pub const BOUNDS: [(&str, Comparison); 4] = [
    ("minimum", Comparison::AtLeast),
    ("exclusiveMinimum", Comparison::Greater),
    ("maximum", Comparison::AtMost),
    ("exclusiveMaximum", Comparison::Less),
];

impl Table {
    /// Converts a literal to the column's type. Returns `None` if it is null or the column cannot hold it.
    pub fn value_for(&self, column: &str, literal: &Literal) -> Option<Literal> {
        let Some(kind) = self.kind(column).filter(|_| !literal.is_null()) else {
            return Some(literal.clone()).filter(|literal| !literal.is_null());
        };
        let options = self.dataset.read.columns.get(column);
        let spelling = self.dataset.read.spelling_of(column);
        let adapted = match kind {
            _ if kind.is_text() => Some(Literal::of_text(&literal.text)),
            _ if kind.is_numeric() && literal.scalar == Scalar::Text => {
                let ungrouped = literal.text.trim().replace(spelling.thousands.as_deref().unwrap_or_default(), "");
                Number::parse(&ungrouped.replace(spelling.decimal.unwrap_or('.'), "."))
                    .and_then(|number| number.exact().map(Literal::of_number))
            }
            _ if kind.is_dated() => spelling.date_format.and_then(|pattern| to_iso(&literal.text, &pattern)),
            ColumnType::Time => options.and_then(|options| to_iso(&literal.text, options.time_format.as_ref()?)),
            ColumnType::Boolean => {
                let is_among =
                    |words: &Option<Vec<String>>| words.as_ref().is_some_and(|words| words.contains(&literal.text));
                let own = [(&spelling.true_values, true), (&spelling.false_values, false)]
                    .into_iter()
                    .find(|(words, _)| is_among(words));
                let truth = own.map(|(_, truth)| truth).or_else(|| literal.text.to_lowercase().parse().ok());
                truth.map(|truth| Literal::new(Scalar::Boolean(truth), truth.to_string()))
            }
            _ => None,
        };
        Some(adapted.unwrap_or_else(|| literal.clone()))
            .filter(|value| literal_fits_type(value, kind) || *kind == ColumnType::Json)
    }

    /// Converts the members of a set. Those that the column cannot hold would match nothing, so they are dropped.
    pub fn members_for(&self, column: &str, listed: &[Literal]) -> Vec<Literal> {
        let has_text = self.kind(column).is_none() && listed.iter().any(|member| member.scalar == Scalar::Text);
        let members = listed.iter().filter_map(|member| self.value_for(column, member));
        members.map(|member| if has_text { Literal::of_text(member.text) } else { member }).collect()
    }

    /// Builds the test that a value is in `listed`, or, if `inside` is false, that it is not.
    pub fn membership(&self, column: &str, listed: &[Literal], inside: bool) -> CellTest {
        let plain = CellTest::Member { set: self.members_for(column, listed), inside };
        let schema = super::keywords::from_cell_test(&plain).filter(|_| self.kind(column) == Some(&ColumnType::Json));
        schema.and_then(|schema| JsonSchema::new(schema, false).ok()).map_or(plain, CellTest::Conforms)
    }

    /// Builds a comparison with the bound in `field`. A bound that the column cannot hold is left as written, so that
    /// lint warns about it and the run fails on it.
    pub fn bound(&self, column: &str, comparison: Comparison, field: &Field) -> Option<CellTest> {
        let literal = field.scalar()?;
        Some(CellTest::Compare(
            comparison,
            Operand::Value(self.value_for(column, literal).unwrap_or_else(|| literal.clone())),
        ))
    }
}

fn to_iso(text: &str, pattern: &str) -> Option<Literal> {
    let (parsed, _) = TimePattern::new(pattern).parse(text).filter(|(_, rest)| rest.is_empty())?;
    let offset = parsed.to_fixed_offset().map(|offset| offset.to_string()).unwrap_or_default();
    Some(Literal::of_text(match (parsed.to_naive_date(), parsed.to_naive_time()) {
        (Ok(date), Ok(time)) => format!("{date}T{time}{offset}"),
        (Ok(date), Err(_)) => date.to_string(),
        (Err(_), time) => time.ok()?.to_string(),
    }))
}

/// Compiles an ECMA-262 pattern, in which `\d` and `\w` match only ASCII. The error says what is wrong with it.
pub fn ecma_pattern(pattern: &str) -> Result<CellTest, String> {
    match jsonschema_regex::to_rust_regex(pattern).ok().and_then(|translated| Regex::new(&translated).ok()) {
        Some(regex) => Ok(CellTest::Pattern { regex, found: true }),
        // Look-around and back-references need the slower engine.
        None => JsonSchema::new(json!({"pattern": pattern}), false)
            .map(CellTest::Conforms)
            .or(Err("the pattern is malformed".to_owned())),
    }
}

/// Builds a pattern test from one of Sluice's own patterns. Panics if the pattern is invalid.
pub fn builtin_pattern(pattern: &str) -> CellTest {
    CellTest::Pattern { regex: Regex::new(pattern).expect("built-in patterns are valid"), found: true }
}

pub const BASE64: &str = "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$";

/// Returns the test for a standard JSON Schema format, or `None` if `name` is not one.
pub fn standard_format(name: &str) -> Option<CellTest> {
    JsonSchema::knows_format(name)
        .then(|| JsonSchema::new(json!({"format": name}), false).ok().map(CellTest::Conforms))?
}
