//! Explicit casts, and the implicit conversions that give operands a common type.

use std::fmt::Display;

use super::{BindResult, excerpt};
use crate::model::Tz;
use crate::model::sql::tree::{Expr, Function, Kind, Temporal};
use crate::model::sql::value::cast::{self, Modifier};
use crate::model::sql::value::{Interval, Value};
use crate::model::sql::{SqlProblem, Type, problem};

pub fn explicit(operand: Expr, to: Type, modifier: Modifier, is_try: bool, written: impl Display) -> BindResult {
    let operand = match (operand.ty, to) {
        (Type::Boolean, _) if to.is_number() => conversion(operand, Type::Integer),
        (from, Type::Boolean) if from.is_number() && from != Type::Integer => {
            let zero = implicit(Expr::integer(0), from)?;
            Expr::test(Kind::Compare(crate::model::Comparison::NotEqual), [operand, zero])
        }
        _ => operand,
    };
    if !cast::is_possible(operand.ty, to) {
        let message = format!("{} casts {} to {to}, which SQL cannot do", excerpt(written), operand.ty);
        return Err(problem(message, "for a part of a date, a time or an interval, use EXTRACT"));
    }
    match operand.value().map(|value| cast::cast(value.clone(), operand.ty, to, modifier)) {
        Some(Ok(value)) => Ok(Expr::constant(to, value)),
        Some(Err(_)) if operand.ty == Type::Literal && !is_try => Err(not_a_value(&operand, to)),
        _ => Ok(Expr::new(to, Kind::Cast { modifier, is_try }, [operand])),
    }
}

fn not_a_value(literal: &Expr, ty: Type) -> SqlProblem {
    let suggestion =
        if ty.is_dated() { "write it as '2026-03-31' or '2026-03-31 09:30:00'" } else { "check its spelling" };
    let quoted = format!("'{}'", literal.constant_text().unwrap_or_default());
    problem(format!("{} is not a valid {ty}", excerpt(quoted)), suggestion)
}

/// Converts `operand` to the type `to`, which must be possible. A constant is converted immediately.
pub fn conversion(operand: Expr, to: Type) -> Expr {
    match operand.value().map(|value| cast::cast(value.clone(), operand.ty, to, Modifier::None)) {
        _ if operand.ty == to => operand,
        Some(Ok(value)) => Expr::constant(to, value),
        _ => Expr::new(to, Kind::Cast { modifier: Modifier::None, is_try: false }, [operand]),
    }
}

/// Converts an operand to a type that was chosen for it. Only a literal can fail to fit.
pub fn implicit(operand: Expr, to: Type) -> BindResult {
    Ok(match (operand.ty, to) {
        (Type::Undeclared, _) | (_, Type::Undeclared) => operand,
        (Type::Literal, _) => {
            let value = cast::parse_literal(operand.constant_text().unwrap_or_default(), to);
            Expr::constant(to, value.map_err(|_| not_a_value(&operand, to))?)
        }
        // A column without a zone holds UTC, whatever the zone of the other operand.
        (Type::Timestamp, Type::TimestampTz(_)) if operand.is_in_utc() => {
            conversion(conversion(operand, Type::TimestampTz(Tz::UTC)), to)
        }
        (Type::Integer, Type::Interval) => {
            let day = Expr::constant(to, Value::Interval(Interval { days: 1, ..Interval::default() }));
            let times = Kind::Call(Function::Temporal(Temporal::MultiplyInterval));
            Expr::new(to, times, [day, conversion(operand, Type::Double)])
        }
        _ => conversion(operand, to),
    })
}

/// Gives the type text to a quoted literal whose context did not give it a type.
pub fn literal_as_text(expr: Expr) -> Expr {
    if expr.ty == Type::Literal { Expr { ty: Type::Text, ..expr } } else { expr }
}

pub fn to_boolean(expr: Expr, written: impl Display) -> BindResult {
    match expr.ty {
        Type::Boolean | Type::Null | Type::Literal | Type::Undeclared => implicit(expr, Type::Boolean),
        ty => Err(problem(format!("{} is {ty}, not a boolean", excerpt(written)), "compare it with something")),
    }
}

/// Whether `expr` is an integer computed from the difference of two dates. Combined with an interval, it counts as that
/// many days.
pub fn counts_days(expr: &Expr) -> bool {
    expr.ty == Type::Integer && expr.contains(|kind| *kind == Kind::Call(Function::Temporal(Temporal::DaysBetween)))
}

/// The type to which all the operands of `written` convert.
pub fn common_type<'e>(
    operands: impl IntoIterator<Item = &'e Expr> + Clone,
    written: impl Display,
) -> BindResult<Type> {
    let has = |ty: Type| operands.clone().into_iter().any(|operand| operand.ty == ty);
    let (has_boolean, has_interval) = (has(Type::Boolean), has(Type::Interval));
    let type_of = |operand: &Expr| match &operand.kind {
        Kind::Constant(Value::Integer(0 | 1)) if has_boolean && operand.ty == Type::Integer => Type::Boolean,
        _ if has_interval && counts_days(operand) => Type::Interval,
        _ => operand.ty,
    };
    let common = operands.clone().into_iter().map(type_of).try_fold(Type::Null, |so_far, ty| {
        so_far.wider(ty).ok_or_else(|| {
            problem(format!("{} mixes {so_far} and {ty}", excerpt(&written)), "convert one of them with CAST")
        })
    })?;
    Ok(if common == Type::Literal { Type::Text } else { common })
}

/// Converts the operands of `written` to their common type.
pub fn unify(operands: Vec<Expr>, written: impl Display) -> BindResult<(Type, Vec<Expr>)> {
    let ty = common_type(&operands, written)?;
    Ok((ty, operands.into_iter().map(|operand| implicit(operand, ty)).collect::<BindResult<_>>()?))
}

/// Like [`unify`], for a comparison. PostgreSQL compares a real with any other number as doubles.
pub fn comparable(operands: [Expr; 2], written: impl Display) -> BindResult<[Expr; 2]> {
    let ty = match common_type(&operands, written)? {
        Type::Real if operands.iter().all(|operand| operand.ty.is_number()) && operands[0].ty != operands[1].ty => {
            Type::Double
        }
        ty => ty,
    };
    let [left, right] = operands.map(|operand| implicit(operand, ty));
    Ok([left?, right?])
}
