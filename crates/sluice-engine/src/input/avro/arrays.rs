//! Turns decoded Avro values into Arrow arrays.

use apache_avro::types::Value;
use bigdecimal::num_bigint::BigInt;
use polars::prelude::{ArrayRef, ArrowDataType, ArrowField};
use polars_arrow::array::{
    BooleanArray, ListArray, MutableBinaryViewArray, MutableFixedSizeBinaryArray, NullArray, PrimitiveArray,
    StructArray,
};
use polars_arrow::bitmap::Bitmap;
use polars_arrow::offset::Offsets;
use polars_arrow::types::NativeType;

use crate::input::columnar::logical;

/// Returns one array for each field of the records. A null record is null in every field.
pub fn field_arrays<'a>(
    records: Vec<Value>,
    dtypes: impl ExactSizeIterator<Item = &'a ArrowDataType>,
) -> Option<Vec<ArrayRef>> {
    let mut columns: Vec<_> = (0..dtypes.len()).map(|_| Vec::with_capacity(records.len())).collect();
    for record in records {
        match record {
            Value::Record(fields) => columns.iter_mut().zip(fields).for_each(|(all, (_, value))| all.push(value)),
            _ => columns.iter_mut().for_each(|all| all.push(Value::Null)),
        }
    }
    columns.into_iter().zip(dtypes).map(|(values, dtype)| array(values, dtype)).collect()
}

/// Returns `None` if a value does not fit the type.
fn array(values: Vec<Value>, dtype: &ArrowDataType) -> Option<ArrayRef> {
    let chosen_branch = |value| if let Value::Union(_, inner) = value { *inner } else { value };
    let values: Vec<_> = values.into_iter().map(chosen_branch).collect();
    let validity = || Some(values.iter().map(|value| !matches!(value, Value::Null)).collect::<Bitmap>());
    let dtype = dtype.to_storage();
    Some(match dtype {
        ArrowDataType::Null => NullArray::new(ArrowDataType::Null, values.len()).boxed(),
        ArrowDataType::Struct(fields) => {
            let (rows, validity) = (values.len(), validity());
            let members = field_arrays(values, fields.iter().map(|field| &field.dtype))?;
            StructArray::new(with_storage_types(dtype), rows, members, validity).boxed()
        }
        ArrowDataType::LargeList(item) => {
            let (validity, mut offsets, mut items) = (validity(), Offsets::<i64>::new(), Vec::new());
            for value in values {
                let own = items_of(value);
                offsets.try_push(own.len()).ok()?;
                items.extend(own);
            }
            ListArray::new(with_storage_types(dtype), offsets.into(), array(items, &item.dtype)?, validity).boxed()
        }
        ArrowDataType::Boolean => {
            let flag = |value: &Value| if let Value::Boolean(flag) = value { Some(*flag) } else { None };
            values.iter().map(flag).collect::<BooleanArray>().boxed()
        }
        ArrowDataType::Utf8View => {
            MutableBinaryViewArray::<str>::from_iterator(values.into_iter().map(text_of)).freeze().boxed()
        }
        ArrowDataType::BinaryView => {
            MutableBinaryViewArray::<[u8]>::from_iterator(values.into_iter().map(bytes_of)).freeze().boxed()
        }
        ArrowDataType::FixedSizeBinary(size) => {
            let fixed = MutableFixedSizeBinaryArray::try_from_iter(values.into_iter().map(bytes_of), *size);
            fixed.ok()?.freeze().boxed()
        }
        ArrowDataType::Float32 => {
            numbers(values, dtype, |value| if let Value::Float(number) = value { Some(number) } else { None })?
        }
        ArrowDataType::Float64 => {
            numbers(values, dtype, |value| if let Value::Double(number) = value { Some(number) } else { None })?
        }
        ArrowDataType::Decimal(..) => numbers(values, dtype, |value| match value {
            Value::Decimal(units) => i128::try_from(BigInt::from(units)).ok(),
            _ => None,
        })?,
        ArrowDataType::Int32 | ArrowDataType::Date32 | ArrowDataType::Time32(_) => {
            numbers(values, dtype, |value| i32::try_from(integer_of(&value)?).ok())?
        }
        _ => numbers(values, dtype, |value| integer_of(&value))?,
    })
}

fn with_storage_types(dtype: &ArrowDataType) -> ArrowDataType {
    logical::for_decoder(&ArrowField::new("".into(), dtype.clone(), true)).dtype
}

fn numbers<T: NativeType>(
    values: Vec<Value>,
    dtype: &ArrowDataType,
    number: impl Fn(Value) -> Option<T>,
) -> Option<ArrayRef> {
    let number = |value| if matches!(value, Value::Null) { Some(None) } else { number(value).map(Some) };
    Some(values.into_iter().map(number).collect::<Option<PrimitiveArray<T>>>()?.to(dtype.clone()).boxed())
}

/// Returns the items of an array, or the entries of a map. Those are sorted, since the library loses their order.
fn items_of(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Map(entries) => {
            let entry = |(key, value)| Value::Record(vec![(String::new(), Value::String(key)), (String::new(), value)]);
            entries.into_iter().collect::<std::collections::BTreeMap<_, _>>().into_iter().map(entry).collect()
        }
        _ => Vec::new(),
    }
}

pub fn integer_of(value: &Value) -> Option<i64> {
    match *value {
        Value::Int(number) | Value::Date(number) | Value::TimeMillis(number) => Some(number.into()),
        Value::Long(number)
        | Value::TimeMicros(number)
        | Value::TimestampMillis(number)
        | Value::TimestampMicros(number)
        | Value::TimestampNanos(number)
        | Value::LocalTimestampMillis(number)
        | Value::LocalTimestampMicros(number)
        | Value::LocalTimestampNanos(number) => Some(number),
        _ => None,
    }
}

pub fn text_of(value: Value) -> Option<String> {
    match value {
        Value::String(text) | Value::Enum(_, text) => Some(text),
        // Unlike the plain form, this one stays short whatever the exponent.
        Value::BigDecimal(number) => Some(number.to_string()),
        _ => None,
    }
}

pub fn bytes_of(value: Value) -> Option<Vec<u8>> {
    match value {
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => Some(bytes),
        Value::Decimal(units) => Some(BigInt::from(units).to_signed_bytes_be()),
        Value::Uuid(id) => Some(id.as_bytes().to_vec()),
        Value::Duration(span) => Some(<[u8; 12]>::from(span).to_vec()),
        _ => None,
    }
}
