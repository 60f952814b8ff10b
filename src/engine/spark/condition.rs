//! The SQL conditions on whose meaning both engines agree.

use sqlparser::ast::{
    BinaryOperator as Op, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
};

use super::table::{Column, Translated, joined, untranslatable};
use crate::contract::sql::{column_name, function_name};
use crate::contract::{ColumnType, Comparison, Literal, Number, Scalar};
use crate::engine::columns::Columns;

/// True, false or null, as in SQL.
pub fn truth(expr: &Expr, columns: &Columns) -> Translated {
    let of = |expr| truth(expr, columns);
    let unless = |negated: bool, sql: String| if negated { format!("(NOT {sql})") } else { sql };
    Ok(match expr {
        Expr::Nested(inner) => of(inner)?,
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => unless(true, of(expr)?),
        Expr::BinaryOp { left, op: op @ (Op::And | Op::Or), right } => format!("({} {op} {})", of(left)?, of(right)?),
        Expr::BinaryOp { left, op, right } if let Some(comparison) = comparison(op) => {
            compared(left, comparison, right, columns)?
        }
        Expr::IsNull(inner) => format!("({} IS NULL)", value(inner, columns)?.sql),
        Expr::IsNotNull(inner) => format!("({} IS NOT NULL)", value(inner, columns)?.sql),
        Expr::Between { expr, negated, low, high } => {
            let ends = [
                compared(expr, Comparison::AtLeast, low, columns)?,
                compared(expr, Comparison::AtMost, high, columns)?,
            ];
            unless(*negated, joined(ends, "AND"))
        }
        Expr::InList { expr, list, negated } => {
            let equals = list.iter().map(|item| compared(expr, Comparison::Equal, item, columns));
            unless(*negated, joined(equals.collect::<Translated<Vec<_>>>()?, "OR"))
        }
        other => match value(other, columns)? {
            Column { sql, kind: ColumnType::Boolean } => sql,
            _ => return untranslatable(format!("`{other}`")),
        },
    })
}

fn literal_of(expr: &Expr) -> Option<Literal> {
    // Marked as whole, a fraction meets an integer exactly, as it does in the local engine's SQL.
    let number = |digits: String| {
        Some(Literal::new(Scalar::Number(Number::Integer(Number::parse(&digits)?.exact()?.clone())), digits))
    };
    match expr {
        Expr::Nested(inner) => literal_of(inner),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
            number(format!("-{}", literal_of(expr).filter(|literal| literal.number().is_some())?.text))
        }
        Expr::Value(written) => match &written.value {
            Value::Number(digits, _) => number(digits.clone()),
            Value::SingleQuotedString(text) => Some(Literal::new(Scalar::Text, text)),
            Value::Boolean(truth) => Some(Literal::new(Scalar::Boolean(*truth), truth.to_string())),
            _ => None,
        },
        _ => None,
    }
}

fn comparison(op: &Op) -> Option<Comparison> {
    Comparison::NAMED.map(|(_, comparison)| comparison).into_iter().find(|own| own.sign() == op.to_string())
}

fn compared(left: &Expr, comparison: Comparison, right: &Expr, columns: &Columns) -> Translated {
    use Comparison::{AtLeast, AtMost, Greater, Less};
    match (literal_of(left), literal_of(right)) {
        (None, Some(literal)) => value(left, columns)?.against_literal(comparison, &literal),
        (Some(_), None) => {
            let mirrored = match comparison {
                Greater => Less,
                AtLeast => AtMost,
                Less => Greater,
                AtMost => AtLeast,
                other => other,
            };
            compared(right, mirrored, left, columns)
        }
        _ => match [value(left, columns)?, value(right, columns)?] {
            [one, other] if one.kind == other.kind || one.is_number() && other.is_number() => {
                one.against_column(comparison, &other)
            }
            _ => untranslatable("a comparison of two types"),
        },
    }
}

fn value(expr: &Expr, columns: &Columns) -> Translated<Column> {
    const WHOLE: ColumnType = ColumnType::Integer { signed: true, bits: 64 };
    if let Some(name) = column_name(expr) {
        let column = Column::at(columns.require(&name)?, columns.layout).comparable();
        return Ok(if column.is_float() { Column { kind: ColumnType::FLOAT64, ..column } } else { column });
    }
    let refused = || untranslatable(format!("`{expr}`"));
    match expr {
        Expr::Nested(inner) => value(inner, columns),
        Expr::BinaryOp { left, op: op @ (Op::Plus | Op::Minus | Op::Multiply), right } => {
            let operand = |expr: &Expr| match literal_of(expr)
                .and_then(|literal| literal.text.parse::<i64>().ok().filter(|_| literal.number().is_some()))
            {
                Some(whole) => Ok(Column { sql: format!("({whole}L)"), kind: WHOLE }),
                None => value(expr, columns),
            };
            let [left, right] = [operand(left)?, operand(right)?];
            let is_plain =
                |side: &Column| side.kind == ColumnType::FLOAT64 || matches!(side.kind, ColumnType::Integer { .. });
            let (kind, wide) = match () {
                () if !is_plain(&left) || !is_plain(&right) => return refused(),
                () if left.is_float() || right.is_float() => (ColumnType::FLOAT64, "DOUBLE"),
                () => (WHOLE, "DECIMAL(38, 0)"),
            };
            Ok(Column { sql: format!("(CAST({} AS {wide}) {op} CAST({} AS {wide}))", left.sql, right.sql), kind })
        }
        Expr::Function(function) => {
            let FunctionArguments::List(list) = &function.args else { return refused() };
            let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &list.args[..] else { return refused() };
            match (function_name(function).as_str(), value(argument, columns)?) {
                ("length" | "char_length", text) if text.kind.is_text() => {
                    Ok(Column { sql: format!("length({})", text.sql), kind: WHOLE })
                }
                ("abs", number) if number.is_float() => Ok(Column { sql: format!("abs({})", number.sql), ..number }),
                _ => refused(),
            }
        }
        _ => refused(),
    }
}
