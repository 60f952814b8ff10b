//! Looks up a batch's columns by name.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use sluice_contract::model::values::path;
use sluice_contract::model::{ColumnType, Dataset, SchemaRule, closest};

use crate::input::{Layout, Presence};

pub struct Columns<'a> {
    pub layout: &'a Layout,
    /// The layout index of each column that checks can read.
    indices: HashMap<&'a str, usize>,
    /// The same by the name in lower case, if the dataset ignores case. A name that several columns share has no index.
    caseless_indices: HashMap<String, Option<usize>>,
    /// The indices of the table's top-level columns. Nested paths and omitted optional columns are not included.
    pub own: Vec<usize>,
    suggestions_left: Cell<usize>,
}

impl<'a> Columns<'a> {
    pub fn new(layout: &'a Layout, dataset: &Dataset) -> Self {
        let is_optional = |name: &str| dataset.is_optional(name);
        Self::without(&probably_renamed(layout, dataset), layout, &is_optional, dataset.ignores_name_case())
    }

    /// For columns that no contract describes.
    pub fn ignoring_case(layout: &'a Layout) -> Self {
        Self::without(&HashSet::new(), layout, &|_| false, true)
    }

    fn without(
        renamed: &HashSet<usize>,
        layout: &'a Layout,
        is_optional: &dyn Fn(&str) -> bool,
        ignores_case: bool,
    ) -> Self {
        let is_readable =
            |index: &usize| layout.columns[*index].presence != Presence::Missing && !renamed.contains(index);
        let readable = || (0..layout.columns.len()).filter(is_readable);
        let is_own = |index: &usize| match &layout.columns[*index] {
            column if column.presence == Presence::Null => {
                !is_optional(&column.name) && path::roots(&column.name).next().is_none()
            }
            column => column.presence == Presence::Own,
        };
        let mut caseless_indices = HashMap::new();
        for index in readable().filter(|_| ignores_case) {
            let name = layout.columns[index].name.to_lowercase();
            caseless_indices.entry(name).and_modify(|shared| *shared = None).or_insert(Some(index));
        }
        Self {
            layout,
            caseless_indices,
            indices: readable().map(|index| (layout.columns[index].name.as_str(), index)).collect(),
            own: readable().filter(is_own).collect(),
            suggestions_left: Cell::new(100),
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied().or_else(|| *self.caseless_indices.get(&name.to_lowercase())?)
    }

    pub fn require(&self, name: &str) -> Result<usize, String> {
        self.find(name).ok_or_else(|| self.missing_column_message(name))
    }

    pub fn require_all(&self, names: Vec<&str>) -> Result<Vec<usize>, String> {
        names.into_iter().map(|name| self.require(name)).collect()
    }

    /// Fails if any of the columns holds mixed JSON values, because SQL would see their JSON text, including quotes.
    pub fn reject_json_columns(&self, indices: &[usize]) -> Result<(), String> {
        match indices.iter().find(|index| *self.kind(**index) == ColumnType::Json) {
            Some(index) => Err(format!(
                "column `{}` may hold values of several types, which SQL cannot evaluate",
                self.name(*index)
            )),
            None => Ok(()),
        }
    }

    /// Says that a column is missing and suggests a similar name. A suggestion compares the name with every column, so
    /// only the first messages get one.
    pub fn missing_column_message(&self, name: &str) -> String {
        let may_suggest = self.suggestions_left.replace(self.suggestions_left.get().saturating_sub(1)) > 0;
        let others = self.own.iter().map(|index| self.name(*index)).filter(|other| *other != name);
        match may_suggest.then(|| closest(name, others)).flatten() {
            Some(near) => format!("column `{name}` is not in the batch; is it `{near}`?"),
            None => format!("column `{name}` is not in the batch"),
        }
    }

    pub fn name(&self, index: usize) -> &'a str {
        &self.layout.columns[index].name
    }

    pub fn kind(&self, index: usize) -> &'a ColumnType {
        &self.layout.columns[index].kind
    }

    pub fn with_kinds(&self, indices: &[usize]) -> Vec<(usize, ColumnType)> {
        indices.iter().map(|index| (*index, self.kind(*index).clone())).collect()
    }

    /// Whether at least one record has the column.
    pub fn is_present(&self, name: &str) -> bool {
        self.find(name).is_some_and(|index| self.layout.columns[index].presence != Presence::Null)
    }

    /// Returns the columns to check against `schema`. A nested path that it declares replaces the column that contains
    /// the path, unless it declares that column too. A folder's column counts only if it is declared, since a schema may
    /// describe the files alone.
    pub fn for_schema_check(&self, schema: &SchemaRule) -> Vec<(&'a str, &'a ColumnType)> {
        let own: HashSet<_> = self.own.iter().copied().collect();
        let declared: Vec<_> = schema.columns.iter().filter_map(|column| self.find(&column.name)).collect();
        let paths: Vec<_> = declared.iter().copied().filter(|index| !own.contains(index)).collect();
        let roots: HashSet<_> =
            paths.iter().flat_map(|index| path::roots(self.name(*index))).map(|(root, _)| root).collect();
        let is_replaced = |index: &usize| {
            (roots.contains(self.name(*index)) || self.layout.from_folders.contains(index)) && !declared.contains(index)
        };
        let mut seen: Vec<_> = self.own.iter().copied().filter(|index| !is_replaced(index)).chain(paths).collect();
        seen.sort_by_key(
            |index| if let Presence::Within(root) = self.layout.columns[*index].presence { root } else { *index },
        );
        seen.into_iter().map(|index| (self.name(index), self.kind(index))).collect()
    }
}

/// Finds the columns that seem to have been renamed. A key that no record has normally reads as null. If an undeclared
/// key seems to have replaced it, it is reported as one missing column instead of a failure in every row.
fn probably_renamed(layout: &Layout, dataset: &Dataset) -> HashSet<usize> {
    const MAX_COMPARED: usize = 100;
    let is_absent = |index: &usize| {
        layout.columns[*index].presence == Presence::Null && !dataset.is_optional(&layout.columns[*index].name)
    };
    let absent: Vec<_> = (0..layout.columns.len()).filter(is_absent).collect();
    let Some(schema) = dataset.schema().filter(|_| !absent.is_empty() && !dataset.records) else {
        return HashSet::new();
    };
    let names = || schema.columns.iter().map(|column| column.name.as_str());
    let declared: HashSet<_> = names().chain(names().flat_map(path::roots).map(|(root, _)| root)).collect();
    let own = layout.columns.iter().filter(|column| column.presence == Presence::Own);
    let undeclared: Vec<_> = own.map(|column| column.name.as_str()).filter(|name| !declared.contains(name)).collect();
    if schema.matching.complete && absent.len() <= undeclared.len() {
        return absent.into_iter().collect();
    }
    let has_similar_name = |index: &usize| closest(&layout.columns[*index].name, undeclared.iter().copied()).is_some();
    absent.into_iter().take(MAX_COMPARED).filter(has_similar_name).collect()
}
