//! Parses a type name: either the Polars name, or the pandas or SQL name of the same type.

use crate::model::{ColumnType, TimeUnit, Zone};

pub const POLARS_NAMES: [&str; 23] = [
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "Float32",
    "Float64",
    "Decimal",
    "String",
    "Categorical",
    "Boolean",
    "Date",
    "Time",
    "Datetime",
    "Duration",
    "Binary",
    "List",
    "Struct",
    "Null",
    "Json",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TypeNameError {
    Unknown,
    /// A known type with arguments that it cannot have.
    Arguments(String),
}

type Parsed = Result<ColumnType, TypeNameError>;

pub fn parse(text: &str) -> Parsed {
    // Bounds the recursion through `List(List(…))`.
    const MAX_BRACKETS: usize = 256;
    let text = text.trim();
    if text.matches(['(', '[']).count() > MAX_BRACKETS {
        return Err(TypeNameError::Unknown);
    }
    let (name, inside) = match text.split_once(['(', '[']) {
        Some((name, rest)) => (name.trim(), rest.strip_suffix([')', ']']).ok_or(TypeNameError::Unknown)?),
        None => (text, ""),
    };
    let arguments = split_outside_brackets(inside, ',');
    let integer = |signed, bits| Ok(ColumnType::Integer { signed, bits });
    match name.to_ascii_lowercase().as_str() {
        "int8" | "tinyint" => integer(true, 8),
        "int16" | "smallint" => integer(true, 16),
        "int32" => integer(true, 32),
        "int64" | "bigint" | "int" | "integer" | "long" => integer(true, 64),
        "uint8" => integer(false, 8),
        "uint16" => integer(false, 16),
        "uint32" => integer(false, 32),
        "uint64" => integer(false, 64),
        "float16" => Ok(ColumnType::Float { bits: 16 }),
        "float32" | "real" => Ok(ColumnType::Float { bits: 32 }),
        "float64" | "float" | "double" => Ok(ColumnType::FLOAT64),
        "string" | "str" | "utf8" | "object" | "text" | "varchar" => Ok(ColumnType::String),
        "categorical" | "category" => Ok(ColumnType::Categorical),
        "enum" => Ok(ColumnType::Enum),
        "boolean" | "bool" => Ok(ColumnType::Boolean),
        "binary" => Ok(ColumnType::Binary),
        "json" => Ok(ColumnType::Json),
        "null" => Ok(ColumnType::Null),
        "date" => Ok(ColumnType::Date),
        "time" => Ok(ColumnType::Time),
        "decimal" | "numeric" => decimal(&arguments),
        "datetime" | "datetime64" | "timestamp" => datetime(&arguments),
        "duration" | "timedelta64" => {
            let [unit] = bind_arguments(&arguments, ["time_unit"])?;
            Ok(ColumnType::Duration { unit: unit.map(time_unit).transpose()? })
        }
        "list" => Ok(ColumnType::List(arguments.first().map(|item| parse(item).map(Box::new)).transpose()?)),
        "array" => array(&arguments),
        "struct" => struct_type(inside),
        _ => Err(TypeNameError::Unknown),
    }
}

fn argument_error<T>(problem: impl Into<String>) -> Result<T, TypeNameError> {
    Err(TypeNameError::Arguments(problem.into()))
}

fn decimal(arguments: &[&str]) -> Parsed {
    let digits = |text: Option<&str>| match text {
        None | Some("None") => Ok(None),
        Some(text) => match text.parse() {
            Ok(digits @ 0..=ColumnType::MAX_DIGITS) => Ok(Some(digits)),
            _ => argument_error("a decimal's precision and scale are whole numbers of at most 38"),
        },
    };
    let [precision, scale] = bind_arguments(arguments, ["precision", "scale"])?;
    match (digits(precision)?, digits(scale)?) {
        (Some(0), _) => argument_error("a decimal needs at least one digit"),
        (Some(precision), Some(scale)) if scale > precision => {
            argument_error("a decimal's scale cannot exceed its precision")
        }
        (Some(precision), None) => Ok(ColumnType::Decimal { precision: Some(precision), scale: Some(0) }),
        (precision, scale) => Ok(ColumnType::Decimal { precision, scale }),
    }
}

fn datetime(arguments: &[&str]) -> Parsed {
    let [unit, zone] = bind_arguments(arguments, ["time_unit", "time_zone"])?;
    let zone = match zone {
        None => Zone::Any,
        Some("None") => Zone::Naive,
        Some(name) => Zone::Named(name.parse().or_else(|_| argument_error(format!("`{name}` is not a time zone")))?),
    };
    Ok(ColumnType::Datetime { unit: unit.map(time_unit).transpose()?, zone })
}

fn time_unit(name: &str) -> Result<TimeUnit, TypeNameError> {
    let known = TimeUnit::ALL.into_iter().find(|unit| unit.name() == name);
    known.map_or_else(|| argument_error(format!("`{name}` is not a time unit; those are ms, us and ns")), Ok)
}

fn array(arguments: &[&str]) -> Parsed {
    let [item, shape] = arguments else {
        return if arguments.is_empty() { Ok(ColumnType::Array(None)) } else { Err(TypeNameError::Unknown) };
    };
    let length = shape.trim_matches(|c: char| !c.is_ascii_digit()).parse().or(Err(TypeNameError::Unknown))?;
    Ok(ColumnType::Array(Some((Box::new(parse(item)?), length))))
}

fn struct_type(inside: &str) -> Parsed {
    if inside.trim().is_empty() {
        return Ok(ColumnType::Struct(None));
    }
    let field = |text: &str| match split_outside_brackets(text, ':')[..] {
        [name, kind] => Ok((unquote(name).to_owned(), parse(kind)?)),
        _ => argument_error("a struct is written Struct({'name': Type})"),
    };
    let fields = inside.trim().trim_start_matches('{').trim_end_matches('}');
    Ok(ColumnType::Struct(Some(split_outside_brackets(fields, ',').into_iter().map(field).collect::<Result<_, _>>()?)))
}

/// Sorts positional and `name=value` arguments into the order of `names`.
fn bind_arguments<'a, const N: usize>(
    arguments: &[&'a str],
    names: [&str; N],
) -> Result<[Option<&'a str>; N], TypeNameError> {
    let mut bound = [None; N];
    for (index, argument) in arguments.iter().enumerate() {
        let (slot, value) = match argument.split_once('=') {
            Some((name, value)) => (names.iter().position(|known| *known == name.trim()), value),
            None => ((index < N).then_some(index), *argument),
        };
        let Some(slot) = slot else { return argument_error(format!("this type takes only {}", names.join(" and "))) };
        bound[slot] = Some(unquote(value));
    }
    Ok(bound)
}

fn unquote(text: &str) -> &str {
    text.trim().trim_matches(['\'', '"'])
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut quoted) = (0_i32, false);
    let at_separator = |c: char| {
        match c {
            '\'' => quoted = !quoted,
            '(' | '[' | '{' if !quoted => depth += 1,
            ')' | ']' | '}' if !quoted => depth -= 1,
            _ => {}
        }
        c == separator && depth == 0 && !quoted
    };
    text.split(at_separator).map(str::trim).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polars_names_survive_a_round_trip() {
        let composed = [
            "Datetime(time_unit='ns', time_zone='Europe/Paris')",
            "Datetime(time_unit='us', time_zone=None)",
            "Duration(time_unit='ms')",
            "Decimal(precision=38, scale=2)",
            "List(List(Int64))",
            "Array(Float32, shape=(3,))",
            "Struct({'a, b': Int64, 'c': List(String)})",
        ];
        for name in POLARS_NAMES.into_iter().chain(composed) {
            assert_eq!(parse(name).unwrap().to_string(), name);
        }
    }

    #[test]
    fn accepts_pandas_and_sql_type_names() {
        for (written, meant) in [
            ("int64", "Int64"),
            ("object", "String"),
            ("Utf8", "String"),
            ("Decimal(18,6)", "Decimal(precision=18, scale=6)"),
            ("datetime64[ns, UTC]", "Datetime(time_unit='ns', time_zone='UTC')"),
        ] {
            assert_eq!(parse(written).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn rejects_invalid_type_arguments() {
        for name in ["Decimal(2,5)", "Decimal(40,1)", "Datetime('s')", "Datetime(time_zone='Mars/Base')"] {
            assert!(matches!(parse(name), Err(TypeNameError::Arguments(_))), "{name}");
        }
    }
}
