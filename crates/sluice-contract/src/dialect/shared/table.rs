//! Collects one dataset's columns and checks while a dialect reads them.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::model::document::field::Field;
use crate::model::read::is_date_format;
use crate::model::rules::json_schema::JsonSchema;
use crate::model::rules::stateful::{ForeignKey, ReferenceName};
use crate::model::sql::{SqlCondition, quoted_name};
use crate::model::{
    Aggregate, CellTest, Check, ColumnMeaning, ColumnOptions, ColumnType, Dataset, Level, Measure, NullPolicy, Origin,
    Position, Rule, SchemaColumn, SchemaMatch, SchemaRule, label_problem,
};

/// Matches a UUID as PostgreSQL reads it: in either case, with optional braces, and with or without hyphens.
const SQL_UUID: &str = r"^\{?(?:[0-9a-fA-F]{4}-?){7}[0-9a-fA-F]{4}\}?$";

/// A builder for one [`Dataset`].
pub struct Table {
    pub dataset: Dataset,
    pub columns: IndexMap<String, SchemaColumn>,
    /// Maps each name that rules may use for a column to the column's name in the batch.
    pub column_aliases: IndexMap<String, String>,
    location: (String, Position),
}

impl Table {
    pub fn new(name: impl Into<String>, field: &Field) -> Self {
        Self {
            dataset: Dataset { path: field.path.clone(), ..Dataset::named(name) },
            columns: IndexMap::new(),
            column_aliases: IndexMap::new(),
            location: (field.path.clone(), field.key_at()),
        }
    }

    /// Adds a column to the schema. If `types` is empty, the column may have any type.
    pub fn declare(&mut self, column: &str, types: impl IntoIterator<Item = ColumnType>, field: &Field) {
        if self.columns.insert(column.to_owned(), SchemaColumn::new(column, types)).is_some() {
            field.report(field.error(format!("`{column}` is described twice")).suggest("merge the two, or rename one"));
        }
    }

    /// Returns the first of the column's declared types.
    pub fn kind(&self, column: &str) -> Option<&ColumnType> {
        self.columns.get(column)?.known_types().next()
    }

    pub fn resolve_column<'n>(&'n self, name: &'n str) -> &'n str {
        self.column_aliases.get(name).map_or(name, String::as_str)
    }

    /// Sets the strftime pattern that the column's dates or times are read with. If the pattern is unusable, or is
    /// `None` because it could not be translated, adds an unrunnable check and drops the column's declared type.
    pub fn set_time_format(&mut self, column: &str, pattern: Option<String>, field: &Field) {
        match (self.kind(column), pattern) {
            (Some(ColumnType::Time), Some(pattern)) if ColumnOptions::is_time_format(&pattern) => {
                self.options(column).time_format = Some(pattern)
            }
            (Some(kind), Some(pattern)) if kind.is_dated() && is_date_format(&pattern) => {
                self.options(column).spelling.date_format = Some(pattern)
            }
            _ => {
                self.add_unrunnable(
                    field.name,
                    Some(column),
                    &format!("Sluice cannot read values by the pattern `{}`", field.node.spelling()),
                    field,
                );
                self.columns.entry(column.to_owned()).and_modify(|declared| declared.types.clear());
            }
        }
    }

    pub fn meaning(&mut self, column: &str) -> &mut ColumnMeaning {
        self.dataset.columns.entry(column.to_owned()).or_default()
    }

    pub fn options(&mut self, column: &str) -> &mut ColumnOptions {
        self.dataset.read.columns.entry(column.to_owned()).or_default()
    }

    /// Adds a check. Unless the caller sets its id, `finish` derives one from its method and column.
    pub fn add(&mut self, method: &str, rule: Rule, field: &Field) -> &mut Check {
        let dimension = dimension_of(&rule).to_owned();
        let check = Check::plain(String::new(), method, rule, Origin::Step, field.path.clone(), field.key_at());
        self.dataset.checks.push_mut(Check { dimension, ..check })
    }

    /// Adds a check on the column's values. Nulls pass it.
    pub fn constrain(&mut self, method: &str, column: &str, test: CellTest, field: &Field) -> &mut Check {
        self.add(method, Rule::cell(column, test, NullPolicy::VALUES_ONLY), field)
    }

    pub fn constrain_by_schema(&mut self, method: &str, column: &str, schema: Value, field: &Field) -> &mut Check {
        match JsonSchema::new(schema, false) {
            Ok(schema) => self.constrain(method, column, CellTest::Conforms(schema), field),
            Err(cause) => self.add_unrunnable(method, Some(column), &cause, field),
        }
    }

    /// Adds the checks of a primary key: its columns hold no nulls, and their combination is unique.
    pub fn primary_key(&mut self, method: &str, columns: Vec<String>, field: &Field) {
        columns.iter().for_each(|column| _ = self.add(method, Rule::not_null(column), field));
        let subject = Some(columns.join(", "));
        let check = self.unique(method, columns, field);
        (check.id, check.subject) = (format!("{method}:unique"), subject);
    }

    pub fn unique(&mut self, method: &str, columns: Vec<String>, field: &Field) -> &mut Check {
        let subject = Some(columns.join(", "));
        let check = self.add(method, Rule::unique(columns), field);
        check.subject = subject;
        check
    }

    /// Requires `key` to be non-null wherever `parent` is present. If `key` is `None`, requires that of a list's items.
    pub fn require_nested(&mut self, method: &str, parent: &str, key: Option<&str>, field: &Field) {
        let column = key.map_or_else(|| format!("{parent}[]"), |key| format!("{parent}.{key}"));
        let check = match key {
            None => self.constrain_by_schema(method, parent, json!({"items": {"not": {"type": "null"}}}), field),
            Some(key) if parent.contains("[]") => {
                self.constrain_by_schema(method, parent, json!({"required": [key]}), field)
            }
            Some(_) => {
                let check = self.add(method, Rule::not_null(&column), field);
                check.when = SqlCondition::parse(&format!("{} IS NOT NULL", quoted_name(parent))).ok();
                check
            }
        };
        (check.wording, check.subject) = (Some(Dataset::not_null_wording(&column)), Some(column));
    }

    /// Adds a check for a rule that cannot run.
    /// It fails closed: lint warns, and every report lists it as not evaluated.
    pub fn add_unrunnable(&mut self, method: &str, column: Option<&str>, reason: &str, field: &Field) -> &mut Check {
        field.report(field.key_warning(format!("{reason}; the check will not be evaluated")));
        field.mark_used();
        let check = self.add(
            method,
            Rule::Unrunnable { reason: reason.to_owned(), for_another_engine: false, written: rule_text(field) },
            field,
        );
        check.subject = column.map(str::to_owned);
        check
    }

    /// Builds a foreign key rule, or returns why it cannot run. As in SQL, a key that holds a null passes.
    pub fn foreign_key(
        &self,
        columns: Vec<String>,
        table: Option<String>,
        targets: Vec<String>,
    ) -> Result<Rule, String> {
        let table =
            table.filter(|name| label_problem(name).is_none() && !columns.is_empty() && columns.len() == targets.len());
        let table =
            table.ok_or("the foreign key must reference one table, with the same number of columns on both sides")?;
        let is_own = table == self.dataset.name || Some(&table) == self.dataset.alias.as_ref();
        let reference = (!is_own).then_some(ReferenceName::Plain(table));
        Ok(Rule::ForeignKey(ForeignKey { columns, reference, targets, nulls_pass: true }))
    }

    pub fn add_or_unrunnable(
        &mut self,
        method: &str,
        rule: Result<Rule, String>,
        column: Option<&str>,
        field: &Field,
    ) -> &mut Check {
        let check = match rule {
            Ok(rule) => self.add(method, rule, field),
            Err(reason) => self.add_unrunnable(method, None, &reason, field),
        };
        check.subject = column.map(str::to_owned);
        check
    }

    /// Adds a check for a rule that is meant for another engine. It is listed as unenforced, and degrades every report.
    pub fn add_unenforced(&mut self, method: &str, column: Option<&str>, engine: &str, field: &Field) -> &mut Check {
        self.add_unenforced_because(
            method,
            column,
            format!("the rule is for {engine}, which Sluice does not run"),
            field,
        )
    }

    pub fn add_unenforced_because(
        &mut self,
        method: &str,
        column: Option<&str>,
        reason: String,
        field: &Field,
    ) -> &mut Check {
        field.mark_used();
        field.report(field.key_warning(format!("{reason}; reports will list it as unenforced")));
        let check =
            self.add(method, Rule::Unrunnable { reason, for_another_engine: true, written: rule_text(field) }, field);
        (check.subject, check.severity) = (column.map(str::to_owned), Some(Level::Warning));
        check
    }

    /// Adds the check that a SQL text type implies: the length of `varchar(20)`, or the format of a `uuid`.
    pub fn constrain_by_type(&mut self, column: &str, type_name: &Field) {
        let length = super::sql_type::length(type_name.node.spelling());
        if let Some(max) = length.filter(|_| self.kind(column).is_some_and(ColumnType::is_text)) {
            self.constrain(type_name.name, column, CellTest::Length { min: None, max: Some(max) }, type_name);
        }
        let is_uuid = type_name.node.spelling().trim().eq_ignore_ascii_case("uuid");
        if is_uuid && self.kind(column).is_some_and(ColumnType::is_text) {
            let check = self.constrain(type_name.name, column, super::values::builtin_pattern(SQL_UUID), type_name);
            check.wording = Some(format!("{column} is a UUID, or is null"));
        }
    }

    /// Builds the dataset, putting the schema check first and giving every check a unique id.
    pub fn finish(self, matching: SchemaMatch) -> Arc<Dataset> {
        let Self { mut dataset, columns, location: (path, at), .. } = self;
        dataset.columns.retain(|_, meaning| *meaning != ColumnMeaning::default());
        dataset.read.columns.retain(|_, options| *options != ColumnOptions::default());
        let column = |column: SchemaColumn| SchemaColumn { optional: dataset.is_optional(&column.name), ..column };
        let columns: Vec<_> = columns.into_values().map(column).collect();
        if !columns.is_empty() {
            let rule = Rule::Schema(SchemaRule { columns, matching });
            dataset
                .checks
                .insert(0, Check::plain("schema".to_owned(), "col_schema_match", rule, Origin::Schema, path, at));
        }
        assign_ids(&mut dataset.checks);
        Arc::new(dataset)
    }

    /// Gives the check an id that ends in a hash of `written`. Use it where a column may have many rules of one kind,
    /// so that adding a rule does not change the ids of the others.
    pub fn fingerprint(check: &mut Check, written: &Value) {
        let digest = hex::encode(&Sha256::digest(written.to_string())[..4]);
        check.id = format!("{}:{digest}", plain_id(check));
    }
}

/// Returns the rule as JSON text, with sorted keys and without its description.
pub(super) fn rule_text(field: &Field) -> String {
    let mut rule = field.node.to_json();
    rule.as_object_mut().into_iter().for_each(|keys| _ = keys.remove("description"));
    rule.sort_all_objects();
    rule.to_string()
}

fn plain_id(check: &Check) -> String {
    check.column().map_or_else(|| check.method.clone(), |column| format!("{}:{column}", check.method))
}

fn assign_ids(checks: &mut [Check]) {
    let mut uses = HashMap::<String, usize>::new();
    for check in checks {
        let id = if check.id.is_empty() { plain_id(check) } else { check.id.clone() };
        let count = uses.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
        check.id = if *count == 1 { id } else { format!("{id}~{count}") };
    }
}

fn dimension_of(rule: &Rule) -> &'static str {
    match (rule.innermost(), rule.measure()) {
        (Rule::Cell { test, .. }, _) if matches!(**test, CellTest::Always) => "completeness",
        (Rule::Distinct { .. }, _) | (_, Some(Measure::Keys { .. })) => "uniqueness",
        (Rule::Aggregate(Aggregate::Freshness { .. }), _) => "timeliness",
        (_, Some(Measure::Rows)) => "volume",
        (Rule::ForeignKey(_), _) => "consistency",
        _ => "validity",
    }
}
