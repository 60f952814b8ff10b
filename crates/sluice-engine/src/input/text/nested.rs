//! Stores the lists and objects in cells as JSON text with sorted keys, so that equal values have equal text.

use std::collections::BTreeMap;

use jiter::{Jiter, Peek};
use sluice_contract::model::ColumnType;

use super::decode::parses_as;
use super::table::CellKind;

const WRONG_STRUCTURE: &str = "does not have the structure of its type";

pub fn canonical(text: &str, kind: &ColumnType, max_depth: usize) -> Result<String, &'static str> {
    let mut json = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    let value = json.peek().ok().and_then(|first| rewrite(&mut json, first, Some(kind), max_depth));
    value.filter(|_| json.finish().is_ok()).ok_or(WRONG_STRUCTURE)
}

pub fn is_json(text: &str) -> bool {
    let mut json = Jiter::new(text.as_bytes());
    json.next_skip().is_ok() && json.finish().is_ok()
}

/// Returns the next value as canonical JSON, or `None` if it is malformed or does not fit `kind`.
fn rewrite(json: &mut Jiter, next: Peek, kind: Option<&ColumnType>, depth_left: usize) -> Option<String> {
    let kind = kind.filter(|kind| **kind != ColumnType::Json);
    match (next, kind) {
        (Peek::Array, None | Some(ColumnType::List(None) | ColumnType::Array(None))) => {
            list(json, None, None, depth_left)
        }
        (Peek::Array, Some(ColumnType::List(Some(item)))) => list(json, Some(item), None, depth_left),
        (Peek::Array, Some(ColumnType::Array(Some((item, length))))) => {
            list(json, Some(item), Some(*length), depth_left)
        }
        (Peek::Object, None) => object(json, None, depth_left),
        (Peek::Object, Some(ColumnType::Struct(fields))) => object(json, fields.as_deref(), depth_left),
        (Peek::Array | Peek::Object, Some(_)) => None,
        (Peek::String, _) => {
            let text = json.known_str().ok()?;
            kind.is_none_or(|kind| parses_as(text, CellKind::String, kind)).then(|| serde_json::json!(text).to_string())
        }
        _ => {
            let start = json.current_index();
            json.known_skip(next).ok()?;
            let text = std::str::from_utf8(json.slice_to_current(start)).ok()?;
            let cell = if matches!(next, Peek::True | Peek::False) { CellKind::Boolean } else { CellKind::Number };
            (next == Peek::Null || kind.is_none_or(|kind| parses_as(text, cell, kind))).then(|| text.to_owned())
        }
    }
}

fn list(json: &mut Jiter, item: Option<&ColumnType>, length: Option<usize>, depth_left: usize) -> Option<String> {
    let mut items = Vec::new();
    let mut next = json.known_array().ok()?;
    while let Some(peek) = next {
        items.push(rewrite(json, peek, item, depth_left.checked_sub(1)?)?);
        next = json.array_step().ok()?;
    }
    length.is_none_or(|length| length == items.len()).then(|| format!("[{}]", items.join(",")))
}

fn object(json: &mut Jiter, fields: Option<&[(String, ColumnType)]>, depth_left: usize) -> Option<String> {
    let mut entries = BTreeMap::new();
    let mut next = json.known_object().ok()?.map(str::to_owned);
    while let Some(key) = next {
        let kind = match fields {
            Some(fields) => Some(&fields.iter().find(|(name, _)| *name == key)?.1),
            None => None,
        };
        let peek = json.peek().ok()?;
        if entries.insert(key, rewrite(json, peek, kind, depth_left.checked_sub(1)?)?).is_some() {
            return None;
        }
        next = json.next_key().ok()?.map(str::to_owned);
    }
    // An absent key is equivalent to null, so null members are dropped to give both the same text.
    let present = entries.iter().filter(|(_, value)| *value != "null");
    let members: Vec<_> = present.map(|(key, value)| format!("{}:{value}", serde_json::json!(key))).collect();
    Some(format!("{{{}}}", members.join(",")))
}
