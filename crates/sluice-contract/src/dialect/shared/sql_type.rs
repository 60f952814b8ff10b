//! Maps between column types and the type names of databases and warehouses.

use crate::model::{ColumnType, Zone};

/// Returns the column type for a SQL type name, or `None` if the name is unknown or the type accepts any value.
pub fn parse(name: &str) -> Option<ColumnType> {
    let name = name.trim().to_ascii_lowercase();
    if let Some(inner) = name.strip_prefix("nullable(").and_then(|rest| rest.strip_suffix(')')) {
        return parse(inner);
    }
    let base = name.split(['(', '<', ' ']).next().unwrap_or_default();
    Some(match base {
        _ if name.ends_with("[]") => ColumnType::List(None),
        "string" | "text" | "varchar" | "varchar2" | "nvarchar" | "nvarchar2" | "char" | "nchar" | "character"
        | "bpchar" | "uuid" => ColumnType::String,
        "int" | "integer" | "bigint" | "smallint" | "tinyint" | "long" | "short" | "int2" | "int4" | "int8"
        | "int16" | "int32" | "int64" => ColumnType::INT64,
        "float" | "float4" | "float8" | "float32" | "float64" | "double" | "real" => ColumnType::FLOAT64,
        "decimal" | "dec" | "numeric" | "number" | "bignumeric" | "bigdecimal" | "decimal32" | "decimal64"
        | "decimal128" | "decimal256" | "money" | "smallmoney" => decimal(base, &name[base.len()..]),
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

/// Like [`parse`], for a whole column. The list is empty where that gives `None`, and has two types for a map.
pub fn column_types(name: &str) -> Vec<ColumnType> {
    let base = name.split(['(', '<']).next().unwrap_or_default();
    match parse(name) {
        None if base.trim().eq_ignore_ascii_case("map") => ColumnType::of_map(),
        parsed => parsed.into_iter().collect(),
    }
}

/// Reads `(precision, scale)`. What exceeds 38 digits is left open or capped, so that a longer value is a read error.
fn decimal(base: &str, arguments: &str) -> ColumnType {
    let listed = arguments.trim_start().strip_prefix('(').and_then(|rest| rest.split(')').next()).unwrap_or_default();
    let numbers: Vec<_> = listed.split(',').map(|number| number.trim().parse::<u8>().ok()).collect();
    let (precision, scale) = match numbers[..] {
        // In ClickHouse's `Decimal64(4)`, the one argument is the scale.
        [scale] if base.ends_with(|c: char| c.is_ascii_digit()) => (None, scale),
        [Some(precision)] => (Some(precision), Some(0)),
        // Oracle writes `*` for the greatest precision.
        [precision, Some(scale)] => (precision, Some(scale)),
        _ => (None, None),
    };
    let digits = precision.unwrap_or(u8::MAX).clamp(1, ColumnType::MAX_DIGITS);
    let scale = scale.filter(|scale| *scale < digits || precision == Some(*scale) && *scale == digits);
    ColumnType::Decimal { precision: scale.map(|_| digits), scale }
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
