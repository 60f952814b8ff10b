//! A transformation, reduced to the facts that a contract can constrain.

use std::collections::BTreeSet;

use super::Violation;
use super::location::Location;
use crate::model::ColumnType;

#[derive(Debug, Default)]
pub struct Job {
    pub writes: Vec<Write>,
    /// The problems that prevent the job from being understood. If there are any, no input or output is reported as
    /// missing.
    pub blockers: Vec<Violation>,
}

/// A table or path, with what the transformation reveals about it. A field is `None` if it is unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StoredTable {
    /// All the table names and paths that refer to it.
    pub locations: Vec<Location>,
    pub format: Option<String>,
    pub catalog: Option<Catalog>,
    pub columns: Option<Vec<Column>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Catalog {
    /// The data is accessed by its path, not through a catalog.
    None,
    Table {
        name: Option<Location>,
        technology: Option<String>,
    },
}

#[derive(Debug, Default)]
pub struct Write {
    /// The table that is written. For a bare SELECT, it has no locations.
    pub target: StoredTable,
    pub change: Change,
    pub save_mode: Option<&'static str>,
    pub partition_keys: Option<Vec<String>>,
    pub operations: Operations,
    /// Whether `operations` has only the reads, as for an event without its SQL.
    pub is_opaque: bool,
    /// Whether the contract has a rule for this way of changing rows in place, and so expects it.
    pub is_expected: bool,
}

/// How a write changes its target. Column names are in lower case.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Change {
    /// Whole rows are written.
    #[default]
    Rows,
    /// Whole rows are written, and their columns are matched by position.
    RowsByPosition,
    /// A table is created without rows.
    Definition,
    Update(BTreeSet<String>),
    Delete {
        has_condition: bool,
    },
    Merge {
        equated: BTreeSet<String>,
        /// The columns that every INSERT clause fills, or `None` if the MERGE has no such clause.
        inserted: Option<Vec<String>>,
        /// The columns that the UPDATE clauses set.
        updated: BTreeSet<String>,
        only_inserts: bool,
    },
}

/// The reads, groupings, joins and filters that produce a relation. Column names are in lower case.
#[derive(Debug, Clone, Default)]
pub struct Operations {
    pub reads: Vec<StoredTable>,
    pub groupings: BTreeSet<BTreeSet<String>>,
    /// The columns that each join equates.
    pub joins: BTreeSet<BTreeSet<String>>,
    pub has_cross_join: bool,
    pub filtered: BTreeSet<String>,
    /// The columns that are read from an input whose contract does not list them.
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
    /// Whether `origins` may be incomplete.
    pub has_unknown_origins: bool,
    /// The name of the source table's column, if this column is an unmodified copy of it.
    pub stored_name: Option<String>,
}

impl Column {
    /// Creates a column that is computed from `operands`, and so inherits their origins.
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

    /// Creates a column whose value may come from any of `choices`.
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

    /// Returns the lower-case names by which a rule may refer to the column.
    pub fn names(&self) -> impl Iterator<Item = String> {
        [&self.name]
            .into_iter()
            .chain(&self.stored_name)
            .filter(|name| !name.is_empty())
            .map(|name| name.to_lowercase())
    }
}
