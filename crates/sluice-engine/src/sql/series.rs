//! Converts Polars series to vectors.

use polars::prelude::*;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::value::{Interval, SqlError, Value};

use super::fractions::Fractions;
use super::vector::{Builder, Data, Vector};
use crate::input::{cell_text, column_type};

pub fn type_of(dtype: &DataType) -> Type {
    Type::of_column(&column_type(dtype))
}

pub fn nanos_per_tick(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Milliseconds => 1_000_000,
        TimeUnit::Microseconds => 1000,
        TimeUnit::Nanoseconds => 1,
    }
}

/// A NaN becomes an error.
pub fn to_vector(series: &Series) -> PolarsResult<Vector> {
    let series = series.rechunk();
    let valid = series.rechunk_validity().filter(|valid| valid.unset_bits() > 0);
    let data = match series.dtype() {
        DataType::Null => return Ok(Vector::from_presence(Bitmap::new_zeroed(series.len()))),
        DataType::Boolean => Data::Booleans(series.bool()?.downcast_as_array().values().clone()),
        DataType::Decimal(_, scale) => {
            let decimals = Fractions::of_decimals(ticks(&series, |units| units)?.into(), *scale as u8);
            Data::Fractions(decimals.ok_or_else(|| polars_err!(ComputeError: "a decimal has more than 38 places"))?)
        }
        DataType::Datetime(unit, _) => {
            let nanos = nanos_per_tick(*unit);
            Data::Integers(ticks(&series, |ticks| ticks * nanos)?.into())
        }
        DataType::Duration(unit) => {
            let per_tick = nanos_per_tick(*unit);
            // A duration of more days than an interval can count keeps its length as hours.
            let interval = |nanos| Interval::of_difference(nanos).unwrap_or(Interval { nanos, ..Interval::default() });
            Data::Intervals(ticks(&series, |ticks| interval(ticks * per_tick))?.into())
        }
        dtype if dtype.is_integer() || dtype.is_temporal() => Data::Integers(ticks(&series, |ticks| ticks)?.into()),
        dtype if dtype.is_float() => {
            let values = series.cast(&DataType::Float64)?.f64()?.downcast_as_array().values().clone();
            return Ok(nan_to_error(Vector { data: Data::Floats(values), valid, errors: None }));
        }
        DataType::String | DataType::Categorical(..) | DataType::Enum(..) => {
            let texts = series.cast(&DataType::String)?.str()?.rechunk().downcast_as_array().clone();
            Data::Texts(texts.with_validity(None))
        }
        _ => return Ok(to_opaque_texts(&series)),
    };
    Ok(Vector { data, valid, errors: None })
}

/// Applies `convert` to the physical integer behind each value of the series.
fn ticks<T>(series: &Series, convert: impl Fn(i128) -> T) -> PolarsResult<Vec<T>> {
    let physical = series.to_physical_repr();
    Ok(match physical.dtype() {
        DataType::Int64 => {
            physical.i64()?.downcast_as_array().values().iter().map(|&ticks| convert(ticks.into())).collect()
        }
        DataType::Int32 => {
            physical.i32()?.downcast_as_array().values().iter().map(|&ticks| convert(ticks.into())).collect()
        }
        _ => {
            let wide = physical.strict_cast(&DataType::Int128)?;
            wide.i128()?.downcast_as_array().values().iter().map(|&ticks| convert(ticks)).collect()
        }
    })
}

fn nan_to_error(vector: Vector) -> Vector {
    if !matches!(&vector.data, Data::Floats(values) if values.iter().fold(false, |any, value| any | value.is_nan())) {
        return vector;
    }
    let mut builder = Builder::like(&vector);
    for value in (0..vector.len()).map(|row| vector.value(row)) {
        builder.push(if matches!(value, Value::Float(nan) if nan.is_nan()) {
            Err(SqlError::NotANumber)
        } else {
            Ok(value)
        });
    }
    builder.finish()
}

/// Renders values that have no SQL type as text. Binary values that are valid UTF-8 are used as they are, so that they
/// can be compared with a literal.
fn to_opaque_texts(series: &Series) -> Vector {
    let mut builder = Builder::of(Type::Opaque);
    for row in 0..series.len() {
        let own_text = series.try_binary().and_then(|bytes| str::from_utf8(bytes.get(row)?).ok());
        let text = own_text.map(Into::into).or_else(|| cell_text(series, row).map(Into::into));
        builder.push(Ok(text.map_or(Value::Null, Value::Text)));
    }
    builder.finish()
}
