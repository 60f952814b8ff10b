//! The types of Parquet and Arrow that Polars does not have. They are decoded as they are stored, and then converted.
//!
//! A schema marks those that Arrow does not have either with an extension type.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use polars::prelude::{ArrayRef, ArrowDataType, ArrowField, PolarsResult, Series, TimeZone, polars_err};
use polars_arrow::array::{
    Array, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, FixedSizeListArray, ListArray, MapArray,
    MutableBinaryViewArray, PrimitiveArray, StructArray,
};
use polars_arrow::datatypes::ExtensionType;
use polars_arrow::types::{NativeType, days_ms, months_days_ns};
use sluice_contract::model::{ColumnType, Tz};

use super::types::series_of;
use super::zones::{self, change_leaves};

pub const UUID: &str = "arrow.uuid";
const BOOL8: &str = "arrow.bool8";
pub const INTERVAL: &str = "sluice.interval";
/// Its metadata is the precision and the scale, with a comma between them.
pub const DECIMAL: &str = "sluice.decimal";
/// Its metadata is the name of the type that it replaces.
const UNSUPPORTED: &str = "sluice.unsupported";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    Uuid,
    Bool8,
    Interval,
    /// A decimal of Arrow that is stored in another width than Polars' 128 bits, and fits those.
    Decimal {
        precision: usize,
        scale: usize,
    },
    /// A decimal that may not fit 128 bits. Parquet stores its most significant byte first, and Arrow last.
    WideDecimal {
        precision: usize,
        scale: usize,
        is_big_endian: bool,
    },
}

pub fn extension(name: &str, inner: ArrowDataType, metadata: Option<String>) -> ArrowDataType {
    ArrowDataType::Extension(Box::new(ExtensionType { name: name.into(), inner, metadata: metadata.map(Into::into) }))
}

/// Returns the stand-in for a column that cannot be read. It decodes as nulls.
pub fn unsupported(name: &str, type_name: &str) -> ArrowField {
    ArrowField::new(name.into(), extension(UNSUPPORTED, ArrowDataType::Null, Some(type_name.to_owned())), true)
}

/// Returns the name of the type that an [`unsupported`] column has in the file.
pub fn unsupported_type(field: &ArrowField) -> Option<&str> {
    let ArrowDataType::Extension(extension) = &field.dtype else { return None };
    extension.metadata.as_deref().filter(|_| extension.name == UNSUPPORTED)
}

/// Prepares a field as a file states it. An extension type that changes no value's meaning gives way to its storage type.
pub fn normalize(field: &mut ArrowField) {
    let mut problem = None;
    change_leaves(field, &mut |dtype| match dtype {
        ArrowDataType::Extension(extension) => {
            let is_known = matches!(
                (extension.name.as_str(), &extension.inner),
                (UUID, ArrowDataType::FixedSizeBinary(16)) | (BOOL8, ArrowDataType::Int8)
            );
            if !is_known {
                let mut storage = ArrowField::new("".into(), extension.inner.clone(), true);
                normalize(&mut storage);
                problem = unsupported_type(&storage).map(str::to_owned).or(problem.take());
                *dtype = storage.dtype;
            }
        }
        ArrowDataType::Dictionary(_, values, _) if Logical::of(values).is_some() => {
            problem = Some("dictionary of intervals or decimals".to_owned());
        }
        ArrowDataType::Timestamp(_, Some(zone))
            if TimeZone::opt_try_new(Some(zone.clone())).is_err() && zone.parse::<Tz>().is_err() =>
        {
            problem = Some("timestamp in an unknown time zone".to_owned());
        }
        _ => {}
    });
    if let Some(type_name) = problem {
        *field = unsupported(&field.name, &type_name);
    }
}

/// Returns the field with the types in which its values are stored.
pub fn for_decoder(field: &ArrowField) -> ArrowField {
    let mut field = zones::for_polars(field);
    change_leaves(&mut field, &mut |dtype| {
        *dtype = match dtype.to_storage() {
            ArrowDataType::Decimal256(..) => ArrowDataType::FixedSizeBinary(32),
            storage => storage.clone(),
        }
    });
    field
}

/// Returns the field with the types that its values have once they are converted.
pub fn converted(field: &ArrowField) -> ArrowField {
    let mut field = field.clone();
    change_leaves(&mut field, &mut |dtype| {
        *dtype = match Logical::of(dtype) {
            Some(Logical::Bool8) => ArrowDataType::Boolean,
            Some(Logical::Decimal { precision, scale }) => ArrowDataType::Decimal(precision, scale),
            Some(_) => ArrowDataType::Utf8View,
            None => dtype.to_storage().clone(),
        }
    });
    field
}

/// Builds a series from arrays that were decoded with the types of [`for_decoder`].
pub fn series(stated: &ArrowField, mut arrays: Vec<ArrayRef>) -> PolarsResult<Series> {
    let field = converted(stated);
    if field.dtype != stated.dtype {
        let arrays_of_field = arrays.iter().map(|array| convert(&**array, &stated.dtype)).collect::<Option<_>>();
        arrays = arrays_of_field.ok_or_else(|| polars_err!(ComputeError: "a value is not of its type"))?;
    }
    series_of(&zones::for_polars(&field), arrays)
}

fn convert(array: &dyn Array, stated: &ArrowDataType) -> Option<ArrayRef> {
    let (any, validity) = (array.as_any(), array.validity().cloned());
    let child = |values: &ArrayRef, field: &ArrowField| {
        let values = convert(&**values, &field.dtype)?;
        Some((Box::new(ArrowField { dtype: values.dtype().clone(), ..field.clone() }), values))
    };
    Some(match stated {
        ArrowDataType::List(item) => {
            let lists = any.downcast_ref::<ListArray<i32>>()?;
            let (item, values) = child(lists.values(), item)?;
            ListArray::new(ArrowDataType::List(item), lists.offsets().clone(), values, validity).boxed()
        }
        ArrowDataType::LargeList(item) => {
            let lists = any.downcast_ref::<ListArray<i64>>()?;
            let (item, values) = child(lists.values(), item)?;
            ListArray::new(ArrowDataType::LargeList(item), lists.offsets().clone(), values, validity).boxed()
        }
        ArrowDataType::FixedSizeList(item, size) => {
            let (item, values) = child(any.downcast_ref::<FixedSizeListArray>()?.values(), item)?;
            FixedSizeListArray::new(ArrowDataType::FixedSizeList(item, *size), array.len(), values, validity).boxed()
        }
        ArrowDataType::Map(entry, is_sorted) => {
            let maps = any.downcast_ref::<MapArray>()?;
            let (entry, entries) = child(maps.field(), entry)?;
            MapArray::new(ArrowDataType::Map(entry, *is_sorted), maps.offsets().clone(), entries, validity).boxed()
        }
        ArrowDataType::Struct(fields) => {
            let members = any.downcast_ref::<StructArray>()?.values().iter().zip(fields);
            let members = members.map(|(values, field)| child(values, field).map(|(field, values)| (*field, values)));
            let (fields, values) = members.collect::<Option<_>>()?;
            StructArray::new(ArrowDataType::Struct(fields), array.len(), values, validity).boxed()
        }
        leaf => return Logical::of(leaf).map_or(Some(array.to_boxed()), |logical| logical.convert(array)),
    })
}

impl Logical {
    pub fn of(dtype: &ArrowDataType) -> Option<Self> {
        match dtype {
            ArrowDataType::Interval(_) => Some(Self::Interval),
            &ArrowDataType::Decimal256(precision, scale) if precision > ColumnType::MAX_DIGITS.into() => {
                Some(Self::WideDecimal { precision, scale, is_big_endian: false })
            }
            &ArrowDataType::Decimal32(precision, scale)
            | &ArrowDataType::Decimal64(precision, scale)
            | &ArrowDataType::Decimal256(precision, scale) => Some(Self::Decimal { precision, scale }),
            ArrowDataType::Extension(extension) => match extension.name.as_str() {
                UUID => Some(Self::Uuid),
                BOOL8 => Some(Self::Bool8),
                INTERVAL => Some(Self::Interval),
                DECIMAL => {
                    let (precision, scale) = extension.metadata.as_ref()?.split_once(',')?;
                    Some(Self::WideDecimal {
                        precision: precision.parse().ok()?,
                        scale: scale.parse().ok()?,
                        is_big_endian: true,
                    })
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn convert(self, array: &dyn Array) -> Option<ArrayRef> {
        match self {
            Self::Bool8 => {
                let numbers = array.as_any().downcast_ref::<PrimitiveArray<i8>>()?;
                Some(numbers.iter().map(|number| Some(*number? != 0)).collect::<BooleanArray>().boxed())
            }
            Self::Uuid => bytes_as_text(array, |bytes| uuid::Uuid::from_slice(bytes).unwrap_or_default().to_string()),
            Self::Interval => bytes_as_text(array, stored_interval_text)
                .or_else(|| numbers_as_text(array, |months: i32| interval_text(months.into(), 0, 0)))
                .or_else(|| {
                    let nanos = |span: days_ms| i64::from(span.milliseconds()) * 1_000_000;
                    numbers_as_text(array, |span: days_ms| interval_text(0, span.days().into(), nanos(span)))
                })
                .or_else(|| {
                    numbers_as_text(array, |span: months_days_ns| {
                        interval_text(span.months().into(), span.days().into(), span.ns())
                    })
                }),
            Self::Decimal { precision, scale } => {
                let units = widened::<i32>(array).or_else(|| widened::<i64>(array)).or_else(|| {
                    let narrowed = |bytes: Option<&[u8]>| {
                        bytes.map(|bytes| BigInt::from_signed_bytes_le(bytes).try_into()).transpose().ok()
                    };
                    array.as_any().downcast_ref::<FixedSizeBinaryArray>()?.iter().map(narrowed).collect()
                });
                Some(units?.to(ArrowDataType::Decimal(precision, scale)).boxed())
            }
            Self::WideDecimal { scale, is_big_endian, .. } => {
                let units = if is_big_endian { BigInt::from_signed_bytes_be } else { BigInt::from_signed_bytes_le };
                bytes_as_text(array, |bytes| BigDecimal::new(units(bytes), scale as i64).to_plain_string())
            }
        }
    }
}

fn widened<T: NativeType + Into<i128>>(array: &dyn Array) -> Option<PrimitiveArray<i128>> {
    Some(
        array
            .as_any()
            .downcast_ref::<PrimitiveArray<T>>()?
            .iter()
            .map(|units| units.map(|units| (*units).into()))
            .collect(),
    )
}

/// Parquet and Avro store an interval as months, days and milliseconds, in four bytes each.
pub fn stored_interval_text(bytes: &[u8]) -> String {
    let [months, days, millis] = [0, 1, 2].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]).into());
    interval_text(months, days, millis * 1_000_000)
}

/// Writes an ISO 8601 duration, in which each part has its own sign, as in PostgreSQL.
fn interval_text(months: i64, days: i64, nanos: i64) -> String {
    let months = if months == 0 { String::new() } else { format!("{months}M") };
    format!("P{months}{days}DT{}S", BigDecimal::new(nanos.into(), 9).normalized().to_plain_string())
}

fn texts(values: impl Iterator<Item = Option<String>>) -> ArrayRef {
    MutableBinaryViewArray::<str>::from_iterator(values).freeze().boxed()
}

fn bytes_as_text(array: &dyn Array, text: impl Fn(&[u8]) -> String) -> Option<ArrayRef> {
    let any = array.as_any();
    let fixed = any.downcast_ref::<FixedSizeBinaryArray>().map(|all| texts(all.iter().map(|bytes| bytes.map(&text))));
    fixed.or_else(|| any.downcast_ref::<BinaryViewArray>().map(|all| texts(all.iter().map(|bytes| bytes.map(&text)))))
}

fn numbers_as_text<T: NativeType>(array: &dyn Array, text: impl Fn(T) -> String) -> Option<ArrayRef> {
    Some(texts(array.as_any().downcast_ref::<PrimitiveArray<T>>()?.iter().map(|number| number.copied().map(&text))))
}
