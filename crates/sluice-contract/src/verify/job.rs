//! A transformation, reduced to what a contract can speak of.

use std::collections::BTreeSet;

use super::Violation;
use super::location::Location;
use crate::model::ColumnType;

#[derive(Debug, Default)]
pub struct Job {
    pub writes: Vec<Write>,
    /// What keeps it from being understood. With any, nothing is said to be missing.
    pub blockers: Vec<Violation>,
}

/// A table or path, with what the transformation shows of it. None is what it does not show.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StoredTable {
    /// All the names that it goes by.
    pub locations: Vec<Location>,
    pub format: Option<String>,
    pub catalog: Option<Catalog>,
    pub columns: Option<Vec<Column>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Catalog {
    /// It is reached by its path.
    None,
    Table {
        name: Option<Location>,
        technology: Option<String>,
    },
}

#[derive(Debug, Default)]
pub struct Write {
    /// Without places for a bare SELECT.
    pub target: StoredTable,
    pub change: Change,
    pub save_mode: Option<&'static str>,
    pub partition_keys: Option<Vec<String>>,
    pub operations: Operations,
    /// Whether `steps` has only the reads, as for an event without its SQL.
    pub is_opaque: bool,
    /// Whether the contract has a rule for this way of changing rows in place, and so expects it.
    pub is_expected: bool,
}

/// Column names are in lower case.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Change {
    /// Whole rows are written.
    #[default]
    Rows,
    /// So are they here, and their columns go by position.
    RowsByPosition,
    /// A table is made, with no rows.
    Definition,
    Update(BTreeSet<String>),
    Delete {
        has_condition: bool,
    },
    Merge {
        equated: BTreeSet<String>,
        /// The columns that each of its INSERTs fills, if it has any.
        inserted: Option<Vec<String>>,
        /// The columns that its UPDATEs set.
        updated: BTreeSet<String>,
        only_inserts: bool,
    },
}

/// What lies on the way to a relation. Column names are in lower case.
#[derive(Debug, Clone, Default)]
pub struct Operations {
    pub reads: Vec<StoredTable>,
    pub groupings: BTreeSet<BTreeSet<String>>,
    /// The columns that each join equates.
    pub joins: BTreeSet<BTreeSet<String>>,
    pub has_cross_join: bool,
    pub filtered: BTreeSet<String>,
    /// Columns that it takes from an input whose contract does not list them.
    pub undeclared: BTreeSet<Origin>,
}

impl Operations {
    pub fn merge_from(&mut self, other: &Self) {
        let new: Vec<_> = other.reads.iter().filter(|read| !self.reads.contains(read)).cloned().collect();
        self.reads.extend(new);
        self.groupings.extend(other.groupings.iter().cloned());
        self.joins.extend(other.joins.iter().cloned());
        self.has_cross_join |= other.has_cross_join;
        self.filtered.extend(other.filtered.iter().cloned());
        self.undeclared.extend(other.undeclared.iter().cloned());
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nullability {
    Never,
    #[default]
    Unknown,
    Possible,
}

/// A column of one of the contract's inputs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub input: usize,
    pub column: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Column {
    /// Empty for an expression without an alias.
    pub name: String,
    pub kind: Option<ColumnType>,
    pub nulls: Nullability,
    pub origins: BTreeSet<Origin>,
    /// Whether `origins` may lack some.
    pub has_unknown_origins: bool,
    /// The name of the table's column that it is, if nothing has been done to it.
    pub stored_name: Option<String>,
}

impl Column {
    /// Computed from `operands`.
    pub fn from(operands: &[Self], kind: Option<ColumnType>, nulls: Nullability) -> Self {
        let origins = operands.iter().flat_map(|operand| operand.origins.iter().cloned()).collect();
        Self {
            kind,
            nulls,
            origins,
            has_unknown_origins: operands.iter().any(|operand| operand.has_unknown_origins),
            ..Self::default()
        }
    }

    /// One that is any of `choices`.
    pub fn any_of(choices: &[Self]) -> Self {
        let stored_name = choices.first().and_then(|first| first.stored_name.clone());
        Self {
            name: choices.first().map(|first| first.name.clone()).unwrap_or_default(),
            stored_name: stored_name
                .filter(|name| choices.iter().all(|choice| choice.stored_name.as_ref() == Some(name))),
            ..Self::from(choices, super::types::common(choices), Self::nulls_of_any(choices))
        }
    }

    pub fn nulls_of_any(operands: &[Self]) -> Nullability {
        operands.iter().map(|operand| operand.nulls).max().unwrap_or(Nullability::Never)
    }

    /// What a rule may call it.
    pub fn names(&self) -> impl Iterator<Item = String> {
        [&self.name]
            .into_iter()
            .chain(&self.stored_name)
            .filter(|name| !name.is_empty())
            .map(|name| name.to_lowercase())
    }
}
