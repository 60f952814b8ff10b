//! Plans the contents of `FROM`: tables, files, subqueries and joins.

use std::collections::BTreeSet;

use sqlparser::ast::{self, Expr, JoinConstraint, JoinOperator, ObjectName, TableFactor, TableWithJoins};

use super::conditions::{equated, mark_not_null, named_in};
use super::job::{Catalog, Column, StoredTable};
use super::location::Location;
use super::query::{MAX_COLUMNS, Planner, last_name_part, name_parts};
use super::relation::{Relation, Scope, eq_ignore_case};

const FILE_FORMATS: [&str; 8] = ["parquet", "csv", "json", "orc", "avro", "delta", "iceberg", "text"];

impl Planner<'_> {
    pub fn from(&mut self, tables: &[TableWithJoins], outer: Option<&Scope>) -> Relation {
        let mut all = Relation::default();
        for (index, table) in tables.iter().enumerate() {
            let mut joined = self.table(&table.relation, &Scope::new(&all, outer));
            for join in &table.joins {
                let right = self.table(&join.relation, &Scope::new(&joined, outer));
                joined = self.join(joined, right, &join.join_operator, outer);
            }
            all.operations.has_cross_join |= index > 0;
            all.extend(joined);
        }
        all
    }

    fn join(
        &mut self,
        mut left: Relation,
        mut right: Relation,
        operator: &JoinOperator,
        outer: Option<&Scope>,
    ) -> Relation {
        use JoinOperator::*;
        // The flags say whether each side's unmatched rows are preserved.
        let (constraint, [keeps_left, keeps_right]) = match operator {
            Join(on) | Inner(on) | CrossJoin(on) | Semi(on) | LeftSemi(on) => (on, [false, false]),
            Left(on) | LeftOuter(on) | Anti(on) | LeftAnti(on) => (on, [true, false]),
            Right(on) | RightOuter(on) => (on, [false, true]),
            FullOuter(on) => (on, [true, true]),
            _ => return self.unsupported("this kind of join"),
        };
        if left.members.len() + right.members.len() > MAX_COLUMNS {
            return self.unsupported("a join of so many columns");
        }
        let shared = match constraint {
            JoinConstraint::Using(names) => names.iter().map(last_name_part).collect(),
            JoinConstraint::Natural => left
                .columns()
                .map(|column| column.name.clone())
                .filter(|name| right.listed(&[name]).is_some())
                .collect(),
            _ => Vec::new(),
        };
        let mut merge = |name: &String| {
            let both = [&mut left, &mut right].map(|side| {
                let column = self.column(&[name], &Scope::new(side, None));
                side.indexes_of(&[name]).into_iter().for_each(|index| side.members[index].is_hidden = true);
                column
            });
            let preserved: Vec<_> = both
                .iter()
                .zip([keeps_left, keeps_right])
                .filter(|(_, keeps)| *keeps)
                .map(|(column, _)| column.clone())
                .collect();
            Column { nulls: Column::nulls_of_any(&preserved), ..Column::any_of(&both) }
        };
        let mut joined = Relation::of(shared.iter().map(&mut merge).collect::<Vec<_>>());
        let (condition, mut keys) =
            (if let JoinConstraint::On(condition) = constraint { Some(condition) } else { None }, BTreeSet::new());
        keys.extend(
            joined
                .columns()
                .flat_map(Column::names)
                .chain(condition.into_iter().flat_map(|on| equated(on, [&left, &right]))),
        );
        let names_own = |on: &Expr, own: &Relation, other: &Relation| {
            let (own, other) = (named_in(on, own), named_in(on, other));
            !own.is_empty() && own != other
        };
        let relates = condition.is_some_and(|on| names_own(on, &left, &right) && names_own(on, &right, &left));
        joined.operations.has_cross_join = matches!(operator, CrossJoin(_)) || keys.is_empty() && !relates;
        joined.operations.joins.insert(keys);

        [(&mut left, keeps_right), (&mut right, keeps_left)]
            .into_iter()
            .filter(|(_, is_padded)| *is_padded)
            .for_each(|(side, _)| side.make_nullable());
        let (members, tables) = (joined.members.len() + left.members.len(), left.tables.len());
        joined.extend(left);
        joined.extend(right);
        if let Some(condition) = condition {
            self.expr(condition, &Scope::new(&joined, outer));
            if !keeps_left && !keeps_right {
                mark_not_null(&mut joined, condition);
            }
        }
        if matches!(operator, Semi(_) | LeftSemi(_) | Anti(_) | LeftAnti(_)) {
            joined.members.truncate(members);
            joined.tables.truncate(tables);
        }
        joined
    }

    /// Plans one table of a `FROM` clause. `before` is the scope that a lateral subquery may refer to.
    pub fn table(&mut self, table: &TableFactor, before: &Scope) -> Relation {
        match table {
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                self.query(subquery, if *lateral { Some(before) } else { before.outer }).aliased("", alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.from(std::slice::from_ref(table_with_joins), before.outer)
            }
            TableFactor::Table { name, alias, args, .. } => {
                let own = self
                    .named_tables
                    .iter()
                    .rev()
                    .find(|(own, _)| name.0.len() == 1 && eq_ignore_case(own, &last_name_part(name)));
                let relation = match (own, args) {
                    (Some((_, relation)), None) => relation.clone(),
                    (None, None) => self.read(self.stored(name)),
                    (_, Some(arguments)) => match file_function(name, &arguments.args) {
                        Some(file) => self.read(file),
                        None => self.unsupported(table),
                    },
                };
                relation.aliased(&last_name_part(name), alias.as_ref())
            }
            other => self.unsupported(other),
        }
    }

    /// Resolves a name in SQL to a file path or a catalog table.
    pub fn stored(&self, name: &ObjectName) -> StoredTable {
        let parts = name_parts(name);
        match &parts[..] {
            [format, path] if FILE_FORMATS.contains(&&*format.to_lowercase()) && path.contains('/') => {
                file(path, Some(format))
            }
            [path] if path.contains('/') => file(path, None),
            _ => {
                let location = Location::Table(
                    self.schema
                        .iter()
                        .filter(|_| parts.len() == 1)
                        .chain(&parts)
                        .cloned()
                        .collect::<Vec<_>>()
                        .join("."),
                );
                StoredTable {
                    catalog: Some(Catalog::Table { name: Some(location.clone()), technology: None }),
                    locations: vec![location],
                    ..StoredTable::default()
                }
            }
        }
    }

    fn read(&self, stored: StoredTable) -> Relation {
        let context = self.context;
        let mut relation =
            match (context.find(&context.inputs, &stored.locations), context.find(&context.outputs, &stored.locations))
            {
                (Some(input), _) => Relation::declared(context.inputs[input], Some(input)),
                (None, Some(output)) => {
                    Relation::declared(context.outputs[output], Some(context.inputs.len() + output))
                }
                (None, None) => Relation::open(),
            };
        relation.operations.reads.push(stored);
        relation
    }
}

pub fn file(path: &str, format: Option<&str>) -> StoredTable {
    StoredTable {
        locations: vec![Location::Path(path.to_owned())],
        format: format.map(str::to_lowercase),
        catalog: Some(Catalog::None),
        columns: None,
    }
}

/// Resolves a table function that reads a file, such as `read_parquet('path')`.
fn file_function(name: &ObjectName, arguments: &[ast::FunctionArg]) -> Option<StoredTable> {
    let ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(Expr::Value(path))) = arguments.first()? else {
        return None;
    };
    let name = last_name_part(name).to_lowercase();
    Some(file(
        &path.value.clone().into_string()?,
        Some(name.strip_prefix("read_").filter(|format| FILE_FORMATS.contains(format))?),
    ))
}
