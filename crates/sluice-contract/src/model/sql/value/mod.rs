//! Scalar SQL values, and the errors that evaluation can produce instead of a value.

pub mod cast;
pub mod datetime;
mod interval;
mod numeric;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

pub use interval::Interval;
pub use numeric::{BigFraction, Numeric, Rounding};

#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    /// An integer, or a date, time or timestamp in the unit that its type specifies.
    Integer(i128),
    Numeric(Numeric),
    Float(f64),
    Text(Cow<'a, str>),
    Interval(Interval),
}

impl Value<'_> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Numeric(value) => Value::Numeric(value),
            Self::Float(value) => Value::Float(value),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Interval(value) => Value::Interval(value),
        }
    }

    /// The order of two values of one type. Text is ordered by its bytes, and null comes last.
    #[inline]
    pub fn compare(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Self::Boolean(one), Value::Boolean(other)) => one.cmp(other),
            (Self::Integer(one), Value::Integer(other)) => one.cmp(other),
            (Self::Numeric(one), Value::Numeric(other)) => one.cmp(other),
            (Self::Float(one), Value::Float(other)) => {
                one.partial_cmp(other).unwrap_or_else(|| one.is_nan().cmp(&other.is_nan()))
            }
            (Self::Text(one), Value::Text(other)) => one.cmp(other),
            (Self::Interval(one), Value::Interval(other)) => one.span().cmp(&other.span()),
            _ => self.is_null().cmp(&other.is_null()),
        }
    }

    /// The heap memory that the value uses, in addition to its own size.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Numeric(number) => number.heap_bytes(),
            _ => 0,
        }
    }
}

/// Why an expression has no value for a row. Unlike a null, it never lets the row pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SqlError {
    NotANumber,
    DivisionByZero,
    Overflow,
    InvalidCast,
    InvalidArgument,
    TextTooLong,
    SeveralRows,
}

pub type SqlResult<T> = Result<T, SqlError>;

impl SqlError {
    pub const ALL: [Self; 7] = [
        Self::NotANumber,
        Self::DivisionByZero,
        Self::Overflow,
        Self::InvalidCast,
        Self::InvalidArgument,
        Self::TextTooLong,
        Self::SeveralRows,
    ];
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotANumber => "NaN",
            Self::DivisionByZero => "a division by zero",
            Self::Overflow => "a value out of range",
            Self::InvalidCast => "a value that cannot be cast",
            Self::InvalidArgument => "an argument that its function does not take",
            Self::TextTooLong => "more text than one row may build",
            Self::SeveralRows => "several rows from a subquery that must return one value",
        })
    }
}

/// The kinds of error that occurred. It is a set, so it does not depend on how the batch was split into chunks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SqlErrors(u8);

impl SqlErrors {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = SqlError> {
        SqlError::ALL.into_iter().filter(move |error| self.0 & Self::from(*error).0 != 0)
    }

    /// Describes the errors for a report, without quoting any data. Returns `None` if there are none.
    pub fn reason(self) -> Option<String> {
        let kinds: Vec<_> = self.iter().map(|error| error.to_string()).collect();
        (!self.is_empty()).then(|| format!("the SQL produced {}", kinds.join(" and ")))
    }
}

impl From<SqlError> for SqlErrors {
    fn from(error: SqlError) -> Self {
        Self(1 << error as u8)
    }
}

impl std::ops::BitOr for SqlErrors {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<SqlError> for SqlErrors {
    fn from_iter<T: IntoIterator<Item = SqlError>>(errors: T) -> Self {
        errors.into_iter().fold(Self::default(), |set, error| set | error.into())
    }
}
