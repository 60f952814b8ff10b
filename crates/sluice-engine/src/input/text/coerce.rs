//! Applies a contract's coercions to cells.

use std::borrow::Cow;

use bigdecimal::RoundingMode;
use chrono::NaiveDate;
use serde_json::Value;
use sluice_contract::model::values::coercion::{Target, float_text};
use sluice_contract::model::values::iso8601;
use sluice_contract::model::{Coercion, Number, SpellingOptions};

use super::nested;
use super::table::CellKind;
use super::value_format::Family;

/// A cell's text and kind.
pub type RawCell<'t> = (Cow<'t, str>, CellKind);

/// An explicit null. It has text, which distinguishes it from an absent key.
pub const NULL: RawCell = (Cow::Borrowed("null"), CellKind::Null);

/// Every reason for which a cell may be [`CellKind::Refused`]. Such a cell holds its reason as its text.
const REFUSALS: [&str; 5] = [
    "cannot be coerced",
    "empty, which is not listed as null",
    "not a time in this column's format",
    "not a number",
    "not written as an integer",
];

pub const fn refused(reason: &'static str) -> RawCell<'static> {
    (Cow::Borrowed(reason), CellKind::Refused)
}

/// Returns the static reason that matches the text of a refused cell.
pub fn reason_of(refused: &str) -> &'static str {
    REFUSALS.into_iter().find(|reason| *reason == refused).unwrap_or(REFUSALS[0])
}

pub fn apply(coercion: Coercion, cell: RawCell) -> RawCell {
    let (text, kind) = (&*cell.0, cell.1);
    let made = |text: Option<String>, kind| match text {
        Some(text) => (Cow::Owned(text), kind),
        None if coercion.is_nullable => NULL,
        None => refused(REFUSALS[0]),
    };
    let of_text = |change: fn(&str) -> Option<String>| Some(text).filter(|_| kind.is_text()).and_then(change);
    let scalar = Some(text.trim()).filter(|_| kind != CellKind::Nested);
    let changed = match coercion.target {
        Target::String => return made(Some(as_string(text, kind)), CellKind::String),
        Target::Integer if kind == CellKind::Boolean => None,
        Target::Integer => return made(scalar.and_then(integer), CellKind::Number),
        Target::Float if kind == CellKind::Boolean => {
            return made(Some(float_text((text == "true").into())), CellKind::Number);
        }
        Target::Float => return made(scalar.and_then(|text| text.parse().ok()).map(float_text), CellKind::Number),
        Target::Boolean => return made(scalar.and_then(|text| boolean(text, kind, coercion)), CellKind::Boolean),
        Target::Datetime if kind == CellKind::Number => return made(iso8601::from_epoch(text), CellKind::String),
        Target::Datetime => return made(of_text(datetime), CellKind::String),
        Target::Uuid => return made(of_text(uuid), CellKind::String),
        Target::Json if coercion.is_nullable => return made(json_text(text, kind), CellKind::String),
        Target::Json => of_text(object).map(|object| (object, CellKind::Nested)),
        Target::Date => of_text(date).map(|date| (date, CellKind::String)),
        Target::Lowercase => of_text(|text| Some(text.to_lowercase())).map(|text| (text, kind)),
        Target::Uppercase => of_text(|text| Some(text.to_uppercase())).map(|text| (text, kind)),
        Target::Stripped => of_text(|text| Some(text.trim().to_owned())).map(|text| (text, kind)),
        Target::List => Some((list(text, kind), CellKind::Nested)),
        Target::EmptyToNull if is_empty(text, kind) => return NULL,
        Target::NanToNull if kind != CellKind::String && text == "NaN" => return NULL,
        Target::EmptyToNull | Target::NanToNull => None,
    };
    changed.map_or(cell, |(text, kind)| (text.into(), kind))
}

/// Converts a cell to a string. Booleans, floats and nested values are written as Python writes them.
fn as_string(text: &str, kind: CellKind) -> String {
    match kind {
        CellKind::Boolean => if text == "true" { "True" } else { "False" }.to_owned(),
        CellKind::Number if text.contains(['.', 'e', 'E']) => {
            text.parse().map_or_else(|_| text.to_owned(), python_float)
        }
        CellKind::Nested => serde_json::from_str(text).map_or_else(|_| text.to_owned(), |value| python_json(&value)),
        _ => text.to_owned(),
    }
}

/// Formats a float as Python does, with a sign and at least two digits in the exponent.
fn python_float(value: f64) -> String {
    let text = float_text(value);
    let scientific =
        text.split_once('e').and_then(|(digits, power)| Some(format!("{digits}e{:+03}", power.parse::<i32>().ok()?)));
    scientific.unwrap_or(text)
}

/// Formats JSON as Python does, with a space after each comma and colon.
fn python_json(value: &Value) -> String {
    let member = |(key, value): (&String, &Value)| format!("{}: {}", Value::from(key.as_str()), python_json(value));
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(python_json).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", ")),
        scalar => scalar.to_string(),
    }
}

/// Truncates a number toward zero, without converting it to a float.
fn integer(text: &str) -> Option<String> {
    if let Ok(whole) = text.parse::<i64>() {
        return Some(whole.to_string());
    }
    super::number::Digits::parse(text.as_bytes())?;
    Some(Number::parse(text)?.exact()?.with_scale_round(0, RoundingMode::Down).to_plain_string())
}

fn boolean(text: &str, kind: CellKind, coercion: Coercion) -> Option<String> {
    let truth = match text.to_ascii_lowercase().as_str() {
        _ if kind == CellKind::Number => text.parse::<f64>().ok()? != 0.0,
        "true" | "1" | "yes" | "on" => true,
        "false" | "0" | "no" | "off" => false,
        "" if !coercion.is_nullable => false,
        _ => return None,
    };
    Some(truth.to_string())
}

/// Parses a datetime as ISO 8601, or else in one of the usual formats. An ambiguous date is read with the month first.
fn datetime(text: &str) -> Option<String> {
    static FORMATS: std::sync::LazyLock<Vec<super::value_format::ValueFormat>> = std::sync::LazyLock::new(|| {
        let mut formats = Family::Date.formats(&SpellingOptions::default(), true);
        formats.sort_by_key(|format| {
            format.options().spelling.date_format.is_some_and(|pattern| pattern.starts_with("%d"))
        });
        formats
    });
    let mut plain = String::new();
    FORMATS.iter().find(|format| format.normalize(text.trim(), &mut plain).is_ok())?;
    let stamp = iso8601::stamp(plain.as_bytes()).ok()?;
    Some(format!("{:?}{}", stamp.wall_clock(), stamp.offset.map(|offset| offset.to_string()).unwrap_or_default()))
}

fn date(text: &str) -> Option<String> {
    let slashed = || {
        let parts: Vec<_> = text.split('/').collect();
        let orders = [[0, 1, 2], [2, 0, 1], [2, 1, 0]]
            .into_iter()
            .filter(|[year, ..]| parts.len() == 3 && parts[*year].len() == 4);
        orders.map(|order| order.map(|part| parts[part])).find_map(|[year, month, day]| {
            NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)
        })
    };
    let compact = || NaiveDate::parse_from_str(text, "%Y%m%d").ok().filter(|_| text.len() == 8);
    iso8601::stamp(text.as_bytes())
        .ok()
        .map(|stamp| stamp.date)
        .or_else(compact)
        .or_else(slashed)
        .map(|date| date.to_string())
}

fn uuid(text: &str) -> Option<String> {
    let digits = text.trim_start_matches("urn:").trim_start_matches("uuid:").trim_matches(['{', '}']).replace('-', "");
    uuid::Uuid::try_parse(&digits).ok().filter(|_| digits.len() == 32).map(|id| id.to_string())
}

fn json_text(text: &str, kind: CellKind) -> Option<String> {
    match kind {
        CellKind::Nested => Some(as_string(text, kind)),
        _ => (kind.is_text() && nested::is_json(text)).then(|| text.to_owned()),
    }
}

/// Returns the text as a JSON object, if it is one or is a Python dict literal.
fn object(text: &str) -> Option<String> {
    let text = Some(text.trim()).filter(|text| text.starts_with('{'))?;
    if nested::is_json(text) {
        Some(text.to_owned())
    } else {
        Some(from_python(text)?).filter(|json| nested::is_json(json))
    }
}

/// Rewrites a Python literal as JSON by converting its quotes, `True`, `False` and `None`.
fn from_python(literal: &str) -> Option<String> {
    let (mut json, mut rest) = (String::new(), literal);
    let outside = |code: &str| code.replace("True", "true").replace("False", "false").replace("None", "null");
    while let Some(start) = rest.find(['\'', '"']) {
        json += &outside(&rest[..start]);
        let mut inside = rest[start..].chars();
        let quote = inside.next()?;
        json.push('"');
        loop {
            match inside.next()? {
                c if c == quote => break,
                '"' => json.push_str("\\\""),
                '\\' => json.extend(
                    Some(inside.next()?).into_iter().flat_map(|c| (c != '\'').then_some('\\').into_iter().chain([c])),
                ),
                c => json.push(c),
            }
        }
        json.push('"');
        rest = inside.as_str();
    }
    Some(json + &outside(rest))
}

fn list(text: &str, kind: CellKind) -> String {
    match kind {
        // CSV has no other way to write a list.
        _ if text.starts_with('[') && (kind == CellKind::Nested || kind.is_untyped() && nested::is_json(text)) => {
            text.to_owned()
        }
        _ if kind.is_json() => format!("[{text}]"),
        _ => serde_json::json!([text]).to_string(),
    }
}

fn is_empty(text: &str, kind: CellKind) -> bool {
    match kind {
        CellKind::Nested => text[1..text.len() - 1].trim().is_empty(),
        _ => text.trim().is_empty(),
    }
}
