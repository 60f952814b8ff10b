//! Values that a file can store but their own type does not allow, such as 123456.78 in a `Decimal(5, 2)`.

use polars::prelude::{ArrowDataType, DataType, Int128Chunked, IntoSeries};
use polars_arrow::array::{
    Array, ArrayRef, DictionaryArray, DictionaryKey, FixedSizeListArray, ListArray, MapArray, PrimitiveArray,
    StructArray,
};
use polars_arrow::datatypes::TimeUnit;
use polars_arrow::types::NativeType;

use crate::input::Cells;
use crate::input::text::OUT_OF_RANGE;

fn fits_precision(scaled: i128, precision: usize) -> bool {
    10_u128.checked_pow(precision as u32).is_none_or(|limit| scaled.unsigned_abs() < limit)
}

/// Marks each decimal that has more digits than its precision as a read error.
pub fn mark_excess_digits(Cells { series, unreadable, owners, .. }: &mut Cells) {
    let (DataType::Decimal(precision, scale), Some(decimals)) = (series.dtype().clone(), series.try_decimal()) else {
        return;
    };
    let limit = 10_u128.saturating_pow(precision as u32);
    let mut values = decimals.physical().downcast_iter().flat_map(|array| array.values().iter());
    if values.all(|scaled| scaled.unsigned_abs() < limit) {
        return;
    }
    drop(values);
    let checked = decimals.physical().iter().enumerate().map(|(index, scaled)| {
        let fits = fits_precision(scaled?, precision);
        if !fits {
            unreadable.push((owners.as_ref().map_or(index, |owners| owners[index]), OUT_OF_RANGE));
        }
        scaled.filter(|_| fits)
    });
    let checked = checked.collect::<Int128Chunked>().with_name(series.name().clone());
    *series = checked.into_decimal_unchecked(precision, scale).into_series();
    unreadable.dedup_by_key(|(row, _)| *row);
}

/// Whether the values within lists, structs and dictionaries are in range, and values in seconds fit Polars'
/// milliseconds. Polars would silently turn other values into nulls or change them.
pub fn has_valid_items(array: &dyn Array) -> bool {
    fits_milliseconds(array) && children(array).into_iter().all(|child| is_in_range(child) && has_valid_items(child))
}

fn fits_milliseconds(array: &dyn Array) -> bool {
    let is_in_seconds = matches!(
        array.dtype(),
        ArrowDataType::Timestamp(TimeUnit::Second, _) | ArrowDataType::Duration(TimeUnit::Second)
    );
    !is_in_seconds || all(array, |seconds: i64| seconds.checked_mul(1000).is_some())
}

fn all<T: NativeType>(array: &dyn Array, test: impl Fn(T) -> bool) -> bool {
    array.as_any().downcast_ref::<PrimitiveArray<T>>().is_none_or(|values| values.non_null_values_iter().all(test))
}

fn children(array: &dyn Array) -> Vec<&dyn Array> {
    let any = array.as_any();
    let items = (any.downcast_ref::<ListArray<i32>>().map(ListArray::values))
        .or_else(|| any.downcast_ref::<ListArray<i64>>().map(ListArray::values))
        .or_else(|| any.downcast_ref::<FixedSizeListArray>().map(FixedSizeListArray::values))
        .or_else(|| any.downcast_ref::<MapArray>().map(MapArray::field))
        .or_else(|| dictionary_values(array));
    let fields = any.downcast_ref::<StructArray>().into_iter().flat_map(StructArray::values);
    items.into_iter().chain(fields).map(|child| &**child).collect()
}

fn dictionary_values(array: &dyn Array) -> Option<&ArrayRef> {
    fn with_keys<K: DictionaryKey>(array: &dyn Array) -> Option<&ArrayRef> {
        array.as_any().downcast_ref::<DictionaryArray<K>>().map(DictionaryArray::values)
    }
    let signed = [with_keys::<i8>, with_keys::<i16>, with_keys::<i32>, with_keys::<i64>];
    let unsigned = [with_keys::<u8>, with_keys::<u16>, with_keys::<u32>, with_keys::<u64>];
    signed.into_iter().chain(unsigned).find_map(|values| values(array))
}

fn is_in_range(array: &dyn Array) -> bool {
    let day = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0..86_400_i64,
        TimeUnit::Millisecond => 0..86_400_000,
        TimeUnit::Microsecond => 0..86_400_000_000,
        TimeUnit::Nanosecond => 0..86_400_000_000_000,
    };
    match array.dtype() {
        ArrowDataType::Decimal(precision, _) => all(array, |scaled| fits_precision(scaled, *precision)),
        ArrowDataType::Time32(unit) => all(array, |ticks: i32| day(unit).contains(&ticks.into())),
        ArrowDataType::Time64(unit) => all(array, |ticks| day(unit).contains(&ticks)),
        _ => true,
    }
}
