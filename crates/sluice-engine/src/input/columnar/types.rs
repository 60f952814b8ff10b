//! Converts types and values between Polars and the contract model.

use chrono::{NaiveDate, NaiveTime, SecondsFormat};
use polars::prelude::{
    AnyValue, ArrayRef, ArrowDataType, ArrowField, DataType, PolarsResult, Series, TimeUnit as PolarsUnit, TimeZone,
    polars_ensure,
};
use polars_arrow::array::Int64Array;
use sluice_contract::model::{ColumnType, TimeUnit, Tz, Zone};

pub fn polars_unit(unit: TimeUnit) -> PolarsUnit {
    match unit {
        TimeUnit::Milliseconds => PolarsUnit::Milliseconds,
        TimeUnit::Microseconds => PolarsUnit::Microseconds,
        TimeUnit::Nanoseconds => PolarsUnit::Nanoseconds,
    }
}

fn contract_unit(unit: PolarsUnit) -> TimeUnit {
    match unit {
        PolarsUnit::Milliseconds => TimeUnit::Milliseconds,
        PolarsUnit::Microseconds => TimeUnit::Microseconds,
        PolarsUnit::Nanoseconds => TimeUnit::Nanoseconds,
    }
}

fn contract_zone(zone: Option<&TimeZone>) -> Zone {
    zone.map_or(Zone::Naive, |zone| zone.to_chrono().map_or(Zone::Any, |zone| Zone::Named(Tz::Iana(zone))))
}

/// Converts a zone for Polars. Polars has no fixed offsets such as `+05:30`, so they become UTC, with the same
/// instants.
pub fn polars_zone(zone: Tz) -> TimeZone {
    match zone {
        Tz::Iana(zone) => TimeZone::from_chrono(&zone),
        Tz::Fixed(_) => TimeZone::UTC,
    }
}

/// Builds a series from Arrow arrays. It fails on values that Polars cannot hold, since Polars would turn them into
/// nulls that look like the file's own.
pub fn series_of(field: &ArrowField, mut arrays: Vec<ArrayRef>) -> PolarsResult<Series> {
    for array in arrays.iter_mut().filter(|_| matches!(field.dtype, ArrowDataType::Timestamp(..))) {
        if let Some(ticks) = array.as_any().downcast_ref::<Int64Array>() {
            *array = ticks.clone().to(field.dtype.clone()).boxed();
        }
    }
    let has_valid_values = arrays.iter().all(|array| super::ranges::has_valid_items(&**array));
    let nulls: usize = arrays.iter().map(|array| array.null_count()).sum();
    let series = Series::try_from((field, arrays))?;
    let has_no_new_nulls = series.null_count() <= nulls || matches!(field.dtype, ArrowDataType::Dictionary(..));
    polars_ensure!(has_no_new_nulls && has_valid_values, ComputeError: "a value is out of range");
    Ok(series)
}

pub fn column_type(dtype: &DataType) -> ColumnType {
    let integer = |signed, bits| ColumnType::Integer { signed, bits };
    match dtype {
        DataType::Null => ColumnType::Null,
        DataType::Boolean => ColumnType::Boolean,
        DataType::Int8 => integer(true, 8),
        DataType::Int16 => integer(true, 16),
        DataType::Int32 => integer(true, 32),
        DataType::Int64 => integer(true, 64),
        DataType::Int128 => integer(true, 128),
        DataType::UInt8 => integer(false, 8),
        DataType::UInt16 => integer(false, 16),
        DataType::UInt32 => integer(false, 32),
        DataType::UInt64 => integer(false, 64),
        DataType::Float16 => ColumnType::Float { bits: 16 },
        DataType::Float32 => ColumnType::Float { bits: 32 },
        DataType::Float64 => ColumnType::FLOAT64,
        DataType::Decimal(precision, scale) => {
            ColumnType::Decimal { precision: Some(*precision as u8), scale: Some(*scale as u8) }
        }
        DataType::String => ColumnType::String,
        DataType::Categorical(..) => ColumnType::Categorical,
        DataType::Enum(..) => ColumnType::Enum,
        DataType::Date => ColumnType::Date,
        DataType::Time => ColumnType::Time,
        DataType::Datetime(unit, zone) => {
            ColumnType::Datetime { unit: Some(contract_unit(*unit)), zone: contract_zone(zone.as_ref()) }
        }
        DataType::Duration(unit) => ColumnType::Duration { unit: Some(contract_unit(*unit)) },
        DataType::List(item) => ColumnType::List(Some(Box::new(column_type(item)))),
        DataType::Array(item, length) => ColumnType::Array(Some((Box::new(column_type(item)), *length))),
        DataType::Struct(fields) => ColumnType::Struct(Some(
            fields.iter().map(|field| (field.name().to_string(), column_type(field.dtype()))).collect(),
        )),
        _ => ColumnType::Binary,
    }
}

/// Formats a cell as text without loss. Polars' own display rounds floats and shortens lists.
pub fn cell_text(series: &Series, row: usize) -> Option<String> {
    value_text(&series.get(row).ok()?)
}

/// A cell as JSON. NaN and the infinities are written as Python and JavaScript write them.
pub fn cell_json(series: &Series, row: usize) -> String {
    value_json(&series.get(row).unwrap_or_default())
}

fn value_text(value: &AnyValue) -> Option<String> {
    Some(match value {
        AnyValue::Null => return None,
        AnyValue::Float32(number) => format!("{number:?}"),
        AnyValue::Float64(number) => format!("{number:?}"),
        AnyValue::Decimal(scaled, _, scale) => {
            bigdecimal::BigDecimal::new((*scaled).into(), *scale as i64).to_plain_string()
        }
        AnyValue::Binary(bytes) => format!("0x{}", hex::encode(bytes)),
        AnyValue::Date(days) => {
            NaiveDate::from_epoch_days(*days).map_or_else(|| format!("day {days}"), |date| date.to_string())
        }
        AnyValue::Time(nanos) => (NaiveTime::MIN + chrono::TimeDelta::nanoseconds(*nanos)).to_string(),
        AnyValue::Datetime(ticks, unit, zone) => datetime_text(*ticks, contract_unit(*unit), contract_zone(*zone)),
        AnyValue::Duration(ticks, unit) => {
            let seconds = bigdecimal::BigDecimal::new(
                (i128::from(*ticks).abs() * i128::from(contract_unit(*unit).nanos())).into(),
                9,
            );
            format!("{}PT{}S", if *ticks < 0 { "-" } else { "" }, seconds.normalized().to_plain_string())
        }
        AnyValue::List(items) | AnyValue::Array(items, _) => {
            let items: Vec<_> = items.rechunk().iter().map(|item| value_json(&item)).collect();
            format!("[{}]", items.join(","))
        }
        AnyValue::Struct(_, _, fields) => {
            let member = |(field, value): (&polars::prelude::Field, AnyValue)| {
                format!("{}:{}", serde_json::json!(field.name().as_str()), value_json(&value))
            };
            format!("{{{}}}", fields.iter().zip(value._iter_struct_av()).map(member).collect::<Vec<_>>().join(","))
        }
        other => other.get_str().map_or_else(|| other.to_string(), str::to_owned),
    })
}

pub fn value_json(value: &AnyValue) -> String {
    let is_nested = matches!(value, AnyValue::List(_) | AnyValue::Array(..) | AnyValue::Struct(..));
    match value_text(value) {
        None => "null".to_owned(),
        Some(text) if value.is_float() => text.replace("inf", "Infinity"),
        Some(text)
            if is_nested || value.is_integer() || matches!(value, AnyValue::Decimal(..) | AnyValue::Boolean(_)) =>
        {
            text
        }
        Some(text) => serde_json::json!(text).to_string(),
    }
}

fn datetime_text(ticks: i64, unit: TimeUnit, zone: Zone) -> String {
    match (unit.moment(ticks), zone) {
        (Some(moment), Zone::Named(zone)) => moment.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::AutoSi, true),
        (Some(moment), _) => moment.format("%Y-%m-%dT%H:%M:%S%.f").to_string(),
        (None, _) => format!("{ticks}{} since 1970", unit.name()),
    }
}
