//! SQL conditions, confined to the cells of one row.
//!
//! Only listed syntax and functions get through. That keeps out subqueries and table functions,
//! which could open files, and aggregates and windows, whose result would depend on the chunking.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value, visit_expressions};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

use super::field::Field;
use super::{Literal, Scalar, closest};

/// Functions of the run's `as_of` time, which the engine fills in.
pub const CLOCK_FUNCTIONS: [&str; 3] = ["now", "current_timestamp", "current_date"];

#[rustfmt::skip]
const ROW_FUNCTIONS: [&str; 45] = [
    "abs", "cbrt", "ceil", "ceiling", "div", "exp", "floor", "ln", "log", "log10", "log2", "mod", "pi", "pow",
    "power", "round", "sign", "sqrt", "trunc",
    "coalesce", "greatest", "if", "ifnull", "least", "nullif",
    "date", "date_part", "strftime",
    "char_length", "concat", "concat_ws", "ends_with", "left", "length", "lower", "ltrim", "octet_length",
    "regexp_like", "replace", "right", "rtrim", "split_part", "starts_with", "strpos", "upper",
];

/// Expression trees are walked recursively, so their size is bounded.
const MOST_TERMS: usize = 500;

#[derive(Debug, Clone)]
pub struct SqlCondition {
    pub text: String,
    pub syntax: Box<Expr>,
    /// The columns that it names, each once.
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
        let syntax = parse_whole(text, "condition", Parser::parse_expr)?;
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

/// The column that `expr` is, if it is one.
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

/// A column's name as SQL writes it.
pub fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A value as SQL writes it. None for NaN and the infinities, which it cannot.
pub fn quoted_value(literal: &Literal) -> Option<String> {
    Some(match (&literal.scalar, literal.as_text()) {
        (Scalar::Number(number), _) => match number.exact()?.to_plain_string() {
            // Behind another minus, it would start a comment.
            negative if negative.starts_with('-') => format!("({negative})"),
            digits => digits,
        },
        (_, Some(text)) => format!("'{}'", text.replace('\'', "''")),
        (Scalar::Boolean(value), None) => value.to_string().to_uppercase(),
        _ => "NULL".to_owned(),
    })
}

/// Has `read` take all of `text`, which is a `what`.
pub(super) fn parse_whole<T>(
    text: &str,
    what: &str,
    read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T, SqlProblem> {
    parse_within(text, (what, MOST_TERMS), read)
}

pub(super) fn parse_within<T>(
    text: &str,
    (what, most_terms): (&str, usize),
    read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T, SqlProblem> {
    let not_sql = |cause: &dyn ToString| {
        let cause = cause.to_string();
        let cause = cause.trim_start_matches("sql parser error: ");
        problem(
            format!("this is not a SQL {what}: {cause}"),
            "write standard SQL, with 'text' in single quotes and an \"odd name\" in double quotes",
        )
    };
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|error| not_sql(&error))?;
    let is_term = |token: &Token| {
        !matches!(token, Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
    };
    if tokens.iter().filter(|token| is_term(&token.token)).count() > most_terms {
        return Err(problem(format!("the {what} has more than {most_terms} terms"), "split it into several steps"));
    }
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let syntax = read(&mut parser).map_err(|error| not_sql(&error))?;
    match parser.peek_token().token {
        Token::EOF => Ok(syntax),
        extra => Err(not_sql(&format!("`{extra}` follows its end"))),
    }
}

pub(super) fn allow(expr: &Expr) -> Result<(), SqlProblem> {
    match expr {
        Expr::Function(function) => allow_function(function),
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => Err(problem(
            "a condition sees only its own row, so it cannot hold a subquery",
            "list the values in IN (…), or use col_vals_in_set",
        )),
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::Value(_)
        | Expr::TypedString(_)
        | Expr::Interval(_)
        | Expr::Nested(_)
        | Expr::UnaryOp { .. }
        | Expr::BinaryOp { .. }
        | Expr::Between { .. }
        | Expr::InList { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. }
        | Expr::RLike { .. }
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::Case { .. }
        | Expr::Cast { .. }
        | Expr::Extract { .. }
        | Expr::Ceil { .. }
        | Expr::Floor { .. }
        | Expr::Position { .. }
        | Expr::Substring { .. }
        | Expr::Trim { .. } => Ok(()),
        other => Err(problem(
            format!("`{other}` is not allowed in a condition"),
            "use comparisons, arithmetic, AND, OR, IN, LIKE, CASE and functions of one row",
        )),
    }
}

fn allow_function(function: &ast::Function) -> Result<(), SqlProblem> {
    let name = function_name(function);
    let known = ROW_FUNCTIONS.into_iter().chain(CLOCK_FUNCTIONS);
    if !known.clone().any(|known| known == name) {
        let suggestion = match closest(&name, known) {
            _ if matches!(&*name, "sum" | "avg" | "count" | "min" | "max" | "stddev") => {
                "for a whole column, use a step such as col_sum_le, col_avg_gt or row_count_match".to_owned()
            }
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the functions are: {}", ROW_FUNCTIONS.join(", ")),
        };
        return Err(problem(format!("`{name}` is not a function of one row's cells"), suggestion));
    }
    let is_plain = function.over.is_none()
        && function.filter.is_none()
        && function.within_group.is_empty()
        && function.parameters == FunctionArguments::None;
    let Some(arguments) = plain_arguments(&function.args).filter(|_| is_plain) else {
        return Err(problem(
            format!("`{name}` takes plain arguments only"),
            "leave out windows, filters and subqueries",
        ));
    };
    // Nested replacements that each lengthen a cell would grow it exponentially.
    let never_lengthens =
        |from: &Expr, to: &Expr| text_length(to).zip(text_length(from)).is_some_and(|(to, from)| to <= from);
    if name == "replace" && !matches!(arguments[..], [_, from, to] if never_lengthens(from, to)) {
        return Err(problem(
            "`replace` must not lengthen its text",
            "give it two quoted texts, the second no longer than the first",
        ));
    }
    Ok(())
}

fn plain_arguments(arguments: &FunctionArguments) -> Option<Vec<&Expr>> {
    match arguments {
        FunctionArguments::None => Some(Vec::new()),
        FunctionArguments::List(list) if list.clauses.is_empty() && list.duplicate_treatment.is_none() => list
            .args
            .iter()
            .map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                _ => None,
            })
            .collect(),
        _ => None,
    }
}

fn text_length(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Value(ast::ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text.chars().count()),
        _ => None,
    }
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
