//! A value written in a contract.

use std::fmt;

use bigdecimal::BigDecimal;

use super::iso8601::{self, Stamp};
use crate::model::ColumnType;

/// A value together with its source text, because the column's type decides what `NO` or `2026-01-01` means.
#[derive(Debug, Clone, PartialEq)]
pub struct Literal {
    pub scalar: Scalar,
    pub text: String,
    /// Whether the value takes the type of the column that it is compared with, like a quoted literal in SQL.
    pub is_untyped: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Scalar {
    Null,
    Boolean(bool),
    Number(Number),
    /// Text, including dates and times, which [`Literal::stamp`] and [`Literal::time`] parse.
    Text,
}

/// A number exactly as written, with no detour through binary floating point.
#[derive(Debug, Clone, PartialEq)]
pub enum Number {
    Integer(BigDecimal),
    Fraction(BigDecimal),
    NonFinite(f64),
}

impl Number {
    /// Reads decimal digits with an optional sign, fraction and exponent.
    pub fn parse(digits: &str) -> Option<Self> {
        // This limit exceeds any column's range. Without it, scaling by a huge exponent would exhaust memory.
        const MAX_DIGITS: usize = 400;
        let value: BigDecimal = Some(digits).filter(|digits| digits.len() <= MAX_DIGITS)?.parse().ok()?;
        if value.fractional_digit_count().unsigned_abs() > MAX_DIGITS as u64 {
            return None;
        }
        Some(if digits.contains(['.', 'e', 'E']) { Self::Fraction(value) } else { Self::Integer(value) })
    }

    pub fn exact(&self) -> Option<&BigDecimal> {
        match self {
            Self::Integer(value) | Self::Fraction(value) => Some(value),
            Self::NonFinite(_) => None,
        }
    }

    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Integer(value) | Self::Fraction(value) => nearest_f64(value),
            Self::NonFinite(value) => *value,
        }
    }
}

/// Converts to the nearest `f64`. It goes through text, because the standard library's parser rounds correctly.
pub fn nearest_f64(value: &BigDecimal) -> f64 {
    value.to_scientific_notation().parse().unwrap_or(f64::NAN)
}

impl Literal {
    pub fn new(scalar: Scalar, text: impl Into<String>) -> Self {
        Self { scalar, text: text.into(), is_untyped: false }
    }

    /// Converts an untyped literal to a value of `kind`, if its text parses as one. Any other literal is unchanged.
    pub fn for_column(&self, kind: &ColumnType) -> Self {
        let scalar = match kind {
            _ if !self.is_untyped => None,
            _ if kind.is_text() => Some(Scalar::Text),
            _ if kind.is_numeric() => Number::parse(self.text.trim()).map(Scalar::Number),
            ColumnType::Boolean => self.text.to_lowercase().parse().ok().map(Scalar::Boolean),
            _ => None,
        };
        scalar.map_or_else(|| self.clone(), |scalar| Self::new(scalar, &self.text))
    }

    pub fn of_text(text: impl Into<String>) -> Self {
        Self::new(Scalar::Text, text)
    }

    pub fn of_number(value: &BigDecimal) -> Self {
        let (text, value) = (value.to_plain_string(), value.clone());
        Self::new(
            Scalar::Number(if text.contains('.') { Number::Fraction(value) } else { Number::Integer(value) }),
            text,
        )
    }

    /// Converts a JSON scalar. Returns `None` for a list or an object.
    pub fn of_json(value: &serde_json::Value) -> Option<Self> {
        let scalar = match value {
            serde_json::Value::Null => Scalar::Null,
            serde_json::Value::Bool(value) => Scalar::Boolean(*value),
            serde_json::Value::Number(number) => return Some(Self::of_number(&number.to_string().parse().ok()?)),
            other => return other.as_str().map(Self::of_text),
        };
        Some(Self::new(scalar, value.to_string()))
    }

    pub fn is_null(&self) -> bool {
        self.scalar == Scalar::Null
    }

    pub fn number(&self) -> Option<&Number> {
        match &self.scalar {
            Scalar::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The value as text, if it can be text. YAML 1.1 reads an unquoted `NO` as a boolean, but in a text column it is
    /// Norway's country code.
    pub fn as_text(&self) -> Option<&str> {
        let is_text = match self.scalar {
            Scalar::Text => true,
            Scalar::Boolean(value) => !self.text.eq_ignore_ascii_case(&value.to_string()),
            // `1e5` is text to YAML 1.1, and a number to everyone else.
            Scalar::Number(Number::Fraction(_)) => !self.text.contains('.'),
            Scalar::Number(_) | Scalar::Null => false,
        };
        is_text.then_some(&self.text)
    }

    pub fn stamp(&self) -> Option<Stamp> {
        iso8601::stamp(self.as_text()?.as_bytes()).ok()
    }

    pub fn time(&self) -> Option<chrono::NaiveTime> {
        iso8601::time(self.as_text()?.as_bytes()).ok()
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.scalar {
            Scalar::Null => serde_json::Value::Null,
            Scalar::Boolean(value) if self.as_text().is_none() => (*value).into(),
            Scalar::Number(number) => json_number(number).map_or_else(|| self.text.as_str().into(), Into::into),
            Scalar::Boolean(_) | Scalar::Text => self.text.as_str().into(),
        }
    }
}

/// Converts to a JSON number, or returns `None` if that would lose digits.
fn json_number(number: &Number) -> Option<serde_json::Number> {
    let exact = number.exact()?;
    let json: serde_json::Number = exact.to_plain_string().parse().ok()?;
    (json.to_string().parse::<BigDecimal>().ok()? == *exact).then_some(json)
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar {
            Scalar::Null => f.write_str("null"),
            Scalar::Text if self.stamp().is_none() => write!(f, "{:?}", self.text),
            _ => f.write_str(&self.text),
        }
    }
}
