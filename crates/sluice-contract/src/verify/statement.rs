//! Derives the writes of a SQL script.

use sqlparser::ast::{self, Assignment, AssignmentTarget, Expr, HiveIOFormat, MergeAction, Statement, TableFactor};
use sqlparser::dialect::{BigQueryDialect, Dialect, GenericDialect, HiveDialect, PostgreSqlDialect, SparkSqlDialect};
use sqlparser::parser::Parser;

use super::VerifyContext;
use super::conditions::{equated, named_in};
use super::job::{Change, Column, Job, Nullability, StoredTable, Write};
use super::location::Location;
use super::query::{Planner, last_name_part, name_parts};
use super::relation::{Relation, Scope, eq_ignore_case, parts_of};
use super::tables::file;
use crate::dialect::engine_type;

/// Syntax trees are walked recursively, so their size is bounded.
const MAX_SQL_BYTES: usize = 256 << 10;

fn parse(sql: &str) -> Result<Vec<Statement>, String> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(format!("it is longer than {MAX_SQL_BYTES} bytes"));
    }
    let others: [&dyn Dialect; 4] = [&SparkSqlDialect, &HiveDialect {}, &PostgreSqlDialect {}, &BigQueryDialect];
    Parser::parse_sql(&GenericDialect, sql).or_else(|error| {
        let parsed = others.into_iter().find_map(|dialect| Parser::parse_sql(dialect, sql).ok());
        parsed.ok_or(error.to_string().replace("sql parser error: ", ""))
    })
}

pub fn job_of(sql: &str, context: &VerifyContext) -> Job {
    let (mut planner, mut writes) = (Planner::new(context), Vec::new());
    let statements = parse(sql).unwrap_or_else(|cause| {
        planner
            .add_blocker(format!("the SQL cannot be read: {cause}"), "fix it; for a template, verify the compiled SQL");
        Vec::new()
    });
    for statement in &statements {
        for mut write in planner.statement(statement) {
            write.operations.merge_from(&planner.expression_operations);
            let empties_it = |earlier: &Write| {
                earlier.change == Change::Delete { has_condition: false }
                    && earlier.target.locations == write.target.locations
            };
            if write.save_mode == Some("append") && writes.iter().any(empties_it) {
                write.save_mode = Some("overwrite");
            }
            writes.push(write);
        }
        planner.expression_operations = Default::default();
    }
    // In a script that has a write, a bare query only displays rows and is not an output.
    if context.options.dataset.is_none() || writes.iter().any(|write| !write.target.locations.is_empty()) {
        writes.retain(|write| !write.target.locations.is_empty());
    }
    Job { writes, blockers: planner.blockers }
}

fn write_of(target: StoredTable, rows: Relation, save_mode: Option<&'static str>) -> Write {
    let columns = (!rows.is_open).then(|| rows.columns().cloned().collect());
    Write { target: StoredTable { columns, ..target }, save_mode, operations: rows.operations, ..Write::default() }
}

fn mode_of_creation(replaces: bool, if_not_exists: bool) -> Option<&'static str> {
    Some(if replaces {
        "overwrite"
    } else if if_not_exists {
        "ignore"
    } else {
        "error"
    })
}

impl Planner<'_> {
    fn statement(&mut self, statement: &Statement) -> Vec<Write> {
        let write = match statement {
            Statement::Query(query) => return self.query_statement(query),
            Statement::Insert(insert) => self.insert(insert),
            Statement::CreateTable(table) => return self.create_table(table).into_iter().collect(),
            Statement::CreateView(view) => {
                let rows = self.query(&view.query, None);
                let rows = self.renamed(rows, view.columns.iter().map(|column| column.name.value.clone()).collect());
                if view.temporary {
                    self.named_tables.push((last_name_part(&view.name), rows));
                    return Vec::new();
                }
                Some(write_of(
                    self.stored(&view.name),
                    rows,
                    mode_of_creation(view.or_replace || view.or_alter, view.if_not_exists),
                ))
            }
            Statement::Directory { overwrite, path, file_format, source, .. } => {
                let target = file(path, file_format.map(|format| format.to_string()).as_deref());
                Some(write_of(target, self.query(source, None), Some(if *overwrite { "overwrite" } else { "append" })))
            }
            Statement::Update(update) => self.update(update),
            Statement::Delete(delete) => self.delete(delete),
            Statement::Merge(merge) => self.merge(merge),
            Statement::Truncate(truncate) => {
                let change = Change::Delete { has_condition: truncate.partitions.is_some() };
                let emptied = |table: &ast::TruncateTableTarget| Write {
                    target: self.stored(&table.name),
                    change: change.clone(),
                    ..Write::default()
                };
                return truncate.table_names.iter().map(emptied).collect();
            }
            Statement::Use(ast::Use::Object(name) | ast::Use::Schema(name) | ast::Use::Database(name)) => {
                self.schema = Some(name_parts(name).join("."));
                return Vec::new();
            }
            Statement::Set(_)
            | Statement::Analyze(_)
            | Statement::Comment { .. }
            | Statement::StartTransaction { .. }
            | Statement::Commit { .. }
            | Statement::ShowTables { .. }
            | Statement::ExplainTable { .. }
            | Statement::Explain { analyze: false, options: None, .. }
            | Statement::Cache { query: None, .. }
            | Statement::UNCache { .. } => return Vec::new(),
            _ => None,
        };
        if write.is_none() {
            let start: String = statement.to_string().chars().take(60).collect();
            self.add_blocker(
                format!("`{start}` is not a supported write statement, and cannot safely be ignored"),
                "use INSERT, CREATE … AS, MERGE, UPDATE or DELETE on one table",
            );
        }
        write.into_iter().collect()
    }

    /// Plans a query statement, which may be a write preceded by `WITH`.
    fn query_statement(&mut self, query: &ast::Query) -> Vec<Write> {
        use ast::SetExpr::{Delete, Insert, Merge, Update};
        let (Insert(inner) | Update(inner) | Delete(inner) | Merge(inner)) = &*query.body else {
            return vec![write_of(StoredTable::default(), self.query(query, None), None)];
        };
        let known = self.named_tables.len();
        self.register_ctes(query, None);
        let writes = self.statement(inner);
        self.named_tables.truncate(known);
        writes
    }

    /// Renames the columns of `rows` by position. If `names` is empty, they keep their names.
    fn renamed(&mut self, mut rows: Relation, names: Vec<String>) -> Relation {
        if !names.is_empty() && !rows.is_open && names.len() != rows.members.len() {
            self.add_blocker(
                format!("{} columns are named, and {} are given", names.len(), rows.members.len()),
                "give one value for each",
            );
        }
        rows.members.iter_mut().zip(names).for_each(|(member, name)| member.column.name = name);
        rows
    }

    fn insert(&mut self, insert: &ast::Insert) -> Option<Write> {
        let is_plain = insert.on.is_none()
            && insert.or.is_none()
            && !insert.replace_into
            && insert.multi_table_insert_type.is_none();
        let (ast::TableObject::TableName(name), Some(source), true) = (&insert.table, &insert.source, is_plain) else {
            return None;
        };
        let names: Vec<_> = insert
            .columns
            .iter()
            .map(last_name_part)
            .chain(insert.after_columns.iter().map(|name| name.value.clone()))
            .collect();
        let (change, rows) =
            (if names.is_empty() { Change::RowsByPosition } else { Change::Rows }, self.query(source, None));
        let (mut rows, mut keys) = (self.renamed(rows, names), Vec::new());
        for key in insert.partitioned.iter().flatten() {
            let (key, value) =
                if let Expr::BinaryOp { left, right, .. } = key { (&**left, Some(right)) } else { (key, None) };
            let name = (*parts_of(key)?.last()?).to_owned();
            // The engine casts a partition's value to its column's type.
            let value = value.map(|value| self.expr(value, &Scope::new(&Relation::default(), None)));
            rows.extend(Relation::of(value.map(|value| Column {
                name: name.clone(),
                kind: Some(crate::model::ColumnType::Null),
                ..value
            })));
            keys.push(name);
        }
        let partition_keys = Some(keys).filter(|keys| !keys.is_empty());
        Some(Write {
            change,
            partition_keys,
            ..write_of(self.stored(name), rows, Some(if insert.overwrite { "overwrite" } else { "append" }))
        })
    }

    /// Plans `CREATE TABLE`. Returns `None` for a temporary table, which is not a write.
    fn create_table(&mut self, table: &ast::CreateTable) -> Option<Write> {
        let (listed, storage) =
            (table.columns.iter().map(|column| column.name.value.clone()), table.hive_formats.as_ref());
        let partitions = if let ast::HiveDistributionStyle::PARTITIONED { columns } = &table.hive_distribution {
            &columns[..]
        } else {
            &[]
        };
        let defined = |column: &ast::ColumnDef| {
            let forbids_nulls = column
                .options
                .iter()
                .any(|option| matches!(option.option, ast::ColumnOption::NotNull | ast::ColumnOption::PrimaryKey(_)));
            let nulls = if forbids_nulls { Nullability::Never } else { Nullability::Possible };
            Column {
                name: column.name.value.clone(),
                ..Column::from(&[], engine_type(&column.data_type.to_string()), nulls)
            }
        };
        let rows = match &table.query {
            Some(query) => {
                let rows = self.query(query, None);
                let mut rows = self.renamed(rows, listed.collect());
                let typed = rows
                    .members
                    .iter_mut()
                    .zip(&table.columns)
                    .filter(|(_, column)| column.data_type != ast::DataType::Unspecified);
                typed.for_each(|(member, column)| member.column.kind = defined(column).kind);
                rows
            }
            None if table.columns.is_empty() => {
                self.unsupported(format_args!("CREATE TABLE {} without columns", table.name))
            }
            None => {
                let further = partitions.iter().filter(|key| {
                    table.columns.iter().all(|column| !eq_ignore_case(&column.name.value, &key.name.value))
                });
                Relation::of(table.columns.iter().chain(further).map(defined))
            }
        };
        if table.temporary {
            self.named_tables.push((last_name_part(&table.name), rows));
            return None;
        }
        let mut target = self.stored(&table.name);
        target.locations.extend(
            table
                .location
                .iter()
                .chain(storage.and_then(|storage| storage.location.as_ref()))
                .cloned()
                .map(Location::Path),
        );
        let format = storage.and_then(|storage| match storage.storage.as_ref()? {
            HiveIOFormat::FileFormat { format } => Some(format.to_string()),
            HiveIOFormat::Using { format } => Some(format.value.clone()),
            HiveIOFormat::IOF { .. } => None,
        });
        target.format = format
            .or(table.file_format.map(|format| format.to_string()))
            .map(|format| format.to_lowercase())
            .or(target.format);
        let by_expression = table.partition_by.iter().flat_map(|keys| named_in(keys, &rows)).map(|column| column.name);
        let partition_keys = Some(partitions.iter().map(|key| key.name.value.clone()).chain(by_expression).collect());
        let write =
            Write { partition_keys, ..write_of(target, rows, mode_of_creation(table.or_replace, table.if_not_exists)) };
        Some(if table.query.is_some() { write } else { Write { change: Change::Definition, ..write } })
    }

    /// Resolves a table that is changed in place. It does not count as an input.
    fn target(&mut self, table: &TableFactor) -> Option<(StoredTable, Relation)> {
        let TableFactor::Table { name, args: None, .. } = table else { return None };
        let relation = self.table(table, &Scope::new(&Relation::default(), None));
        Some((self.stored(name), Relation { operations: Default::default(), ..relation }))
    }

    /// Resolves the target of an UPDATE or DELETE, joins it to `others`, and filters the rows by `condition`.
    fn filtered_target(
        &mut self,
        table: &ast::TableWithJoins,
        others: &[ast::TableWithJoins],
        condition: Option<&Expr>,
    ) -> Option<(StoredTable, Relation)> {
        let ((target, mut rows), others) =
            (self.target(&table.relation).filter(|_| table.joins.is_empty())?, self.from(others, None));
        if !others.operations.reads.is_empty() {
            let keys = condition.map(|condition| equated(condition, [&rows, &others])).unwrap_or_default();
            rows.operations.has_cross_join = keys.is_empty();
            rows.operations.joins.insert(keys);
        }
        rows.extend(others);
        condition.into_iter().for_each(|condition| self.filter(&mut rows, condition, None));
        Some((target, rows))
    }

    fn assigned(&mut self, assignments: &[Assignment], rows: &Relation) -> Option<Vec<Column>> {
        let column = |assignment: &Assignment| {
            let AssignmentTarget::ColumnName(name) = &assignment.target else { return None };
            Some(Column { name: last_name_part(name), ..self.expr(&assignment.value, &Scope::new(rows, None)) })
        };
        assignments.iter().map(column).collect()
    }

    fn update(&mut self, update: &ast::Update) -> Option<Write> {
        use ast::UpdateTableFromKind::{AfterSet, BeforeSet};
        let others = update.from.as_ref().map_or(&[][..], |(BeforeSet(tables) | AfterSet(tables))| tables);
        let (target, rows) = self.filtered_target(&update.table, others, update.selection.as_ref())?;
        let columns = self.assigned(&update.assignments, &rows)?;
        let change = Change::Update(columns.iter().map(|column| column.name.to_lowercase()).collect());
        Some(Write {
            target: StoredTable { columns: Some(columns), ..target },
            change,
            operations: rows.operations,
            ..Write::default()
        })
    }

    fn delete(&mut self, delete: &ast::Delete) -> Option<Write> {
        let (ast::FromTable::WithFromKeyword(tables) | ast::FromTable::WithoutKeyword(tables)) = &delete.from;
        let ([table], []) = (&tables[..], &delete.tables[..]) else { return None };
        let (target, rows) =
            self.filtered_target(table, delete.using.as_deref().unwrap_or_default(), delete.selection.as_ref())?;
        // A condition that refers to no column, such as `WHERE 1 = 1`, does not count.
        let has_condition = delete.selection.as_ref().is_some_and(|condition| !named_in(condition, &rows).is_empty());
        Some(Write {
            target,
            change: Change::Delete { has_condition },
            operations: rows.operations,
            ..Write::default()
        })
    }

    fn merge(&mut self, merge: &ast::Merge) -> Option<Write> {
        let ((target, mut rows), source) =
            (self.target(&merge.table)?, self.table(&merge.source, &Scope::new(&Relation::default(), None)));
        let (keys, own) = (
            equated(&merge.on, [&rows, &source]),
            rows.columns().map(|column| column.name.clone()).collect::<Vec<_>>(),
        );
        rows.operations.joins.insert(keys.clone());
        rows.extend(source.clone());
        let (mut columns, mut inserted, mut updated) =
            (Vec::new(), None::<Vec<String>>, std::collections::BTreeSet::new());
        for condition in
            [&*merge.on].into_iter().chain(merge.clauses.iter().filter_map(|clause| clause.predicate.as_ref()))
        {
            self.expr(condition, &Scope::new(&rows, None));
        }
        for clause in &merge.clauses {
            match &clause.action {
                MergeAction::Delete { .. } => {}
                MergeAction::Update(update) => {
                    let assigned = self.assigned(&update.assignments, &rows)?;
                    updated.extend(assigned.iter().map(|column| column.name.to_lowercase()));
                    columns.extend(assigned);
                }
                MergeAction::Insert(insert) => {
                    let ast::MergeInsertKind::Values(values) = &insert.kind else { return None };
                    let names = if insert.columns.is_empty() {
                        own.clone()
                    } else {
                        insert.columns.iter().map(last_name_part).collect()
                    };
                    inserted
                        .get_or_insert_with(|| names.clone())
                        .retain(|name| names.iter().any(|other| eq_ignore_case(name, other)));
                    let values = self.values(values, &Scope::new(&source, None));
                    columns.extend(self.renamed(values, names).columns().cloned());
                }
            }
        }
        let only_inserts = merge.clauses.iter().all(|clause| matches!(clause.action, MergeAction::Insert(_)));
        let change = Change::Merge { equated: keys, inserted, updated, only_inserts };
        Some(Write {
            target: StoredTable { columns: Some(columns), ..target },
            change,
            operations: rows.operations,
            ..Write::default()
        })
    }
}
