//! The `read` options for the formats of numbers, dates and booleans, which can also be set per column.

use chrono::format::{Parsed, StrftimeItems, parse};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{mark_or_none, words};
use crate::model::document::field::{Field, Mapping};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct SpellingOptions {
    /// The decimal mark, `.` or `,`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = ",")]
    pub decimal: Option<char>,
    /// The mark between groups of digits; empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thousands: Option<String>,
    /// A strftime pattern, or `iso`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "%d/%m/%Y")]
    pub date_format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub true_values: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub false_values: Option<Vec<String>>,
}

impl SpellingOptions {
    pub const KEYS: [&str; 5] = ["decimal", "thousands", "date_format", "true_values", "false_values"];
    pub const ISO: &str = "iso";

    pub(super) fn read(options: &Mapping) -> Self {
        let read = Self {
            decimal: options.get("decimal").and_then(|field| field.choice(&[(".", '.'), (",", ',')])),
            thousands: options.get("thousands").and_then(|field| mark_or_none(&field, &[",", ".", " ", "'"])),
            date_format: options.get("date_format").and_then(|field| date_format(&field)),
            true_values: options.get("true_values").and_then(|field| words(&field)),
            false_values: options.get("false_values").and_then(|field| words(&field)),
        };
        let refuse = |message, suggestion| options.field.report(options.field.key_error(message).suggest(suggestion));
        if read.decimal.zip(read.thousands.as_ref()).is_some_and(|(decimal, thousands)| thousands.contains(decimal)) {
            refuse("`decimal` and `thousands` are the same", "change one of them");
        }
        match (&read.true_values, &read.false_values) {
            (Some(yes), Some(no))
                if yes.iter().any(|yes| no.iter().any(|no| no.to_lowercase() == yes.to_lowercase())) =>
            {
                refuse("a word is both true and false", "remove it from one list");
            }
            (Some(_), None) | (None, Some(_)) => {
                refuse("`true_values` and `false_values` must be set together", "set both")
            }
            _ => {}
        }
        read
    }

    /// Fills unset options from `defaults`. The decimal and thousands marks are taken as a pair, because mixing them
    /// from both sources could make them the same.
    pub(super) fn with_defaults(&self, defaults: &Self) -> Self {
        let of_numbers = if self.decimal.is_some() || self.thousands.is_some() { self } else { defaults };
        let of_booleans = if self.true_values.is_some() { self } else { defaults };
        Self {
            decimal: of_numbers.decimal,
            thousands: of_numbers.thousands.clone(),
            date_format: self.date_format.clone().or_else(|| defaults.date_format.clone()),
            true_values: of_booleans.true_values.clone(),
            false_values: of_booleans.false_values.clone(),
        }
    }
}

fn date_format(field: &Field) -> Option<String> {
    let pattern = field.text()?;
    if pattern != SpellingOptions::ISO && !is_date_format(pattern) {
        let useless = field.error(format!("`{pattern}` is not a pattern for a complete date"));
        return field.refuse(useless.suggest("write iso, or a strftime pattern such as \"%d/%m/%Y\""));
    }
    Some(pattern.to_owned())
}

/// Whether a date that is formatted with `pattern` can be parsed back. Zone names (`%Z`) are rejected, because the
/// parser would ignore them.
pub fn is_date_format(pattern: &str) -> bool {
    let Ok(items) = StrftimeItems::new(pattern).parse() else { return false };
    let (mut text, mut parsed) = (String::new(), Parsed::new());
    !pattern.contains("%Z")
        // `%#z`, which lets an offset be `Z`, works only for parsing.
        && chrono::DateTime::UNIX_EPOCH.format(&pattern.replace("%#z", "%z")).write_to(&mut text).is_ok()
        && parse(&mut parsed, &text, items.iter()).is_ok()
        && (parsed.to_naive_date().is_ok() || parsed.timestamp().is_some())
}
