//! SQL queries that compute one number and can read only the batch.
//!
//! Only allowlisted syntax and functions are accepted, and `FROM` can name only the batch. Joins and unions are
//! rejected too, because they would let a short query use any amount of memory.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, Ident, ObjectName, Query, SetExpr, TableFactor, UnaryOperator, VisitMut, VisitorMut};
use sqlparser::parser::Parser;

use crate::model::sql::bind::{is_aggregate, is_window_function};
use crate::model::sql::{self, SqlCondition, SqlProblem, function_name, problem};
use crate::model::{KeyCount, Measure, Rule, Summary, Unit};

/// The batch's table name in a parsed query.
pub const TABLE: &str = "batch";

#[derive(Debug, Clone)]
pub struct SqlQuery {
    /// The normalised query text, with the table renamed to [`TABLE`] and the columns under their exact names.
    pub text: String,
    pub syntax: Query,
    pub columns: Vec<String>,
}

impl SqlQuery {
    /// Parses a query. `tables` lists the names that refer to the batch, and `visible` pairs each usable name with the
    /// column that it refers to. Names match in any letter case.
    pub fn parse(text: &str, tables: &[&str], visible: &[(&str, &str)]) -> Result<Self, SqlProblem> {
        let mut syntax = *sql::parse_whole(text.trim().trim_end_matches(';'), "query", Parser::parse_query)?;
        let mut sanitizer = QuerySanitizer {
            tables,
            visible,
            cte_names: Vec::new(),
            columns: Vec::new(),
            aliases: aliases(&syntax),
            only_table: only_table(&syntax),
        };
        if let ControlFlow::Break(problem) = syntax.visit(&mut sanitizer) {
            return Err(problem);
        }
        Ok(Self { text: syntax.to_string(), syntax, columns: sanitizer.columns })
    }

    /// Converts the query to a measure and an optional row filter. A single plain aggregate needs no buffered rows, so
    /// it becomes a streaming measure with the `WHERE` clause as its filter.
    pub fn into_measure(self) -> (Measure, Option<SqlCondition>) {
        self.as_streaming_measure().unwrap_or_else(|| (Measure::Query(self.into()), None))
    }

    fn as_streaming_measure(&self) -> Option<(Measure, Option<SqlCondition>)> {
        let SetExpr::Select(select) = &*self.syntax.body else { return None };
        let ([item], [from]) = (&select.projection[..], &select.from[..]) else { return None };
        let filter = select.selection.as_ref().map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
        // Any other clause, such as GROUP BY or LIMIT, would make the query's text differ from this form.
        let is_plain = matches!(from.relation, TableFactor::Table { .. })
            && self.text == format!("SELECT {item} FROM {from}{filter}");
        let (ast::SelectItem::UnnamedExpr(call) | ast::SelectItem::ExprWithAlias { expr: call, .. }) =
            Some(item).filter(|_| is_plain)?
        else {
            return None;
        };
        let when = match &select.selection {
            Some(condition) => Some(
                SqlCondition::of(condition.clone(), &condition.to_string())
                    .ok()
                    .filter(|when| when.columns.iter().all(|name| self.columns.contains(name)))?,
            ),
            None => None,
        };
        let call = call.to_string();
        let (function, argument) = call.strip_suffix(')')?.split_once('(')?;
        let column = |written: &str| self.columns.iter().find(|column| sql::quoted_name(column) == written).cloned();
        let summary = |summary| Some(Measure::Summary(column(argument)?, summary));
        let failures = |rule| Measure::Failures(Box::new(rule), Unit::Rows);
        let measure = match (&*function.to_lowercase(), argument.strip_prefix("DISTINCT "), &select.selection) {
            ("count", _, Some(condition)) if matches!(argument, "*" | "1") => {
                let negation =
                    Expr::UnaryOp { op: UnaryOperator::Not, expr: Expr::Nested(condition.clone().into()).into() };
                let negated = SqlCondition::of(negation, &format!("NOT ({condition})")).ok()?;
                return Some((failures(Rule::Conditions { all: vec![negated], nulls_pass: true }), None));
            }
            ("count", ..) if matches!(argument, "*" | "1") => Measure::Rows,
            ("count", Some(name), _) => Measure::Keys {
                columns: vec![column(name)?],
                count: KeyCount::Distinct,
                skips_nulls: true,
                unit: Unit::Rows,
            },
            ("min", ..) => summary(Summary::Min)?,
            ("max", ..) => summary(Summary::Max)?,
            ("sum", ..) => summary(Summary::Sum)?,
            ("avg", ..) => summary(Summary::Mean)?,
            ("median", ..) => summary(Summary::Median)?,
            _ => return None,
        };
        Some((measure, when))
    }
}

/// Rejects a query that is not allowed, normalises its table and column names, and collects the columns that it reads.
struct QuerySanitizer<'a> {
    tables: &'a [&'a str],
    visible: &'a [(&'a str, &'a str)],
    /// The names of the tables that `WITH` clauses define.
    cte_names: Vec<String>,
    columns: Vec<String>,
    /// The aliases that the query gives to its output columns, at any depth.
    aliases: Vec<String>,
    /// The table's name or alias, if the query has no `WITH`, subquery or `ORDER BY`. That name is then redundant as a
    /// column qualifier, and is dropped.
    only_table: Option<String>,
}

fn only_table(query: &Query) -> Option<String> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let has_subquery = ast::visit_expressions(query, |expr| match expr {
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    match &select.from.first()?.relation {
        TableFactor::Table { name, alias, .. }
            if query.with.is_none() && query.order_by.is_none() && has_subquery.is_continue() =>
        {
            Some(alias.as_ref().map_or(name.0.last()?.as_ident()?, |alias| &alias.name).value.clone())
        }
        _ => None,
    }
}

fn aliases(query: &Query) -> Vec<String> {
    struct Aliases(Vec<String>);
    impl ast::Visitor for Aliases {
        type Break = ();

        fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
            for item in &select.projection {
                if let ast::SelectItem::ExprWithAlias { alias, .. } = item {
                    self.0.push(alias.value.clone());
                }
            }
            ControlFlow::Continue(())
        }
    }
    let mut found = Aliases(Vec::new());
    let _ = ast::Visit::visit(query, &mut found);
    found.0
}

fn refuse(message: impl Into<String>) -> ControlFlow<SqlProblem> {
    ControlFlow::Break(problem(message, "write one SELECT over the batch, without joins or unions"))
}

impl QuerySanitizer<'_> {
    fn record_column(&mut self, column: &str) {
        if !self.columns.iter().any(|known| known == column) {
            self.columns.push(column.to_owned());
        }
    }

    fn column_for_name(&self, name: &str) -> Option<String> {
        let among = |is_same: fn(&str, &str) -> bool| self.visible.iter().find(|(known, _)| is_same(known, name));
        among(|one, other| one == other)
            .or_else(|| among(str::eq_ignore_ascii_case))
            .map(|(_, column)| (*column).to_owned())
    }

    /// Renames an alias that the query defines in the same way as the references to it, so that they still match.
    fn rename(&self, name: &mut Ident) {
        if let Some(column) =
            self.column_for_name(&name.value).filter(|column| !column.eq_ignore_ascii_case(&name.value))
        {
            *name = Ident::with_quote('"', column);
        }
    }

    fn rename_columns(&self, alias: &mut ast::TableAlias) {
        alias.columns.iter_mut().for_each(|column| self.rename(&mut column.name));
    }

    /// Rewrites a column reference to the column's exact name, and drops every qualifier but the table.
    fn resolve(&mut self, expr: &mut Expr) {
        let parts = match &*expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(parts) => &parts[..],
            _ => return,
        };
        let names: Vec<_> = parts.iter().map(|part| part.value.as_str()).collect();
        let found = (0..names.len()).find_map(|start| Some((start, self.column_for_name(&names[start..].join("."))?)));
        let Some((start, column)) = found else { return };
        self.record_column(&column);
        // A quoted `"A"` may be an alias that the query defines, distinct from a column `a`.
        let written = &parts[parts.len() - 1];
        if written.quote_style.is_some()
            && written.value != column
            && written.value.eq_ignore_ascii_case(&column)
            && self.aliases.contains(&written.value)
        {
            return;
        }
        let is_redundant = |table: &Ident| {
            let mut names = self.only_table.iter().map(String::as_str).chain(self.tables.iter().copied());
            self.only_table.is_some() && names.any(|name| name.eq_ignore_ascii_case(&table.value))
        };
        let column = Ident::with_quote('"', column);
        *expr = match parts[..start].last().filter(|table| !is_redundant(table)) {
            Some(table) => Expr::CompoundIdentifier(vec![table.clone(), column]),
            None => Expr::Identifier(column),
        };
    }
}

impl VisitorMut for QuerySanitizer<'_> {
    type Break = SqlProblem;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlProblem> {
        let SetExpr::Select(select) = &mut *query.body else { return refuse("the query is not a plain SELECT") };
        if query.with.as_ref().is_some_and(|with| with.recursive) || select.into.is_some() {
            return refuse("the query is recursive, or writes");
        }
        if select.from.len() > 1 || select.from.iter().any(|from| !from.joins.is_empty()) {
            return refuse("the query joins tables");
        }
        self.cte_names
            .extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|own| own.alias.name.value.clone()));
        // The batch's other names are rewritten to `batch`, which would then refer to the `WITH` table.
        if self.tables.len() > 1 && self.cte_names.iter().any(|own| own.eq_ignore_ascii_case(TABLE)) {
            return refuse(format!("`{TABLE}` names the batch, so WITH must choose another name"));
        }
        query.with.iter_mut().flat_map(|with| &mut with.cte_tables).for_each(|own| self.rename_columns(&mut own.alias));
        for item in &mut select.projection {
            if let ast::SelectItem::ExprWithAlias { alias, .. } = item {
                self.rename(alias);
            }
        }
        if select
            .projection
            .iter()
            .any(|item| !matches!(item, ast::SelectItem::UnnamedExpr(_) | ast::SelectItem::ExprWithAlias { .. }))
        {
            self.visible.iter().for_each(|(_, column)| self.record_column(column));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<SqlProblem> {
        let (name, alias) = match factor {
            TableFactor::Derived { lateral: false, alias, .. } => {
                alias.iter_mut().for_each(|alias| self.rename_columns(alias));
                return ControlFlow::Continue(());
            }
            TableFactor::Table { name, alias, args: None, .. } => (name, alias),
            _ => return refuse("the query reads something other than the batch"),
        };
        let last = name.0.last().and_then(|part| part.as_ident()).map(|part| part.value.clone()).unwrap_or_default();
        if name.0.len() == 1 && self.cte_names.iter().any(|own| own.eq_ignore_ascii_case(&last)) {
            return ControlFlow::Continue(());
        }
        if !self
            .tables
            .iter()
            .any(|table| table.eq_ignore_ascii_case(&last) || table.eq_ignore_ascii_case(&name.to_string()))
        {
            return refuse(format!("the query reads `{last}`, which is not the batch"));
        }
        let written = name.0.last().and_then(|part| part.as_ident()).cloned();
        *name = ObjectName::from(vec![Ident::new(TABLE)]);
        // A subquery may qualify a column with the table's original name, so that name becomes an alias.
        if let Some(name) = written.filter(|_| self.only_table.is_none() && !last.eq_ignore_ascii_case(TABLE)) {
            alias.get_or_insert(ast::TableAlias { explicit: true, name, columns: Vec::new(), at: None });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlProblem> {
        self.resolve(expr);
        match &*expr {
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => ControlFlow::Continue(()),
            Expr::Function(function)
                if is_aggregate(&function_name(function)) || is_window_function(&function_name(function)) =>
            {
                ControlFlow::Continue(())
            }
            other => sql::allow(other).map_or_else(ControlFlow::Break, ControlFlow::Continue),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<SqlQuery, SqlProblem> {
        SqlQuery::parse(text, &["orders"], &[("id", "id"), ("Total", "Total")])
    }

    #[test]
    fn names_the_batch_and_its_columns_exactly() {
        let query = parse("select max(o.total) from shop.ORDERS o;").unwrap();
        assert_eq!(query.text, r#"SELECT max("Total") FROM batch o"#);
        assert_eq!(query.columns, ["Total"]);
    }

    #[test]
    fn rejects_queries_that_read_anything_but_the_batch() {
        for text in [
            "SELECT count(*) FROM read_csv('secret.csv')",
            "SELECT count(*) FROM 'secret.csv'",
            "SELECT count(*) FROM customers",
            "SELECT count(*) FROM orders WHERE id IN (SELECT id FROM read_parquet('s3://bucket/key'))",
            "SELECT count(*) FROM orders a, orders b",
            "SELECT count(*) FROM orders a JOIN orders b ON true",
            "SELECT id FROM orders UNION ALL SELECT id FROM orders",
            "WITH RECURSIVE t AS (SELECT 1) SELECT count(*) FROM t",
            "SELECT read_text('secret') FROM orders",
            "DROP TABLE orders",
            "SELECT 1; SELECT 2",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
