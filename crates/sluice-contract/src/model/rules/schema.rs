//! The schema rule: which columns a batch has, in what order and of what types.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::document::field::{Field, Mapping, all};
use crate::model::values::type_name::{self, POLARS_NAMES, TypeNameError};
use crate::model::{ColumnType, closest};

#[derive(Debug, Clone, PartialEq)]
pub struct SchemaRule {
    pub columns: Vec<SchemaColumn>,
    pub matching: SchemaMatch,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SchemaColumn {
    pub name: String,
    /// The column may have any one of these types. If the list is empty, every type is allowed.
    pub types: Vec<DeclaredType>,
    pub optional: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DeclaredType {
    pub written: String,
    /// The parsed type, or `None` for a name that Sluice does not know.
    pub meaning: Option<ColumnType>,
}

/// How strictly a batch must follow the schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SchemaMatch {
    /// False allows further columns.
    pub complete: bool,
    pub in_order: bool,
    pub case_sensitive_colnames: bool,
    pub case_sensitive_dtypes: bool,
    /// False accepts a part of the type's name, such as `Int` for `UInt8`.
    pub full_match_dtypes: bool,
    /// False accepts any type of the same kind, such as `Int32` for `Int64`, or any number for `Float64`.
    pub exact_widths: bool,
}

impl SchemaMatch {
    pub const FLAGS: [&str; 6] = [
        "complete",
        "in_order",
        "case_sensitive_colnames",
        "case_sensitive_dtypes",
        "full_match_dtypes",
        "exact_widths",
    ];

    pub const STRICT: Self = Self::of_flags([true; 6]);
    /// A lenient match: columns may come in any order, extra columns are allowed, and type widths may differ.
    pub const OPEN: Self = Self { complete: false, in_order: false, exact_widths: false, ..Self::STRICT };

    const fn of_flags(flags: [bool; 6]) -> Self {
        let [complete, in_order, case_sensitive_colnames, case_sensitive_dtypes, full_match_dtypes, exact_widths] =
            flags;
        Self { complete, in_order, case_sensitive_colnames, case_sensitive_dtypes, full_match_dtypes, exact_widths }
    }

    pub fn read(flags: Option<&Mapping>) -> Self {
        Self::of_flags(Self::FLAGS.map(|name| flags.is_none_or(|flags| flags.flag(name, true))))
    }

    fn admits(self, declared: &DeclaredType, actual: &ColumnType) -> bool {
        let fold = |name: &str| if self.case_sensitive_dtypes { name.to_owned() } else { name.to_lowercase() };
        let fits =
            |meaning: &ColumnType| meaning.admits(actual) || !self.exact_widths && meaning.admits_loosely(actual);
        declared.meaning.as_ref().is_some_and(fits)
            || !self.full_match_dtypes && fold(&actual.to_string()).contains(&fold(&declared.written))
    }
}

impl SchemaColumn {
    pub fn new(name: impl Into<String>, types: impl IntoIterator<Item = ColumnType>) -> Self {
        let declared = |kind: ColumnType| DeclaredType { written: kind.to_string(), meaning: Some(kind) };
        Self { name: name.into(), types: types.into_iter().map(declared).collect(), optional: false }
    }

    /// The column's type, if it declares exactly one.
    pub fn only_type(&self) -> Option<&ColumnType> {
        self.types.first().filter(|_| self.types.len() == 1)?.meaning.as_ref()
    }
    pub fn known_types(&self) -> impl Iterator<Item = &ColumnType> {
        self.types.iter().filter_map(|declared| declared.meaning.as_ref())
    }

    pub fn type_names(&self) -> String {
        self.types.iter().map(|declared| declared.written.as_str()).collect::<Vec<_>>().join(" or ")
    }
}

impl SchemaRule {
    /// Reads `{name: Type}`, or a list of names and `[name, Type]` pairs.
    pub fn read(field: &Field, matching: SchemaMatch) -> Option<Self> {
        let column = |name: &str, types: Option<&Field>| {
            let listed = types.filter(|types| !types.node.is_null()).map(Field::one_or_many).unwrap_or_default();
            let types = all(listed.iter().map(|written| read_type(written, matching)))?;
            Some(SchemaColumn { name: name.to_owned(), types, optional: false })
        };
        let listed_column = |item: &Field| match &item.one_or_many()[..] {
            [name] if !name.is_mapping() => column(name.spelling()?, None),
            [name, types] => column(name.spelling()?, Some(types)),
            _ => item.refuse(field.expected("a mapping of column names to types").suggest("write {id: Int64}")),
        };
        let written: Vec<_> = if field.is_list() {
            field.list()?.iter().map(listed_column).collect()
        } else {
            field.mapping()?.fields().map(|types| column(types.name, Some(&types))).collect()
        };
        if written.is_empty() {
            return field
                .refuse(field.error("the schema names no column").suggest("add columns, or leave `schema` out"));
        }
        // Columns with an invalid type have already been reported. The others are retained for the lint.
        Some(Self { columns: written.into_iter().flatten().collect(), matching })
    }

    /// Whether `column` is a path into another column of the schema.
    pub fn is_nested(&self, column: &str) -> bool {
        crate::model::values::path::roots(column).any(|(root, _)| self.columns.iter().any(|other| other.name == root))
    }

    /// The schema's top-level columns, leaving out the paths into them.
    pub fn outermost(&self) -> impl Iterator<Item = &SchemaColumn> {
        self.columns.iter().filter(|column| !self.is_nested(&column.name))
    }

    /// Describes how a batch's columns differ from this schema. `ordered` is false if the batch's keys have no order.
    pub fn differences(&self, actual: &[(&str, &ColumnType)], ordered: bool) -> Vec<String> {
        let fold =
            |name: &str| if self.matching.case_sensitive_colnames { name.to_owned() } else { name.to_lowercase() };
        let indexes: HashMap<_, _> = actual.iter().enumerate().map(|(index, (name, _))| (fold(name), index)).collect();
        let found: Vec<_> =
            self.columns.iter().map(|column| (column, indexes.get(&fold(&column.name)).copied())).collect();

        let mut unclaimed: Vec<_> = actual.iter().map(|(name, _)| Some(*name)).collect();
        found.iter().filter_map(|(_, index)| *index).for_each(|index| unclaimed[index] = None);
        let mut unexpected: Vec<_> = unclaimed.into_iter().flatten().collect();

        // Exactly one missing and one unexpected column count as a rename, however different the names are.
        let missing_count = found.iter().filter(|(column, index)| index.is_none() && !column.optional).count();
        let renamed_to = unexpected
            .first()
            .copied()
            .filter(|_| missing_count == 1 && unexpected.len() == 1 && self.matching.complete);

        let mut differences = Vec::new();
        for (column, index) in &found {
            match index {
                Some(index) => differences.extend(self.type_difference(column, actual[*index].1)),
                None if column.optional => {}
                None => differences.push(missing_column_message(
                    &column.name,
                    renamed_to,
                    &mut unexpected,
                    differences.len(),
                )),
            }
        }
        if self.matching.complete {
            differences.extend(unexpected.iter().map(|name| format!("column `{name}` is not in the schema")));
        }
        let present: Vec<_> = found.iter().filter_map(|(column, index)| Some((&column.name, (*index)?))).collect();
        let swapped = present.windows(2).find(|pair| pair[0].1 > pair[1].1);
        if let Some(pair) = swapped.filter(|_| ordered && self.matching.in_order) {
            differences.push(format!("column `{}` should come before `{}`", pair[0].0, pair[1].0));
        }
        differences
    }

    fn type_difference(&self, column: &SchemaColumn, actual: &ColumnType) -> Option<String> {
        let fits = column.types.is_empty() || column.types.iter().any(|kind| self.matching.admits(kind, actual));
        (!fits).then(|| format!("column `{}` is {actual}, not {}", column.name, column.type_names()))
    }
}

/// The message for a missing column. Its likely new name is removed from `unexpected`, so that a rename is reported
/// only once.
fn missing_column_message<'a>(
    name: &str,
    renamed_to: Option<&'a str>,
    unexpected: &mut Vec<&'a str>,
    differences_so_far: usize,
) -> String {
    const MAX_SUGGESTIONS: usize = 50;
    let near = (differences_so_far < MAX_SUGGESTIONS).then(|| closest(name, unexpected.iter().copied())).flatten();
    match near.or(renamed_to) {
        Some(near) => {
            unexpected.retain(|other| *other != near);
            format!("column `{name}` is missing; was it renamed to `{near}`?")
        }
        None => format!("column `{name}` is missing"),
    }
}

fn read_type(field: &Field, matching: SchemaMatch) -> Option<DeclaredType> {
    let written = field.spelling()?.to_owned();
    let meaning = match type_name::parse(&written) {
        Ok(meaning) => Some(meaning),
        Err(TypeNameError::Arguments(problem)) => return field.refuse(field.error(problem)),
        Err(TypeNameError::Unknown) if !matching.full_match_dtypes => None,
        Err(TypeNameError::Unknown) => {
            let unknown = if written.contains('(') && !written.contains(')') {
                field.error(format!("the type `{written}` is incomplete")).suggest("put a type with commas in quotes")
            } else if closest(&written, POLARS_NAMES).is_some() {
                field.error(format!("`{written}` is not a type")).suggest_among(&written, &POLARS_NAMES)
            } else {
                // Pointblank loads any type name, so an unknown one fails the batch instead of the contract.
                let unmatchable =
                    field.warning(format!("no column has the type `{written}`, so the schema check will fail"));
                unmatchable.suggest_among(&written, &POLARS_NAMES)
            };
            field.report(unknown);
            None
        }
    };
    Some(DeclaredType { written, meaning })
}
