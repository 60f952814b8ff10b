//! Translates a Delta table's schema.

use delta_kernel::schema::{DataType, PrimitiveType, StructField, StructType};
use delta_kernel::table_features::ColumnMappingMode;
use serde::Deserialize;
use sluice_engine::input::Stop;
use sluice_engine::input::table::{Field, Primitive, Type};

use crate::tables::unreadable;

pub fn fields(schema: &StructType, mode: ColumnMappingMode) -> Result<Vec<Field>, Stop> {
    let field = |field: &StructField| {
        require_supported_changes(field)?;
        let (id, stored_names) = match mode {
            ColumnMappingMode::Id => (field.column_mapping_id().and_then(|id| id.try_into().ok()), Vec::new()),
            _ => (None, vec![field.physical_name(mode).to_owned()]),
        };
        if id.is_none() && stored_names.is_empty() {
            return unreadable(format!("column `{}` of the Delta table has no usable field id", field.name));
        }
        Ok(Field { name: field.name.clone(), id, stored_names, kind: kind(&field.data_type, mode)?, default: None })
    };
    schema.fields().map(field).collect()
}

fn kind(data_type: &DataType, mode: ColumnMappingMode) -> Result<Type, Stop> {
    Ok(match data_type {
        DataType::Primitive(own) => primitive(own).map_or_else(|| Type::Unsupported(own.to_string()), Type::Primitive),
        DataType::Struct(members) => Type::Struct(fields(members, mode)?),
        DataType::Array(array) => Type::List(kind(&array.element_type, mode)?.into()),
        DataType::Map(map) => Type::Map([kind(&map.key_type, mode)?, kind(&map.value_type, mode)?].into()),
        DataType::Variant(_) => Type::Unsupported("variant".to_owned()),
    })
}

fn primitive(own: &PrimitiveType) -> Option<Primitive> {
    Some(match own {
        PrimitiveType::Void => Primitive::Null,
        PrimitiveType::Boolean => Primitive::Boolean,
        PrimitiveType::Byte => Primitive::Int8,
        PrimitiveType::Short => Primitive::Int16,
        PrimitiveType::Integer => Primitive::Int32,
        PrimitiveType::Long => Primitive::Int64,
        PrimitiveType::Float => Primitive::Float32,
        PrimitiveType::Double => Primitive::Float64,
        PrimitiveType::Decimal(decimal) => {
            Primitive::Decimal { precision: decimal.precision(), scale: decimal.scale() }
        }
        PrimitiveType::String => Primitive::String,
        PrimitiveType::Binary => Primitive::Binary,
        PrimitiveType::Date => Primitive::Date,
        PrimitiveType::Timestamp => Primitive::Timestamp { in_utc: true, in_nanos: false },
        PrimitiveType::TimestampNtz => Primitive::Timestamp { in_utc: false, in_nanos: false },
        PrimitiveType::IntervalYearMonth | PrimitiveType::IntervalDayTime => return None,
    })
}

/// The protocol requires a reader to refuse a change of type that is not a known widening.
fn require_supported_changes(field: &StructField) -> Result<(), Stop> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Change {
        from_type: PrimitiveType,
        to_type: PrimitiveType,
    }
    let Some(stated) = field.metadata.get("delta.typeChanges") else { return Ok(()) };
    let is_supported =
        |change: &Change| primitive(&change.from_type).zip(primitive(&change.to_type)).is_some_and(widens);
    match Vec::<Change>::deserialize(serde_json::json!(stated)) {
        Ok(changes) if changes.iter().all(is_supported) => Ok(()),
        _ => unreadable(format!(
            "column `{}` of the Delta table has a change in `delta.typeChanges` that Sluice does not support",
            field.name
        )),
    }
}

fn widens((from, to): (Primitive, Primitive)) -> bool {
    use Primitive::{Date, Decimal, Float32, Float64, Int8, Int16, Int32, Int64, Timestamp};
    let digits_and_places = |kind| match kind {
        Int8 | Int16 | Int32 => Some((10, 0)),
        Int64 => Some((20, 0)),
        Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    };
    match (from, to) {
        (Int8, Int16) | (Int8 | Int16, Int32) | (Int8 | Int16 | Int32, Int64 | Float64) | (Float32, Float64) => true,
        (Date, Timestamp { in_utc: false, .. }) => true,
        (_, Decimal { precision, scale }) => {
            digits_and_places(from).is_some_and(|(digits, places)| digits <= precision - scale && places <= scale)
        }
        _ => false,
    }
}
