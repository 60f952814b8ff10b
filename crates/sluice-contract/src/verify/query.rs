//! Derives the relation that a query returns.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, GroupByExpr, ObjectName, Query, Select, SelectItem, SetExpr};

use super::conditions::{mark_not_null, named_in};
use super::job::{Column, Nullability, Operations};
use super::relation::{Member, Relation, Scope, eq_ignore_case, parts_of};
use super::{VerifyContext, Violation};

const MAX_DEPTH: usize = 300;
pub const MAX_COLUMNS: usize = 10_000;

pub struct Planner<'p> {
    pub context: &'p VerifyContext<'p>,
    /// Temporary views and `WITH` tables, the innermost last.
    pub named_tables: Vec<(String, Relation)>,
    /// The schema that `USE` has selected.
    pub schema: Option<String>,
    /// The operations that expressions, such as subqueries, have added to the query that is being planned.
    pub expression_operations: Operations,
    pub blockers: Vec<Violation>,
    depth: usize,
}

pub fn name_parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().map(|part| part.as_ident().map_or_else(|| part.to_string(), |name| name.value.clone())).collect()
}

pub fn last_name_part(name: &ObjectName) -> String {
    name_parts(name).pop().unwrap_or_default()
}

impl<'p> Planner<'p> {
    pub fn new(context: &'p VerifyContext<'p>) -> Self {
        Self {
            context,
            named_tables: Vec::new(),
            schema: None,
            expression_operations: Operations::default(),
            blockers: Vec::new(),
            depth: 0,
        }
    }

    pub fn add_blocker(&mut self, message: impl Into<String>, remediation: &str) {
        self.blockers.push(Violation::unproved(message, remediation));
    }

    /// Records a blocker for a construct that cannot be analysed, and returns a relation with unknown columns.
    pub fn unsupported(&mut self, what: impl std::fmt::Display) -> Relation {
        let what: String = what.to_string().chars().take(60).collect();
        self.add_blocker(
            format!("`{what}` cannot be analysed by Sluice"),
            "write it with plain tables, joins and columns",
        );
        Relation::open()
    }

    pub fn with_depth_limit<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MAX_DEPTH {
            self.add_blocker(
                format!("the statement is nested more than {MAX_DEPTH} deep"),
                "split it into temporary views",
            );
            return T::default();
        }
        self.depth += 1;
        let done = work(self);
        self.depth -= 1;
        done
    }

    pub fn query(&mut self, query: &Query, outer: Option<&Scope>) -> Relation {
        let known = self.named_tables.len();
        self.register_ctes(query, outer);
        let relation = self.set(&query.body, outer);
        self.named_tables.truncate(known);
        relation
    }

    pub fn register_ctes(&mut self, query: &Query, outer: Option<&Scope>) {
        if query.with.as_ref().is_some_and(|with| with.recursive) || !query.pipe_operators.is_empty() {
            self.unsupported(query);
        }
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let relation = self.query(&table.query, outer).aliased("", Some(&table.alias));
            self.named_tables.push((table.alias.name.value.clone(), relation));
        }
    }

    fn set(&mut self, set: &SetExpr, outer: Option<&Scope>) -> Relation {
        let around = std::mem::take(&mut self.expression_operations);
        let mut relation = self.with_depth_limit(|planner| match set {
            SetExpr::Select(select) => planner.select(select, outer),
            SetExpr::Query(query) => planner.query(query, outer),
            SetExpr::Values(values) => planner.values(values, &Scope::new(&Relation::default(), outer)),
            SetExpr::SetOperation { left, op, set_quantifier, right }
                if !set_quantifier.to_string().contains("NAME") =>
            {
                let (mut left, right) = (planner.set(left, outer), planner.set(right, outer));
                if left.is_open || right.is_open || left.members.len() != right.members.len() {
                    planner.add_blocker(
                        format!("the two sides of a {op} do not show the same number of columns"),
                        "list the same columns on each",
                    );
                }
                for (member, other) in
                    left.members.iter_mut().zip(right.columns()).filter(|_| *op == ast::SetOperator::Union)
                {
                    member.column = Column::any_of(&[member.column.clone(), other.clone()]);
                }
                left.operations.merge_from(&right.operations);
                left
            }
            other => planner.unsupported(other),
        });
        relation.operations.merge_from(&std::mem::replace(&mut self.expression_operations, around));
        relation
    }

    pub fn values(&mut self, values: &ast::Values, scope: &Scope) -> Relation {
        let rows: Vec<Vec<_>> =
            values.rows.iter().map(|row| row.iter().map(|expr| self.expr(expr, scope)).collect()).collect();
        let column = |index| Column::any_of(&rows.iter().filter_map(|row| row.get(index).cloned()).collect::<Vec<_>>());
        Relation::of((0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(column))
    }

    pub fn filter(&mut self, relation: &mut Relation, condition: &Expr, outer: Option<&Scope>) {
        self.expr(condition, &Scope::new(relation, outer));
        let named = named_in(condition, relation);
        relation.operations.filtered.extend(named.iter().flat_map(Column::names));
        mark_not_null(relation, condition);
    }

    fn select(&mut self, select: &Select, outer: Option<&Scope>) -> Relation {
        if select.into.is_some() || select.exclude.is_some() || !select.connect_by.is_empty() {
            return self.unsupported(select);
        }
        let mut from = self.from(&select.from, outer);
        for view in &select.lateral_views {
            let source = self.expr(&view.lateral_view, &Scope::new(&from, outer));
            let column = |name: &ast::Ident| Column {
                name: name.value.clone(),
                ..Column::from(std::slice::from_ref(&source), None, Nullability::Unknown)
            };
            from.extend(
                Relation::of(view.lateral_col_alias.iter().map(column))
                    .aliased(&last_name_part(&view.lateral_view_name), None),
            );
        }
        select.prewhere.iter().chain(&select.selection).for_each(|condition| self.filter(&mut from, condition, outer));

        let (keys, has_totals) = grouping(select);
        if has_totals {
            from.make_nullable();
        }
        let scope = Scope { has_groups: !keys.is_empty() && !has_totals, ..Scope::new(&from, outer) };
        let mut result = Relation::default();
        select.projection.iter().for_each(|item| self.project(item, &scope, &mut result));
        if result.members.len() > MAX_COLUMNS {
            return self.unsupported(select);
        }
        // A row of totals has a null for a whole expression, whatever its operands are.
        if has_totals && !keys.iter().all(|key| groups_by_columns(key, &from)) {
            result
                .members
                .iter_mut()
                .for_each(|member| member.column.nulls = member.column.nulls.max(Nullability::Unknown));
        }
        let named = keys
            .iter()
            .filter_map(|key| parts_of(key))
            .filter_map(|parts| from.listed(&parts).or(result.listed(&parts)).or(from.unlisted(&parts)));
        let grouped: BTreeSet<_> = named.flat_map(|column| column.names().collect::<Vec<_>>()).collect();
        // HAVING and QUALIFY may refer to both input and output columns.
        from.members.extend(result.members.iter().map(|member| Member { is_hidden: true, ..member.clone() }));
        select.having.iter().chain(&select.qualify).for_each(|condition| self.filter(&mut from, condition, outer));
        from.operations.groupings.extend(Some(grouped).filter(|_| !has_totals));
        Relation { operations: from.operations, ..result }
    }

    fn project(&mut self, item: &SelectItem, scope: &Scope, result: &mut Relation) {
        let (table, options) = match item {
            SelectItem::UnnamedExpr(expr) => return result.extend(Relation::of([self.expr(expr, scope)])),
            SelectItem::ExprWithAlias { expr, alias } => {
                return result.extend(Relation::of([Column { name: alias.value.clone(), ..self.expr(expr, scope) }]));
            }
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                (Some(last_name_part(name)), options)
            }
            other => return result.extend(self.unsupported(other)),
        };
        let (from, is_its) =
            (scope.relation, |name: &str| table.as_ref().is_none_or(|table| eq_ignore_case(table, name)));
        let is_table =
            from.members.iter().any(|member| is_its(&member.table)) || from.tables.iter().any(|(name, _)| is_its(name));
        if !is_table || options.opt_ilike.is_some() || options.opt_replace.is_some() || options.opt_rename.is_some() {
            return result.extend(self.unsupported(item));
        }
        let excepted = options
            .opt_except
            .iter()
            .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
        let excluded = options.opt_exclude.iter().flat_map(|exclude| match exclude {
            ast::ExcludeSelectItem::Single(name) => std::slice::from_ref(name),
            ast::ExcludeSelectItem::Multiple(names) => names,
        });
        let left_out: Vec<_> = excepted.map(|name| name.value.clone()).chain(excluded.map(last_name_part)).collect();
        let is_shown = |member: &&Member| {
            let is_own_copy = table.is_some() && !member.column.name.contains('.');
            is_its(&member.table)
                && (!member.is_hidden || is_own_copy)
                && !left_out.iter().any(|name| eq_ignore_case(name, &member.column.name))
        };
        result.extend(Relation::of(from.members.iter().filter(is_shown).map(|member| member.column.clone())));
        let is_unlisted =
            |(name, _): &(String, _)| is_its(name) && from.members.iter().all(|member| member.table != *name);
        if from.is_open && (table.is_none() || from.tables.iter().any(is_unlisted)) {
            result.extend(Relation::open());
        }
    }
}

/// Returns the grouping keys, and whether there are also rows of totals, in which keys are null.
fn grouping(select: &Select) -> (Vec<&Expr>, bool) {
    let selected = || {
        select.projection.iter().map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        })
    };
    let (keys, modifiers): (Vec<_>, _) = match &select.group_by {
        GroupByExpr::All(modifiers) => {
            (selected().flatten().filter(|expr| parts_of(expr).is_some()).collect(), modifiers)
        }
        GroupByExpr::Expressions(keys, modifiers) => {
            let by_number = |key: &Expr| selected().nth(key.to_string().parse::<usize>().ok()?.checked_sub(1)?)?;
            (keys.iter().map(|key| by_number(key).unwrap_or(key)).collect(), modifiers)
        }
    };
    let has_totals = !modifiers.is_empty() || keys.iter().copied().any(is_total);
    (keys, has_totals)
}

fn is_total(key: &Expr) -> bool {
    match key {
        Expr::Function(function) => ["rollup", "cube"].contains(&&*crate::model::sql::function_name(function)),
        other => matches!(other, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) | Expr::Tuple(_)),
    }
}

fn groups_by_columns(key: &Expr, from: &Relation) -> bool {
    let is_plain = |expr: &Expr| is_total(expr) || parts_of(expr).is_some_and(|parts| from.listed(&parts).is_some());
    ast::visit_expressions(key, |expr| if is_plain(expr) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        .is_continue()
}
