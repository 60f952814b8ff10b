//! Binds SQL literals.

use sqlparser::ast::{self, DateTimeField, UnaryOperator};

use super::{BindResult, excerpt, unsupported};
use crate::model::sql::tree::Expr;
use crate::model::sql::value::{Interval, Value, cast};
use crate::model::sql::{Type, problem};

pub fn of(written: &ast::Value) -> BindResult {
    let quoted = |text: &String| Expr { ty: Type::Literal, ..Expr::text(text) };
    Ok(match written {
        ast::Value::Null => Expr::null(Type::Null),
        ast::Value::Boolean(truth) => Expr::boolean(*truth),
        ast::Value::Number(digits, _) => match (digits.parse(), cast::parse_numeric(digits)) {
            (Ok(whole), _) => Expr::integer(whole),
            (_, Ok(number)) => Expr::constant(Type::Numeric, Value::Numeric(number)),
            _ => return Err(problem(format!("the number {} is out of range", excerpt(digits)), "write fewer digits")),
        },
        ast::Value::SingleQuotedString(text)
        | ast::Value::EscapedStringLiteral(text)
        | ast::Value::UnicodeStringLiteral(text) => quoted(text),
        ast::Value::DollarQuotedString(text) => quoted(&text.value),
        other => return Err(unsupported(other)),
    })
}

/// Binds `INTERVAL '36 hours'`, `INTERVAL '1' DAY` or `INTERVAL 1 DAY`.
pub fn interval(written: &ast::Interval) -> BindResult {
    let is_plain = written.leading_precision.is_none()
        && written.last_field.is_none()
        && written.fractional_seconds_precision.is_none();
    let text = match (amount_text(&written.value).filter(|_| is_plain), &written.leading_field) {
        (Some(text), None) => Some(text),
        // Only seconds may have a fraction. PostgreSQL drops a fraction of any other unit, which the author cannot have
        // meant.
        (Some(amount), Some(unit)) if amount.trim().parse::<i64>().is_ok() || *unit == DateTimeField::Second => {
            Some(format!("{amount} {unit}"))
        }
        _ => None,
    };
    match text.and_then(|text| Interval::parse(&text)) {
        Some(interval) => Ok(Expr::constant(Type::Interval, Value::Interval(interval))),
        None => Err(problem(
            format!("{} is not an interval that Sluice reads", excerpt(written)),
            "write amounts with units, as in INTERVAL '1 day 12 hours', or multiply: n * INTERVAL '1 day'",
        )),
    }
}

fn amount_text(amount: &ast::Expr) -> Option<String> {
    match amount {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::SingleQuotedString(text) | ast::Value::Number(text, _),
            ..
        }) => Some(text.clone()),
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", amount_text(expr)?)),
        _ => None,
    }
}
