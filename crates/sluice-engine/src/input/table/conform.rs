//! Finds a table's columns in one data file, and converts them to the table's current names and types.

use polars::prelude::{
    ArrowDataType, ArrowField, BinaryChunked, DataType, Int64Chunked, IntoSeries, PlSmallStr, PolarsResult, Series,
    StringChunked, StructChunked, polars_err,
};
use polars_arrow::datatypes::TimeUnit;

use super::snapshot::{Field, Primitive, Type};
use crate::input::columnar::{column_type, logical};
use crate::input::text::ColumnConverter;
use crate::input::{Request, Stop, unreadable};

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// Where a file's values of a column or struct field come from.
pub enum Origin {
    /// The stored column or field with this index.
    Stored(usize, Conversion),
    /// One value, for every row.
    Constant(Series),
}

pub enum Conversion {
    Keep,
    Cast(DataType),
    /// Converts dates or timestamps, whose units are this many nanoseconds long.
    Rescale {
        from: i64,
        to: i64,
        dtype: DataType,
    },
    UuidText,
    Struct(Vec<(PlSmallStr, Origin)>),
    List(Box<Conversion>),
}

pub fn field_id(stored: &ArrowField) -> Option<i32> {
    stored.metadata.as_ref()?.get("PARQUET:field_id")?.parse().ok()
}

pub fn index_by_id(field: &Field, stored: &[ArrowField]) -> Option<usize> {
    stored.iter().position(|stored| field.id.is_some() && field_id(stored) == field.id)
}

/// Only Delta has fields without an id, and its names are not case-sensitive.
fn index_by_name(field: &Field, stored: &[ArrowField]) -> Option<usize> {
    let find = |is_same: fn(&str, &str) -> bool| {
        stored.iter().position(|stored| {
            (field.id.is_none() || field_id(stored).is_none())
                && field.stored_names.iter().any(|name| is_same(name, &stored.name))
        })
    };
    find(|one, other| one == other)
        .or_else(|| field.id.is_none().then(|| find(|one, other| one.to_lowercase() == other.to_lowercase()))?)
}

impl Origin {
    /// Finds `field` among the `stored` ones. The error says why its values cannot be read.
    pub fn of(field: &Field, stored: &[ArrowField], request: &Request) -> Result<Self, Stop> {
        let Some(index) = index_by_id(field, stored).or_else(|| index_by_name(field, stored)) else {
            return Self::constant(field, field.default.as_deref(), request);
        };
        let stored_type = logical::converted(&stored[index]).dtype;
        if stored_type == ArrowDataType::Null && logical::unsupported_type(&stored[index]).is_none() {
            return Self::constant(field, None, request);
        }
        match Conversion::of(&stored_type, &field.kind, request)? {
            Some(conversion) => Ok(Self::Stored(index, conversion)),
            None => unreadable(format!(
                "column `{}` is stored as {}, which cannot be read as the table's {}",
                field.name,
                column_type(&DataType::from_arrow_dtype(&stored_type)),
                column_type(&dtype_of(&field.kind)),
            )),
        }
    }

    pub fn constant(field: &Field, text: Option<&str>, request: &Request) -> Result<Self, Stop> {
        let value = match (&field.kind, text) {
            (kind, None) => Some(Series::full_null(PlSmallStr::EMPTY, 1, &dtype_of(kind))),
            (Type::Primitive(primitive), text) => constant(&[text], *primitive, request),
            _ => None,
        };
        value.map(Self::Constant).ok_or_else(|| {
            Stop::Unreadable(format!("the partition value or default of column `{}` is not of its type", field.name))
        })
    }
}

fn dtype_of(kind: &Type) -> DataType {
    kind.to_arrow().map_or(DataType::Null, |dtype| DataType::from_arrow_dtype(&dtype))
}

/// Parses values that a table's metadata has as text. Returns `None` if one is not of the type. `request` must declare
/// no column.
pub fn constant(texts: &[Option<&str>], primitive: Primitive, request: &Request) -> Option<Series> {
    let dtype = DataType::from_arrow_dtype(&primitive.to_arrow());
    let strings = texts.iter().copied().collect::<StringChunked>().into_series();
    match primitive {
        Primitive::String | Primitive::Uuid => Some(strings),
        Primitive::Null => Some(Series::new_null(PlSmallStr::EMPTY, texts.len())),
        Primitive::Binary => {
            let bytes = texts.iter().map(|text| text.map(hex::decode).transpose().ok());
            Some(bytes.collect::<Option<BinaryChunked>>()?.into_series())
        }
        // Unlike the reader of cells, the cast takes NaN and the infinities.
        Primitive::Float32 | Primitive::Float64 => strings.strict_cast(&dtype).ok(),
        _ => {
            let converter = ColumnConverter::from_text("", column_type(&dtype), request);
            let series = converter.read(&strings)?.series;
            (series.null_count() == strings.null_count()).then(|| series.strict_cast(&dtype).ok())?
        }
    }
}

fn nanos_per_tick(dtype: &ArrowDataType) -> Option<i64> {
    match dtype {
        ArrowDataType::Date32 => Some(NANOS_PER_DAY),
        ArrowDataType::Timestamp(TimeUnit::Millisecond, _) => Some(1_000_000),
        ArrowDataType::Timestamp(TimeUnit::Microsecond, _) => Some(1_000),
        ArrowDataType::Timestamp(TimeUnit::Nanosecond, _) => Some(1),
        _ => None,
    }
}

impl Conversion {
    /// Returns `None` if the stored type cannot be converted without loss.
    fn of(stored: &ArrowDataType, target: &Type, request: &Request) -> Result<Option<Self>, Stop> {
        use ArrowDataType::{LargeList, List, Map, Struct};
        Ok(match (stored, target) {
            (_, Type::Primitive(primitive)) => Self::of_primitive(stored, *primitive),
            (ArrowDataType::Null, _) => Some(Self::Cast(dtype_of(target))),
            (Struct(stored), Type::Struct(fields)) => {
                let origin = |field: &Field| Ok((field.name.as_str().into(), Origin::of(field, stored, request)?));
                Some(Self::Struct(fields.iter().map(origin).collect::<Result<_, Stop>>()?))
            }
            (List(item) | LargeList(item), Type::List(kind)) => {
                Self::of(&item.dtype, kind, request)?.map(|item| Self::List(item.into()))
            }
            (Map(entry, _) | List(entry) | LargeList(entry), Type::Map(kinds)) => {
                let Struct(stored) = &entry.dtype else { return Ok(None) };
                let [key, value] = &stored[..] else { return Ok(None) };
                let both = Self::of(&key.dtype, &kinds[0], request)?.zip(Self::of(&value.dtype, &kinds[1], request)?);
                both.map(|(key, value)| {
                    let fields =
                        vec![("key".into(), Origin::Stored(0, key)), ("value".into(), Origin::Stored(1, value))];
                    Self::List(Self::Struct(fields).into())
                })
            }
            _ => None,
        })
    }

    fn of_primitive(stored: &ArrowDataType, primitive: Primitive) -> Option<Self> {
        let (from, to) = (DataType::from_arrow_dtype(stored), DataType::from_arrow_dtype(&primitive.to_arrow()));
        let is_lossless = match (&from, &to) {
            _ if from == to => return Some(Self::Keep),
            (DataType::Binary, _) if primitive == Primitive::Uuid => return Some(Self::UuidText),
            (DataType::Date | DataType::Datetime(..), DataType::Datetime(..)) => {
                let (from, to_ticks) = (nanos_per_tick(stored)?, nanos_per_tick(&primitive.to_arrow())?);
                return Some(Self::Rescale { from, to: to_ticks, dtype: to });
            }
            (DataType::Null, _) | (DataType::Binary, DataType::String) | (DataType::String, DataType::Binary) => true,
            (DataType::Decimal(_, places), DataType::Decimal(_, more_places)) => places <= more_places,
            (DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Float32, DataType::Float64) => true,
            // The cast fails on a value that does not fit.
            _ => from.is_integer() && (to.is_integer() || to.is_decimal()),
        };
        is_lossless.then_some(Self::Cast(to))
    }

    pub fn apply(&self, series: Series) -> PolarsResult<Series> {
        let unfit = || polars_err!(ComputeError: "a value does not fit the table's type");
        Ok(match self {
            Self::Keep => series,
            Self::Cast(dtype) => series.strict_cast(dtype)?,
            Self::Rescale { from, to, dtype } => {
                let mut ticks = series.to_physical_repr().cast(&DataType::Int64)?;
                if from != to {
                    let exact = |ticks: i64| match from > to {
                        true => ticks.checked_mul(from / to),
                        false => (ticks % (to / from) == 0).then(|| ticks / (to / from)),
                    };
                    let all =
                        ticks.i64()?.iter().map(|ticks| ticks.map(|ticks| exact(ticks).ok_or_else(unfit)).transpose());
                    ticks = all.collect::<PolarsResult<Int64Chunked>>()?.into_series();
                }
                let DataType::Datetime(unit, zone) = dtype else { return Err(unfit()) };
                ticks.into_datetime(*unit, zone.clone())
            }
            Self::UuidText => {
                let text = |bytes| uuid::Uuid::from_slice(bytes).map(|id| id.to_string()).map_err(|_| unfit());
                let all = series.binary()?.iter().map(|bytes| bytes.map(text).transpose());
                all.collect::<PolarsResult<StringChunked>>()?.into_series()
            }
            Self::List(item) => series.list()?.apply_to_inner(&|items| item.apply(items))?.into_series(),
            Self::Struct(origins) => {
                let (stored, rows) = (series.struct_()?.fields_as_series(), series.len());
                let field = |(name, origin): &(PlSmallStr, Origin)| {
                    let values = match origin {
                        Origin::Stored(index, conversion) => conversion.apply(stored[*index].clone())?,
                        Origin::Constant(value) => value.new_from_index(0, rows),
                    };
                    Ok(values.with_name(name.clone()))
                };
                let fields = origins.iter().map(field).collect::<PolarsResult<Vec<_>>>()?;
                let structs =
                    StructChunked::from_series(series.name().clone(), rows, fields.iter())?.rechunk().into_owned();
                structs.with_outer_validity(series.rechunk_validity()).into_series()
            }
        })
    }
}
