//! The names of types in casts.

use sqlparser::ast::DataType;

use super::{BindResult, excerpt};
use crate::model::Tz;
use crate::model::sql::value::cast::Modifier;
use crate::model::sql::{Type, problem};

/// Resolves the type name of a cast. A timestamp with a time zone gets `zone`.
pub fn read(written: &DataType, zone: Tz) -> BindResult<(Type, Modifier)> {
    let text = written.to_string().to_lowercase();
    let (before, rest) = text.split_once('(').unwrap_or((&text, ")"));
    let (inside, after) = rest.split_once(')').unwrap_or((rest, ""));
    let numbers: Option<Vec<i64>> = inside.split_terminator(',').map(|number| number.trim().parse().ok()).collect();
    let named = numbers.and_then(|numbers| named(&format!("{before}{after}"), &numbers, zone));
    named.ok_or_else(|| {
        problem(
            format!("a cast to {} is not supported", excerpt(written)),
            "cast to BOOLEAN, BIGINT, NUMERIC, DOUBLE PRECISION, TEXT, VARCHAR(n), DATE, TIME, TIMESTAMP or INTERVAL",
        )
    })
}

fn named(name: &str, numbers: &[i64], zone: Tz) -> Option<(Type, Modifier)> {
    let signed = |bits: u32| {
        let most = i128::MAX >> (i128::BITS - bits);
        (Type::Integer, Modifier::Range { least: -most - 1, most })
    };
    let unsigned =
        |bits: u32| (Type::Integer, Modifier::Range { least: 0, most: i128::MAX >> (i128::BITS - 1 - bits) });
    let places =
        || numbers.first().map_or(Some(Modifier::None), |places| Some(Modifier::Places((*places).try_into().ok()?)));
    Some(match (name, numbers) {
        ("boolean" | "bool", []) => (Type::Boolean, Modifier::None),
        ("tinyint" | "int1", _) => signed(8),
        ("smallint" | "int2" | "int16", _) => signed(16),
        ("integer" | "int" | "int4" | "int32" | "mediumint", _) => signed(32),
        ("bigint" | "int8" | "int64", _) => signed(64),
        ("hugeint" | "int128", _) => signed(128),
        ("utinyint" | "tinyint unsigned" | "uint1", _) => unsigned(8),
        ("usmallint" | "smallint unsigned" | "uint2" | "uint16", _) => unsigned(16),
        ("uinteger" | "int unsigned" | "integer unsigned" | "unsigned integer" | "uint" | "uint4" | "uint32", _) => {
            unsigned(32)
        }
        ("ubigint" | "bigint unsigned" | "uint8" | "uint64", _) => unsigned(64),
        ("numeric" | "decimal" | "dec" | "bigdecimal", _) => match *numbers {
            [] => (Type::Numeric, Modifier::None),
            [precision @ 1..=1000] => (Type::Numeric, Modifier::Digits { precision, scale: 0 }),
            [precision @ 1..=1000, scale @ -1000..=1000] => (Type::Numeric, Modifier::Digits { precision, scale }),
            _ => return None,
        },
        ("real" | "float4", []) | ("float", [1..=24]) => (Type::Real, Modifier::None),
        ("double precision" | "double" | "float8" | "float64", []) | ("float", [] | [25..=53]) => {
            (Type::Double, Modifier::None)
        }
        ("text" | "string" | "clob" | "varchar" | "character varying" | "char varying", _) => match *numbers {
            [] => (Type::Text, Modifier::None),
            [length @ (1..)] => (Type::Text, Modifier::Characters(length.try_into().ok()?)),
            _ => return None,
        },
        ("uuid", []) => (Type::Text, Modifier::Uuid),
        ("date", []) => (Type::Date, Modifier::None),
        ("time" | "time without time zone", _) => (Type::Time, places()?),
        ("timestamp" | "datetime" | "timestamp without time zone", _) => (Type::Timestamp, places()?),
        ("timestamptz" | "timestamp with time zone", _) => (Type::TimestampTz(zone), places()?),
        ("interval", []) => (Type::Interval, Modifier::None),
        _ => return None,
    })
}
