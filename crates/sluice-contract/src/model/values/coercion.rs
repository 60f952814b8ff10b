//! Coercions, which transform a value before it is parsed as its column's type.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::document::field::Field;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Coercion {
    pub target: Target,
    /// Whether a value that cannot be coerced becomes null instead of a read error.
    pub is_nullable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    String,
    Integer,
    Float,
    Boolean,
    Datetime,
    Uuid,
    Json,
    Date,
    Lowercase,
    Uppercase,
    Stripped,
    List,
    EmptyToNull,
    NanToNull,
}

const fn plain(target: Target) -> Coercion {
    Coercion { target, is_nullable: false }
}

const fn nullable(target: Target) -> Coercion {
    Coercion { target, is_nullable: true }
}

impl Coercion {
    pub const NAMED: [(&str, Self); 21] = [
        ("coerce_to_string", plain(Target::String)),
        ("coerce_to_integer", plain(Target::Integer)),
        ("coerce_to_float", plain(Target::Float)),
        ("coerce_to_boolean", plain(Target::Boolean)),
        ("coerce_to_datetime", plain(Target::Datetime)),
        ("coerce_to_date", plain(Target::Date)),
        ("coerce_to_uuid", plain(Target::Uuid)),
        ("coerce_to_lowercase", plain(Target::Lowercase)),
        ("coerce_to_uppercase", plain(Target::Uppercase)),
        ("coerce_to_stripped_string", plain(Target::Stripped)),
        ("coerce_to_list", plain(Target::List)),
        ("coerce_empty_to_null", plain(Target::EmptyToNull)),
        ("coerce_to_none", plain(Target::NanToNull)),
        ("coerce_to_json", plain(Target::Json)),
        ("coerce_to_nullable_string", nullable(Target::String)),
        ("coerce_to_nullable_integer", nullable(Target::Integer)),
        ("coerce_to_nullable_float", nullable(Target::Float)),
        ("coerce_to_nullable_boolean", nullable(Target::Boolean)),
        ("coerce_to_nullable_datetime", nullable(Target::Datetime)),
        ("coerce_to_nullable_uuid", nullable(Target::Uuid)),
        ("coerce_to_nullable_json", nullable(Target::Json)),
    ];

    fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, coercion)| *coercion)
    }

    pub fn read(field: &Field) -> Option<Self> {
        let name = field.text()?;
        Self::named(name).or_else(|| {
            let names = Self::NAMED.map(|(name, _)| name);
            let stem = name.trim_start_matches("to_").replace("timestamp", "datetime");
            let meant = names.into_iter().find(|known| known.contains(&stem)).unwrap_or(name);
            field.refuse(field.error(format!("`{name}` is not a coercion")).suggest_among(meant, &names))
        })
    }
}

impl fmt::Display for Coercion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::NAMED.iter().filter(|(_, coercion)| coercion == self).try_for_each(|(name, _)| f.write_str(name))
    }
}

impl Serialize for Coercion {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Coercion {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::named(&String::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("not a coercion"))
    }
}

/// The kind of value that a column also takes in other JSON types, such as `"12"` for an integer. Unlike a coercion,
/// this loses nothing, and no run can turn it off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lax {
    Integer,
    Number,
    Boolean,
    /// A number may be written as a string, but not as a boolean.
    Quoted,
    /// Seconds since 1970.
    Timestamp,
    /// The opposite, for an integer column: not even `4.0` is taken for 4.
    None,
}

impl Lax {
    pub const NAMED: [(&str, Self); 6] = [
        ("none", Self::None),
        ("integer", Self::Integer),
        ("number", Self::Number),
        ("quoted", Self::Quoted),
        ("boolean", Self::Boolean),
        ("timestamp", Self::Timestamp),
    ];

    /// Converts the text of a string, number or boolean to the expected type. The result is JSON text, except that a
    /// timestamp is returned without quotes.
    pub fn convert(self, text: &str, is_string: bool) -> Option<String> {
        let flag = || [("true", "1"), ("false", "0")].into_iter().find(|(word, _)| !is_string && *word == text);
        let digits = || Some(text.trim()).filter(|_| is_string);
        match self {
            Self::Integer | Self::Number if flag().is_some() => flag().map(|(_, digit)| digit.to_owned()),
            Self::Integer => {
                let (whole, zeros) = digits().map(|digits| digits.split_once('.').unwrap_or((digits, "0")))?;
                let is_whole = !zeros.is_empty() && zeros.bytes().all(|digit| digit == b'0');
                whole.parse::<i128>().ok().filter(|_| is_whole).map(|number| number.to_string())
            }
            Self::Number => digits()?.parse().ok().map(float_text),
            Self::Boolean => {
                let word = if is_string { text.to_ascii_lowercase() } else { text.parse::<f64>().ok()?.to_string() };
                let is_among = |words: [&str; 6]| words.contains(&word.as_str());
                let truth = is_among(["true", "yes", "on", "t", "y", "1"]);
                (truth || is_among(["false", "no", "off", "f", "n", "0"])).then(|| truth.to_string())
            }
            Self::Timestamp => super::iso8601::from_epoch(text).filter(|_| !is_string || !text.contains(['e', 'E'])),
            Self::Quoted => {
                digits().and_then(|_| Self::Integer.convert(text, true).or_else(|| Self::Number.convert(text, true)))
            }
            Self::None => None,
        }
    }
}

/// Formats a float the way Python and JavaScript write it, with `Infinity` for an infinite value.
pub fn float_text(value: f64) -> String {
    format!("{value:?}").replace("inf", "Infinity")
}
