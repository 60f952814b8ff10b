//! Small helpers for reading and building syntax trees.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Query, VisitMut, VisitorMut};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

pub fn parse_query(text: &str) -> Query {
    let query = Parser::new(&GenericDialect).try_with_sql(text).and_then(|mut parser| parser.parse_query());
    *query.expect("it is our own SQL")
}

pub fn parse_expr(text: &str) -> Expr {
    let expr = Parser::new(&GenericDialect).try_with_sql(text).and_then(|mut parser| parser.parse_expr());
    expr.expect("it is our own SQL")
}

pub fn call(name: &str, args: Vec<Expr>) -> Expr {
    let mut call = parse_expr(&format!("{name}()"));
    if let Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }) = &mut call {
        list.args = args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    }
    call
}

pub fn case(condition: Expr, result: Expr, otherwise: Option<Expr>) -> Expr {
    let mut case = parse_expr("CASE WHEN TRUE THEN NULL END");
    if let Expr::Case { conditions, else_result, .. } = &mut case {
        (*conditions, *else_result) = (vec![ast::CaseWhen { condition, result }], otherwise.map(Box::new));
    }
    case
}

pub fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

/// Calls `visit` for the outermost expressions within a clause.
pub fn for_each_outermost(clause: &mut impl VisitMut, visit: impl FnMut(&mut Expr)) {
    let _ = clause.visit(&mut AtDepth { depth: 0, wanted: 0, visit });
}

pub fn for_each_child(expr: &mut Expr, visit: impl FnMut(&mut Expr)) {
    let _ = expr.visit(&mut AtDepth { depth: 0, wanted: 1, visit });
}

pub fn children(expr: &Expr) -> Vec<Expr> {
    let mut children = Vec::new();
    for_each_child(&mut expr.clone(), |child| children.push(child.clone()));
    children
}

struct AtDepth<F> {
    depth: usize,
    wanted: usize,
    visit: F,
}

impl<F: FnMut(&mut Expr)> VisitorMut for AtDepth<F> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if self.depth == self.wanted {
            (self.visit)(expr);
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
