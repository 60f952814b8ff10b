//! Handles columns in a fixed zone such as `+05:30`, which Polars cannot hold. They are decoded in UTC, and their
//! contract type keeps the zone.

use polars::prelude::{ArrowDataType, ArrowField, DataType};
use sluice_contract::model::{ColumnType, Tz, Zone};

use super::types::column_type;

/// Calls `change` for the field's type, or for each type that is nested in it.
pub fn change_leaves(field: &mut ArrowField, change: &mut impl FnMut(&mut ArrowDataType)) {
    match &mut field.dtype {
        ArrowDataType::List(item)
        | ArrowDataType::LargeList(item)
        | ArrowDataType::FixedSizeList(item, _)
        | ArrowDataType::Map(item, _) => change_leaves(item, change),
        ArrowDataType::Struct(fields) => fields.iter_mut().for_each(|field| change_leaves(field, change)),
        ArrowDataType::Dictionary(_, values, _) if matches!(**values, ArrowDataType::Timestamp(..)) => change(values),
        leaf => change(leaf),
    }
}

fn fixed_zone(dtype: &ArrowDataType) -> Option<Tz> {
    let ArrowDataType::Timestamp(_, Some(name)) = dtype else { return None };
    name.parse().ok().filter(|zone| matches!(zone, Tz::Fixed(_)))
}

/// Returns the field with every fixed zone replaced by UTC.
pub fn for_polars(field: &ArrowField) -> ArrowField {
    let mut field = field.clone();
    change_leaves(&mut field, &mut |dtype| {
        if let (Some(_), ArrowDataType::Timestamp(_, zone)) = (fixed_zone(dtype), dtype) {
            *zone = Some("UTC".into());
        }
    });
    field
}

pub fn column_type_of(field: &ArrowField) -> ColumnType {
    let mut kind = column_type(&DataType::from_arrow_field(&for_polars(field)));
    restore_zones(&mut kind, &field.dtype);
    kind
}

fn restore_zones(kind: &mut ColumnType, stated: &ArrowDataType) {
    match (kind, stated) {
        (kind, ArrowDataType::Dictionary(_, values, _)) => restore_zones(kind, values),
        (ColumnType::Datetime { zone, .. }, _) => *zone = fixed_zone(stated).map_or(*zone, Zone::Named),
        (
            ColumnType::List(Some(kind)) | ColumnType::Array(Some((kind, _))),
            ArrowDataType::List(item)
            | ArrowDataType::LargeList(item)
            | ArrowDataType::FixedSizeList(item, _)
            | ArrowDataType::Map(item, _),
        ) => restore_zones(kind, &item.dtype),
        (ColumnType::Struct(Some(kinds)), ArrowDataType::Struct(fields)) => {
            kinds.iter_mut().zip(fields).for_each(|((_, kind), field)| restore_zones(kind, &field.dtype));
        }
        _ => {}
    }
}
