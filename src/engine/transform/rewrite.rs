//! Replaces the expressions of one `SELECT` that the binder knows by calls of [`Functions`].
//!
//! The operands of a call are what only Polars can give: columns, and the results of its own functions.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, JoinConstraint,
    JoinOperator, Query, SelectItem, SetExpr, VisitMut, VisitorMut,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

use super::functions::{Definition, Functions, Scope};
use crate::contract::query::TABLE;
use crate::contract::sql::bind::{is_aggregate, is_window_function, row_functions};
use crate::contract::sql::{allow, function_name, reads_the_clock};

pub fn parsed(text: &str) -> Query {
    *Parser::new(&GenericDialect)
        .try_with_sql(text)
        .and_then(|mut parser| parser.parse_query())
        .expect("it is our own SQL")
}

pub fn parsed_expr(text: &str) -> Expr {
    Parser::new(&GenericDialect)
        .try_with_sql(text)
        .and_then(|mut parser| parser.parse_expr())
        .expect("it is our own SQL")
}

/// Calls `visit` for the expressions that lie within so many others of `node`, counting `node` itself.
fn at_depth(node: &mut impl VisitMut, depth: usize, visit: impl FnMut(&mut Expr)) {
    struct Visitor<F>(usize, usize, F);
    impl<F: FnMut(&mut Expr)> VisitorMut for Visitor<F> {
        type Break = ();

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if self.0 == self.1 {
                self.2(expr);
            }
            self.0 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
            self.0 -= 1;
            ControlFlow::Continue(())
        }
    }
    let _ = node.visit(&mut Visitor(0, depth, visit));
}

pub fn query(query: &mut Query, functions: &mut Functions) {
    let SetExpr::Select(select) = &mut *query.body else { return };
    let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let mut rewriter = Rewriter { functions, windows: select.named_window.clone(), is_grouped };
    at_depth(&mut select.projection, 0, |expr| rewriter.rewrite(expr, Place::OWN));
    at_depth(&mut select.group_by, 0, |expr| rewriter.rewrite(expr, Place::OWN));
    select.having.iter_mut().chain(&mut select.qualify).for_each(|expr| rewriter.rewrite(expr, Place::OWN));
    let joins_in_where = select.from.len() > 1 || select.from.iter().any(|from| !from.joins.is_empty());
    if let Some(condition) = &mut select.selection {
        let join_keys = if joins_in_where { equalities_of_columns(condition) } else { Vec::new() };
        rewriter.rewrite(condition, Place::OWN);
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
            rewriter.rewrite_join(condition);
        }
    }
    at_depth(&mut query.order_by, 0, |expr| rewriter.rewrite(expr, Place::OWN));
}

/// Polars has to see these to make a join of them, and not a product of the tables.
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

fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

/// None for an expression that the binder does not know.
fn scope_of(expr: &Expr) -> Option<Scope> {
    let Expr::Function(function) = expr else { return allow(expr).ok().map(|()| Scope::Row) };
    let name = function_name(function);
    match function.over {
        Some(_) => (is_aggregate(&name) || is_window_function(&name)).then_some(Scope::Window),
        None if is_aggregate(&name) => Some(Scope::Group),
        None => row_functions().contains(&&*name).then_some(Scope::Row),
    }
}

/// Where an expression stands.
#[derive(Clone, Copy)]
struct Place {
    /// Polars' own functions take some of their arguments only as literals.
    is_argument_of_polars: bool,
    /// Whether a `CASE`, `AND` or the like around one of Polars' functions may discard the value.
    is_guarded: bool,
}

impl Place {
    const OWN: Self = Self { is_argument_of_polars: false, is_guarded: false };
}

struct Rewriter<'a> {
    functions: &'a mut Functions,
    windows: Vec<ast::NamedWindowDefinition>,
    is_grouped: bool,
}

impl Rewriter<'_> {
    /// Polars has to see the comparisons of a join, so only their sides are replaced.
    fn rewrite_join(&mut self, condition: &mut Expr) {
        match condition {
            Expr::Nested(_) | Expr::BinaryOp { op: BinaryOperator::And, .. } => {
                at_depth(condition, 1, |term| self.rewrite_join(term))
            }
            _ => at_depth(condition, 1, |side| self.rewrite(side, Place::OWN)),
        }
    }

    fn rewrite(&mut self, expr: &mut Expr, place: Place) {
        match expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_) => {}
            Expr::Nested(inner) => self.rewrite(inner, place),
            _ if expr.to_string().eq_ignore_ascii_case("count(*)") => {}
            _ => match self.call_for(expr, place) {
                Some(call) => *expr = call,
                None => {
                    let is_guarded = place.is_guarded || is_guard(expr);
                    at_depth(expr, 1, |arg| self.rewrite(arg, Place { is_argument_of_polars: true, is_guarded }));
                    // Polars parses the text again, by other rules of precedence.
                    if matches!(expr, Expr::BinaryOp { .. } | Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..)) {
                        *expr = Expr::Nested(expr.clone().into());
                    }
                }
            },
        }
    }

    fn call_for(&mut self, expr: &Expr, place: Place) -> Option<Expr> {
        let scope = scope_of(expr).filter(|scope| *scope != Scope::Window || !self.is_grouped)?;
        // Without `AS`, Polars names a call after its first argument.
        let unused = usize::from(starts_with_a_literal(expr));
        let (mut body, mut operands) = (expr.clone(), vec![(parsed_expr("0"), false); unused]);
        let mut windows = if scope == Scope::Window { self.windows.clone() } else { Vec::new() };
        let is_guarded = place.is_guarded || is_guard(expr);
        at_depth(&mut body, 1, |arg| take_operands(arg, is_guarded, &mut operands));
        at_depth(&mut windows, 0, |key| take_operands(key, is_guarded, &mut operands));
        if operands.len() == unused && scope == Scope::Row && place.is_argument_of_polars && !reads_the_clock(expr) {
            return None;
        }
        let mut query = parsed(&format!("SELECT 1 FROM {TABLE}"));
        if let SetExpr::Select(select) = &mut *query.body {
            (select.projection, select.named_window) = (vec![SelectItem::UnnamedExpr(body)], windows);
        }
        let hides_errors = place.is_guarded && place.is_argument_of_polars;
        let originals: Vec<_> = operands.iter().map(|(operand, _)| operand.to_string()).collect();
        let name = self.functions.define(Definition { query, scope, hides_errors }, &originals)?;

        // The last argument gives the number of rows, and shows Polars what kind of expression this is.
        let (wrap, last): (fn(Expr) -> Expr, _) = match scope {
            Scope::Row => (|operand| operand, "0"),
            Scope::Group => (|operand| call("array_agg", vec![operand]), "count(*)"),
            Scope::Window => (|operand| operand, "row_number() OVER ()"),
        };
        let argument = |(mut operand, is_guarded): (Expr, bool)| {
            self.rewrite(&mut operand, Place { is_argument_of_polars: false, is_guarded });
            wrap(operand)
        };
        Some(call(&name, operands.into_iter().map(argument).chain([parsed_expr(last)]).collect()))
    }
}

fn is_guard(expr: &Expr) -> bool {
    match expr {
        Expr::Case { .. } | Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. } => true,
        Expr::Function(function) => {
            function.filter.is_some() || matches!(&*function_name(function), "if" | "ifnull" | "coalesce")
        }
        _ => false,
    }
}

/// Replaces each operand within `expr` by its number, and notes whether a guard stands above it.
fn take_operands(expr: &mut Expr, is_guarded: bool, operands: &mut Vec<(Expr, bool)>) {
    if is_column(expr) || scope_of(expr) != Some(Scope::Row) {
        let place = operands.iter().position(|(known, _)| known == expr).unwrap_or_else(|| {
            operands.push((expr.clone(), is_guarded));
            operands.len() - 1
        });
        *expr = Expr::Identifier(Ident::with_quote('"', place.to_string()));
    } else {
        let is_guarded = is_guarded || is_guard(expr);
        at_depth(expr, 1, |arg| take_operands(arg, is_guarded, operands));
    }
}

/// Polars names such an expression `literal`, and any other after its first column.
fn starts_with_a_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(left) | Expr::BinaryOp { left, .. } => starts_with_a_literal(left),
        Expr::Case { conditions, .. } => conditions.first().is_some_and(|first| starts_with_a_literal(&first.result)),
        Expr::UnaryOp { op, .. } => *op != ast::UnaryOperator::Not,
        other => matches!(other, Expr::Value(_) | Expr::TypedString(_)),
    }
}

fn call(name: &str, args: Vec<Expr>) -> Expr {
    let mut call = parsed_expr(&format!("{name}()"));
    if let Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }) = &mut call {
        list.args = args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    }
    call
}
