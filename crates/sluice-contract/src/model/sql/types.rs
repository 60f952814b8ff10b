//! The types of SQL values.

use std::fmt;

use crate::model::{ColumnType, Tz, Zone};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// Lint uses it for a column whose type only the batch will tell. It fits everywhere, and is never evaluated.
    Undeclared,
    /// `NULL`, or a column of nulls alone. It converts to every type.
    Null,
    /// Text in quotes, which takes the type of whatever it meets.
    Literal,
    Boolean,
    /// 128 bits.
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
    /// A list, a struct or bytes, held as its text.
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

    /// Whether it is a date or a timestamp.
    pub fn is_dated(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampTz(_))
    }

    pub fn zone(self) -> Option<Tz> {
        if let Self::TimestampTz(zone) = self { Some(zone) } else { None }
    }

    /// The one of the two types to which the other converts without a cast.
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
