//! The `read` options of a single column.

use chrono::format::StrftimeItems;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{SpellingOptions, TimePattern, words};
use crate::model::Tz;
use crate::model::catalogue::time_zone;
use crate::model::document::field::Field;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ColumnOptions {
    #[serde(flatten)]
    pub spelling: SpellingOptions,
    /// The only texts that mean null, quoted or not. The empty cell too is null only if it is listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_values: Option<Vec<String>>,
    /// The zone of times that are written without an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "Europe/Paris")]
    pub timezone: Option<Tz>,
    /// Whether every time must state its offset, or none may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_offset: Option<bool>,
    /// A strftime pattern for a time of day.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "%I:%M %p")]
    pub time_format: Option<String>,
    /// Whether text around a number, as in `EUR 5` or `5%`, is dropped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strip_units: bool,
}

impl ColumnOptions {
    /// The keys of a column's options, in addition to [`SpellingOptions::KEYS`].
    pub const KEYS: [&str; 5] = ["null_values", "timezone", "has_offset", "time_format", "strip_units"];

    pub(super) fn read(field: &Field) -> Option<Self> {
        let options = field.mapping()?;
        options.refuse_unknown("option", &[SpellingOptions::KEYS, Self::KEYS].concat());
        let time_format = options.get("time_format").and_then(|field| match field.text()? {
            pattern if Self::is_time_format(pattern) => Some(pattern.to_owned()),
            _ => field.refuse(field.expected("a pattern for a time of day").suggest("write \"%H:%M\", say")),
        });
        Some(Self {
            spelling: SpellingOptions::read(&options),
            null_values: options.get("null_values").and_then(|field| words(&field)),
            timezone: options.get("timezone").and_then(|field| time_zone(&field)),
            has_offset: options.get("has_offset").and_then(|field| field.boolean()),
            time_format,
            strip_units: options.flag("strip_units", false),
        })
    }

    /// Whether a time that is formatted with `pattern` can be parsed back.
    pub fn is_time_format(pattern: &str) -> bool {
        let Ok(items) = StrftimeItems::new(pattern).parse() else { return false };
        let mut text = String::new();
        chrono::NaiveTime::MIN.format_with_items(items.iter()).write_to(&mut text).is_ok()
            && TimePattern::new(pattern)
                .parse(&text)
                .is_some_and(|(parsed, rest)| rest.is_empty() && parsed.to_naive_time().is_ok())
    }
}

impl From<SpellingOptions> for ColumnOptions {
    fn from(spelling: SpellingOptions) -> Self {
        Self { spelling, ..Self::default() }
    }
}
