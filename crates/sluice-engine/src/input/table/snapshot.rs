//! What a table's metadata says about its rows, in the same terms for every table format.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use polars::prelude::{ArrowDataType, ArrowField};
use polars_arrow::datatypes::TimeUnit;
use roaring::RoaringTreemap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::input::columnar::logical;

/// A batch's digest covers this as JSON, so a change to its fields keeps earlier validations from being run again.
#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub columns: Vec<Field>,
    pub data_files: Vec<DataFile>,
    /// For each file of equality deletes, the columns that it compares. A struct among them has only the field that
    /// leads to the compared value.
    pub equality_deletes: Vec<Vec<Field>>,
    /// Whether a partition value counts even if the file has the column, as in Delta.
    pub partition_values_come_first: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DataFile {
    /// The size that the table states.
    pub bytes: u64,
    /// The value that a column has in every row, by the column's name.
    pub partition_values: BTreeMap<String, Option<String>>,
    pub deleted_rows: RowPositions,
    /// The indices of the files of equality deletes that apply to it, in ascending order.
    pub equality_deletes: Vec<usize>,
}

/// Positions of rows within a file, counted from 0.
#[derive(Debug, Default)]
pub struct RowPositions(pub RoaringTreemap);

/// A column, or a field of a struct.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// The Parquet field id, if files are matched by that.
    pub id: Option<i32>,
    /// The names that it may have in a file, if it or the file's column has no id.
    pub stored_names: Vec<String>,
    pub kind: Type,
    /// The value in files that lack it.
    pub default: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Primitive(Primitive),
    Struct(Vec<Field>),
    List(Box<Type>),
    Map(Box<[Type; 2]>),
    /// Holds the type's name.
    Unsupported(String),
}

/// As text, a binary value is in hexadecimal, and every other value is as in a plain CSV file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Primitive {
    Null,
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Decimal { precision: u8, scale: u8 },
    String,
    Uuid,
    Binary,
    Date,
    Time,
    Timestamp { in_utc: bool, in_nanos: bool },
}

impl Field {
    pub(super) fn to_arrow(&self) -> ArrowField {
        match self.kind.to_arrow() {
            Ok(dtype) => ArrowField::new(self.name.as_str().into(), dtype, true),
            Err(type_name) => logical::unsupported(&self.name, type_name),
        }
    }
}

impl Type {
    /// The error is the name of a type that Sluice cannot read. A map is a list of its entries, as in Parquet.
    pub(super) fn to_arrow(&self) -> Result<ArrowDataType, &str> {
        fn field<'a>(name: &str, kind: &'a Type) -> Result<ArrowField, &'a str> {
            Ok(ArrowField::new(name.into(), kind.to_arrow()?, true))
        }
        let list_of = |item| ArrowDataType::LargeList(ArrowField::new("item".into(), item, true).into());
        Ok(match self {
            Self::Primitive(primitive) => primitive.to_arrow(),
            Self::Struct(fields) => ArrowDataType::Struct(
                fields.iter().map(|member| field(&member.name, &member.kind)).collect::<Result<_, _>>()?,
            ),
            Self::List(item) => list_of(item.to_arrow()?),
            Self::Map(entry) => {
                list_of(ArrowDataType::Struct(vec![field("key", &entry[0])?, field("value", &entry[1])?]))
            }
            Self::Unsupported(name) => return Err(name),
        })
    }
}

impl Primitive {
    pub(super) fn to_arrow(self) -> ArrowDataType {
        match self {
            Self::Null => ArrowDataType::Null,
            Self::Boolean => ArrowDataType::Boolean,
            Self::Int8 => ArrowDataType::Int8,
            Self::Int16 => ArrowDataType::Int16,
            Self::Int32 => ArrowDataType::Int32,
            Self::Int64 => ArrowDataType::Int64,
            Self::Float32 => ArrowDataType::Float32,
            Self::Float64 => ArrowDataType::Float64,
            Self::Decimal { precision, scale } => ArrowDataType::Decimal(precision.into(), scale.into()),
            Self::String | Self::Uuid => ArrowDataType::Utf8View,
            Self::Binary => ArrowDataType::BinaryView,
            Self::Date => ArrowDataType::Date32,
            Self::Time => ArrowDataType::Time64(TimeUnit::Nanosecond),
            Self::Timestamp { in_utc, in_nanos } => ArrowDataType::Timestamp(
                if in_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                in_utc.then(|| "UTC".into()),
            ),
        }
    }
}

impl Serialize for RowPositions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The library may hold equal sets in different ways, which would give different digests.
        let rebuilt: RoaringTreemap = self.0.iter().collect();
        let mut bytes = Vec::new();
        rebuilt.serialize_into(&mut bytes).map_err(serde::ser::Error::custom)?;
        BASE64_STANDARD.encode(bytes).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RowPositions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        RoaringTreemap::deserialize_from(&bytes[..]).map(Self).map_err(de::Error::custom)
    }
}
