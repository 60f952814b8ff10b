//! The columns that a part of a query can name.

use sqlparser::ast::{Expr, TableAlias};

use super::job::{Column, Nullability, Operations, Origin};
use crate::model::Dataset;

#[derive(Debug, Clone, Default)]
pub struct Relation {
    pub members: Vec<Member>,
    /// The tables that may have unlisted columns: each alias, with its index among the inputs if it is an input.
    pub tables: Vec<(String, Option<usize>)>,
    /// Whether `*` includes columns that are not known.
    pub is_open: bool,
    pub operations: Operations,
}

#[derive(Debug, Clone)]
pub struct Member {
    pub table: String,
    pub column: Column,
    /// Whether `*` omits the column, as it does nested fields and each side's own copy of a `USING` column.
    pub is_hidden: bool,
}

/// Returns the parts of the column's name if `expr` is a column reference.
pub fn parts_of(expr: &Expr) -> Option<Vec<&str>> {
    match expr {
        Expr::Identifier(name) => Some(vec![&name.value]),
        Expr::CompoundIdentifier(parts) => Some(parts.iter().map(|part| part.value.as_str()).collect()),
        Expr::Nested(inner) => parts_of(inner),
        _ => None,
    }
}

pub fn eq_ignore_case(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) || !one.is_ascii() && one.to_lowercase() == other.to_lowercase()
}

impl Relation {
    pub fn of(columns: impl IntoIterator<Item = Column>) -> Self {
        let member = |column| Member { table: String::new(), column, is_hidden: false };
        Self { members: columns.into_iter().map(member).collect(), ..Self::default() }
    }

    /// Creates a relation whose columns are unknown.
    pub fn open() -> Self {
        Self { tables: vec![(String::new(), None)], is_open: true, ..Self::default() }
    }

    /// Creates the relation that `dataset` declares. `input` is the index that its columns' origins get, if any.
    pub fn declared(dataset: &Dataset, input: Option<usize>) -> Self {
        let Some(schema) = dataset.schema() else {
            return Self { tables: vec![(String::new(), input)], ..Self::open() };
        };
        let member = |declared: &crate::model::SchemaColumn| {
            let name = declared.name.clone();
            let column = Column {
                kind: declared.only_type().cloned(),
                nulls: if dataset.forbids_nulls(&name) { Nullability::Never } else { Nullability::Possible },
                origins: input.map(|input| Origin { input, column: name.clone() }).into_iter().collect(),
                has_unknown_origins: false,
                stored_name: Some(name.clone()),
                name,
            };
            Member { table: String::new(), is_hidden: schema.is_nested(&column.name), column }
        };
        Self {
            members: schema.columns.iter().map(member).collect(),
            tables: vec![(String::new(), input)],
            ..Self::default()
        }
    }

    pub fn aliased(mut self, name: &str, alias: Option<&TableAlias>) -> Self {
        let name = alias.map_or(name, |alias| &alias.name.value);
        self.members.iter_mut().for_each(|member| name.clone_into(&mut member.table));
        self.tables.iter_mut().for_each(|(table, _)| name.clone_into(table));
        let visible = self.members.iter_mut().filter(|member| !member.is_hidden);
        for (member, new) in visible.zip(alias.iter().flat_map(|alias| &alias.columns)) {
            member.column.name.clone_from(&new.name.value);
        }
        self
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.members.iter().filter(|member| !member.is_hidden).map(|member| &member.column)
    }

    /// Returns the indexes of the members that a name may refer to.
    pub fn indexes_of(&self, parts: &[&str]) -> Vec<usize> {
        let at = |start: usize| {
            let (name, table) = (parts[start..].join("."), start.checked_sub(1).map(|before| parts[before]));
            let fits = |member: &Member| {
                eq_ignore_case(&member.column.name, &name)
                    && table.is_none_or(|table| eq_ignore_case(&member.table, table))
            };
            let (hidden, shown): (Vec<_>, Vec<_>) = (0..self.members.len())
                .filter(|index| fits(&self.members[*index]))
                .partition(|index| self.members[*index].is_hidden);
            if shown.is_empty() { hidden } else { shown }
        };
        (0..parts.len()).map(at).find(|indexes| !indexes.is_empty()).unwrap_or_default()
    }

    /// Resolves a name to a listed column, or to a field within one.
    pub fn listed(&self, parts: &[&str]) -> Option<Column> {
        let at = |end: usize| {
            self.indexes_of(&parts[..end])
                .into_iter()
                .map(|index| self.members[index].column.clone())
                .collect::<Vec<_>>()
        };
        let (end, found) = (1..=parts.len()).rev().map(|end| (end, at(end))).find(|(_, found)| !found.is_empty())?;
        Some(match end == parts.len() {
            true => Column::any_of(&found),
            false => {
                Column { name: parts[parts.len() - 1].to_owned(), ..Column::from(&found, None, Nullability::Unknown) }
            }
        })
    }

    /// Resolves a name to a column that one of the tables may have without listing it.
    pub fn unlisted(&self, parts: &[&str]) -> Option<Column> {
        let (name, qualifier) = (*parts.last()?, parts.len().checked_sub(2).map(|before| parts[before]));
        let tables: Vec<_> = self
            .tables
            .iter()
            .filter(|(table, _)| qualifier.is_none_or(|wanted| eq_ignore_case(table, wanted)))
            .collect();
        // If a table with unknown columns is in scope, the name is assumed to be one of its columns.
        let inputs = tables
            .iter()
            .map(|(_, input)| Some(Origin { input: (*input)?, column: name.to_owned() }))
            .collect::<Option<_>>();
        let (name, has_unknown_origins) = (name.to_owned(), inputs.is_none());
        let column = Column {
            stored_name: Some(name.clone()),
            name,
            origins: inputs.unwrap_or_default(),
            has_unknown_origins,
            ..Column::default()
        };
        (!tables.is_empty()).then_some(column)
    }

    pub fn make_nullable(&mut self) {
        self.members.iter_mut().for_each(|member| member.column.nulls = Nullability::Possible);
    }

    /// Adds the columns, tables and operations of `other` to this relation.
    pub fn extend(&mut self, other: Self) {
        self.members.extend(other.members);
        self.tables.extend(other.tables);
        self.is_open |= other.is_open;
        self.operations.merge_from(&other.operations);
    }
}

/// A relation, linked to the relations of the enclosing queries.
#[derive(Clone, Copy)]
pub struct Scope<'s> {
    pub relation: &'s Relation,
    pub outer: Option<&'s Scope<'s>>,
    /// Whether each aggregate is over at least one row.
    pub has_groups: bool,
}

impl<'s> Scope<'s> {
    pub fn new(relation: &'s Relation, outer: Option<&'s Scope<'s>>) -> Self {
        Self { relation, outer, has_groups: false }
    }

    pub fn relations(&'s self) -> impl Iterator<Item = &'s Relation> {
        std::iter::successors(Some(self), |scope| scope.outer).map(|scope| scope.relation)
    }
}
