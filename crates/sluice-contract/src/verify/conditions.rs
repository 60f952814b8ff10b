//! What a condition implies about the columns that it refers to.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, visit_expressions};

use super::job::{Column, Nullability};
use super::relation::{Relation, parts_of};

/// The terms that must all be true.
fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    let (mut rest, mut terms) = (vec![condition], Vec::new());
    while let Some(next) = rest.pop() {
        match next {
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => rest.extend([&**left, right]),
            Expr::Nested(inner) => rest.push(inner),
            term => terms.push(term),
        }
    }
    terms
}

/// The columns of `relation` that `expr` names.
pub fn named_in(expr: &Expr, relation: &Relation) -> Vec<Column> {
    let mut found = Vec::new();
    let _ = visit_expressions(expr, |inner| {
        found.extend(parts_of(inner).and_then(|parts| relation.listed(&parts).or_else(|| relation.unlisted(&parts))));
        ControlFlow::<()>::Continue(())
    });
    found
}

/// The columns that `condition` equates across the two sides.
pub fn equated(condition: &Expr, [left, right]: [&Relation; 2]) -> BTreeSet<String> {
    let within = |expr: &Expr, own: &Relation, other: &Relation| {
        let parts = parts_of(expr).filter(|parts| other.listed(parts).is_none())?;
        own.listed(&parts).or_else(|| own.unlisted(&parts).filter(|_| other.unlisted(&parts).is_none()))
    };
    let across = |one: &Expr, other: &Expr| within(one, left, right).zip(within(other, right, left));
    let pairs = conjuncts(condition).into_iter().filter_map(|term| match term {
        Expr::BinaryOp { left: one, op: BinaryOperator::Eq | BinaryOperator::Spaceship, right: other }
        | Expr::IsNotDistinctFrom(one, other) => across(one, other).or_else(|| across(other, one)),
        _ => None,
    });
    pairs.flat_map(|(one, other)| one.names().chain(other.names()).collect::<Vec<_>>()).collect()
}

/// Marks as never null the columns that cannot be null where `condition` is true.
pub fn mark_not_null(relation: &mut Relation, condition: &Expr) {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let proved = conjuncts(condition).into_iter().flat_map(|term| match term {
        Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right } => vec![left, right],
        Expr::IsNotNull(expr) | Expr::InList { expr, .. } | Expr::Between { expr, .. } | Expr::Like { expr, .. } => {
            vec![expr]
        }
        _ => Vec::new(),
    });
    for parts in proved.filter_map(|expr| parts_of(expr)) {
        if let [only] = relation.indexes_of(&parts)[..] {
            relation.members[only].column.nulls = Nullability::Never;
        }
    }
}
