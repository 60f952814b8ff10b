//! Rewrites each clause of one `SELECT`, and leaves unchanged the parts that Polars needs to plan it.

use std::collections::HashSet;
use std::ops::ControlFlow;

use polars::prelude::{PolarsResult, polars_bail};
use sqlparser::ast::{
    self, BinaryOperator, Expr, GroupByExpr, JoinConstraint, JoinOperator, Query, Select, SelectItem, SetExpr,
    TableFactor,
};

use super::functions::{Functions, KEY_FUNCTION, Scope};
use super::rewrite::{ExprContext, Rewriter, merged_scope};
use super::syntax::{call, case, for_each_child, for_each_outermost, is_column, parse_expr};

pub struct Options {
    /// Whether the `SELECT` produces the transform's output columns.
    pub is_outermost: bool,
    /// Whether the sides of each join are converted to text, because their types differ.
    pub converts_join_keys: bool,
}

/// The table and column names that the query can refer to.
pub struct Names {
    pub tables: HashSet<String>,
    pub columns: HashSet<String>,
}

pub fn rewrite(query: &mut Query, options: &Options, names: &Names, functions: &mut Functions) -> PolarsResult<()> {
    let SetExpr::Select(select) = &mut *query.body else { return Ok(()) };
    let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    reject_unsupported(select, is_grouped, names)?;
    if is_grouped {
        for_each_outermost(&mut query.order_by, |key| replace_with_ordinal(key, &select.projection));
        guard_by_having(select, names);
    }
    let mut rewriter = Rewriter { functions, windows: select.named_window.clone(), is_grouped };
    let output = ExprContext { wants_floats: options.is_outermost, ..ExprContext::default() };
    for_each_outermost(&mut select.projection, |expr| rewriter.rewrite(expr, output));
    for_each_outermost(&mut select.group_by, |expr| rewriter.rewrite(expr, output));
    for_each_outermost(&mut query.order_by, |expr| rewriter.rewrite(expr, output));
    select.having.iter_mut().chain(&mut select.qualify).for_each(|expr| rewriter.rewrite(expr, ExprContext::default()));

    let has_joins = select.from.len() > 1 || select.from.iter().any(|from| !from.joins.is_empty());
    if let Some(condition) = &mut select.selection {
        let join_keys =
            if has_joins && !options.converts_join_keys { equalities_of_columns(condition) } else { Vec::new() };
        rewriter.rewrite(condition, ExprContext::default());
        for key in join_keys {
            *condition = Expr::BinaryOp { left: key.into(), op: BinaryOperator::And, right: condition.clone().into() };
        }
    }
    for join in select.from.iter_mut().flat_map(|from| &mut from.joins) {
        use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) =
            &mut join.join_operator
            && let JoinConstraint::On(condition) = on
        {
            rewrite_join(condition, options, &mut rewriter);
        }
    }
    Ok(())
}

/// Polars has to see the comparisons of a join, so only their sides are replaced.
fn rewrite_join(condition: &mut Expr, options: &Options, rewriter: &mut Rewriter) {
    if matches!(condition, Expr::Nested(_) | Expr::BinaryOp { op: BinaryOperator::And, .. }) {
        return for_each_child(condition, |term| rewrite_join(term, options, rewriter));
    }
    let converts = options.converts_join_keys && matches!(condition, Expr::BinaryOp { op: BinaryOperator::Eq, .. });
    for_each_child(condition, |side| {
        rewriter.rewrite(side, ExprContext::default());
        if converts {
            *side = call(KEY_FUNCTION, vec![side.clone()]);
        }
    });
}

/// Finds the equalities between columns, which Polars has to see in order to plan a join and not a cross product.
fn equalities_of_columns(condition: &Expr) -> Vec<Expr> {
    match condition {
        Expr::Nested(inner) => equalities_of_columns(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            [equalities_of_columns(left), equalities_of_columns(right)].concat()
        }
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_column(left) && is_column(right) => {
            vec![condition.clone()]
        }
        _ => Vec::new(),
    }
}

fn selected_expr(item: &SelectItem) -> Option<&Expr> {
    if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item { Some(expr) } else { None }
}

/// Replaces an `ORDER BY` expression that is also an output with its ordinal. Polars sorts groups by their output
/// columns, and would aggregate those again.
fn replace_with_ordinal(key: &mut Expr, outputs: &[SelectItem]) {
    let index = outputs.iter().map_while(selected_expr).position(|output| output == key);
    if let Some(index) = index.filter(|_| !is_column(key) && !matches!(key, Expr::Value(_))) {
        *key = parse_expr(&(index + 1).to_string());
    }
}

/// Wraps the aggregate outputs in `CASE WHEN <having>`. Polars computes the outputs of all groups before it applies
/// `HAVING`, which may be what guards them against an error.
fn guard_by_having(select: &mut Select, names: &Names) {
    let Some(having) = &mut select.having else { return };
    let _ = ast::visit_expressions_mut(having, |expr| {
        let named = |item: &SelectItem| match (item, &*expr) {
            (SelectItem::ExprWithAlias { expr: output, alias }, Expr::Identifier(name))
                if alias.value == name.value && !names.columns.contains(&name.value) =>
            {
                Some(Expr::Nested(output.clone().into()))
            }
            _ => None,
        };
        if let Some(output) = select.projection.iter().find_map(named) {
            *expr = output;
        }
        ControlFlow::<()>::Continue(())
    });
    for_each_outermost(&mut select.projection, |output| {
        let guarded = case(having.clone(), output.clone(), None);
        if [&*output, &guarded].iter().all(|expr| merged_scope(expr, true) == Some(Scope::Group)) {
            *output = guarded;
        }
    });
}

/// Rejects what Polars would compute wrongly. It would mistake an outer table's column for the inner table's, and would
/// compute a window over groups within each group.
fn reject_unsupported(select: &Select, is_grouped: bool, names: &Names) -> PolarsResult<()> {
    let factors =
        select.from.iter().flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
    let is_read = |table: &str| {
        factors.clone().any(|factor| match factor {
            TableFactor::Table { name, alias, .. } => {
                let own = name.0.last().and_then(|part| part.as_ident());
                own.into_iter().chain(alias.as_ref().map(|alias| &alias.name)).any(|name| name.value == table)
            }
            TableFactor::Derived { alias, .. } => alias.as_ref().is_some_and(|alias| alias.name.value == table),
            _ => true,
        })
    };
    let found = ast::visit_expressions(select, |expr| match expr {
        Expr::CompoundIdentifier(parts)
            if names.tables.contains(&parts[0].value)
                && !names.columns.contains(&parts[0].value)
                && !is_read(&parts[0].value) =>
        {
            ControlFlow::Break(format!("`{expr}` is a column of an enclosing query; write a join"))
        }
        Expr::Function(function) if is_grouped && function.over.is_some() => {
            ControlFlow::Break(format!("`{expr}` is a window over groups; make the groups in a subquery"))
        }
        _ => ControlFlow::Continue(()),
    });
    if let ControlFlow::Break(message) = found {
        polars_bail!(SQLInterface: "{message}");
    }
    Ok(())
}
