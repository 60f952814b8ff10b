//! Has Polars SQL plan a query, one `SELECT` at a time, because it hides added functions from nested queries.

use std::ops::ControlFlow;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use polars::prelude::*;
use polars::sql::SQLContext;
use sqlparser::ast::{self, Query, SetExpr, VisitMut, VisitorMut};

use super::functions::{Findings, Functions};
use super::rewrite::{self, parsed};
use crate::contract::sql::value::SqlErrors;
use crate::contract::sql::{CLOCK_FUNCTIONS, function_name, quoted_name};

/// A later one hides an earlier one of the same name.
pub type Tables = Vec<(String, LazyFrame)>;

pub struct Planner {
    as_of: DateTime<Utc>,
    findings: Arc<Findings>,
}

fn context_with(tables: &Tables) -> SQLContext {
    let context = SQLContext::new();
    tables.iter().for_each(|(name, table)| context.register(name, table.clone()));
    context
}

impl Planner {
    pub fn new(as_of: DateTime<Utc>) -> Self {
        Self { as_of, findings: Arc::default() }
    }

    /// Those that have made a run fail.
    pub fn errors(&self) -> SqlErrors {
        self.findings.errors()
    }

    pub fn plan(&self, mut query: Query, mut tables: Tables) -> PolarsResult<LazyFrame> {
        for named in query.with.take_if(|with| !with.recursive).into_iter().flat_map(|with| with.cte_tables) {
            let mut table = self.plan_nested(*named.query, &tables)?;
            let schema = table.collect_schema()?;
            let names = named.alias.columns.iter().map(|column| column.name.value.as_str());
            tables.push((named.alias.name.value, table.rename(schema.iter_names().take(names.len()), names, true)));
        }
        if let ControlFlow::Break(error) = query.visit(&mut Nested { planner: self, tables: &mut tables, depth: 0 }) {
            return Err(error);
        }
        self.plan_operands(&mut query.body, &mut tables)?;
        // Only Polars knows the types. Each round hands back to it an expression that the binder refuses for them.
        loop {
            let (mut rewritten, mut functions) = (query.clone(), Functions::new(self.as_of, self.findings.clone()));
            let refused = self.findings.refused_count();
            rewrite::query(&mut rewritten, &mut functions);
            let mut context = context_with(&tables).with_function_registry(Arc::new(functions));
            match context.execute(&rewritten.to_string()).and_then(|mut frame| frame.collect_schema().map(|_| frame)) {
                Err(_) if self.findings.refused_count() > refused => {}
                planned => return planned,
            }
        }
    }

    /// No filter is pushed into the result, where it could meet the rows that a guard keeps from it.
    fn plan_nested(&self, query: Query, tables: &Tables) -> PolarsResult<LazyFrame> {
        Ok(self.plan(query, tables.clone())?.map(Ok, OptFlags::PROJECTION_PUSHDOWN, None, None))
    }

    /// Plans `query` on its own, and leaves in its place one that only reads the result.
    fn set_apart(&self, query: &mut Query, tables: &mut Tables) -> PolarsResult<()> {
        let (name, table) = (format!("nested query {}", tables.len()), self.plan_nested(query.clone(), tables)?);
        *query = parsed(&format!("SELECT * FROM {}", quoted_name(&name)));
        tables.push((name, table));
        Ok(())
    }

    fn plan_operands(&self, body: &mut SetExpr, tables: &mut Tables) -> PolarsResult<()> {
        let SetExpr::SetOperation { left, right, .. } = body else { return Ok(()) };
        for operand in [left, right] {
            let mut query = Query { body: operand.clone(), ..parsed("SELECT 1") };
            self.set_apart(&mut query, tables)?;
            *operand = query.body;
        }
        Ok(())
    }

    /// The types that the result has when Polars evaluates everything itself.
    pub fn schema_in_polars(&self, mut query: Query, tables: &Tables) -> PolarsResult<SchemaRef> {
        let _ = ast::visit_expressions_mut(&mut query, |expr| {
            if let ast::Expr::Function(function) = expr
                && CLOCK_FUNCTIONS.contains(&&*function_name(function))
            {
                let is_date = function_name(function) == "current_date";
                *expr =
                    rewrite::parsed_expr(if is_date { "DATE '2000-01-01'" } else { "TIMESTAMP '2000-01-01 00:00:00'" });
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(context_with(tables).execute(&query.to_string())?.collect()?.schema().clone())
    }
}

/// Sets apart the queries that stand directly within another.
struct Nested<'a> {
    planner: &'a Planner,
    tables: &'a mut Tables,
    depth: usize,
}

fn flow<T>(result: PolarsResult<T>) -> ControlFlow<PolarsError, T> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Nested<'_> {
    type Break = PolarsError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<PolarsError> {
        self.depth += 1;
        if self.depth == 2 {
            flow(self.planner.set_apart(query, self.tables))?;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<PolarsError> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    /// Polars' `IN` overlooks a null among the members, and that a null is certainly not in an empty set.
    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<PolarsError> {
        let ast::Expr::InSubquery { negated, .. } = expr else { return ControlFlow::Continue(()) };
        let table = &mut self.tables.last_mut().expect("the subquery has just been set apart").1;
        let members = flow(table.clone().collect())?;
        let (is_negated, has_null) = (*negated, members.columns().iter().any(Column::has_nulls));
        let (operator, other) = match (members.height(), is_negated) {
            (0, true) => (ast::BinaryOperator::Or, "TRUE"),
            (0, false) => (ast::BinaryOperator::And, "FALSE"),
            (_, true) if has_null => (ast::BinaryOperator::And, "NULL"),
            (_, false) if has_null => (ast::BinaryOperator::Or, "NULL"),
            _ => (ast::BinaryOperator::And, "TRUE"),
        };
        *table = members.lazy();
        let (left, right) = (expr.clone().into(), rewrite::parsed_expr(other).into());
        *expr = ast::Expr::Nested(ast::Expr::BinaryOp { left, op: operator, right }.into());
        ControlFlow::Continue(())
    }
}
