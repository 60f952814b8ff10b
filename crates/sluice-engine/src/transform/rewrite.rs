//! Replaces the expressions that the binder supports with calls of [`Functions`].
//!
//! The operands of a call are the values that only Polars can supply: columns, and the results of its own functions.

use polars::prelude::PlSmallStr;
use sluice_contract::model::rules::query::TABLE;
use sluice_contract::model::sql::bind::{is_aggregate, is_window_function, row_functions};
use sluice_contract::model::sql::{allow, function_name};
use sqlparser::ast::{self, Expr, Ident, SelectItem, SetExpr, UnaryOperator};

use super::catch_panic;
use super::functions::{Definition, Functions, KEY_FUNCTION, Scope};
use super::syntax::{call, case, children, for_each_child, for_each_outermost, is_column, parse_expr, parse_query};

#[rustfmt::skip]
const POLARS_AGGREGATES: [&str; 9] =
    ["array_agg", "covar", "first", "group_concat", "last", "listagg", "stdev_samp", "string_agg", "total"];

/// Returns the scope of the node itself, ignoring its arguments, or `None` if the binder does not support the node.
fn scope_of(expr: &Expr) -> Option<Scope> {
    let Expr::Function(function) = expr else { return allow(expr).ok().map(|()| Scope::Row) };
    let name = function_name(function);
    match function.over {
        Some(_) => (is_aggregate(&name) || is_window_function(&name)).then_some(Scope::Window),
        None if is_aggregate(&name) => Some(Scope::Group),
        None => row_functions().contains(&&*name).then_some(Scope::Row),
    }
}

/// The columns and the nodes of another scope at which a row expression ends.
fn leaves(expr: &Expr) -> Vec<Expr> {
    if is_column(expr) || scope_of(expr) != Some(Scope::Row) {
        vec![expr.clone()]
    } else {
        children(expr).iter().flat_map(leaves).collect()
    }
}

/// Returns the scope of the whole expression. It is computed together with its aggregates or windows, so that their
/// values stay exact.
pub fn merged_scope(expr: &Expr, is_grouped: bool) -> Option<Scope> {
    let (own, leaves) = (scope_of(expr)?, leaves(expr));
    let has = |scope| leaves.iter().any(|leaf| scope_of(leaf) == Some(scope));
    let is_of_group = |leaf: &Expr| scope_of(leaf) == Some(Scope::Group) || is_grouped && is_column(leaf);
    Some(match own {
        Scope::Row if has(Scope::Window) => Scope::Window,
        Scope::Row if has(Scope::Group) && leaves.iter().all(is_of_group) => Scope::Group,
        own => own,
    })
}

/// Polars' own functions take some of their arguments only as literals.
fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => is_literal(inner),
        other => matches!(other, Expr::Value(_) | Expr::Interval(_) | Expr::TypedString(_)),
    }
}

/// Whether the expression is left to Polars and computes one value from each row.
fn is_polars_row_function(expr: &Expr) -> bool {
    let takes_rows =
        |function: &ast::Function| function.over.is_some() || POLARS_AGGREGATES.contains(&&*function_name(function));
    scope_of(expr).is_none() && !matches!(expr, Expr::Function(function) if takes_rows(function))
}

/// Returns the expressions that Sluice evaluates and whose values go into a Polars row function.
fn computed_arguments(function: &Expr) -> Vec<Expr> {
    let computed = |arg: Expr| match scope_of(&arg) {
        _ if is_polars_row_function(&arg) => computed_arguments(&arg),
        Some(Scope::Row) if !is_column(&arg) && !is_literal(&arg) => vec![arg],
        _ => Vec::new(),
    };
    children(function).into_iter().flat_map(computed).collect()
}

/// What the surrounding query requires of an expression.
#[derive(Clone, Copy, Default)]
pub struct ExprContext {
    /// Whether Polars or the target expects a float for a fraction that does not come from decimals.
    pub wants_floats: bool,
    pub is_polars_argument: bool,
    /// Whether an enclosing call of a Sluice function computes the expression again. That call then decides whether a
    /// guard discards an error.
    pub is_checked_by_parent: bool,
}

pub struct Rewriter<'a> {
    pub functions: &'a mut Functions,
    pub windows: Vec<ast::NamedWindowDefinition>,
    pub is_grouped: bool,
}

impl Rewriter<'_> {
    pub fn rewrite(&mut self, expr: &mut Expr, context: ExprContext) {
        match expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_) => {}
            _ if context.is_polars_argument && is_literal(expr) => {}
            _ if expr.to_string().eq_ignore_ascii_case("count(*)") => {}
            Expr::Nested(inner) => self.rewrite(inner, context),
            _ => match self.call_for(expr, context) {
                Some(call) => *expr = call,
                None => self.leave_to_polars(expr, context),
            },
        }
    }

    fn leave_to_polars(&mut self, expr: &mut Expr, context: ExprContext) {
        let argument = ExprContext {
            wants_floats: !matches!(expr, Expr::Function(function) if function_name(function) == KEY_FUNCTION),
            is_polars_argument: true,
            is_checked_by_parent: context.is_checked_by_parent && is_polars_row_function(expr),
        };
        for_each_child(expr, |arg| self.rewrite(arg, argument));
        // Polars parses the text again, by other rules of precedence.
        if matches!(expr, Expr::BinaryOp { .. } | Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..)) {
            *expr = Expr::Nested(expr.clone().into());
        }
    }

    /// Defines a function for `expr` and returns a call of it, or `None` if the binder cannot evaluate the expression.
    fn call_for(&mut self, expr: &Expr, context: ExprContext) -> Option<Expr> {
        let scope = merged_scope(expr, self.is_grouped)?;
        let (mut body, mut operands) = (expr.clone(), Vec::new());
        let mut windows = if scope == Scope::Window { self.windows.clone() } else { Vec::new() };
        extract_operands(&mut body, scope, &mut operands);
        for_each_outermost(&mut windows, |key| extract_operands(key, Scope::Row, &mut operands));
        let name_in_polars = name_in_polars(&body);
        let mut query = parse_query(&format!("SELECT 1 FROM {TABLE}"));
        if let SetExpr::Select(select) = &mut *query.body {
            (select.projection, select.named_window) = (vec![SelectItem::UnnamedExpr(body)], windows);
        }
        let hides_errors = context.is_checked_by_parent && scope_of(expr) == Some(Scope::Row);
        let function = self
            .functions
            .define(Definition { query, scope, hides_errors, wants_floats: context.wants_floats }, &operands)?;

        for operand in &mut operands {
            self.rewrite(
                operand,
                ExprContext { is_checked_by_parent: is_polars_row_function(operand), ..ExprContext::default() },
            );
        }
        // Polars names a call after its first argument. The last argument gives the row count and shows the call's
        // scope.
        let last = parse_expr(match scope {
            Scope::Row => "0",
            Scope::Group => "count(*)",
            Scope::Window => "row_number() OVER ()",
        });
        let first = match (name_in_polars.parse().ok().and_then(|index: usize| operands.get(index)), scope) {
            (Some(operand), Scope::Group) => call("count", vec![operand.clone()]),
            (Some(operand), _) => operand.clone(),
            (None, Scope::Group) if name_in_polars == "len" => last.clone(),
            (None, Scope::Window) if name_in_polars == "len" => parse_expr("count(*) OVER ()"),
            (None, _) => parse_expr("0"),
        };
        let passed = operands
            .into_iter()
            .map(|operand| if scope == Scope::Group { call("array_agg", vec![operand]) } else { operand });
        Some(call(&function, [first].into_iter().chain(passed).chain([last]).collect()))
    }
}

/// The name that Polars gives to a column without `AS`: the number of an operand, `len` or `literal`.
fn name_in_polars(body: &Expr) -> PlSmallStr {
    catch_panic(|| polars::sql::sql_expr(body.to_string())?.meta().output_name()).unwrap_or("0".into())
}

/// Moves each operand within `expr` to `operands` and leaves its index in its place. Row nodes and nodes of the given
/// `scope` stay in the expression.
fn extract_operands(expr: &mut Expr, scope: Scope, operands: &mut Vec<Expr>) {
    match scope_of(expr) {
        // Beside an aggregate, a column is a key of the group, so all its values are the same.
        Some(Scope::Row) if scope == Scope::Group && !leaves(expr).is_empty() && leaves(expr).iter().all(is_column) => {
            extract_operands(expr, Scope::Row, operands);
            *expr = call("min", vec![expr.clone()]);
        }
        Some(Scope::Row) if !is_column(expr) => for_each_child(expr, |arg| extract_operands(arg, scope, operands)),
        Some(own) if own == scope && !is_column(expr) => {
            for_each_child(expr, |arg| extract_operands(arg, Scope::Row, operands))
        }
        _ => {
            let checked = if is_polars_row_function(expr) { computed_arguments(expr) } else { Vec::new() };
            let index = operands.iter().position(|known| known == expr).unwrap_or_else(|| {
                operands.push(expr.clone());
                operands.len() - 1
            });
            let number = Expr::Identifier(Ident::with_quote('"', index.to_string()));
            // Polars cannot propagate an error, so its function gets a null. This `CASE` evaluates the argument again
            // and raises the error instead.
            *expr = checked.into_iter().fold(number, |so_far, mut argument| {
                extract_operands(&mut argument, Scope::Row, operands);
                let always = Expr::IsNotNull(Expr::IsNull(Expr::Nested(argument.into()).into()).into());
                case(always, so_far, None)
            });
        }
    }
}
