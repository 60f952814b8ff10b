//! A pipeline's transform: one SQL query that can read only the pipeline's sources.

use std::ops::ControlFlow;

use sqlparser::ast::{
    DollarQuotedString, Ident, ObjectName, Query, Select, Statement, TableAlias, TableFactor, Value, ValueWithSpan,
    VisitMut, VisitorMut,
};
use sqlparser::parser::Parser;

use super::sql::{SqlProblem, parse_with_limit, problem};

const MAX_TERMS: usize = 2000;

#[derive(Debug, Clone)]
pub struct Transform {
    /// The parsed query, with each source table renamed to the name of its pipeline side.
    pub syntax: Query,
}

impl Transform {
    /// Parses a transform. `tables` pairs each table name that the query may use with the side that it refers to.
    pub fn parse(text: &str, tables: &[(&str, &str)]) -> Result<Self, SqlProblem> {
        let mut syntax =
            *parse_with_limit(text.trim().trim_end_matches(';'), ("query", MAX_TERMS), Parser::parse_query)?;
        match syntax.visit(&mut QuerySanitizer { tables, cte_names: Vec::new() }) {
            ControlFlow::Break(problem) => Err(problem),
            ControlFlow::Continue(()) => Ok(Self { syntax }),
        }
    }
}

/// Rejects a query that writes or reads anything but the sources, and renames each source table to its side.
struct QuerySanitizer<'a> {
    tables: &'a [(&'a str, &'a str)],
    /// The names of the tables that `WITH` clauses define.
    cte_names: Vec<String>,
}

impl QuerySanitizer<'_> {
    fn refuse(&self, what: impl std::fmt::Display) -> ControlFlow<SqlProblem> {
        let names: Vec<_> = self.tables.iter().map(|(name, _)| *name).collect();
        ControlFlow::Break(problem(
            format!("a transform can only read its sources, and cannot use `{what}`"),
            format!("select from {}", names.join(", ")),
        ))
    }
}

impl VisitorMut for QuerySanitizer<'_> {
    type Break = SqlProblem;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<SqlProblem> {
        self.refuse(statement)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlProblem> {
        select.into.as_ref().map_or(ControlFlow::Continue(()), |into| self.refuse(into))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlProblem> {
        self.cte_names
            .extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|table| table.alias.name.value.clone()));
        ControlFlow::Continue(())
    }

    /// Converts a string that contains `''` or `\'` to dollar quoting. The query is printed and parsed again later, and
    /// sqlparser prints such quotes without escaping them.
    fn pre_visit_value(&mut self, literal: &mut ValueWithSpan) -> ControlFlow<SqlProblem> {
        if let Value::SingleQuotedString(text) = &literal.value
            && (text.contains("''") || text.contains("\\'"))
            && let Some(tag) = (0..).map(|number| format!("q{number}")).find(|tag| !text.contains(tag))
        {
            literal.value = Value::DollarQuotedString(DollarQuotedString { value: text.clone(), tag: Some(tag) });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlProblem> {
        let (name, alias) = match table {
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => return ControlFlow::Continue(()),
            TableFactor::Table { name, alias, args: None, .. } => (name, alias),
            other => return self.refuse(other),
        };
        let Some(written) = name.0[0].as_ident().filter(|_| name.0.len() == 1).cloned() else {
            return self.refuse(name);
        };
        if !self.cte_names.contains(&written.value) {
            let Some((_, side)) = self.tables.iter().find(|(known, _)| known.eq_ignore_ascii_case(&written.value))
            else {
                return self.refuse(name);
            };
            *name = ObjectName::from(vec![Ident::with_quote('"', *side)]);
            if written.value != *side {
                alias.get_or_insert(TableAlias { explicit: true, name: written, columns: Vec::new(), at: None });
            }
        }
        ControlFlow::Continue(())
    }
}
