//! Maps between column types and the type names of databases and warehouses.

use crate::model::{ColumnType, Zone};

/// Returns the column type for a SQL type name, or `None` if the name is unknown or the type accepts any value.
pub fn parse(name: &str) -> Option<ColumnType> {
    let name = name.trim().to_ascii_lowercase();
    let base = name.split(['(', '<', ' ']).next().unwrap_or_default();
    Some(match base {
        _ if name.ends_with("[]") => ColumnType::List(None),
        "string" | "text" | "varchar" | "varchar2" | "nvarchar" | "nvarchar2" | "char" | "nchar" | "character"
        | "bpchar" | "uuid" => ColumnType::String,
        "int" | "integer" | "bigint" | "smallint" | "tinyint" | "long" | "short" | "int2" | "int4" | "int8"
        | "int16" | "int32" | "int64" => ColumnType::INT64,
        "float" | "float4" | "float8" | "float32" | "float64" | "double" | "real" => ColumnType::FLOAT64,
        "decimal" | "numeric" | "number" | "bignumeric" => {
            let open = ColumnType::Decimal { precision: None, scale: None };
            ColumnType::named(&format!("decimal{}", &name[base.len()..])).unwrap_or(open)
        }
        "bool" | "boolean" => ColumnType::Boolean,
        "date" => ColumnType::Date,
        "time" => ColumnType::Time,
        _ if base.starts_with("timestamp") || base.starts_with("datetime") => {
            ColumnType::Datetime { unit: None, zone: Zone::Any }
        }
        "array" | "list" => ColumnType::List(None),
        "struct" | "record" | "object" => ColumnType::Struct(None),
        _ => return None,
    })
}

/// Returns the maximum length of a text type such as `varchar(20)` or `varchar2(20 char)`.
pub fn length(name: &str) -> Option<u64> {
    let (_, arguments) = name.split_once('(').filter(|_| parse(name) == Some(ColumnType::String))?;
    arguments.trim_start().split([')', ' ']).next()?.parse().ok()
}

/// Returns a SQL name for the type that [`parse`] and most warehouses accept.
pub fn name_of(kind: &ColumnType) -> Option<String> {
    let name = match kind {
        ColumnType::Decimal { precision: Some(precision), scale: Some(scale) } => {
            return Some(format!("numeric({precision},{scale})"));
        }
        ColumnType::Decimal { .. } => "numeric",
        ColumnType::Integer { signed: false, bits: 64 } => "numeric(20,0)",
        ColumnType::Integer { .. } => "bigint",
        ColumnType::Float { .. } => "double precision",
        ColumnType::Boolean => "boolean",
        ColumnType::Date => "date",
        ColumnType::Time => "time",
        ColumnType::Datetime { .. } => "timestamp",
        ColumnType::List(_) | ColumnType::Array(_) => "array",
        ColumnType::Struct(_) => "struct",
        _ => return kind.is_text().then(|| "varchar".to_owned()),
    };
    Some(name.to_owned())
}
