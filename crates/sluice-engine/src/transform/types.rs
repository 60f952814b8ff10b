//! The Polars types of computed columns.

use polars::prelude::*;
use sluice_contract::model::ColumnType;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::plan::{AggregateFunction, BoundQuery, QuantileMethod, Source, Step, WindowFunction};
use sluice_contract::model::sql::tree::{Expr, Function, Kind, Math, Operator, Temporal};
use sluice_contract::model::sql::value::cast::{self, Modifier};
use sluice_contract::model::sql::value::datetime::DAY;
use sluice_contract::model::sql::value::{Rounding, SqlError, SqlResult, Value};

use crate::input::column_type;
use crate::sql::series::{nanos_per_tick, to_vector, type_of};
use crate::sql::vector::Vector;

/// A decimal column has one scale. A quotient, or a product with more decimal places, gets this scale unless an operand
/// has a larger one.
const MAX_PLACES: usize = 18;

/// Returns the type of the query's result column, or `None` if only Polars can handle these operands or that result.
pub fn result_dtype(query: &BoundQuery, operands: &[DataType], wants_floats: bool) -> Option<DataType> {
    let has = |test: fn(&DataType) -> bool| operands.iter().any(test);
    let has_nanos = has(|dtype| {
        matches!(dtype, DataType::Datetime(TimeUnit::Nanoseconds, _) | DataType::Duration(TimeUnit::Nanoseconds))
    });
    let unit = if has_nanos { TimeUnit::Nanoseconds } else { TimeUnit::Microseconds };
    let integer = if has(|dtype| matches!(dtype, DataType::UInt64 | DataType::Int128)) {
        DataType::Int128
    } else {
        DataType::Int64
    };
    Some(match query.ty {
        _ if has(|dtype| type_of(dtype) == Type::Opaque) => return None,
        Type::Boolean => DataType::Boolean,
        Type::Integer => integer,
        Type::Numeric => {
            let scales: Vec<_> =
                operands.iter().map(|dtype| if let DataType::Decimal(_, scale) = dtype { *scale } else { 0 }).collect();
            let most = scales.iter().copied().fold(MAX_PLACES, usize::max);
            match (max_scale_of_query(query, &scales), has(DataType::is_decimal) || casts_to_decimal(query)) {
                (Some(0), false) => integer,
                (_, false) if wants_floats => DataType::Float64,
                (places, _) => {
                    DataType::Decimal(ColumnType::MAX_DIGITS.into(), places.map_or(most, |places| places.min(most)))
                }
            }
        }
        Type::Real => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Text | Type::Literal => DataType::String,
        Type::Date => DataType::Date,
        Type::Time => DataType::Time,
        Type::Timestamp | Type::TimestampTz(_) => {
            DataType::Datetime(unit, query.ty.zone().map(crate::input::polars_zone))
        }
        Type::Interval => DataType::Duration(unit),
        Type::Null => DataType::Null,
        Type::Opaque | Type::Undeclared => return None,
    })
}

fn casts_to_decimal(query: &BoundQuery) -> bool {
    let casts =
        |output: &Expr| output.contains(|kind| matches!(kind, Kind::Cast { modifier: Modifier::Digits { .. }, .. }));
    query
        .plans
        .iter()
        .flat_map(|plan| &plan.steps)
        .any(|step| matches!(step, Step::Project(outputs) if outputs.iter().any(casts)))
}

/// Returns the most decimal places that the result can have, or `None` if there is no bound.
fn max_scale_of_query(query: &BoundQuery, scales: &[usize]) -> Option<usize> {
    use AggregateFunction::{Count, Max, Min, Quantile, Sum};
    let plan = query.plans.last()?;
    let Source::Batch(used) = &plan.source else { return None };
    let mut columns: Vec<_> = used.iter().map(|index| Some(scales[*index])).collect();
    let of_aggregate = |function: &AggregateFunction, input: Option<usize>| match function {
        Count => Some(0),
        Sum | Min | Max | Quantile { method: QuantileMethod::Discrete, .. } => input,
        _ => None,
    };
    for step in &plan.steps {
        columns = match step {
            Step::Project(outputs) => outputs.iter().map(|output| max_scale(output, &columns)).collect(),
            Step::Group(grouping) => grouping
                .aggregates
                .iter()
                .map(|call| of_aggregate(&call.function.function, columns[call.inputs[0]]))
                .collect(),
            Step::Window(calls) => {
                let results = calls.iter().map(|call| match &call.function.function {
                    WindowFunction::Aggregate(aggregate) => of_aggregate(&aggregate.function, columns[call.inputs[0]]),
                    WindowFunction::Lag | WindowFunction::Lead => {
                        Some(columns[call.inputs[0]]?.max(columns[call.inputs[2]]?))
                    }
                    _ => call.inputs.first().map_or(Some(0), |input| columns[*input]),
                });
                columns.iter().copied().chain(results).collect()
            }
            Step::Filter(_) | Step::Sort { .. } | Step::Limit { .. } => columns,
        };
    }
    columns[0]
}

fn max_scale(expr: &Expr, columns: &[Option<usize>]) -> Option<usize> {
    let of_args = || expr.args.iter().map(|arg| max_scale(arg, columns)).collect::<Option<Vec<_>>>();
    match &expr.kind {
        _ if expr.ty != Type::Numeric => Some(0),
        Kind::Column(index) => columns[*index],
        Kind::Constant(Value::Numeric(number)) => number.scale().map(|scale| scale as usize),
        Kind::Cast { modifier: Modifier::Digits { scale, .. }, .. } => Some((*scale).try_into().unwrap_or(0)),
        Kind::Cast { .. } if !matches!(expr.args[0].ty, Type::Integer | Type::Numeric | Type::Null) => None,
        Kind::Call(Function::Arithmetic(Operator::Multiply)) => Some(of_args()?.into_iter().sum()),
        Kind::Call(Function::Math(Math::Round(_) | Math::Sign)) => match expr.args.get(1).map(Expr::value) {
            None => Some(0),
            Some(Some(Value::Integer(places))) => Some((*places).try_into().unwrap_or(0)),
            Some(_) => None,
        },
        Kind::Call(Function::Temporal(Temporal::Extract(part))) => Some(if part.has_fraction() { 9 } else { 0 }),
        Kind::Call(Function::Arithmetic(Operator::Divide) | Function::Temporal(_)) => None,
        Kind::Call(Function::Math(math)) if !matches!(math, Math::Negate | Math::Abs) => None,
        _ => Some(of_args()?.into_iter().max().unwrap_or(0)),
    }
}

/// Converts values of the type `from` as an `INSERT` into a column of the type `dtype` would.
pub fn to_series(vector: &Vector, from: Type, dtype: &DataType) -> SqlResult<Series> {
    let to = type_of(dtype);
    let values = (0..vector.len()).map(|row| cast::cast(vector.value(row), from, to, Modifier::None));
    let ticks = |value: Value| {
        Ok(Some(match (value, dtype) {
            (Value::Numeric(number), DataType::Decimal(_, scale)) => {
                number.to_units(*scale as u8, Rounding::HalfAwayFromZero)?
            }
            (Value::Integer(nanos), DataType::Datetime(unit, _)) => nanos.div_euclid(nanos_per_tick(*unit)),
            // A duration has a fixed length, and a month has none.
            (Value::Interval(interval), _) if interval.months != 0 => return Err(SqlError::InvalidCast),
            (Value::Interval(interval), DataType::Duration(unit)) => interval.span() / nanos_per_tick(*unit),
            (Value::Integer(number), _) => number,
            (Value::Boolean(truth), _) => truth.into(),
            _ => return Ok(None),
        }))
    };
    let series = match to {
        Type::Null => Ok(Series::new_null(PlSmallStr::EMPTY, vector.len())),
        Type::Text => {
            let texts =
                values.map(|value| value.map(|value| if let Value::Text(text) = value { Some(text) } else { None }));
            texts.collect::<SqlResult<StringChunked>>()?.cast(dtype)
        }
        Type::Real | Type::Double => {
            let floats =
                values.map(|value| value.map(|value| if let Value::Float(float) = value { Some(float) } else { None }));
            floats.collect::<SqlResult<Float64Chunked>>()?.cast(dtype)
        }
        _ => series_from_ticks(values.map(|value| ticks(value?)).collect::<SqlResult<_>>()?, dtype),
    };
    series.or(Err(SqlError::Overflow))
}

fn series_from_ticks(ticks: Int128Chunked, dtype: &DataType) -> PolarsResult<Series> {
    let narrow = |ticks: Int128Chunked| ticks.into_series().strict_cast(&dtype.to_physical());
    Ok(match dtype {
        DataType::Decimal(precision, scale) => ticks.into_decimal(*precision, *scale)?.into_series(),
        DataType::Datetime(unit, zone) => narrow(ticks)?.into_datetime(*unit, zone.clone()),
        _ => narrow(ticks)?.strict_cast(dtype)?,
    })
}

/// Converts values to texts that are equal when the values are, even for numbers of different types, or for a date and
/// a timestamp.
pub fn as_keys(column: &Column) -> PolarsResult<Column> {
    let (vector, ty) = (to_vector(column.as_materialized_series())?, type_of(column.dtype()));
    let key = |row| {
        Some(match vector.get(row).unwrap_or(Value::Float(f64::NAN)) {
            Value::Null => return None,
            Value::Boolean(truth) => u8::from(truth).to_string(),
            Value::Integer(days) if ty == Type::Date => (days * DAY).to_string(),
            Value::Integer(number) => number.to_string(),
            Value::Numeric(number) => number.to_decimal()?.normalized().to_plain_string(),
            Value::Float(number) => (number + 0.0).to_string(),
            Value::Text(text) => text.into_owned(),
            Value::Interval(interval) => interval.span().to_string(),
        })
    };
    Ok((0..column.len()).map(key).collect::<StringChunked>().with_name(column.name().clone()).into_column())
}

/// A target's schema is written for the types that Polars SQL itself produces. A computed column is therefore converted
/// to `polars_dtype` where the target declares that type, or where nothing is lost.
pub fn for_target(
    column: &Series,
    polars_dtype: Option<&DataType>,
    declared: Option<&ColumnType>,
) -> Result<Series, String> {
    let is_declared = |dtype: &DataType| declared.is_some_and(|declared| declared.admits(&column_type(dtype)));
    let (own, from) = (column.dtype(), type_of(column.dtype()));
    let converted = |dtype: &DataType| {
        let vector = to_vector(column).ok().filter(|vector| vector.errors.is_none())?;
        Some(to_series(&vector, from, dtype).ok()?.with_name(column.name().clone()))
    };
    let out_of_range = || format!("a value of `{}` is out of the range of its declared type", column.name());
    match polars_dtype.filter(|polars_dtype| *polars_dtype != own && from.wider(type_of(polars_dtype)).is_some()) {
        _ if is_declared(own) => Ok(column.clone()),
        // Polars counts in UInt32, which nobody declares.
        _ if matches!(own, DataType::UInt32 | DataType::Int128) && is_declared(&DataType::Int64) => {
            converted(&DataType::Int64).ok_or_else(out_of_range)
        }
        Some(polars_dtype) if is_declared(polars_dtype) => converted(polars_dtype).ok_or_else(out_of_range),
        Some(float) if declared.is_none() && float.is_float() && own.is_decimal() => {
            converted(float).ok_or_else(out_of_range)
        }
        Some(polars_dtype) if declared.is_none() => {
            let loses_nothing = |other: &Series| other.cast(own).is_ok_and(|back| back.equals_missing(column));
            Ok(converted(polars_dtype).filter(loses_nothing).unwrap_or_else(|| column.clone()))
        }
        _ => Ok(column.clone()),
    }
}
