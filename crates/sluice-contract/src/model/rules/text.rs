//! Tests of a text that one plain regular expression cannot express.

use std::fmt;

use super::json_schema::JsonSchema;
use crate::model::values::strptime::Strptime;

#[derive(Debug, Clone)]
pub enum TextTest {
    /// Patterns that may look around and refer back. With `found: false`, a pattern is satisfied if it does not match.
    Patterns {
        patterns: Vec<fancy_regex::Regex>,
        found: bool,
        needs_all: bool,
    },
    Strptime(Strptime),
    /// The text is JSON, and conforms to the schema if there is one.
    Json(Option<JsonSchema>),
}

impl TextTest {
    /// The error says what is wrong with a pattern.
    pub fn of_patterns(patterns: &[String], found: bool, needs_all: bool) -> Result<Self, String> {
        let compiled = patterns.iter().map(|pattern| fancy_regex::Regex::new(pattern));
        let patterns =
            compiled.collect::<Result<_, _>>().map_err(|error| format!("the pattern is malformed: {error}"))?;
        Ok(Self::Patterns { patterns, found, needs_all })
    }

    pub fn accepts(&self, text: &str) -> bool {
        match self {
            Self::Patterns { patterns, found, needs_all } => {
                // A pattern that backtracks too much gives an error, and is then not satisfied.
                let is_satisfied = |pattern: &fancy_regex::Regex| pattern.is_match(text).is_ok_and(|it| it == *found);
                if *needs_all { patterns.iter().all(is_satisfied) } else { patterns.iter().any(is_satisfied) }
            }
            Self::Strptime(format) => format.reads(text),
            Self::Json(None) => jiter::JsonValue::parse(text.as_bytes(), true).is_ok(),
            Self::Json(Some(schema)) => serde_json::from_str(text).is_ok_and(|mut value| schema.accepts(&mut value)),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            // The description of a schema may be shortened.
            (Self::Json(Some(one)), Self::Json(Some(other))) => one.document == other.document,
            _ => self.to_string() == other.to_string(),
        }
    }
}

impl fmt::Display for TextTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Patterns { patterns, found, needs_all } => {
                let relation = match (found, needs_all) {
                    (true, true) => "matches all",
                    (true, false) => "matches one",
                    (false, true) => "matches none",
                    (false, false) => "does not match all",
                };
                write!(f, "{relation} of {:?}", patterns.iter().map(fancy_regex::Regex::as_str).collect::<Vec<_>>())
            }
            Self::Strptime(format) => write!(f, "is a time in the format {}", format.text),
            Self::Json(None) => f.write_str("is JSON text"),
            Self::Json(Some(schema)) => write!(f, "is JSON text that conforms to {schema}"),
        }
    }
}
