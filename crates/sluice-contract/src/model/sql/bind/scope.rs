//! Resolves column names.

use sqlparser::ast::{Ident, NamedWindowDefinition};

use super::{BindResult, Binder};
use crate::model::closest;
use crate::model::sql::tree::{Expr, Kind};
use crate::model::sql::{Type, problem};

/// The scope of one query or subquery.
#[derive(Default)]
pub struct Level<'a> {
    pub table: Option<Table>,
    /// The output columns of the `SELECT`, in the clauses that may name them.
    pub aliases: Vec<(String, Expr)>,
    /// Whether `QUALIFY` is being bound. There, a window's alias takes precedence over an input column of the same
    /// name.
    pub is_in_qualify: bool,
    pub windows: &'a [NamedWindowDefinition],
    /// The values that the enclosing level passes to this one, as expressions of the enclosing level.
    pub parameters: Vec<Expr>,
}

pub struct Table {
    pub name: Option<String>,
    pub columns: Vec<(String, Type)>,
    /// For each column, whether it [is in UTC](Expr::is_in_utc).
    pub in_utc: Vec<bool>,
    /// The indexes of the referenced columns, in the order in which the plan reads them. Only the batch has this.
    pub used: Option<Vec<usize>>,
}

impl Table {
    pub fn of_row(columns: &[(&str, Type)]) -> Self {
        Self {
            name: None,
            columns: columns.iter().map(|(name, ty)| ((*name).to_owned(), *ty)).collect(),
            in_utc: vec![true; columns.len()],
            used: None,
        }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn column(&mut self, index: usize) -> Expr {
        let read_at = self.used.as_mut().map_or(index, |used| index_or_push(used, index));
        Expr::column(self.columns[index].1, read_at).in_utc_if(self.in_utc[index])
    }

    /// Returns the name of the column that the plan reads at `index`.
    pub fn name_at(&self, index: usize) -> &str {
        &self.columns[self.used.as_ref().map_or(index, |used| used[index])].0
    }

    fn find(&mut self, parts: &[Ident]) -> BindResult<Option<Expr>> {
        let is_qualified = parts.len() > 1 && self.is_named(&parts[0].value);
        for parts in [Some(parts), is_qualified.then(|| &parts[1..])].into_iter().flatten() {
            if let Some(index) = find_named(&self.columns, &joined(parts))? {
                return Ok(Some(self.column(index)));
            }
        }
        if is_qualified { Err(self.missing_column(parts)) } else { Ok(None) }
    }

    fn missing_column(&self, parts: &[Ident]) -> super::SqlProblem {
        let name = joined(parts);
        let suggestion = match closest(&name, self.columns.iter().map(|(known, _)| known.as_str())) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "a query sees the columns of `columns_subset`, or those that its object declares".to_owned(),
        };
        problem(format!("the query has no column `{name}`"), suggestion)
    }
}

fn joined(parts: &[Ident]) -> String {
    parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

/// Returns the index of `item` in `list`, appending it first if it is not there.
pub fn index_or_push<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// Returns the index of the item called `name`. An exact match wins, and otherwise letter case is ignored.
pub fn find_named<T>(items: &[(String, T)], name: &str) -> BindResult<Option<usize>> {
    let indexes = |is_same: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..items.len()).filter(|index| is_same(&items[*index].0, name)).collect()
    };
    let exact = indexes(|one, other| one == other);
    match (if exact.is_empty() { indexes(str::eq_ignore_ascii_case) } else { exact })[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(problem(format!("`{name}` names several columns"), "give each a name of its own with AS")),
    }
}

impl Binder<'_> {
    pub(super) fn column(&mut self, parts: &[Ident]) -> BindResult {
        let level = self.level();
        if level.is_in_qualify
            && let Ok(Some(index)) = find_named(&level.aliases, &joined(parts))
            && level.aliases[index].1.contains(|kind| matches!(kind, Kind::Window(_)))
        {
            let window = level.aliases[index].1.clone();
            return self.clone_charged(&window);
        }
        for depth in (0..self.levels.len()).rev() {
            let Some(table) = &mut self.levels[depth].table else { continue };
            if let Some(column) = table.find(parts)? {
                // Each level passes the value to the next as a parameter.
                let pass_down = |outer: Expr, level: &mut Level| {
                    let (ty, is_in_utc) = (outer.ty, outer.is_in_utc());
                    Expr::new(ty, Kind::Parameter(index_or_push(&mut level.parameters, outer)), []).in_utc_if(is_in_utc)
                };
                return Ok(self.levels[depth + 1..].iter_mut().fold(column, pass_down));
            }
        }
        let level = self.level();
        match find_named(&level.aliases, &joined(parts))? {
            Some(index) => {
                let output = level.aliases[index].1.clone();
                self.clone_charged(&output)
            }
            None => Err(level.table.as_ref().unwrap_or(&Table::of_row(&[])).missing_column(parts)),
        }
    }
}
