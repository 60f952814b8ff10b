//! Binds each kind of expression in the syntax tree.

use sqlparser::ast::{self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, TrimWhereField, UnaryOperator};

use super::function::extract;
use super::operator::{self, combine_terms};
use super::{BindResult, Binder, coerce, literal, type_name, unsupported};
use crate::model::Comparison;
use crate::model::sql::Type;
use crate::model::sql::pattern::{PatternOptions, Syntax};
use crate::model::sql::plan::SubqueryKind;
use crate::model::sql::tree::{Expr, Kind};

impl<'a> Binder<'a> {
    /// Binds an expression. Each group of cases has its own function, to keep the stack frames of this recursion small.
    pub(super) fn expr(&mut self, syntax: &'a ast::Expr) -> BindResult {
        use ast::Expr as E;
        match syntax {
            E::Nested(inner) => self.expr(inner),
            E::Identifier(name) => self.column(std::slice::from_ref(name)),
            E::CompoundIdentifier(parts) => self.column(parts),
            E::Value(value) => literal::of(&value.value),
            E::Interval(interval) => literal::interval(interval),
            E::UnaryOp { op, expr } => self.unary(*op, expr, syntax),
            E::BinaryOp { left, op, right } => self.binary([left, right], op, syntax),
            E::Function(function) => self.function(function),
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), syntax)
            }
            E::Cast { .. }
            | E::TypedString(_)
            | E::Extract { .. }
            | E::Ceil { .. }
            | E::Floor { .. }
            | E::Position { .. }
            | E::Substring { .. }
            | E::Trim { .. } => self.keyword_call(syntax),
            E::Subquery(query) => self.subquery(query, SubqueryKind::Scalar, None),
            _ => self.predicate(syntax),
        }
    }

    pub(super) fn exprs(&mut self, list: impl IntoIterator<Item = &'a ast::Expr>) -> BindResult<Vec<Expr>> {
        list.into_iter().map(|syntax| self.expr(syntax)).collect()
    }

    pub(super) fn condition(&mut self, syntax: &'a ast::Expr) -> BindResult {
        coerce::to_boolean(self.expr(syntax)?, syntax)
    }

    fn pair(&mut self, [left, right]: [&'a ast::Expr; 2]) -> BindResult<[Expr; 2]> {
        Ok([self.expr(left)?, self.expr(right)?])
    }

    /// Binds the operand of `NOT` or `IS TRUE`, which may be a flag that is stored as an integer.
    fn flag(&mut self, syntax: &'a ast::Expr) -> BindResult {
        match self.expr(syntax)? {
            number if number.ty == Type::Integer => Ok(coerce::conversion(number, Type::Boolean)),
            other => coerce::to_boolean(other, syntax),
        }
    }

    fn unary(&mut self, operator: UnaryOperator, operand: &'a ast::Expr, written: &ast::Expr) -> BindResult {
        match operator {
            UnaryOperator::Not => Ok(self.flag(operand)?.negated_if(true)),
            UnaryOperator::Minus => operator::negate(self.expr(operand)?, written),
            // Negating twice checks that the operand's type has a sign.
            UnaryOperator::Plus => operator::negate(operator::negate(self.expr(operand)?, written)?, written),
            _ => Err(unsupported(written)),
        }
    }

    fn binary(
        &mut self,
        [left, right]: [&'a ast::Expr; 2],
        operator: &BinaryOperator,
        written: &ast::Expr,
    ) -> BindResult {
        match operator {
            BinaryOperator::And => Ok(combine_terms(Kind::And, [self.condition(left)?, self.condition(right)?])),
            BinaryOperator::Or => Ok(combine_terms(Kind::Or, [self.condition(left)?, self.condition(right)?])),
            _ => operator::binary(operator, self.pair([left, right])?, written),
        }
    }

    fn predicate(&mut self, syntax: &'a ast::Expr) -> BindResult {
        use ast::Expr as E;
        let differs_from = |truth: bool, flag: Expr| Expr::test(Kind::IsDistinct, [flag, Expr::boolean(truth)]);
        let (test, is_negated) = match syntax {
            E::IsNull(operand) | E::IsNotNull(operand) => {
                (Expr::test(Kind::IsNull, [self.expr(operand)?]), matches!(syntax, E::IsNotNull(_)))
            }
            E::IsTrue(operand) | E::IsNotTrue(operand) => {
                (differs_from(true, self.flag(operand)?), matches!(syntax, E::IsTrue(_)))
            }
            E::IsFalse(operand) | E::IsNotFalse(operand) => {
                (differs_from(false, self.flag(operand)?), matches!(syntax, E::IsFalse(_)))
            }
            E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => {
                (operator::is_distinct(self.pair([left, right])?, syntax)?, matches!(syntax, E::IsNotDistinctFrom(..)))
            }
            E::Between { expr, negated, low, high } => {
                let (operand, ends) = (self.expr(expr)?, self.pair([low, high])?);
                (self.between(operand, ends, syntax)?, *negated)
            }
            E::InList { expr, list, negated } => {
                let (operand, items) = (self.expr(expr)?, self.exprs(list)?);
                (self.in_list(operand, items, syntax)?, *negated)
            }
            E::Like { negated, any: false, expr, pattern, escape_char }
            | E::ILike { negated, any: false, expr, pattern, escape_char } => {
                let ignores_case = matches!(syntax, E::ILike { .. });
                let options = PatternOptions { syntax: operator::like_syntax(escape_char.as_ref())?, ignores_case };
                (operator::matching(self.pair([expr, pattern])?, options, syntax)?, *negated)
            }
            E::RLike { negated, expr, pattern, .. } => {
                let options = PatternOptions { syntax: Syntax::Native, ignores_case: false };
                (operator::matching(self.pair([expr, pattern])?, options, syntax)?, *negated)
            }
            E::Exists { subquery, negated } => (self.subquery(subquery, SubqueryKind::Exists, None)?, *negated),
            E::InSubquery { expr, subquery, negated } => {
                let operand = self.expr(expr)?;
                (self.subquery(subquery, SubqueryKind::In, Some(operand))?, *negated)
            }
            other => return Err(unsupported(other)),
        };
        Ok(test.negated_if(is_negated))
    }

    fn case(
        &mut self,
        operand: Option<&'a ast::Expr>,
        branches: &'a [ast::CaseWhen],
        otherwise: Option<&'a ast::Expr>,
        written: &ast::Expr,
    ) -> BindResult {
        let operand = operand.map(|operand| self.expr(operand).map(coerce::literal_as_text)).transpose()?;
        let mut conditions = Vec::new();
        for branch in branches {
            conditions.push(match &operand {
                Some(operand) => operator::compare(
                    Comparison::Equal,
                    [self.clone_charged(operand)?, self.expr(&branch.condition)?],
                    written,
                )?,
                None => self.condition(&branch.condition)?,
            });
        }
        let mut results = self.exprs(branches.iter().map(|branch| &branch.result))?;
        results.push(otherwise.map_or(Ok(Expr::null(Type::Null)), |otherwise| self.expr(otherwise))?);
        case(conditions, results, written)
    }

    /// Binds the functions that have keywords or a type between their parentheses.
    fn keyword_call(&mut self, syntax: &'a ast::Expr) -> BindResult {
        use ast::Expr as E;
        let (name, args) = match syntax {
            E::Cast { kind, expr, data_type, array: false, format: None } => {
                let operand = self.expr(expr)?;
                let (ty, modifier) = type_name::read(data_type, operand.ty.zone().unwrap_or(self.zone()))?;
                let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                return coerce::explicit(operand, ty, modifier, is_try, syntax);
            }
            E::TypedString(typed) => {
                let (ty, modifier) = type_name::read(&typed.data_type, self.zone())?;
                return coerce::explicit(literal::of(&typed.value.value)?, ty, modifier, false, syntax);
            }
            E::Extract { field, expr, .. } => {
                return extract(field.to_string().trim_matches(['\'', '"']), self.expr(expr)?, syntax);
            }
            E::Ceil { expr, field } | E::Floor { expr, field } => {
                let mut args = vec![self.expr(expr)?];
                match field {
                    CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => {}
                    CeilFloorKind::DateTimeField(_) => return Err(unsupported(syntax)),
                    CeilFloorKind::Scale(places) => args.push(literal::of(&places.value)?),
                }
                (if matches!(syntax, E::Ceil { .. }) { "ceil" } else { "floor" }, args)
            }
            E::Position { expr, r#in } => ("strpos", self.exprs([&**r#in, expr])?),
            E::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let start = substring_from.as_ref().map_or(Ok(Expr::integer(1)), |start| self.expr(start))?;
                // PostgreSQL takes a quoted start for a pattern.
                if start.ty == Type::Literal && !shorthand {
                    return Err(unsupported(syntax));
                }
                ("substring", [vec![self.expr(expr)?, start], self.exprs(substring_for.as_deref())?].concat())
            }
            E::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (name, self.exprs(std::iter::once(&**expr).chain(characters))?)
            }
            other => return Err(unsupported(other)),
        };
        self.call(name, args, syntax)
    }
}

/// Builds a `CASE`. `results` has one more item than `conditions`, for the rows that meet none of them.
pub fn case(conditions: Vec<Expr>, results: Vec<Expr>, written: impl std::fmt::Display) -> BindResult {
    let (ty, mut results) = coerce::unify(results, written)?;
    let otherwise = results.pop();
    let branches = conditions.into_iter().zip(results).flat_map(<[Expr; 2]>::from);
    Ok(Expr::new(ty, Kind::Case, branches.chain(otherwise).collect::<Vec<_>>()))
}
