//! Reads the columns of a pandas frame as their declared types, where pandas has no such type or has had to widen it.
//!
//! The Python package marks these columns in their Arrow metadata. A file that pandas wrote has no such mark.

use polars::prelude::{
    ArrowField, DataType, Int32Chunked, Int64Chunked, IntoSeries, NewChunkedArray, PolarsResult, Series,
};
use sluice_contract::model::{ColumnType, TimeUnit, Zone};

use super::types::{column_type, polars_unit};
use crate::input::{Cells, Request};
use crate::values::constant::NANOS_PER_DAY;

const MARK: &str = "sluice:pandas";
const OUT_OF_RANGE: &str = "beyond the range of its type";

/// How a marked column becomes its declared type.
pub enum Conversion {
    /// The column has no type of its own, since it is all null or mixes types. Its values are parsed like CSV cells.
    Parse(ColumnType),
    Cast(Cast),
}

/// A cast in which each value that would lose something is a read error.
pub struct Cast(pub ColumnType);

/// Returns `None` if the column is not marked, or has a declared type already, or cannot be converted to one.
pub fn conversion(field: &ArrowField, name: &str, stored: &ColumnType, request: &Request) -> Option<Conversion> {
    let (mark, declared) = (field.metadata.as_ref()?.get(MARK)?, request.types_of(name));
    if declared.iter().any(|kind| kind.admits(stored)) {
        return None;
    }
    if mark == "untyped" {
        return declared.first().map(|kind| Conversion::Parse((*kind).clone()));
    }
    let target = |kind: &&ColumnType| match (*kind, stored) {
        (ColumnType::Integer { .. }, ColumnType::Float { .. })
        | (ColumnType::String, ColumnType::Categorical)
        | (ColumnType::Date, ColumnType::Datetime { zone: Zone::Naive, .. }) => Some((*kind).clone()),
        (ColumnType::Datetime { unit: unit @ Some(_), .. }, ColumnType::Datetime { zone, .. }) => {
            Some(ColumnType::Datetime { unit: *unit, zone: *zone }).filter(|converted| kind.admits(converted))
        }
        _ => None,
    };
    declared.iter().find_map(target).map(|kind| Conversion::Cast(Cast(kind)))
}

impl Cast {
    pub fn apply(&self, stored: &Series) -> PolarsResult<Cells> {
        let mut unreadable = Vec::new();
        let mut keep = |(row, converted): (usize, Option<Result<i64, &'static str>>)| {
            converted?.map_err(|problem| unreadable.push((row, problem))).ok()
        };
        let series = match (&self.0, column_type(stored.dtype())) {
            (&ColumnType::Integer { signed, bits }, ColumnType::Float { bits: float_bits }) => {
                let floats = stored.cast(&DataType::Float64)?;
                let converted = floats.f64()?.iter().map(|value| Some(integer(value?, float_bits, signed, bits)));
                let integers: Int64Chunked = converted.enumerate().map(&mut keep).collect();
                integers.into_series().strict_cast(&integer_type(signed, bits))?
            }
            (target, ColumnType::Datetime { unit: Some(from), .. }) => {
                let (times, to) = (stored.datetime()?, unit_of(target));
                let converted = times.physical().iter().map(|ticks| Some(in_unit(ticks?, from, to)));
                let ticks = converted.enumerate().map(&mut keep);
                match to {
                    Some(unit) => {
                        let zone = times.time_zone().clone();
                        ticks.collect::<Int64Chunked>().into_datetime(polars_unit(unit), zone).into_series()
                    }
                    None => {
                        let days = ticks.map(|days| days.map(|days| days as i32));
                        Int32Chunked::from_iter_options("".into(), days).into_date().into_series()
                    }
                }
            }
            _ => stored.cast(&DataType::String)?,
        };
        Ok(Cells { unreadable, ..Cells::of(series.with_name(stored.name().clone())) })
    }
}

fn integer(value: f64, float_bits: u8, signed: bool, bits: u8) -> Result<i64, &'static str> {
    let exact_bits = match float_bits {
        64 => f64::MANTISSA_DIGITS,
        32 => f32::MANTISSA_DIGITS,
        _ => 11,
    };
    let end = 2_f64.powi(i32::from(bits) - i32::from(signed));
    match () {
        () if value.fract() != 0.0 => Err("not a whole number"),
        () if value.abs() >= 2_f64.powi(exact_bits as i32) => Err("too large for a float to have kept its digits"),
        () if value >= end || value < if signed { -end } else { 0.0 } => Err(OUT_OF_RANGE),
        () => Ok(value as i64),
    }
}

fn integer_type(signed: bool, bits: u8) -> DataType {
    match (signed, bits) {
        (true, 8) => DataType::Int8,
        (true, 16) => DataType::Int16,
        (true, 32) => DataType::Int32,
        (true, _) => DataType::Int64,
        (false, 8) => DataType::UInt8,
        (false, 16) => DataType::UInt16,
        (false, 32) => DataType::UInt32,
        (false, _) => DataType::UInt64,
    }
}

fn unit_of(kind: &ColumnType) -> Option<TimeUnit> {
    if let ColumnType::Datetime { unit, .. } = kind { *unit } else { None }
}

/// Converts a timestamp to another unit, or to days if `to` is `None`.
fn in_unit(ticks: i64, from: TimeUnit, to: Option<TimeUnit>) -> Result<i64, &'static str> {
    let (nanos, tick) = (i128::from(ticks) * i128::from(from.nanos()), to.map_or(NANOS_PER_DAY, TimeUnit::nanos));
    let converted = i64::try_from(nanos / i128::from(tick)).ok();
    match (nanos % i128::from(tick), to) {
        (0, Some(_)) => converted.ok_or(OUT_OF_RANGE),
        (0, None) => converted.filter(|days| i32::try_from(*days).is_ok()).ok_or(OUT_OF_RANGE),
        (_, Some(_)) => Err("more precise than the time unit of its type"),
        (_, None) => Err("has a time of day"),
    }
}
