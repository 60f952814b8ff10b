//! Parses Invaract's type names, which are Spark's.

use crate::model::{ColumnType, Zone};

/// Bounds the recursion through `array<array<…>>`.
const MAX_BRACKETS: usize = 64;

/// Parses a Spark type name, including SQL aliases such as `bigint`.
pub fn spark_type(name: &str) -> Option<ColumnType> {
    parse_type(Some(name).filter(|name| name.matches('<').count() <= MAX_BRACKETS)?, true)
}

/// Returns the types that such a column may have, or `None` if the name is unknown. An empty list allows any type.
pub fn parse(name: &str) -> Option<Vec<ColumnType>> {
    let name = name.trim();
    match name.to_lowercase().split('<').next()?.trim() {
        _ if name.matches('<').count() > MAX_BRACKETS => None,
        "map" => parse_type(name, false).map(|_| ColumnType::of_map()),
        "json" | "geography" | "interval" => Some(Vec::new()),
        _ => parse_type(name, false).map(|kind| vec![kind]),
    }
}

/// Parses one type, giving `Json` for a part that may have any type. `is_inner` also allows Spark's SQL aliases.
fn parse_type(name: &str, is_inner: bool) -> Option<ColumnType> {
    let (base, inside) = match name.trim().split_once('<') {
        Some((base, rest)) => (base.trim().to_lowercase(), Some(split_top_level(rest.strip_suffix('>')?))),
        None => (name.trim().to_lowercase(), None),
    };
    let integer = |bits| ColumnType::Integer { signed: true, bits };
    let alias = [("int", "integer"), ("bigint", "long"), ("smallint", "short"), ("tinyint", "byte"), ("real", "float")];
    let base = alias.into_iter().find(|(other, _)| is_inner && *other == base).map_or(&*base, |(_, own)| own);
    Some(match (base, inside.as_deref()) {
        ("string", None) => ColumnType::String,
        ("boolean", None) => ColumnType::Boolean,
        ("byte", None) => integer(8),
        ("short", None) => integer(16),
        ("integer", None) => integer(32),
        ("long", None) => integer(64),
        ("float", None) => ColumnType::Float { bits: 32 },
        ("double", None) => ColumnType::FLOAT64,
        ("date", None) => ColumnType::Date,
        ("timestamp" | "timestamp_ntz", None) => ColumnType::Datetime { unit: None, zone: Zone::Any },
        ("time", None) => ColumnType::Time,
        ("binary", None) => ColumnType::Binary,
        ("json" | "geography" | "interval" | "map", None) => ColumnType::Json,
        ("map", Some([key, value])) => parse_type(key, true).and(parse_type(value, true)).map(|_| ColumnType::Json)?,
        ("array", None) => ColumnType::List(None),
        ("array", Some([item])) => ColumnType::List(Some(parse_type(item, true)?.into())),
        ("struct", None) => ColumnType::Struct(None),
        ("struct", Some(fields)) => {
            let field = |text: &&str| {
                // SQL may put a space in place of the colon.
                text.split_once(':')
                    .filter(|(name, _)| !name.contains('<'))
                    .or_else(|| text.trim().split_once(' ').filter(|_| is_inner))
                    .and_then(|(name, kind)| Some((name.trim().trim_matches('`').to_owned(), parse_type(kind, true)?)))
            };
            ColumnType::Struct(Some(fields.iter().map(field).collect::<Option<_>>()?))
        }
        (_, None) if base.starts_with("decimal") || is_inner && base.starts_with("numeric") => ColumnType::named(base)?,
        _ => return None,
    })
}

/// Splits at the commas that are outside all brackets.
fn split_top_level(parts: &str) -> Vec<&str> {
    let mut depth = 0;
    let at_comma = |c: char| {
        depth += i32::from("<(".contains(c)) - i32::from(">)".contains(c));
        c == ',' && depth == 0
    };
    parts.split(at_comma).collect()
}
