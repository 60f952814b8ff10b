//! Converts a contract's literal to the representation of one column's values.
//!
//! Exact values are integers that count ticks. A tick is the smallest step of the type, such as 0.01 for a decimal of
//! scale 2 or one day for a date.

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive};
use chrono::{TimeZone, Timelike};
use sluice_contract::model::values::iso8601::Stamp;
use sluice_contract::model::{ColumnType, Literal, Number, Scalar, TimeUnit, Zone};

use crate::input::ticks_of;

#[derive(Debug, Clone, PartialEq)]
pub enum Constant {
    /// A value in the column's ticks. If `is_exact` is false, the value lies between `floor` and the next tick.
    Ticks {
        floor: i128,
        is_exact: bool,
    },
    Float(f64),
    Text(String),
}

impl Constant {
    fn exactly(floor: impl Into<i128>) -> Self {
        Self::Ticks { floor: floor.into(), is_exact: true }
    }

    /// Converts `literal` for a column of type `kind`. The error says why the literal does not fit that type.
    pub fn of(literal: &Literal, kind: &ColumnType) -> Result<Self, String> {
        let literal = literal.for_column(kind);
        let constant = match (kind, &literal.scalar) {
            // Only nulls will ever be compared with it.
            (ColumnType::Null, _) => Some(Self::exactly(0)),
            (ColumnType::Boolean, Scalar::Boolean(value)) => Some(Self::exactly(*value)),
            (ColumnType::Float { bits: 64 }, Scalar::Number(number)) => Some(Self::Float(number.to_f64())),
            (ColumnType::Float { .. }, Scalar::Number(number)) => Some(Self::Float(f64::from(number.to_f64() as f32))),
            (ColumnType::Integer { .. } | ColumnType::Decimal { .. }, Scalar::Number(number)) => Some(match number {
                Number::Integer(value) | Number::Fraction(value) => Self::scaled(value, scale_of(kind)),
                Number::NonFinite(value) => Self::beyond_all_ticks(*value > 0.0),
            }),
            (ColumnType::Time, _) => literal.time().map(|time| {
                Self::exactly(
                    i64::from(time.num_seconds_from_midnight()) * 1_000_000_000 + i64::from(time.nanosecond()),
                )
            }),
            _ if kind.is_text() => literal.as_text().map(|text| Self::Text(text.to_owned())),
            _ => literal
                .stamp()
                .map(|stamp| Self::of_stamp(stamp, kind))
                .transpose()
                .map_err(|problem| format!("{literal} is {problem}"))?,
        };
        constant.ok_or_else(|| format!("{literal} is not a valid {kind}"))
    }

    /// For a date column, the time of day is dropped. For a datetime column, a date means midnight in the column's
    /// zone.
    fn of_stamp(stamp: Stamp, kind: &ColumnType) -> Result<Self, &'static str> {
        match kind {
            ColumnType::Date => Ok(Self::exactly(stamp.date.to_epoch_days())),
            ColumnType::Datetime { unit, zone } => {
                let (floor, is_exact) = ticks_of(stamp, unit.unwrap_or(TimeUnit::Microseconds), zone.clock())?;
                Ok(Self::Ticks { floor, is_exact })
            }
            _ => Err("a date, but the column has another type"),
        }
    }

    /// Converts `value` to ticks of ten to the power of minus `scale`.
    pub fn scaled(value: &BigDecimal, scale: u8) -> Self {
        let floor = value.with_scale_round(scale.into(), RoundingMode::Floor);
        match floor.as_bigint_and_scale().0.to_i128() {
            Some(ticks) => Self::Ticks { floor: ticks, is_exact: floor == *value },
            None => Self::beyond_all_ticks(value.is_positive()),
        }
    }

    fn beyond_all_ticks(above: bool) -> Self {
        Self::Ticks { floor: if above { i128::MAX } else { i128::MIN }, is_exact: false }
    }
}

pub fn scale_of(kind: &ColumnType) -> u8 {
    match kind {
        ColumnType::Decimal { scale, .. } => scale.unwrap_or(0),
        _ => 0,
    }
}

pub const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// The length of one tick of a temporal type.
pub fn tick_nanos(kind: &ColumnType) -> Option<i64> {
    match kind {
        ColumnType::Date => Some(NANOS_PER_DAY),
        ColumnType::Time => Some(1),
        ColumnType::Datetime { unit, .. } | ColumnType::Duration { unit } => unit.map(TimeUnit::nanos),
        _ => None,
    }
}

/// Converts the instant `nanos` to the local time in `zone`, in nanoseconds since the local start of 1970.
pub fn wall_clock_nanos(nanos: i128, zone: Zone) -> i128 {
    let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).ok();
    let offset =
        seconds.and_then(|seconds| zone.clock().timestamp_opt(seconds, 0).single()).map(|moment| moment.fixed_offset());
    nanos + offset.map_or(0, |moment| i128::from(moment.offset().local_minus_utc()) * 1_000_000_000)
}
