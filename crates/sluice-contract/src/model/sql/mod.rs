//! The SQL that users write: its syntax, and the one binder that gives it types and PostgreSQL's meaning.
//!
//! Reading a contract parses its SQL. Binding needs the columns' types, so lint binds with the declared ones, and the
//! engine with the batch's. The local engine and the Spark translation both work on the bound tree.

mod allowlist;
pub mod bind;
mod parse;
pub mod pattern;
pub mod plan;
pub mod tree;
mod types;
pub mod value;

use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, visit_expressions};
use sqlparser::parser::Parser;

use super::document::field::Field;
use super::{Literal, Scalar};

pub use allowlist::allow;
pub(super) use parse::{parse_whole, parse_with_limit};
pub use types::Type;

/// The functions that return the run's `as_of` time. The binder replaces them with constants.
pub const CLOCK_FUNCTIONS: [&str; 3] = ["now", "current_timestamp", "current_date"];

#[derive(Debug, Clone)]
pub struct SqlCondition {
    pub text: String,
    pub syntax: Box<Expr>,
    /// The columns that the condition refers to, without duplicates.
    pub columns: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SqlProblem {
    pub message: String,
    pub suggestion: String,
}

pub(super) fn problem(message: impl Into<String>, suggestion: impl Into<String>) -> SqlProblem {
    SqlProblem { message: message.into(), suggestion: suggestion.into() }
}

impl SqlCondition {
    pub fn parse(text: &str) -> Result<Self, SqlProblem> {
        Self::of(parse_whole(text, "condition", Parser::parse_expr)?, text)
    }

    pub(super) fn of(syntax: Expr, text: &str) -> Result<Self, SqlProblem> {
        let mut columns = Vec::new();
        let walk = visit_expressions(&syntax, |expr| {
            columns.extend(column_name(expr).filter(|name| !columns.contains(name)));
            allow(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        match walk {
            ControlFlow::Break(problem) => Err(problem),
            ControlFlow::Continue(()) => Ok(Self { text: text.trim().to_owned(), syntax: Box::new(syntax), columns }),
        }
    }

    pub fn read(field: &Field) -> Option<Self> {
        Self::parse(field.spelling()?)
            .map_err(|problem| field.report(field.error(problem.message).suggest(problem.suggestion)))
            .ok()
    }
}

/// Returns the column's name if `expr` is a column reference.
pub fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(parts) => Some(parts.iter().map(|part| &*part.value).collect::<Vec<_>>().join(".")),
        _ => None,
    }
}

pub fn function_name(function: &ast::Function) -> String {
    function.name.to_string().to_lowercase()
}

pub fn reads_the_clock(syntax: &impl ast::Visit) -> bool {
    let found = visit_expressions(syntax, |expr| match expr {
        Expr::Function(function) if CLOCK_FUNCTIONS.contains(&function_name(function).as_str()) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// Quotes a column name as a SQL identifier.
pub fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Formats a value as a SQL literal. Returns `None` for NaN and the infinities, which have no literal.
pub fn quoted_value(literal: &Literal) -> Option<String> {
    Some(match (&literal.scalar, literal.as_text()) {
        (Scalar::Number(number), _) => match number.exact()?.to_plain_string() {
            // After another minus sign, an unparenthesised negative number would start a `--` comment.
            negative if negative.starts_with('-') => format!("({negative})"),
            digits => digits,
        },
        (_, Some(text)) => format!("'{}'", text.replace('\'', "''")),
        (Scalar::Boolean(value), None) => value.to_string().to_uppercase(),
        _ => "NULL".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_the_columns_it_reads() {
        let condition = SqlCondition::parse(r#"abs(a) < "p.a. rate" OR a IN (1, 2) AND d < current_date"#).unwrap();
        assert_eq!(condition.columns, ["a", "p.a. rate", "d"]);
    }

    #[test]
    fn refuses_everything_beyond_one_row() {
        for text in [
            "a IN (SELECT x FROM read_csv('secret.csv'))",
            "a = (SELECT 1)",
            "EXISTS (SELECT 1 FROM read_parquet('s3://bucket/key'))",
            "a = ANY (SELECT x FROM read_json('f'))",
            "coalesce((SELECT x FROM read_ipc('f')), 1) = a",
            "CASE WHEN a > 0 THEN (SELECT 1) END = 1",
            "read_csv('secret.csv') IS NULL",
            "a > 0; SELECT * FROM read_csv('f')",
            "a > 0 UNION SELECT 1",
            "a > avg(a)",
            "abs(a) OVER () > 0",
            "coalesce(*) IS NULL",
            "replace(a, 'x', 'xx') = a",
        ] {
            assert!(SqlCondition::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn refuses_a_chain_that_would_overflow_the_stack() {
        let problem = SqlCondition::parse(&format!("{}1 > 0", "1 + ".repeat(100_000))).unwrap_err();
        assert!(problem.message.contains("more than 500 terms"));
    }
}
