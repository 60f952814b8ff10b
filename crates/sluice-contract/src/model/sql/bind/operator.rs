//! Binds operators and infix predicates such as `LIKE`, `BETWEEN` and `IN`.

use std::fmt::Display;

use sqlparser::ast::{self, BinaryOperator as Op};

use super::signature::{self, signature};
use super::{BindResult, Binder, coerce, excerpt, unsupported};
use crate::model::Comparison;
use crate::model::sql::pattern::{PatternOptions, Syntax};
use crate::model::sql::tree::{Expr, Function, Kind, Math, Operator, Temporal, TextFunction};
use crate::model::sql::value::{Rounding, Value};
use crate::model::sql::{Type, problem};

pub fn binary(operator: &Op, operands: [Expr; 2], written: &ast::Expr) -> BindResult {
    let has = |ty: Type| operands.iter().any(|operand| operand.ty == ty);
    let (is_logical, is_text) = (has(Type::Boolean), has(Type::Text) && coerce::common_type(&operands, "").is_ok());
    let matches = |operands, syntax, ignores_case| matching(operands, PatternOptions { syntax, ignores_case }, written);
    match operator {
        Op::Eq => compare(Comparison::Equal, operands, written),
        Op::NotEq => compare(Comparison::NotEqual, operands, written),
        Op::Lt => compare(Comparison::Less, operands, written),
        Op::LtEq => compare(Comparison::AtMost, operands, written),
        Op::Gt => compare(Comparison::Greater, operands, written),
        Op::GtEq => compare(Comparison::AtLeast, operands, written),
        Op::Spaceship => Ok(is_distinct(operands, written)?.negated_if(true)),
        // Operands of undeclared type may turn out to be integers or booleans.
        Op::BitwiseAnd | Op::BitwiseOr | Op::Xor if has(Type::Undeclared) => {
            Ok(Expr::new(Type::Undeclared, Kind::And, operands))
        }
        Op::BitwiseAnd | Op::BitwiseOr | Op::Xor if is_logical => {
            let [left, right] = operands.map(|operand| coerce::to_boolean(operand, written));
            let kind = match operator {
                Op::BitwiseAnd => Kind::And,
                Op::BitwiseOr => Kind::Or,
                _ => Kind::Compare(Comparison::NotEqual),
            };
            Ok(Expr::test(kind, [left?, right?]))
        }
        Op::BitwiseAnd => arithmetic(Operator::BitAnd, operands, written),
        Op::BitwiseOr => arithmetic(Operator::BitOr, operands, written),
        Op::Xor => arithmetic(Operator::BitXor, operands, written),
        Op::StringConcat => Ok(append(operands)),
        Op::Plus if is_text => Ok(append(operands)),
        Op::Plus => arithmetic(Operator::Add, operands, written),
        Op::Minus => arithmetic(Operator::Subtract, operands, written),
        Op::Multiply => arithmetic(Operator::Multiply, operands, written),
        Op::Divide => arithmetic(Operator::Divide, operands, written),
        Op::Modulo => arithmetic(Operator::Remainder, operands, written),
        Op::DuckIntegerDivide => Ok(to_integer(integer_division(operands, Rounding::Floor, written)?)),
        Op::PGStartsWith => signature::call(&signature::of_function("starts_with"), operands.into(), written),
        Op::PGRegexMatch | Op::PGRegexNotMatch | Op::PGRegexIMatch | Op::PGRegexNotIMatch => {
            let found =
                matches(operands, Syntax::POSTGRES, matches!(operator, Op::PGRegexIMatch | Op::PGRegexNotIMatch));
            Ok(found?.negated_if(matches!(operator, Op::PGRegexNotMatch | Op::PGRegexNotIMatch)))
        }
        Op::PGLikeMatch | Op::PGNotLikeMatch | Op::PGILikeMatch | Op::PGNotILikeMatch => {
            let found = matches(operands, Syntax::LIKE, matches!(operator, Op::PGILikeMatch | Op::PGNotILikeMatch));
            Ok(found?.negated_if(matches!(operator, Op::PGNotLikeMatch | Op::PGNotILikeMatch)))
        }
        other => Err(problem(
            format!("the operator `{other}` is not supported"),
            "write a power as power(x, y), and a nested field as a.b",
        )),
    }
}

pub fn compare(comparison: Comparison, operands: [Expr; 2], written: impl Display) -> BindResult {
    Ok(Expr::test(Kind::Compare(comparison), coerce::comparable(operands, written)?))
}

pub fn is_distinct(operands: [Expr; 2], written: impl Display) -> BindResult {
    Ok(Expr::test(Kind::IsDistinct, coerce::comparable(operands, written)?))
}

/// Combines terms with `AND` or `OR`, flattening a chain of the same operator into one node.
pub fn combine_terms(kind: Kind, terms: impl IntoIterator<Item = Expr>) -> Expr {
    let flat = terms.into_iter().flat_map(|term| if term.kind == kind { term.args } else { vec![term] });
    match <[Expr; 1]>::try_from(flat.collect::<Vec<_>>()) {
        Ok([only]) => only,
        Err(several) => Expr::test(kind, several),
    }
}

fn append(operands: [Expr; 2]) -> Expr {
    let texts = operands.map(|operand| coerce::conversion(operand, Type::Text));
    Expr::new(Type::Text, Kind::Call(Function::Text(TextFunction::Append)), texts)
}

fn arithmetic(operator: Operator, operands: [Expr; 2], written: impl Display) -> BindResult {
    let counted = |operand: Expr| match operand.ty {
        Type::Boolean => coerce::conversion(operand, Type::Integer),
        _ => operand,
    };
    let (signatures, [left, right]) = (signature::of_operator(operator), operands.map(counted));
    // For a commutative operator, the signatures list only one order of the operand types.
    let may_swap = matches!(operator, Operator::Add | Operator::Multiply) && left.ty != right.ty;
    let swapped = may_swap.then(|| vec![right.clone(), left.clone()]);
    let mut call = signature::call(&signatures, vec![left, right], &written)
        .or_else(|problem| swapped.and_then(|args| signature::call(&signatures, args, &written).ok()).ok_or(problem))?;
    let moves_a_date = matches!(call.kind, Kind::Call(Function::Temporal(Temporal::AddDays | Temporal::AddInterval)));
    if moves_a_date && operator == Operator::Subtract {
        let amount = call.args.remove(1);
        call.args.push(negate(amount, written)?);
    }
    Ok(call)
}

pub fn negate(operand: Expr, written: impl Display) -> BindResult {
    let constant = match operand.value().filter(|_| !operand.ty.is_dated() && operand.ty != Type::Time) {
        Some(Value::Integer(number)) => number.checked_neg().map(Value::Integer),
        Some(Value::Numeric(number)) => number.negated().ok().map(Value::Numeric),
        Some(Value::Interval(interval)) => interval.negated().ok().map(Value::Interval),
        _ => None,
    };
    match constant {
        Some(value) => Ok(Expr::constant(operand.ty, value)),
        None => signature::call(&signature::of_negation(), vec![operand], written),
    }
}

pub fn integer_division(operands: [Expr; 2], rounding: Rounding, written: impl Display) -> BindResult {
    let quotient = arithmetic(Operator::Divide, operands, &written)?;
    let rounded = [Type::Numeric, Type::Double].map(|ty| signature(&[ty], ty, Function::Math(Math::Round(rounding))));
    signature::call(&rounded, vec![quotient], written)
}

/// Truncates a number to an integer, so that a quotient used as a text position behaves as with PostgreSQL's integer
/// `/`.
pub fn to_integer(number: Expr) -> Expr {
    match number.ty {
        ty @ (Type::Numeric | Type::Double | Type::Real) => {
            let truncated = Expr::new(ty, Kind::Call(Function::Math(Math::Round(Rounding::TowardZero))), [number]);
            coerce::conversion(truncated, Type::Integer)
        }
        _ => number,
    }
}

/// Binds a pattern match. A constant pattern is compiled here, once.
pub fn matching(operands: [Expr; 2], options: PatternOptions, written: impl Display) -> BindResult {
    let of_column = [signature(&[Type::Text; 2], Type::Boolean, Function::MatchesColumn(options))];
    let mut call = signature::call(&of_column, operands.into(), &written)?;
    if let Some(pattern) = call.args[1].constant_text() {
        let compiled = options.compile(pattern).map_err(|cause| {
            problem(format!("the pattern of {} cannot be used: {cause}", excerpt(written)), "rewrite the pattern")
        })?;
        call.kind = Kind::Call(Function::Matches(compiled));
        call.args.truncate(1);
    }
    Ok(call)
}

pub fn like_syntax(escape: Option<&ast::ValueWithSpan>) -> BindResult<Syntax> {
    match escape.map(|escape| &escape.value) {
        None => Ok(Syntax::LIKE),
        Some(ast::Value::SingleQuotedString(text)) if text.chars().count() <= 1 => {
            Ok(Syntax::Like { escape: text.chars().next() })
        }
        Some(other) => Err(unsupported(format!("ESCAPE {other}"))),
    }
}

impl Binder<'_> {
    pub(super) fn between(&mut self, operand: Expr, [low, high]: [Expr; 2], written: &ast::Expr) -> BindResult {
        let from = compare(Comparison::AtLeast, [self.clone_charged(&operand)?, low], written)?;
        Ok(combine_terms(Kind::And, [from, compare(Comparison::AtMost, [operand, high], written)?]))
    }

    /// Binds `IN` with a list. As in PostgreSQL, several constants are converted to one type, and each other item is
    /// compared on its own.
    pub(super) fn in_list(&mut self, operand: Expr, items: Vec<Expr>, written: &ast::Expr) -> BindResult {
        let (mut constants, mut others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.value().is_some());
        let mut terms = Vec::new();
        if constants.len() > 1 {
            constants.push(self.clone_charged(&operand)?);
            let (ty, mut constants) = coerce::unify(constants, written)?;
            if ty == Type::Undeclared {
                return Ok(Expr::test(Kind::Or, constants));
            }
            let converted = constants.pop().expect("the operand was added");
            let (mut values, mut has_null) = (Vec::new(), false);
            for item in constants {
                match item.kind {
                    Kind::Constant(Value::Null) => has_null = true,
                    Kind::Constant(value) => values.push(value),
                    _ => others.push(item),
                }
            }
            values.sort_by(Value::compare);
            terms.push(Expr::test(Kind::In(values), [converted]));
            terms.extend(has_null.then(|| Expr::null(Type::Boolean)));
        } else {
            others.append(&mut constants);
        }
        for item in others {
            terms.push(compare(Comparison::Equal, [self.clone_charged(&operand)?, item], written)?);
        }
        Ok(combine_terms(Kind::Or, terms))
    }
}
