//! Parses a query for which no list of the batch's columns is given, by finding the columns in the query itself.

use std::ops::ControlFlow;

use indexmap::IndexMap;
use sqlparser::ast::{self, Expr, Query, SelectItem, SetExpr, TableFactor, Visit, Visitor};
use sqlparser::parser::Parser;

use super::query::{SqlQuery, TABLE};
use crate::model::sql::{self, SqlProblem, problem};

impl SqlQuery {
    /// Parses a query that sees the columns that it names.
    pub fn over_named_columns(text: &str) -> Result<Self, SqlProblem> {
        let mut finder = ColumnFinder::default();
        if let ControlFlow::Break(problem) = parse(text)?.visit(&mut finder) {
            return Err(problem);
        }
        let visible: Vec<_> = finder.names.values().map(|name| (name.as_str(), name.as_str())).collect();
        Self::parse(text, &[TABLE], &visible)
    }

    /// Builds the query that counts the rows of another.
    pub fn counting_rows_of(text: &str) -> Result<Self, SqlProblem> {
        let query = parse(text)?;
        if let SetExpr::Select(select) = &*query.body
            && let ([from], Some(condition)) = (&select.from[..], &select.selection)
            && select.projection.iter().all(|item| matches!(item, SelectItem::Wildcard(_)) || is_column(item))
        {
            // A plain filter is counted directly, which lets a report show its rows.
            let items: Vec<_> = select.projection.iter().map(ToString::to_string).collect();
            if query.to_string() == format!("SELECT {} FROM {from} WHERE {condition}", items.join(", ")) {
                return Self::over_named_columns(&format!("SELECT count(*) FROM {from} WHERE {condition}"));
            }
        }
        Self::over_named_columns(&format!("SELECT count(*) FROM ({query}) AS unexpected"))
    }
}

fn parse(text: &str) -> Result<Box<Query>, SqlProblem> {
    sql::parse_whole(text.trim().trim_end_matches(';'), "query", Parser::parse_query)
}

fn is_column(item: &SelectItem) -> bool {
    matches!(item, SelectItem::UnnamedExpr(expr) if sql::column_name(expr).is_some())
}

#[derive(Default)]
struct ColumnFinder {
    /// The first spelling of each name, by the name in lower case.
    names: IndexMap<String, String>,
    /// The names that the queries visited so far give to their outputs and to their tables, in lower case.
    outputs: Vec<String>,
    tables: Vec<String>,
}

impl ColumnFinder {
    fn add(&mut self, syntax: &impl Visit, may_name_outputs: bool) {
        let _ = ast::visit_expressions(syntax, |expr| {
            let name = match expr {
                Expr::CompoundIdentifier(parts) if self.tables.contains(&parts[0].value.to_lowercase()) => {
                    sql::column_name(&Expr::CompoundIdentifier(parts[1..].to_vec()))
                }
                other => sql::column_name(other),
            };
            if let Some(name) = name.filter(|name| !may_name_outputs || !self.outputs.contains(&name.to_lowercase())) {
                self.names.entry(name.to_lowercase()).or_insert(name);
            }
            ControlFlow::<()>::Continue(())
        });
    }
}

impl Visitor for ColumnFinder {
    type Break = SqlProblem;

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<SqlProblem> {
        if let TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } = factor {
            self.tables.extend(alias.iter().map(|alias| alias.name.value.to_lowercase()));
        }
        if let TableFactor::Table { name, .. } = factor {
            self.tables.push(name.to_string().to_lowercase());
        }
        ControlFlow::Continue(())
    }

    /// A query's subqueries have been visited by now, so the names that they define are known.
    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<SqlProblem> {
        let SetExpr::Select(select) = &*query.body else { return ControlFlow::Continue(()) };
        let is_wildcard =
            |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        let groups_by_all = matches!(select.group_by, ast::GroupByExpr::All(_));
        if (select.distinct.is_some() || groups_by_all) && select.projection.iter().any(is_wildcard) {
            return ControlFlow::Break(problem("the query compares whole rows with `*`", "list their columns"));
        }
        let is_batch = |from: &ast::TableWithJoins| matches!(&from.relation, TableFactor::Table { name, .. } if name.to_string().eq_ignore_ascii_case(TABLE));
        let may_name_outputs = !select.from.iter().all(is_batch);
        self.add(&select.projection, may_name_outputs);
        self.add(&select.selection, may_name_outputs);
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.outputs.push(alias.value.to_lowercase());
            }
        }
        self.add(select, true);
        self.add(&query.order_by, true);
        ControlFlow::Continue(())
    }
}
