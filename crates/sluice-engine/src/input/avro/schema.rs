//! Parses an Avro schema, and works out the Arrow type of each of its parts.

use std::sync::Once;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema, UuidSchema};
use apache_avro::types::Value;
use apache_avro::validator::{self, EnumSymbolNameValidator, RecordFieldNameValidator};
use apache_avro::{AvroResult, Schema, util};
use polars::prelude::{ArrowDataType, ArrowField};
use polars_arrow::datatypes::TimeUnit;
use sluice_contract::model::ColumnType;

use crate::input::columnar::logical::{DECIMAL, INTERVAL, UUID, extension};

/// The most memory that one decoded record may take.
const MAX_RECORD_BYTES: usize = 128 << 20;
const MAX_DEPTH: usize = 128;
/// Named types can multiply a short schema's size when they are written out.
const MAX_TYPES: usize = 200_000;
/// No number that Sluice reads has more digits, and a larger scale would only make its text huge.
const MAX_SCALE: usize = 1000;

/// A schema whose values are records.
pub struct AvroSchema {
    /// The schemas that it refers to, and then the schema itself.
    schemas: Vec<Schema>,
    pub(super) fields: Vec<(String, AvroType)>,
}

/// A type in which every named type is written out.
pub(super) enum AvroType {
    Leaf(ArrowDataType),
    Array(Box<AvroType>),
    Map(Box<AvroType>),
    Record(Vec<(String, AvroType)>),
    Union(Vec<AvroType>),
}

/// Decodes the records of one schema.
pub struct Decoder<'a> {
    reader: GenericDatumReader<'a>,
    pub(super) schema: &'a AvroSchema,
}

impl AvroSchema {
    /// `references` define the named types that the schema uses. Each must come after those that it uses itself.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, String> {
        configure_library();
        let references = references.iter().map(|text| simplified(text)).collect::<Result<Vec<_>, _>>()?;
        let (root, mut schemas) = Schema::parse_str_with_list(&simplified(text)?, references).map_err(invalid)?;
        schemas.push(root);
        let resolved = ResolvedSchema::new_with_schemata(schemas.iter().collect()).map_err(invalid)?;
        let mut expansion = Expansion { names: resolved.get_names(), enclosing: Vec::new(), types: 0 };
        match expansion.expand(&schemas[schemas.len() - 1], 0)? {
            AvroType::Record(fields) => Ok(Self { schemas, fields }),
            _ => Err("the Avro schema is not that of a record".to_owned()),
        }
    }

    pub fn decoder(&self) -> Decoder<'_> {
        let builder = GenericDatumReader::builder(&self.schemas[self.schemas.len() - 1]);
        let reader = builder.writer_schemata(self.schemas.iter().collect()).and_then(|builder| builder.build());
        Decoder { reader: reader.expect("parsing has resolved every name"), schema: self }
    }
}

impl Decoder<'_> {
    /// Decodes the record at the start of `bytes`, and advances past it. The library's error is dropped, since it may
    /// quote a value.
    pub(super) fn next_record(&self, bytes: &mut &[u8]) -> Option<Value> {
        self.reader.read_value(bytes).ok()
    }
}

fn invalid(error: impl std::fmt::Display) -> String {
    format!("the Avro schema is invalid: {error}")
}

/// The library's settings hold for the whole process, and must be made before its first use.
pub(super) fn configure_library() {
    /// Several writers allow any name, such as `unit price`.
    struct AnyName;
    impl RecordFieldNameValidator for AnyName {
        fn validate(&self, _: &str) -> AvroResult<()> {
            Ok(())
        }
    }
    impl EnumSymbolNameValidator for AnyName {
        fn validate(&self, _: &str) -> AvroResult<()> {
            Ok(())
        }
    }
    static CONFIGURED: Once = Once::new();
    CONFIGURED.call_once(|| {
        util::max_allocation_bytes(MAX_RECORD_BYTES);
        // The library counts a reference to a named type as a level of its own.
        util::max_decode_recursion_depth(2 * MAX_DEPTH + 2);
        let _ = validator::set_record_field_name_validator(Box::new(AnyName));
        let _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
    });
}

/// Removes what the library would check although it does not affect the written values. A UUID in a string stays a
/// string, so that a malformed one fails its check and not the whole file.
fn simplified(text: &str) -> Result<String, String> {
    fn simplify(schema: &mut serde_json::Value) {
        match schema {
            serde_json::Value::Array(schemas) => schemas.iter_mut().for_each(simplify),
            serde_json::Value::Object(keys) => {
                let is_fixed = keys.get("type").is_some_and(|kind| kind == "fixed");
                keys.retain(|key, value| match key.as_str() {
                    "default" | "aliases" | "order" | "doc" => false,
                    "logicalType" => is_fixed || value != "uuid",
                    _ => true,
                });
                keys.values_mut().for_each(simplify);
            }
            _ => {}
        }
    }
    let mut schema = serde_json::from_str(text).map_err(invalid)?;
    simplify(&mut schema);
    Ok(schema.to_string())
}

struct Expansion<'a> {
    names: &'a NamesRef<'a>,
    /// The full names of the records around the current type.
    enclosing: Vec<apache_avro::schema::Name>,
    types: usize,
}

impl Expansion<'_> {
    fn expand(&mut self, schema: &Schema, depth: usize) -> Result<AvroType, String> {
        self.types += 1;
        if depth > MAX_DEPTH || self.types > MAX_TYPES {
            return Err("the Avro schema is too large or too deeply nested".to_owned());
        }
        let namespace = self.enclosing.last().and_then(|name| name.namespace());
        Ok(match schema {
            Schema::Ref { name } => {
                let name = name.fully_qualified_name(namespace);
                if self.enclosing.contains(&name) {
                    return Err("the Avro schema is recursive, which Sluice does not support".to_owned());
                }
                let named = self.names.get(&name).ok_or_else(|| invalid("a named type is not defined"))?;
                self.expand(named, depth)?
            }
            Schema::Record(record) => {
                self.enclosing.push(record.name.fully_qualified_name(namespace).into_owned());
                let fields = record.fields.iter();
                let fields = fields.map(|field| Ok((field.name.clone(), self.expand(&field.schema, depth + 1)?)));
                let fields = fields.collect::<Result<_, String>>()?;
                self.enclosing.pop();
                AvroType::Record(fields)
            }
            Schema::Array(array) => AvroType::Array(self.expand(&array.items, depth + 1)?.into()),
            Schema::Map(map) => AvroType::Map(self.expand(&map.types, depth + 1)?.into()),
            Schema::Union(union) => {
                let branches = union.variants().iter().map(|branch| self.expand(branch, depth + 1));
                AvroType::Union(branches.collect::<Result<_, _>>()?)
            }
            Schema::Decimal(decimal) if decimal.scale > MAX_SCALE => {
                return Err(format!("the Avro schema has a decimal with more than {MAX_SCALE} places"));
            }
            leaf => AvroType::Leaf(leaf_type(leaf)),
        })
    }
}

fn leaf_type(schema: &Schema) -> ArrowDataType {
    use ArrowDataType::{BinaryView, FixedSizeBinary, Timestamp, Utf8View};
    let instant = |unit| Timestamp(unit, Some("UTC".into()));
    match schema {
        Schema::Boolean => ArrowDataType::Boolean,
        Schema::Int => ArrowDataType::Int32,
        Schema::Long => ArrowDataType::Int64,
        Schema::Float => ArrowDataType::Float32,
        Schema::Double => ArrowDataType::Float64,
        Schema::Bytes | Schema::Fixed(_) => BinaryView,
        Schema::String | Schema::Enum(_) | Schema::BigDecimal | Schema::Uuid(UuidSchema::String) => Utf8View,
        Schema::Uuid(_) => extension(UUID, FixedSizeBinary(16), None),
        Schema::Duration(_) => extension(INTERVAL, FixedSizeBinary(12), None),
        Schema::Decimal(decimal) => match (usize::from(decimal.precision), decimal.scale) {
            (precision, scale) if precision <= ColumnType::MAX_DIGITS.into() => {
                ArrowDataType::Decimal(precision, scale)
            }
            (precision, scale) => extension(DECIMAL, BinaryView, Some(format!("{precision},{scale}"))),
        },
        Schema::Date => ArrowDataType::Date32,
        Schema::TimeMillis => ArrowDataType::Time32(TimeUnit::Millisecond),
        Schema::TimeMicros => ArrowDataType::Time64(TimeUnit::Microsecond),
        Schema::TimestampMillis => instant(TimeUnit::Millisecond),
        Schema::TimestampMicros => instant(TimeUnit::Microsecond),
        Schema::TimestampNanos => instant(TimeUnit::Nanosecond),
        Schema::LocalTimestampMillis => Timestamp(TimeUnit::Millisecond, None),
        Schema::LocalTimestampMicros => Timestamp(TimeUnit::Microsecond, None),
        Schema::LocalTimestampNanos => Timestamp(TimeUnit::Nanosecond, None),
        Schema::Null
        | Schema::Ref { .. }
        | Schema::Record(_)
        | Schema::Array(_)
        | Schema::Map(_)
        | Schema::Union(_) => ArrowDataType::Null,
    }
}

impl AvroType {
    /// Returns `None` if the type has a union of several types other than null. A map is a list of its entries, as in
    /// Parquet.
    pub fn to_arrow(&self) -> Option<ArrowDataType> {
        let field = |name: &str, dtype| ArrowField::new(name.into(), dtype, true);
        let list_of = |item| ArrowDataType::LargeList(field("item", item).into());
        Some(match self {
            Self::Leaf(dtype) => dtype.clone(),
            Self::Array(item) => list_of(item.to_arrow()?),
            Self::Map(value) => list_of(ArrowDataType::Struct(vec![
                field("key", ArrowDataType::Utf8View),
                field("value", value.to_arrow()?),
            ])),
            Self::Record(fields) => ArrowDataType::Struct(
                fields.iter().map(|(name, kind)| Some(field(name, kind.to_arrow()?))).collect::<Option<_>>()?,
            ),
            Self::Union(branches) => {
                let mut others = branches.iter().filter(|branch| !matches!(branch, Self::Leaf(ArrowDataType::Null)));
                match (others.next(), others.next()) {
                    (None, _) => ArrowDataType::Null,
                    (Some(only), None) => only.to_arrow()?,
                    (Some(_), Some(_)) => return None,
                }
            }
        })
    }
}
