//! Translates an Iceberg table's schemas.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use sluice_contract::model::ColumnType;
use sluice_engine::input::Stop;
use sluice_engine::input::table::{Field, Primitive, Type};

use super::metadata::Metadata;
use crate::tables::unreadable;

pub struct Schemas {
    /// The columns of the schema that the table is read with.
    pub columns: Vec<Field>,
    /// The columns of all schemas, the newest first. Deletes and partitions may refer to one that was dropped.
    all_columns: Vec<Field>,
}

/// An entry of the name mapping, which is for files that were written without field ids.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MappedField {
    field_id: Option<i32>,
    names: Vec<String>,
    fields: Option<Vec<MappedField>>,
}

type StoredNames = HashMap<i32, Vec<String>>;

impl Schemas {
    pub fn of(metadata: &Metadata, schema_id: i32) -> Result<Self, Stop> {
        let mapping = metadata.properties.get("schema.name-mapping.default").map_or("[]", String::as_str);
        let Ok(mut unvisited) = serde_json::from_str::<Vec<MappedField>>(mapping) else {
            return unreadable("the Iceberg table's name mapping is malformed");
        };
        let mut stored_names = StoredNames::new();
        while let Some(MappedField { field_id, names, fields }) = unvisited.pop() {
            stored_names.extend(field_id.map(|id| (id, names)));
            unvisited.extend(fields.into_iter().flatten());
        }
        let schema = metadata.schemas.iter().find(|schema| schema.schema_id == schema_id);
        let Some(columns) = schema.and_then(|schema| fields(&schema.fields, &stored_names)) else {
            return unreadable(format!("schema {schema_id} of the Iceberg table is missing or malformed"));
        };
        for column in &columns {
            if let Some(name) = unsupported_type(&column.kind) {
                return unreadable(format!("column `{}` has the type {name}, which Sluice cannot read", column.name));
            }
        }
        let all = metadata.schemas.iter().rev().filter_map(|schema| fields(&schema.fields, &stored_names));
        Ok(Self { all_columns: all.flatten().collect(), columns })
    }

    /// Returns the name of a top-level column. Any other field gets one that no column is likely to have.
    pub fn name_of(&self, id: i32) -> String {
        self.column(id).map_or_else(|| format!("field {id}"), |column| column.name.clone())
    }

    pub fn column(&self, id: i32) -> Option<&Field> {
        self.columns.iter().find(|column| column.id == Some(id))
    }

    /// Returns the column that is or holds a primitive field, without its other fields, and that field's type.
    pub fn path_to(&self, id: i32) -> Option<(Field, Primitive)> {
        let (root, primitive) = path_to(&self.columns, id).or_else(|| path_to(&self.all_columns, id))?;
        Some((Field { name: self.name_of(root.id?), ..root }, primitive))
    }

    /// Returns the columns that a file of equality deletes compares.
    pub fn compared_fields(&self, ids: &[i32]) -> Result<Vec<Field>, Stop> {
        match ids.iter().map(|id| Some(self.path_to(*id)?.0)).collect::<Option<Vec<_>>>() {
            Some(fields) if !fields.is_empty() => Ok(fields),
            _ => unreadable("an equality delete of the Iceberg table compares no column, or one that no schema has"),
        }
    }
}

fn path_to(fields: &[Field], id: i32) -> Option<(Field, Primitive)> {
    fields.iter().find_map(|field| match &field.kind {
        Type::Primitive(primitive) if field.id == Some(id) => Some((field.clone(), *primitive)),
        Type::Struct(members) => {
            let (member, primitive) = path_to(members, id)?;
            Some((Field { kind: Type::Struct(vec![member]), ..field.clone() }, primitive))
        }
        _ => None,
    })
}

fn unsupported_type(kind: &Type) -> Option<&str> {
    match kind {
        Type::Primitive(_) => None,
        Type::Struct(fields) => fields.iter().find_map(|field| unsupported_type(&field.kind)),
        Type::List(item) => unsupported_type(item),
        Type::Map(entry) => entry.iter().find_map(unsupported_type),
        Type::Unsupported(name) => Some(name),
    }
}

fn fields(stated: &[Value], stored_names: &StoredNames) -> Option<Vec<Field>> {
    let field = |stated: &Value| {
        let id = stated["id"].as_i64()?.try_into().ok()?;
        let default = Some(&stated["initial-default"]).filter(|default| !default.is_null());
        Some(Field {
            name: stated["name"].as_str()?.to_owned(),
            id: Some(id),
            stored_names: stored_names.get(&id).cloned().unwrap_or_default(),
            kind: kind(&stated["type"], stored_names)?,
            default: default.map(|default| default.as_str().map_or_else(|| default.to_string(), str::to_owned)),
        })
    };
    stated.iter().map(field).collect()
}

fn kind(stated: &Value, stored_names: &StoredNames) -> Option<Type> {
    if let Some(name) = stated.as_str() {
        return Some(primitive(name).map_or_else(|| Type::Unsupported(name.to_owned()), Type::Primitive));
    }
    let inner = |key: &str| kind(&stated[key], stored_names);
    Some(match stated["type"].as_str()? {
        "struct" => Type::Struct(fields(stated["fields"].as_array()?, stored_names)?),
        "list" => Type::List(inner("element")?.into()),
        "map" => Type::Map([inner("key")?, inner("value")?].into()),
        other => Type::Unsupported(other.to_owned()),
    })
}

fn primitive(name: &str) -> Option<Primitive> {
    Some(match name {
        "unknown" => Primitive::Null,
        "boolean" => Primitive::Boolean,
        "int" => Primitive::Int32,
        "long" => Primitive::Int64,
        "float" => Primitive::Float32,
        "double" => Primitive::Float64,
        "string" => Primitive::String,
        "uuid" => Primitive::Uuid,
        "date" => Primitive::Date,
        "time" => Primitive::Time,
        "timestamp" | "timestamptz" | "timestamp_ns" | "timestamptz_ns" => {
            Primitive::Timestamp { in_utc: name.contains("tz"), in_nanos: name.ends_with("_ns") }
        }
        _ if name == "binary" || name.starts_with("fixed[") => Primitive::Binary,
        _ => {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            (scale.max(1)..=ColumnType::MAX_DIGITS)
                .contains(&precision)
                .then_some(Primitive::Decimal { precision, scale })?
        }
    })
}
