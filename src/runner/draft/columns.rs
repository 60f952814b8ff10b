//! Chooses a type for each column that leaves room for the next batch.

use sluice_contract::model::{ColumnType, Zone};
use sluice_contract::report::Format;
use sluice_engine::profile::{ColumnProfile, Profile};

use super::keys::Key;
use super::{DraftColumn, Evidence};

/// A column whose name ends in one of these words holds identifiers, even if they look like numbers.
#[rustfmt::skip]
const IDENTIFIER_WORDS: [&str; 21] = [
    "id", "key", "uuid", "ref", "code", "no", "nr", "number", "zip", "zipcode", "postcode", "phone", "account",
    "iban", "isin", "cusip", "sedol", "sku", "ean", "isbn", "ssn",
];
/// A column whose name ends in one of these words cannot hold a fraction.
const COUNTER_WORDS: [&str; 6] = ["year", "quarter", "month", "week", "day", "count"];
/// A column that is mostly null needs this many values to get a type.
const MIN_VALUES: u64 = 5;

/// Returns the last word of a snake_case or camelCase name, in lower case.
pub fn last_word(name: &str) -> String {
    let name = name.trim_end_matches(|c: char| !c.is_alphanumeric());
    let starts_a_word = |(before, (_, c)): &(char, (usize, char))| {
        !before.is_alphanumeric() || before.is_lowercase() && c.is_uppercase()
    };
    let start = name.chars().zip(name.char_indices().skip(1)).filter(starts_a_word).last();
    name[start.map_or(0, |(_, (at, _))| at)..].to_lowercase()
}

pub fn is_identifier(column: &ColumnProfile) -> bool {
    IDENTIFIER_WORDS.contains(&last_word(&column.name).as_str())
        || column.name.split(['_', ' ']).any(|word| word.eq_ignore_ascii_case("id"))
}

pub fn is_counter(column: &ColumnProfile) -> bool {
    // In `cost_per_day`, the day is a unit.
    COUNTER_WORDS.contains(&last_word(&column.name).as_str()) && !column.name.to_lowercase().contains("per")
}

pub fn draft(profile: &Profile, keys: &[Key]) -> Vec<DraftColumn> {
    let draft_column = |column: &ColumnProfile| {
        let is_key = keys.iter().any(|key| key.evidence == Evidence::Strong && key.columns.contains(&column.name));
        let (kind, comment) = match (&column.kind, profile.format) {
            (ColumnType::Null, _) if column.values > 0 => (None, "any type: the samples' values are of several"),
            (ColumnType::Null, _) => (None, "any type: the sample has no value"),
            // The writer has stated the type.
            (kind, Some(Format::Parquet | Format::Arrow | Format::Avro)) => (Some(kind.clone()), ""),
            _ => inferred_type(column, is_key, profile),
        };
        let kind = kind.map(|kind| kind.to_string());
        DraftColumn { name: column.name.clone(), kind, comment, is_optional: column.is_optional }
    };
    profile.columns.iter().map(draft_column).collect()
}

fn inferred_type(column: &ColumnProfile, is_key: bool, profile: &Profile) -> (Option<ColumnType>, &'static str) {
    const MAX_EXACT_IN_FLOAT: i128 = 1 << f64::MANTISSA_DIGITS;
    let is_untyped = matches!(profile.format, Some(Format::Csv | Format::Xlsx));
    let options = profile.read.columns.get(&column.name);
    let date_format = options.and_then(|options| options.spelling.date_format.as_deref()).unwrap_or_default();
    let may_be_month_first = ["%d/%m", "%d-%m"].iter().any(|start| date_format.starts_with(start));
    let is_long = column.range.is_some_and(|(least, most)| most.max(-least) > MAX_EXACT_IN_FLOAT);
    match &column.kind {
        _ if column.values == 0 => (None, "any type: the sample has no value"),
        _ if options.is_some_and(|options| options.strip_units) => (
            Some(ColumnType::Decimal { precision: None, scale: None }),
            "an amount; its currency sign is dropped, and not checked",
        ),
        kind if is_untyped
            && kind.is_numeric()
            && (is_identifier(column) || matches!(kind, ColumnType::Decimal { .. })) =>
        {
            (Some(ColumnType::String), "digits, but an identifier")
        }
        kind if !kind.is_text() && column.values < MIN_VALUES.min(column.nulls / 4) => {
            (None, "any type: the sample has few values")
        }
        _ if may_be_month_first && !column.has_day_unlike_month => {
            (Some(ColumnType::String), "dates, but the sample does not show whether the day or the month comes first")
        }
        ColumnType::Integer { .. } if !is_key && !is_long && !is_identifier(column) && !is_counter(column) => {
            (Some(ColumnType::FLOAT64), "whole in the sample; make it Int64 if it always is")
        }
        // The unit and time zone are left open, so that the same table also passes in another file format.
        ColumnType::Datetime { .. } => (Some(ColumnType::Datetime { unit: None, zone: Zone::Any }), ""),
        ColumnType::Decimal { .. } => (Some(ColumnType::Decimal { precision: None, scale: None }), ""),
        kind => (Some(kind.clone()), ""),
    }
}
