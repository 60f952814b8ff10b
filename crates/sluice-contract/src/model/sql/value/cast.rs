//! Conversions between types, for `CAST` and for operands that differ.

use std::borrow::Cow;

use bigdecimal::BigDecimal;

use super::SqlError::{InvalidCast, NotANumber, Overflow};
use super::datetime::{self, DAY};
use super::{Interval, Numeric, Rounding, SqlResult, Value};
use crate::model::Tz;
use crate::model::sql::Type;

/// A constraint that a type name adds to the type, such as the 10 and 2 of `NUMERIC(10, 2)`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Modifier {
    None,
    Range {
        least: i128,
        most: i128,
    },
    Digits {
        precision: i64,
        scale: i64,
    },
    Characters(usize),
    /// The number of decimal places of the seconds.
    Places(u32),
    Uuid,
}

pub fn is_possible(from: Type, to: Type) -> bool {
    use Type::{Boolean, Integer, Interval, Literal, Null, Text, Time, Timestamp, TimestampTz};
    matches!(
        (from, to),
        (Null | Literal | Text, _)
            | (_, Text)
            | (Boolean, Integer)
            | (Integer, Boolean)
            | (Timestamp | TimestampTz(_), Time)
            | (Time, Interval)
    ) || from.wider(to).is_some()
}

/// Converts `value` between two types. The conversion must be [possible](is_possible).
pub fn cast(value: Value<'_>, from: Type, to: Type, modifier: Modifier) -> SqlResult<Value<'_>> {
    let converted = match (value, to) {
        (Value::Null, _) => return Ok(Value::Null),
        (value, Type::Text) => Value::Text(to_text(value, from)?),
        (Value::Text(text), Type::Opaque) => Value::Text(text),
        (Value::Text(text), _) => parse(&text, to)?,
        (value, _) if from == to => value,
        (Value::Boolean(truth), _) => Value::Integer(truth.into()),
        (Value::Integer(number), Type::Boolean) => Value::Boolean(number != 0),
        (Value::Integer(number), Type::Numeric) => Value::Numeric(number.into()),
        (Value::Integer(number), Type::Real) => Value::Float((number as f32).into()),
        (Value::Integer(number), Type::Double) => Value::Float(integer_to_double(number)),
        (Value::Integer(nanos), Type::Interval) => Value::Interval(Interval::new(0, 0, nanos)?),
        (Value::Integer(ticks), _) => Value::Integer(convert_temporal(ticks, from, to)?),
        (Value::Numeric(number), Type::Integer) => Value::Integer(number.to_units(0, Rounding::HalfAwayFromZero)?),
        (Value::Numeric(number), _) => Value::Float(to_float(numeric_to_double(&number)?, to)?),
        (Value::Float(number), _) if number.is_nan() => return Err(NotANumber),
        (Value::Float(number), Type::Integer) => Value::Integer(float_to_integer(number)?),
        (Value::Float(number), Type::Numeric) => {
            Value::Numeric(Numeric::of_float(number, significant_digits(from) as usize)?)
        }
        (Value::Float(number), _) => Value::Float(to_float(number, to)?),
        (Value::Interval(_), _) => return Err(InvalidCast),
    };
    modifier.apply(converted)
}

impl Modifier {
    #[inline]
    pub fn within_range(self, number: i128) -> SqlResult<i128> {
        match self {
            Self::Range { least, most } if !(least..=most).contains(&number) => Err(Overflow),
            _ => Ok(number),
        }
    }

    fn apply(self, value: Value<'_>) -> SqlResult<Value<'_>> {
        Ok(match (self, value) {
            (Self::Range { .. }, Value::Integer(number)) => Value::Integer(self.within_range(number)?),
            (Self::Digits { precision, scale }, Value::Numeric(number)) => {
                let rounded = number.rounded(scale, Rounding::HalfAwayFromZero)?;
                if rounded.rounded(scale - precision, Rounding::TowardZero)?.sign().is_ne() {
                    return Err(Overflow);
                }
                Value::Numeric(rounded)
            }
            (Self::Characters(most), Value::Text(text)) => Value::Text(text.chars().take(most).collect()),
            (Self::Places(places), Value::Integer(nanos)) => {
                let step = 10_i128.pow(9_u32.saturating_sub(places));
                Value::Integer((nanos + step / 2).div_euclid(step) * step)
            }
            (Self::Uuid, Value::Text(text)) => {
                Value::Text(uuid::Uuid::try_parse(&text).or(Err(InvalidCast))?.to_string().into())
            }
            (_, value) => value,
        })
    }
}

/// Converts an integer to a double. The processor converts 64 bits directly, while 128 bits need a library call.
#[inline]
pub fn integer_to_double(number: i128) -> f64 {
    #[inline(never)]
    fn of_wide(number: i128) -> f64 {
        number as f64
    }
    i64::try_from(number).map_or_else(|_| of_wide(number), |narrow| narrow as f64)
}

#[inline]
pub fn float_to_integer(number: f64) -> SqlResult<i128> {
    match number.round_ties_even() {
        whole if whole.abs() < i64::MAX as f64 => Ok((whole as i64).into()),
        whole if whole.abs() < i128::MAX as f64 => Ok(whole as i128),
        _ => Err(Overflow),
    }
}

#[inline]
pub fn numeric_to_double(number: &Numeric) -> SqlResult<f64> {
    Some(number.to_f64()).filter(|float| float.is_finite() && (*float != 0.0 || number.sign().is_eq())).ok_or(Overflow)
}

/// Rounds a double to the precision of `to`. As in PostgreSQL, overflow and underflow to zero are errors.
#[inline]
pub fn to_float(double: f64, to: Type) -> SqlResult<f64> {
    let float = if to == Type::Real { f64::from(double as f32) } else { double };
    if float.is_infinite() == double.is_infinite() && (float == 0.0) == (double == 0.0) {
        Ok(float)
    } else {
        Err(Overflow)
    }
}

/// Converts a date or a timestamp to another temporal type. `ticks` is in the unit of `from`.
#[inline]
pub fn convert_temporal(ticks: i128, from: Type, to: Type) -> SqlResult<i128> {
    let local = match (from, to) {
        (Type::TimestampTz(_), Type::TimestampTz(_)) => return Ok(ticks),
        (Type::TimestampTz(zone), _) => datetime::to_local(ticks, zone)?,
        (Type::Date, _) => ticks * DAY,
        _ => ticks,
    };
    match to {
        Type::Date => Ok(datetime::split_days(local).0),
        Type::Time => Ok(datetime::split_days(local).1),
        Type::TimestampTz(zone) => datetime::to_instant(local, zone),
        _ => Ok(local),
    }
}

fn significant_digits(float: Type) -> u32 {
    if float == Type::Real { f32::DIGITS } else { f64::DIGITS }
}

fn to_text(value: Value<'_>, from: Type) -> SqlResult<Cow<'_, str>> {
    let text = match (value, from) {
        (Value::Text(text), _) => return Ok(text),
        (Value::Null, _) => String::new(),
        (Value::Boolean(truth), _) => truth.to_string(),
        (Value::Integer(days), Type::Date) => datetime::format_date(days, "")?,
        (Value::Integer(nanos), Type::Time) => datetime::format_time(nanos),
        (Value::Integer(nanos), Type::Timestamp | Type::TimestampTz(_)) => {
            datetime::format_timestamp(nanos, from.zone())?
        }
        (Value::Integer(number), _) => number.to_string(),
        (Value::Numeric(number), _) => number.to_string(),
        (Value::Float(number), _) => format_float(number, from),
        (Value::Interval(interval), _) => interval.to_string(),
    };
    Ok(text.into())
}

/// Formats a float with the fewest digits that round-trip, using an exponent where PostgreSQL does.
fn format_float(number: f64, ty: Type) -> String {
    let (plain, scientific) = match ty {
        Type::Real => ((number as f32).to_string(), format!("{:e}", number as f32)),
        _ => (number.to_string(), format!("{number:e}")),
    };
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, exponent)) if (-4..significant_digits(ty).cast_signed()).contains(&exponent) => plain,
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => plain.replace("inf", "Infinity"),
    }
}

/// Reads text as a value of the type `to`. NaN is a value here, so that a column can be compared with `'NaN'`.
pub fn parse(text: &str, to: Type) -> SqlResult<Value<'static>> {
    let (trimmed, stamp) = (text.trim_ascii(), || datetime::parse_timestamp(text).ok_or(InvalidCast));
    Ok(match to {
        Type::Boolean => Value::Boolean(parse_boolean(trimmed)?),
        Type::Integer => Value::Integer(trimmed.parse().or(Err(InvalidCast))?),
        Type::Numeric => Value::Numeric(parse_numeric(trimmed)?),
        Type::Real | Type::Double => Value::Float(to_float(parse_double(trimmed)?, to)?),
        Type::Date => Value::Integer(stamp()?.date.to_epoch_days().into()),
        Type::Time => Value::Integer(datetime::parse_time(text).ok_or(InvalidCast)?),
        Type::Timestamp => Value::Integer(datetime::nanos_of(stamp()?.wall_clock())),
        Type::TimestampTz(zone) => Value::Integer(datetime::instant_of(stamp()?, zone)?),
        Type::Interval => Value::Interval(Interval::parse(text).ok_or(InvalidCast)?),
        _ => Value::Text(text.to_owned().into()),
    })
}

/// Like [`parse`], for a literal that is implicitly converted to the type `to`.
pub fn parse_literal(text: &str, to: Type) -> SqlResult<Value<'static>> {
    // A column without a zone holds UTC, so the literal's offset must be applied.
    parse(text, if to == Type::Timestamp { Type::TimestampTz(Tz::UTC) } else { to })
}

fn parse_boolean(text: &str) -> SqlResult<bool> {
    let text = text.to_ascii_lowercase();
    let abbreviates = |words: [&str; 3]| words.iter().any(|word| word.starts_with(&text));
    match &*text {
        "" | "o" => Err(InvalidCast),
        _ if text == "1" || abbreviates(["true", "yes", "on"]) => Ok(true),
        _ if text == "0" || abbreviates(["false", "no", "off"]) => Ok(false),
        _ => Err(InvalidCast),
    }
}

pub fn parse_numeric(text: &str) -> SqlResult<Numeric> {
    const MAX_LENGTH: usize = 4000;
    // Rust's syntax of floats is SQL's syntax of numbers, while BigDecimal would also take `1_000`.
    let is_number = text.len() <= MAX_LENGTH && text.parse::<f64>().is_ok();
    Numeric::of_decimal(&is_number.then(|| text.parse::<BigDecimal>().ok()).flatten().ok_or(InvalidCast)?)
}

fn parse_double(text: &str) -> SqlResult<f64> {
    let number: f64 = text.parse().or(Err(InvalidCast))?;
    let has_magnitude =
        || text.split(['e', 'E']).next().is_some_and(|digits| digits.contains(|c| matches!(c, '1'..='9')));
    if (number.is_infinite() || number == 0.0) && has_magnitude() { Err(Overflow) } else { Ok(number) }
}
