//! Writes a document so that YAML 1.1, YAML 1.2 and JSON readers all get the same values, with every digit.

use std::fmt::Write;
use std::sync::LazyLock;

use bigdecimal::BigDecimal;
use regex::Regex;
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::{Number, Scalar};
use crate::report::text::is_unsafe_to_print;

const BARE: &str = "\0bare";

/// Returns a marker for a scalar that a JSON value cannot hold. The writers output it without quotes.
pub fn bare(spelling: &str) -> Value {
    json!({BARE: spelling})
}

fn bare_text(value: &Value) -> Option<&str> {
    let is_one_token = |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.:".contains(&byte));
    value.get(BARE)?.as_str().filter(is_one_token)
}

/// Whether the value can be written as JSON. It cannot if it holds a scalar that only YAML has, such as an infinity.
pub fn fits_json(value: &Value) -> bool {
    match (value, bare_text(value)) {
        (_, Some(spelling)) => Number::parse(spelling).is_some(),
        (Value::Array(items), _) => items.iter().all(fits_json),
        (Value::Object(members), _) => members.values().all(fits_json),
        _ => true,
    }
}

pub fn json(document: &Value) -> String {
    serde_json::to_string_pretty(&Exact(document)).unwrap_or_else(|_| format!("{document:#}")) + "\n"
}

/// Serialises a value with its [`bare`] markers written as raw JSON numbers.
struct Exact<'a>(&'a Value);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match (self.0, bare_text(self.0)) {
            (_, Some(digits)) => RawValue::from_string(digits.to_owned()).map_err(S::Error::custom)?.serialize(out),
            (Value::Array(items), _) => out.collect_seq(items.iter().map(Exact)),
            (Value::Object(members), _) => out.collect_map(members.iter().map(|(key, member)| (key, Exact(member)))),
            (scalar, _) => scalar.serialize(out),
        }
    }
}

pub fn yaml(document: &Value) -> String {
    let mut text = String::new();
    block(document, 0, &mut text);
    text
}

/// Appends `value` in YAML block style. Its first line continues the current line of `out`.
fn block(value: &Value, indent: usize, out: &mut String) {
    if let Some(line) = on_one_line(value) {
        return out.extend([&line, "\n"]);
    }
    let margin = |index: usize| " ".repeat(if index == 0 { 0 } else { indent });
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        let _ = write!(out, "{}- ", margin(index));
        block(item, indent + 2, out);
    }
    for (index, (key, member)) in value.as_object().into_iter().flatten().enumerate() {
        let gap = if on_one_line(member).is_some() { " ".to_owned() } else { format!("\n{}", " ".repeat(indent + 2)) };
        let _ = write!(out, "{}{}:{gap}", margin(index), quoted(key));
        block(member, indent + 2, out);
    }
}

fn on_one_line(value: &Value) -> Option<String> {
    const MAX_WIDTH: usize = 80;
    let Value::Array(items) = value else { return scalar(value) };
    let line = format!("[{}]", items.iter().map(scalar).collect::<Option<Vec<_>>>()?.join(", "));
    Some(line).filter(|line| line.len() <= MAX_WIDTH)
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(words) => Some(quoted(words)),
        // Write the number without an exponent, because YAML 1.1 reads `1e21` as text.
        Value::Number(number) => number.to_string().parse::<BigDecimal>().ok().map(|exact| exact.to_plain_string()),
        Value::Object(members) if members.is_empty() => Some("{}".to_owned()),
        Value::Object(_) | Value::Array(_) => bare_text(value).map(str::to_owned),
        other => Some(other.to_string()),
    }
}

/// Formats text as a YAML scalar: unquoted if every parser reads it as that text, and otherwise quoted.
pub fn quoted(words: &str) -> String {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[A-Za-z_][A-Za-z0-9_ ./()-]*[A-Za-z0-9_.)]$|^[a-mo-xA-MO-X]$").expect("the pattern is valid")
    });
    let is_unprintable = |c: char| is_unsafe_to_print(c) || c == '\u{feff}';
    if PLAIN.is_match(words) && super::yaml_scalar::resolve(words) == Scalar::Text {
        return words.to_owned();
    }
    if words.contains(['"', '\\']) && !words.contains(is_unprintable) {
        return format!("'{}'", words.replace('\'', "''"));
    }
    let escaped = |c: char| if is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    Value::from(words).to_string().chars().map(escaped).collect()
}

/// Writes a mapping as YAML that parses to the same tree: no number is rounded, and an unquoted `NO` stays unquoted.
///
/// A pipeline's inline contracts are registered as this text, so changing its quoting would change their digests.
pub fn as_written(mapping: &crate::model::document::node::Node) -> String {
    use crate::model::Scalar;
    use crate::model::document::node::{Content, Entry, Node};
    fn entry(Entry { key, value, .. }: &Entry) -> String {
        let is_plain = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        format!("{}: {}", if is_plain { key.clone() } else { Value::from(key.as_str()).to_string() }, flow(value))
    }
    fn flow(node: &Node) -> String {
        match &node.content {
            Content::Scalar(literal) if literal.is_null() && literal.text.is_empty() => "null".to_owned(),
            Content::Scalar(literal) if matches!(literal.scalar, Scalar::Text) => {
                Value::from(literal.text.as_str()).to_string()
            }
            Content::Scalar(literal) => literal.text.clone(),
            Content::List(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
            Content::Map(entries) => format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", ")),
        }
    }
    let line = |one: &Entry| match one.value.items() {
        steps @ [_, ..] if one.key == "steps" => {
            steps.iter().fold("steps:\n".to_owned(), |all, step| format!("{all}  - {}\n", flow(step)))
        }
        _ => entry(one) + "\n",
    };
    mapping.entries().iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::Limits;

    #[test]
    fn yaml_and_json_output_round_trips() {
        let awkward =
            ["NO", "y", "010", "1e3", "2026-01-01", "a: b", "# c", "it's \"\\d\"", "two\nlines\u{85}", "", " x", "é"];
        let keyed: serde_json::Map<_, _> =
            awkward.iter().map(|key| ((*key).to_owned(), json!([{}, [], {"a": [[1], null]}]))).collect();
        let document = json!({"texts": awkward, "keys": keyed, "small": 0.5});
        for written in [yaml(&document), json(&document)] {
            let read = crate::dialect::syntax::parse(written.as_bytes(), &Limits::FOR_STORED_CONTRACTS).unwrap();
            assert_eq!(read.to_json(), document, "{written}");
        }
    }

    #[test]
    fn numbers_keep_every_digit() {
        let document = json!([bare("12345678901234567890.123456789"), 1e-7]);
        assert_eq!(yaml(&document), "[12345678901234567890.123456789, 0.0000001]\n");
        assert!(json(&document).contains("  12345678901234567890.123456789,"));
    }
}
