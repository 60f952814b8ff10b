//! The binder: from a syntax tree and the columns' types to a typed tree, or to a problem that names the construct.
//!
//! Names, types and conversions follow PostgreSQL's rules. It also takes a few functions and operators that
//! PostgreSQL lacks, which `docs/sql.md` lists.

mod aggregate;
mod coerce;
mod expr;
mod from;
mod function;
mod literal;
mod operator;
mod outputs;
mod scope;
mod select;
mod signature;
mod type_name;
mod window;

use std::fmt::Display;

use chrono::{DateTime, NaiveDate, Utc};
use sqlparser::ast;

use super::plan::{BoundQuery, Plan, Step};
use super::tree::{Expr, Kind};
use super::{SqlProblem, Type, problem};
use crate::model::Tz;
use scope::{Level, Table};

pub use aggregate::is_aggregate;
pub use function::row_functions;
pub use window::is_window_function;

type BindResult<T = Expr> = Result<T, SqlProblem>;

/// The columns and the time that SQL is bound to.
#[derive(Debug, Clone, Copy)]
pub struct Input<'a> {
    pub columns: &'a [(&'a str, Type)],
    pub times: Times,
}

/// The values of the functions that depend on the run.
#[derive(Debug, Clone, Copy)]
pub struct Times {
    /// The value of `now()`.
    pub as_of: DateTime<Utc>,
    pub partition_date: Option<NaiveDate>,
}

impl Times {
    /// For SQL that does not run on a partition's batch.
    pub fn at(as_of: DateTime<Utc>) -> Self {
        Self { as_of, partition_date: None }
    }
}

/// Binds a row condition. Each `Column` node of the result is an index into `input.columns`.
pub fn condition(syntax: &ast::Expr, input: Input) -> BindResult {
    let mut binder = Binder::new(input);
    binder.level().table = Some(Table::of_row(input.columns));
    coerce::to_boolean(binder.expr(syntax)?, syntax)
}

/// Like [`query`], but the result must be a number or a boolean, because a check compares it with limits.
pub fn figure(syntax: &ast::Query, input: Input) -> BindResult<BoundQuery> {
    let bound = query(syntax, input)?;
    if !bound.ty.is_number() && !matches!(bound.ty, Type::Boolean | Type::Null | Type::Undeclared) {
        let message = format!("the query gives {}, not a number or a boolean", bound.ty);
        return Err(problem(message, "compare it with something, or take a part of it with EXTRACT"));
    }
    Ok(bound)
}

pub fn query(syntax: &ast::Query, input: Input) -> BindResult<BoundQuery> {
    let mut binder = Binder::new(input);
    let table = binder.query(syntax)?;
    let first = table.first_column().ok_or_else(|| problem("the query selects nothing", "select one value"))?;
    let (ty, mut plan) = (first.ty, table.plan);
    plan.steps.push(Step::Project(vec![first]));
    binder.plans.push(plan);
    Ok(BoundQuery { plans: binder.plans, ty })
}

struct Binder<'a> {
    input: Input<'a>,
    /// The stack of queries being bound, from the outermost query to the innermost subquery.
    levels: Vec<Level<'a>>,
    /// The `WITH` tables that are in scope, each with the index of the level that defines it.
    ctes: Vec<(&'a ast::Cte, usize)>,
    /// The plans of the subqueries that are bound already.
    plans: Vec<Plan>,
    nodes_left: usize,
}

impl<'a> Binder<'a> {
    /// `BETWEEN`, `WITH` and others repeat a part of the tree, so nesting them could make it grow exponentially.
    const MAX_REPEATED_NODES: usize = 20_000;

    fn new(input: Input<'a>) -> Self {
        let (levels, nodes_left) = (vec![Level::default()], Self::MAX_REPEATED_NODES);
        Self { input, levels, ctes: Vec::new(), plans: Vec::new(), nodes_left }
    }

    fn level(&mut self) -> &mut Level<'a> {
        self.levels.last_mut().expect("the outermost level is never closed")
    }

    /// Deducts `nodes` from the budget of repeated nodes, and fails if the budget runs out.
    fn charge(&mut self, nodes: usize) -> BindResult<()> {
        let too_large = || problem("the SQL repeats its subexpressions too often", "split it into several steps");
        self.nodes_left = self.nodes_left.checked_sub(nodes).ok_or_else(too_large)?;
        Ok(())
    }

    /// Clones `expr`, and charges its size to the budget of repeated nodes.
    fn clone_charged(&mut self, expr: &Expr) -> BindResult {
        const BYTES_PER_NODE: usize = 1000;
        let payload = |node: &Expr| match &node.kind {
            Kind::In(values) => values.iter().map(|value| size_of_val(value) + value.heap_bytes()).sum(),
            _ => node.value().map_or(0, |value| value.heap_bytes()),
        };
        let mut open = vec![expr];
        while let Some(node) = open.pop() {
            self.charge(1 + payload(node) / BYTES_PER_NODE)?;
            open.extend(&node.args);
        }
        Ok(expr.clone())
    }

    /// Returns the zone of `now()` and `current_date`: the one that all columns with a zone share, or else UTC.
    fn zone(&self) -> Tz {
        let mut zones = self.input.columns.iter().filter_map(|(_, ty)| ty.zone());
        zones.next().filter(|first| zones.all(|zone| zone == *first)).unwrap_or(Tz::UTC)
    }
}

/// Quotes a part of the SQL for a message, truncating it if it is long.
fn excerpt(syntax: impl Display) -> String {
    const MAX_LENGTH: usize = 80;
    let text = syntax.to_string();
    match text.char_indices().nth(MAX_LENGTH) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

fn unsupported(construct: impl Display) -> SqlProblem {
    problem(format!("{} is not supported", excerpt(construct)), "the manual's page on SQL lists what is supported")
}
