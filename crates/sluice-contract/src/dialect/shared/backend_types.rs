//! The type names of pandas, Spark and SQL databases, as the type checks of Great Expectations and dbt use them.

use super::arguments::{Translated, unsupported};
use super::sql_type;
use crate::model::ColumnType::{self, Binary, Boolean, Categorical, Date, Enum, Float, Integer, List, Struct, Time};

const DECIMAL: ColumnType = ColumnType::Decimal { precision: None, scale: None };

/// Returns the types that the names stand for. A list often has the names of several back ends, so an unknown name is
/// left out, unless all are unknown.
pub fn named(names: &[String]) -> Translated<Vec<ColumnType>> {
    let mut types = Vec::new();
    for kind in names.iter().flat_map(|name| of_name(name.trim())) {
        if !types.contains(&kind) {
            types.push(kind);
        }
    }
    if types.is_empty() {
        unsupported(format!("Sluice knows no type called {}", names.join(" or ")))
    } else {
        Ok(types)
    }
}

fn of_name(name: &str) -> Vec<ColumnType> {
    let signed = |bits| vec![Integer { signed: true, bits }];
    let lowercase = name.to_lowercase();
    // These are the endings of pandas' classes and of Spark's, as in `Int64Dtype` and `LongType`.
    let base = ["dtype", "type", "_"].iter().find_map(|ending| lowercase.strip_suffix(ending)).unwrap_or(&lowercase);
    match (name, base) {
        ("int" | "int_", _) => signed(64),
        ("FloatType", _) | (_, "float4") => vec![Float { bits: 32 }],
        // Python and pandas keep all of these as objects.
        ("object" | "object_" | "O", _) => {
            vec![ColumnType::String, Date, Time, DECIMAL, Binary, List(None), Struct(None)]
        }
        (_, "int" | "integer" | "int4") => signed(32),
        (_, "short" | "int2") => signed(16),
        (_, "byte" | "byteint") => signed(8),
        (_, "number") => vec![DECIMAL, ColumnType::INT64],
        (_, "unicode" | "str") => vec![ColumnType::String],
        (_, "category" | "categorical") => vec![Categorical, Enum],
        (_, "bit") => vec![Boolean],
        (_, "bytes" | "bytea" | "blob") => vec![Binary],
        (_, "datetime64[ns]" | "datetime64[us]" | "datetime64[ms]" | "datetime64[s]") => of_name("datetime"),
        _ => ColumnType::named(base).or_else(|| sql_type::parse(base)).into_iter().collect(),
    }
}

/// Adds the other widths of each integer and float, and the other forms of text.
pub fn in_any_width(types: Vec<ColumnType>) -> Vec<ColumnType> {
    let widths = |kind: ColumnType| match kind {
        Integer { .. } => {
            let whole_decimal = ColumnType::Decimal { precision: None, scale: Some(0) };
            [8, 16, 32, 64].map(|bits| Integer { signed: true, bits }).into_iter().chain([whole_decimal]).collect()
        }
        Float { .. } => vec![Float { bits: 32 }, Float { bits: 64 }],
        ColumnType::String => vec![ColumnType::String, Categorical, Enum],
        other => vec![other],
    };
    types.into_iter().flat_map(widths).collect()
}
