//! Reads a Parquet file's footer and schema, including the logical types that Polars ignores or rejects.

use std::collections::HashMap;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use polars::prelude::{ArrowSchema, PolarsResult, polars_err};
use polars_arrow::datatypes::{ArrowDataType, Metadata, TimeUnit as ArrowUnit};
use polars_parquet::parquet::read::deserialize_metadata;
use polars_parquet::parquet::schema::types::{PrimitiveConvertedType, PrimitiveLogicalType, PrimitiveType};
use polars_parquet::read::schema::{
    SchemaInferenceOptions, infer_schema_with_options, parquet_to_arrow_schema_with_options,
    read_custom_key_value_metadata, read_schema_from_metadata,
};
use polars_parquet::read::{FileMetadata, PhysicalType, read_metadata};
use polars_parquet_format::thrift::protocol::{TCompactInputProtocol, TInputProtocol, TType};
use sluice_contract::model::{ColumnType, TimeUnit};

use super::ipc_schema::{self, SupportedSchema, malformed};
use super::logical::{self, extension};
use super::zones;
use crate::input::Request;
use crate::input::source::{Source, Stream};
use crate::input::text::fold_name;

/// Where the columns' types come from.
#[derive(Clone, Copy)]
pub enum TypeSource {
    /// The Arrow schema that the writer embedded, if there is one.
    Writer,
    /// Parquet's own schema, which also has the field ids.
    Parquet,
}

pub fn metadata(source: &Arc<Source>) -> PolarsResult<FileMetadata> {
    read_metadata(&mut Stream::new(source.clone())).or_else(|error| {
        let footer = without_newer_types(source).ok_or(error)?;
        Ok(deserialize_metadata(footer.into())?)
    })
}

/// Returns the footer without the logical types that Polars does not know, such as VARIANT and GEOMETRY. The format
/// lets a reader ignore those, and take the physical type.
fn without_newer_types(source: &Source) -> Option<Vec<u8>> {
    const SCHEMA: Option<i16> = Some(2);
    const LOGICAL_TYPE: Option<i16> = Some(10);
    /// In Thrift's compact protocol, only a struct with a field number over 15 starts with its bare type.
    const NEWER_TYPE: u8 = 0x0C;
    const NEXT_FIELD_NUMBER: u8 = 0x10;

    let (end, last_bytes) = source.tail(0, 8).ok()?;
    let length = u32::from_le_bytes(*last_bytes.first_chunk()?);
    let mut footer = source.window(end.checked_sub(length.into())?, length as usize).ok()?.bytes;
    let stream = Stream::new(Arc::new(Source::InMemory(footer.clone().into())));
    let mut protocol = TCompactInputProtocol::new(stream.clone(), usize::MAX);
    protocol.read_struct_begin().ok()?;
    while let field = protocol.read_field_begin().ok()?
        && field.id != SCHEMA
    {
        protocol.skip(field.field_type).ok()?;
    }
    for _ in 0..protocol.read_list_begin().ok()?.size {
        protocol.read_struct_begin().ok()?;
        while let (at, field) = (stream.position() as usize, protocol.read_field_begin().ok()?)
            && field.field_type != TType::Stop
        {
            // Under the next number, which is not in use, the field is skipped.
            if field.id == LOGICAL_TYPE && footer.get(at + 1) == Some(&NEWER_TYPE) {
                footer[at] = footer[at].checked_add(NEXT_FIELD_NUMBER)?;
            }
            protocol.skip(field.field_type).ok()?;
        }
        protocol.read_struct_end().ok()?;
    }
    Some(footer)
}

/// Infers the file's Arrow schema. INT96 timestamps state no unit, and nanoseconds overflow in 2262, so nanoseconds are
/// used only where the contract declares them.
pub fn arrow_schema(metadata: &FileMetadata, types: TypeSource, request: &Request) -> PolarsResult<ArrowSchema> {
    let (mut schema, in_nanos) =
        (inferred(metadata, types, ArrowUnit::Microsecond)?, inferred(metadata, types, ArrowUnit::Nanosecond)?);
    let leaves =
        metadata.schema().columns().chunk_by(|one, next| one.path_in_schema.first() == next.path_in_schema.first());
    let leaves: HashMap<_, _> = leaves.map(|leaves| (leaves[0].path_in_schema.first(), leaves)).collect();
    let key = |name: &str| if request.ignores_name_case { fold_name(name) } else { name.to_owned() };
    let declared: HashMap<_, _> = request.declared.iter().map(|(name, types)| (key(name), &types[..])).collect();
    for (field, nanos) in schema.iter_values_mut().zip(in_nanos.iter_values()) {
        let declared = declared.get(&key(&field.name)).copied().unwrap_or_default();
        if declared.iter().any(|kind| matches!(kind, ColumnType::Datetime { unit: Some(TimeUnit::Nanoseconds), .. })) {
            *field = nanos.clone();
        }
        logical::normalize(field);
        let keeps_bytes = declared.iter().any(|kind| holds_binary(kind));
        let mut leaves = leaves.get(&Some(&field.name)).copied().unwrap_or_default().iter();
        if logical::unsupported_type(field).is_none() {
            zones::change_leaves(field, &mut |dtype| {
                let stored = leaves.next().map(|leaf| &leaf.descriptor.primitive_type);
                if let Some(corrected) = stored.and_then(|stored| corrected(dtype, stored, keeps_bytes)) {
                    *dtype = corrected;
                }
            });
        }
    }
    Ok(schema)
}

/// Takes each column's type from the Arrow schema that the writer embedded, unless Polars cannot read that type. A list
/// view, for one, is an ordinary list in Parquet.
fn inferred(metadata: &FileMetadata, types: TypeSource, int96_unit: ArrowUnit) -> PolarsResult<ArrowSchema> {
    const KEY: &str = "ARROW:schema";
    let options = Some(SchemaInferenceOptions { int96_coerce_to_timeunit: int96_unit });
    if let TypeSource::Parquet = types {
        return Ok(parquet_to_arrow_schema_with_options(metadata.schema().fields(), &options));
    }
    let embedded = read_custom_key_value_metadata(metadata.key_value_metadata()).remove(KEY);
    let Some(embedded) = embedded.and_then(|text| BASE64_STANDARD.decode(text.as_str()).ok()) else {
        return infer_schema_with_options(metadata, &options);
    };
    let message = embedded.strip_prefix(&[0xFF; 4]).and_then(|rest| rest.get(4..)).unwrap_or(&embedded);
    let supported = SupportedSchema::of(ipc_schema::in_message(message)?).map_err(malformed)?;
    if supported.replaced.is_empty() {
        return infer_schema_with_options(metadata, &options);
    }
    let mut entries = Metadata::from([(KEY.into(), BASE64_STANDARD.encode(supported.message).into())]);
    let stated =
        read_schema_from_metadata(&mut entries)?.ok_or_else(|| polars_err!(ComputeError: "there is no schema"))?;
    let mut schema = parquet_to_arrow_schema_with_options(metadata.schema().fields(), &options);
    for (_, field) in
        schema.iter_values_mut().enumerate().filter(|(column, _)| !supported.replaced.contains_key(column))
    {
        stated.get(&field.name).into_iter().for_each(|own| field.clone_from(own));
    }
    Ok(schema)
}

fn holds_binary(kind: &ColumnType) -> bool {
    match kind {
        ColumnType::List(Some(item)) | ColumnType::Array(Some((item, _))) => holds_binary(item),
        ColumnType::Struct(Some(fields)) => fields.iter().any(|(_, kind)| holds_binary(kind)),
        other => *other == ColumnType::Binary,
    }
}

/// Returns the type to read a leaf as, if that is not the one which Polars inferred. With `keeps_bytes`, UUIDs and JSON
/// stay binary, which is how a contract that was written for Polars declares them.
fn corrected(inferred: &ArrowDataType, stored: &PrimitiveType, keeps_bytes: bool) -> Option<ArrowDataType> {
    use ArrowDataType::{BinaryView, Decimal, Decimal256, FixedSizeBinary, Interval, Time32};
    const MAX_DECIMAL_BYTES: usize = 16;
    let is_text = matches!(stored.logical_type, Some(PrimitiveLogicalType::Json | PrimitiveLogicalType::Enum))
        || matches!(stored.converted_type, Some(PrimitiveConvertedType::Json | PrimitiveConvertedType::Enum));
    Some(match (inferred.to_storage(), stored.physical_type, stored.logical_type) {
        (bytes @ FixedSizeBinary(16), ..) if keeps_bytes => bytes.clone(),
        (bytes @ FixedSizeBinary(16), _, Some(PrimitiveLogicalType::Uuid)) => {
            extension(logical::UUID, bytes.clone(), None)
        }
        (BinaryView, ..) if is_text && !keeps_bytes => ArrowDataType::Utf8View,
        (FixedSizeBinary(2), _, Some(PrimitiveLogicalType::Float16)) if !keeps_bytes => ArrowDataType::Float16,
        (Interval(_), PhysicalType::FixedLenByteArray(12), _) => {
            extension(logical::INTERVAL, FixedSizeBinary(12), None)
        }
        (&Decimal(precision, scale) | &Decimal256(precision, scale), physical, _) => {
            let is_wide = precision > ColumnType::MAX_DIGITS.into();
            let bytes = match physical {
                PhysicalType::FixedLenByteArray(length) if is_wide || length > MAX_DECIMAL_BYTES => {
                    FixedSizeBinary(length)
                }
                PhysicalType::ByteArray if is_wide => BinaryView,
                _ => return Some(Decimal(precision, scale)),
            };
            extension(logical::DECIMAL, bytes, Some(format!("{precision},{scale}")))
        }
        // Parquet has no seconds, so a column that Arrow had in them is stored in milliseconds.
        (Time32(ArrowUnit::Second), ..) => Time32(ArrowUnit::Millisecond),
        _ => return None,
    })
}
