//! A flat-table view of the dataset that is being exported, shared by the export formats.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::values::normalized_literal;
use super::{ExportResult, Omissions};
use crate::model::values::path;
use crate::model::{CellTest, Check, ColumnType, Columns, Dataset, Level, Operand, Rule, SchemaRule, ValueKind, Zone};

pub const ABSENT_IS_NULL: &str = "the format cannot tell an absent key from a null";

pub struct Source<'a> {
    pub dataset: &'a Dataset,
    /// The declared columns and then those that rules name, each with its type if it has just one.
    pub columns: IndexMap<&'a str, Option<ColumnType>>,
    declared: HashSet<&'a str>,
    never_null: HashSet<&'a str>,
}

/// A row rule on one column, split into the null check and the value test, which most formats state separately.
pub struct Constraint<'a> {
    pub column: &'a str,
    pub is_required: bool,
    /// The test for values that are not null.
    pub test: Option<CellTest>,
}

impl<'a> Source<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let declared = dataset.schema().into_iter().flat_map(|schema| &schema.columns);
        let columns: IndexMap<_, _> =
            declared.map(|column| (column.name.as_str(), column.only_type().cloned())).collect();
        let mut source =
            Self { dataset, declared: columns.keys().copied().collect(), columns, never_null: HashSet::new() };
        for check in dataset.checks.iter().filter(|check| check.active) {
            check
                .named_columns()
                .into_iter()
                .chain(check.rule.column())
                .for_each(|name| _ = source.columns.entry(name).or_default());
            // An undeclared column is read as what its rules expect.
            if let Some(name) = check.rule.column().filter(|name| !source.declared.contains(name)) {
                source.columns[name] = source.columns[name].take().or(match check.rule.expected_kind() {
                    Some(ValueKind::Number) => Some(ColumnType::FLOAT64),
                    Some(ValueKind::Text) => Some(ColumnType::String),
                    _ => None,
                });
            }
            if let Rule::Cell { column, test, nulls } = &check.rule
                && matches!(**test, CellTest::Always)
                && !nulls.null
                && !nulls.absent
                && is_plain(check)
                && !dataset.is_optional(column)
            {
                source.never_null.insert(column);
            }
        }
        let paths: HashSet<_> = source.columns.keys().copied().filter(|name| source.is_path(name)).collect();
        source.columns.retain(|name, _| !paths.contains(name));
        source
    }

    pub fn kind(&self, column: &str) -> Option<&ColumnType> {
        self.columns.get(column)?.as_ref()
    }

    /// Whether `name` is a path into a nested column, and not a top-level column.
    pub fn is_path(&self, name: &str) -> bool {
        let mut roots = path::roots(name).map(|(root, _)| root).filter(|root| *root != name).peekable();
        if self.declared.contains(name) {
            roots.any(|root| self.declared.contains(root))
        } else {
            roots.peek().is_some()
        }
    }

    /// Whether other rules reject nulls in all of `columns`, so that it does not matter how a unique key treats nulls.
    pub fn are_never_null(&self, columns: &[&str]) -> bool {
        !columns.is_empty() && columns.iter().all(|column| self.never_null.contains(column))
    }

    pub fn names<'n>(&'n self, columns: &'n Columns) -> ExportResult<Vec<&'n str>> {
        match (columns, self.dataset.schema()) {
            (Columns::Named(names), _) => Ok(names.iter().map(String::as_str).collect()),
            (Columns::All, Some(schema))
                if schema.matching.complete && schema.columns.iter().all(|column| !column.optional) =>
            {
                Ok(schema.columns.iter().map(|column| column.name.as_str()).collect())
            }
            (Columns::All, _) => {
                Err("the rule applies to every column, but the schema does not give the complete list of columns"
                    .to_owned())
            }
        }
    }

    /// Fails if the check is unrunnable, names a nested path, or conflicts with the type of its column.
    pub fn require_exportable_columns(&self, check: &Check) -> ExportResult<()> {
        if let Rule::Unrunnable { reason, .. } = &check.rule {
            return Err(reason.clone());
        }
        if let Some(name) = check.named_columns().into_iter().chain(check.rule.column()).find(|name| self.is_path(name))
        {
            return Err(format!("{name} is a path into a nested column"));
        }
        check.rule.type_conflict(|name| self.kind(name)).map_or(Ok(()), Err)
    }

    /// Fails for a check that only the native and Pointblank formats could express.
    pub fn require_exportable(&self, check: &Check) -> ExportResult<()> {
        let lets_absence_pass = matches!(check.rule, Rule::Cell { nulls, .. } if nulls.absent) && check.when.is_none();
        let optional =
            check.named_columns().into_iter().find(|name| self.dataset.is_optional(name) && !lets_absence_pass);
        let is_per_segment = check.segment_by.is_some() && matches!(check.rule, Rule::Distinct { .. } | Rule::Order(_));
        match () {
            () if !check.active => Err("the step is not active".to_owned()),
            () if check.on_valid_rows => Err("the format cannot apply a rule to valid rows only".to_owned()),
            () if is_per_segment => Err("the format has no segments".to_owned()),
            () => optional.map_or_else(
                || self.require_exportable_columns(check),
                |name| Err(format!("the format cannot skip the rule when {name} is absent")),
            ),
        }
    }

    /// Like `require_exportable`, but for a format whose rules apply to every row and have no severity.
    pub fn require_plain(&self, check: &Check) -> ExportResult<()> {
        self.require_exportable(check)?;
        match () {
            () if check.when.is_some() => Err("the format cannot filter rows".to_owned()),
            () if !is_plain(check) => Err("the format has no rules that only warn".to_owned()),
            () => Ok(()),
        }
    }

    /// Splits a rule into per-column constraints. Returns `None` for a rule that is not about single cells.
    pub fn constraints<'r>(&'r self, rule: &'r Rule) -> Option<ExportResult<Vec<Constraint<'r>>>> {
        let required = |column| Constraint { column, is_required: true, test: None };
        Some(match rule {
            Rule::Complete(columns) => self.names(columns).map(|names| names.into_iter().map(required).collect()),
            Rule::Cell { nulls, .. }
                if nulls.null != nulls.absent && (nulls.absent || !self.never_null.contains(rule.column()?)) =>
            {
                Err(ABSENT_IS_NULL.to_owned())
            }
            Rule::Cell { column, test, nulls } => self
                .normalized_test(column, test)
                .map(|test| vec![Constraint { column, is_required: !nulls.null, test }]),
            _ => return None,
        })
    }

    /// Returns the test with unambiguous values, and with a named format replaced by its pattern. Returns `None` if
    /// every value passes the test.
    pub fn normalized_test(&self, column: &str, test: &CellTest) -> ExportResult<Option<CellTest>> {
        let kind = self.kind(column);
        let value = |literal: &crate::model::Literal| {
            let literal = normalized_literal(literal, kind)?;
            match (literal.stamp(), kind) {
                _ if literal.number().is_some_and(|number| number.exact().is_none()) => {
                    Err("the format has no infinity and no NaN")
                }
                (_, None) => Err("the column's type is not declared"),
                (Some(stamp), Some(ColumnType::Date)) if stamp.time.is_some() => {
                    Err("the rule compares a date with a time")
                }
                (Some(stamp), Some(ColumnType::Datetime { zone: Zone::Named(zone), .. }))
                    if stamp.offset.is_none() && *zone != crate::model::Tz::UTC =>
                {
                    Err("the format has no time zones")
                }
                _ => Ok(literal),
            }
            .map_err(str::to_owned)
        };
        let operand = |operand: &Operand| match operand {
            Operand::Value(literal) => value(literal).map(Operand::Value),
            column => Ok(column.clone()),
        };
        Ok(Some(match test {
            CellTest::Always => return Ok(None),
            CellTest::Member { set, inside: false } if set.is_empty() => return Ok(None),
            CellTest::Member { set, inside: true } if set.is_empty() => CellTest::Never,
            CellTest::Member { set, inside } => {
                CellTest::Member { set: set.iter().map(value).collect::<ExportResult<_>>()?, inside: *inside }
            }
            CellTest::Compare(comparison, other) => CellTest::Compare(*comparison, operand(other)?),
            CellTest::Range { left, right, inclusive, inside } => {
                CellTest::Range { left: operand(left)?, right: operand(right)?, inclusive: *inclusive, inside: *inside }
            }
            CellTest::Format(spec) => match (&spec.shape, spec.test) {
                (Some(regex), None) => CellTest::Pattern { regex: regex.clone(), found: true },
                _ => return Err(format!("the format does not verify a value as Sluice's `{}` does", spec.name)),
            },
            other => other.clone(),
        }))
    }

    /// Records the parts of the schema check that the format cannot express.
    pub fn list_schema_omissions(
        &self,
        expressed: SchemaParts,
        keeps_type: impl Fn(&ColumnType) -> bool,
        omissions: &mut Omissions,
    ) {
        let Some(SchemaRule { columns, matching }) = self.dataset.schema() else { return };
        let mut lose = |is_lost: bool, part: String| is_lost.then(|| omissions.schema_part(self.dataset, part));
        lose(matching.complete && !expressed.complete, "that there are no other columns".to_owned());
        lose(matching.in_order && !expressed.order, "the order of the columns".to_owned());
        lose(!matching.case_sensitive_colnames, "that names match in any letter case".to_owned());
        lose(matching.exact_widths, "the exact widths of the types".to_owned());
        lose(!expressed.presence, "which columns a batch must have".to_owned());
        for column in columns {
            let is_kept =
                !self.is_path(&column.name) && (column.types.is_empty() || column.only_type().is_some_and(&keeps_type));
            lose(
                !is_kept,
                format!(
                    "that {} is {}",
                    column.name,
                    Some(column.type_names()).filter(|names| !names.is_empty()).as_deref().unwrap_or("there")
                ),
            );
        }
    }

    pub fn has_optional_columns(&self) -> bool {
        self.columns.keys().any(|name| self.dataset.is_optional(name))
    }

    pub fn description(&self, column: &str) -> Option<&str> {
        self.dataset.columns.get(column)?.description.as_deref()
    }
}

/// Which parts of a schema check an export holds.
#[derive(Default)]
pub struct SchemaParts {
    pub complete: bool,
    pub order: bool,
    pub presence: bool,
}

/// Returns the level that the first failure reaches, from the check's own severity or thresholds.
pub fn severity(check: &Check) -> Option<Level> {
    check.severity.or_else(|| check.thresholds?.first_failure_level())
}

/// Whether the check applies to every row and is more severe than a warning.
pub fn is_plain(check: &Check) -> bool {
    check.when.is_none() && severity(check) != Some(Level::Warning)
}
