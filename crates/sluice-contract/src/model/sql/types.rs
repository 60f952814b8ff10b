//! The types of SQL values.

use std::fmt;

use crate::model::{ColumnType, Tz, Zone};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// The type that lint gives to a column whose type is known only from the batch. It is compatible with every type,
    /// and is never evaluated.
    Undeclared,
    /// The type of `NULL`, or of a column that has only nulls. It converts to every type.
    Null,
    /// A quoted literal, which takes its type from the context in which it is used.
    Literal,
    Boolean,
    /// A 128-bit integer.
    Integer,
    Numeric,
    Real,
    Double,
    Text,
    /// Days since 1970.
    Date,
    /// Nanoseconds since midnight.
    Time,
    /// Nanoseconds since 1970, on a clock without a zone.
    Timestamp,
    /// Nanoseconds since 1970 in UTC. The zone plays the part of PostgreSQL's session time zone.
    TimestampTz(Tz),
    Interval,
    /// A list, a struct or bytes, represented as text.
    Opaque,
}

impl Type {
    pub fn of_column(column: &ColumnType) -> Self {
        match column {
            ColumnType::Null => Self::Null,
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Integer { .. } => Self::Integer,
            ColumnType::Decimal { .. } => Self::Numeric,
            ColumnType::Float { bits: 64 } => Self::Double,
            ColumnType::Float { .. } => Self::Real,
            ColumnType::String | ColumnType::Categorical | ColumnType::Enum => Self::Text,
            ColumnType::Date => Self::Date,
            ColumnType::Time => Self::Time,
            ColumnType::Datetime { zone: Zone::Named(zone), .. } => Self::TimestampTz(*zone),
            ColumnType::Datetime { .. } => Self::Timestamp,
            ColumnType::Duration { .. } => Self::Interval,
            ColumnType::Binary | ColumnType::List(_) | ColumnType::Array(_) | ColumnType::Struct(_) => Self::Opaque,
            ColumnType::Json => Self::Undeclared,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Numeric | Self::Real | Self::Double)
    }

    /// Whether the type is a date or a timestamp.
    pub fn is_dated(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampTz(_))
    }

    pub fn zone(self) -> Option<Tz> {
        if let Self::TimestampTz(zone) = self { Some(zone) } else { None }
    }

    /// Returns whichever of the two types the other converts to without a cast.
    pub fn wider(self, other: Self) -> Option<Self> {
        let rank = |ty: Self| match ty {
            Self::Integer | Self::Date => 0,
            Self::Numeric | Self::Timestamp => 1,
            Self::Real | Self::TimestampTz(_) => 2,
            _ => 3,
        };
        match (self, other) {
            (Self::Undeclared, _) | (_, Self::Undeclared) => Some(Self::Undeclared),
            (Self::Null, ty) | (ty, Self::Null) | (Self::Literal, ty) | (ty, Self::Literal) => Some(ty),
            _ if self.is_number() && other.is_number() || self.is_dated() && other.is_dated() => {
                Some(if rank(other) > rank(self) { other } else { self })
            }
            _ => (self == other).then_some(self),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Undeclared | Self::Null => "unknown",
            Self::Literal | Self::Text => "text",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Numeric => "numeric",
            Self::Real => "real",
            Self::Double => "double precision",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::TimestampTz(_) => "timestamp with time zone",
            Self::Interval => "interval",
            Self::Opaque => "nested or binary",
        })
    }
}
