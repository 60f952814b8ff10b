//! Plans a query with Polars SQL, one `SELECT` at a time, because Polars hides user-defined functions from nested
//! queries.

use std::ops::ControlFlow;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use polars::prelude::*;
use polars::sql::SQLContext;
use sluice_contract::model::sql::value::SqlErrors;
use sluice_contract::model::sql::{CLOCK_FUNCTIONS, function_name, quoted_name};
use sqlparser::ast::{self, Query, SetExpr, VisitMut, VisitorMut};

use super::clauses::{self, Names, Options};
use super::functions::{Diagnostics, Functions, KEY_FUNCTION};
use super::syntax::{call, parse_expr, parse_query};
use super::types::as_keys;

/// A later table hides an earlier one of the same name.
pub type Tables = Vec<(String, LazyFrame)>;

pub struct Planner {
    /// Whether a filter may move into a subquery.
    pub pushes_filters_down: bool,
    as_of: DateTime<Utc>,
    diagnostics: Arc<Diagnostics>,
}

fn context_with(tables: &Tables) -> SQLContext {
    let context = SQLContext::new();
    tables.iter().for_each(|(name, table)| context.register(name, table.clone()));
    context
}

impl Planner {
    pub fn new(as_of: DateTime<Utc>) -> Self {
        Self { pushes_filters_down: true, as_of, diagnostics: Arc::default() }
    }

    /// The SQL errors that have made a run fail.
    pub fn errors(&self) -> SqlErrors {
        self.diagnostics.errors()
    }

    pub fn plan(&self, mut query: Query, mut tables: Tables, is_outermost: bool) -> PolarsResult<LazyFrame> {
        for named in query.with.take_if(|with| !with.recursive).into_iter().flat_map(|with| with.cte_tables) {
            let mut table = self.plan_nested(*named.query, &tables, false)?;
            let schema = table.collect_schema()?;
            let names = named.alias.columns.iter().map(|column| column.name.value.as_str());
            tables.push((named.alias.name.value, table.rename(schema.iter_names().take(names.len()), names, true)));
        }
        if let ControlFlow::Break(error) =
            query.visit(&mut SubqueryExtractor { planner: self, tables: &mut tables, depth: 0 })
        {
            return Err(error);
        }
        self.plan_operands(&mut query.body, &mut tables, is_outermost)?;
        let attempt =
            |converts_join_keys| self.plan_select(&query, &tables, &Options { is_outermost, converts_join_keys });
        attempt(false).or_else(|error| attempt(true).or(Err(error)))
    }

    fn plan_select(&self, query: &Query, tables: &Tables, options: &Options) -> PolarsResult<LazyFrame> {
        let mut names =
            Names { tables: tables.iter().map(|(name, _)| name.clone()).collect(), columns: Default::default() };
        for (_, table) in tables {
            names.columns.extend(table.clone().collect_schema()?.iter_names().map(ToString::to_string));
        }
        // Only Polars knows the operands' types. When the binder rejects an expression for those types, the next round
        // leaves that expression to Polars.
        loop {
            let (mut rewritten, mut functions) = (query.clone(), Functions::new(self.as_of, self.diagnostics.clone()));
            let rejected = self.diagnostics.rejected_count();
            clauses::rewrite(&mut rewritten, options, &names, &mut functions)?;
            let mut context = context_with(tables).with_function_registry(Arc::new(functions));
            match context.execute(&rewritten.to_string()).and_then(|mut frame| frame.collect_schema().map(|_| frame)) {
                Err(_) if self.diagnostics.rejected_count() > rejected => {}
                planned => return planned,
            }
        }
    }

    /// Plans a nested query, behind a barrier to filter pushdown if that is switched off.
    fn plan_nested(&self, query: Query, tables: &Tables, is_outermost: bool) -> PolarsResult<LazyFrame> {
        let planned = self.plan(query, tables.clone(), is_outermost)?;
        Ok(if self.pushes_filters_down { planned } else { planned.map(Ok, OptFlags::PROJECTION_PUSHDOWN, None, None) })
    }

    /// Plans `query` as a table of its own, and replaces it with a query that only reads that table.
    fn extract_subquery(&self, query: &mut Query, tables: &mut Tables, is_outermost: bool) -> PolarsResult<()> {
        let (name, table) =
            (format!("nested query {}", tables.len()), self.plan_nested(query.clone(), tables, is_outermost)?);
        *query = parse_query(&format!("SELECT * FROM {}", quoted_name(&name)));
        tables.push((name, table));
        Ok(())
    }

    /// Plans each side of a set operation, such as `UNION`, as a table of its own.
    fn plan_operands(&self, body: &mut SetExpr, tables: &mut Tables, is_outermost: bool) -> PolarsResult<()> {
        let SetExpr::SetOperation { left, right, .. } = body else { return Ok(()) };
        for operand in [left, right] {
            let mut query = Query { body: operand.clone(), ..parse_query("SELECT 1") };
            self.extract_subquery(&mut query, tables, is_outermost)?;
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
                *expr = parse_expr(if is_date { "DATE '2000-01-01'" } else { "TIMESTAMP '2000-01-01 00:00:00'" });
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(context_with(tables).execute(&query.to_string())?.collect()?.schema().clone())
    }
}

/// Extracts the queries that are nested directly within another.
struct SubqueryExtractor<'a> {
    planner: &'a Planner,
    tables: &'a mut Tables,
    depth: usize,
}

fn to_control_flow<T>(result: PolarsResult<T>) -> ControlFlow<PolarsError, T> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for SubqueryExtractor<'_> {
    type Break = PolarsError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<PolarsError> {
        self.depth += 1;
        if self.depth == 2 {
            to_control_flow(self.planner.extract_subquery(query, self.tables, false))?;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<PolarsError> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    /// Corrects Polars' `IN`, which ignores a null among the members and gives null for a null operand even if the set
    /// is empty. It also needs both sides to have the same type.
    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<PolarsError> {
        let ast::Expr::InSubquery { negated, expr: operand, .. } = expr else { return ControlFlow::Continue(()) };
        let table = &mut self.tables.last_mut().expect("the subquery has just been set apart").1;
        let members = to_control_flow(table.clone().collect())?;
        let (is_negated, has_null) = (*negated, members.columns().iter().any(Column::has_nulls));
        let (operator, other) = match (members.height(), is_negated) {
            (0, true) => (ast::BinaryOperator::Or, "TRUE"),
            (0, false) => (ast::BinaryOperator::And, "FALSE"),
            (_, true) if has_null => (ast::BinaryOperator::And, "NULL"),
            (_, false) if has_null => (ast::BinaryOperator::Or, "NULL"),
            _ => (ast::BinaryOperator::And, "TRUE"),
        };
        if let [only] = members.columns() {
            *table = to_control_flow(as_keys(only))?.into_frame().lazy();
            **operand = call(KEY_FUNCTION, vec![(**operand).clone()]);
        }
        let (left, right) = (expr.clone().into(), parse_expr(other).into());
        *expr = ast::Expr::Nested(ast::Expr::BinaryOp { left, op: operator, right }.into());
        ControlFlow::Continue(())
    }
}
