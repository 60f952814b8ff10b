//! Rules on a batch's columns that, unlike a schema, have no effect on how it is read.

use std::fmt;

use crate::model::{ColumnType, Limit};

#[derive(Debug, Clone, PartialEq)]
pub enum LayoutRule {
    /// The column is at this position, counted from 1.
    Position {
        column: String,
        position: u64,
    },
    /// The number of columns is within all of these limits.
    Count(Vec<Limit>),
    Names {
        names: Vec<String>,
        matching: NameMatch,
    },
    /// The column has one of these types.
    Type {
        column: String,
        types: Vec<ColumnType>,
    },
}

/// How the batch's columns must relate to a list of names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameMatch {
    InOrder,
    AnyOrder,
    Include,
    Exclude,
}

impl NameMatch {
    pub const NAMED: [(&str, Self); 4] = [
        ("in_order", Self::InOrder),
        ("any_order", Self::AnyOrder),
        ("include", Self::Include),
        ("exclude", Self::Exclude),
    ];
}

impl LayoutRule {
    /// The one column that the rule is about, if there is one.
    pub fn column(&self) -> Option<&str> {
        match self {
            Self::Position { column, .. } | Self::Type { column, .. } => Some(column),
            Self::Count(_) | Self::Names { .. } => None,
        }
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Names { names, .. } => names.iter().map(String::as_str).collect(),
            other => other.column().into_iter().collect(),
        }
    }
}

impl fmt::Display for LayoutRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn joined(items: &[impl ToString], separator: &str) -> String {
            items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
        }
        match self {
            Self::Position { column, position } => write!(f, "{column} is column {position}"),
            Self::Count(limits) => write!(f, "the column count {}", joined(limits, " and ")),
            Self::Type { column, types } => write!(f, "{column} is {}", joined(types, " or ")),
            Self::Names { names, matching } => {
                let relation = match matching {
                    NameMatch::InOrder => "are, in this order,",
                    NameMatch::AnyOrder => "are, in any order,",
                    NameMatch::Include => "include",
                    NameMatch::Exclude => "include none of",
                };
                write!(f, "the columns {relation} {}", names.join(", "))
            }
        }
    }
}
