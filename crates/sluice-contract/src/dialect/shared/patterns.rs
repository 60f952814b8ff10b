//! Translates lists of regular expressions and of `LIKE` patterns to a test of a cell.

use regex::Regex;

use super::arguments::Translated;
use crate::model::CellTest;
use crate::model::rules::text::TextTest;
use crate::model::sql::pattern::{PatternOptions, Syntax};

/// The words of `match_on`, and whether each needs all patterns to be satisfied.
pub const MATCH_ON: [(&str, bool); 2] = [("any", false), ("all", true)];

/// Builds the test that any or all of the patterns are found, or with `found: false` that any or all are not.
pub fn regex_test(patterns: &[String], found: bool, needs_all: bool) -> Translated<CellTest> {
    // One plain expression is much quicker than several that may backtrack.
    let as_one = match patterns {
        [only] => Some(only.clone()),
        _ if found != needs_all && patterns.iter().all(|pattern| Regex::new(pattern).is_ok()) => {
            Some(format!("(?:{})", patterns.join(")|(?:")))
        }
        _ => None,
    };
    Ok(match as_one.and_then(|pattern| Regex::new(&pattern).ok()) {
        Some(regex) => CellTest::Pattern { regex, found },
        None => CellTest::Text(TextTest::of_patterns(patterns, found, needs_all)?),
    })
}

/// Translates `LIKE` patterns to regular expressions. As in PostgreSQL, a backslash escapes unless `escape` is given.
pub fn from_like(patterns: &[String], escape: Option<&str>) -> Translated<Vec<String>> {
    let syntax = escape.map_or(Syntax::LIKE, |escape| Syntax::Like { escape: escape.chars().next() });
    let translate = |pattern: &String| {
        let compiled = PatternOptions { syntax, ignores_case: false }.compile(pattern);
        Ok(compiled.map_err(|cause| format!("the pattern is malformed: {cause}"))?.0.as_str().to_owned())
    };
    patterns.iter().map(translate).collect()
}
