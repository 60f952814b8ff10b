//! Parses YAML and JSON text into a document tree, and writes documents back as text.

mod json;
pub mod write;
mod yaml;
mod yaml_scalar;

use std::borrow::Cow;

use crate::limits::Limits;
use crate::model::document::field::Field;
use crate::model::document::node::{Content, Node};
use crate::model::{Diagnostic, Diagnostics, Position};

pub fn is_json(source: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(source).is_ok()
}

/// Parses JSON or YAML. Fails at the first problem that prevents building a tree.
pub fn parse(source: &[u8], limits: &Limits) -> Result<Node, Diagnostic> {
    if source.len() > limits.contract_bytes {
        let message =
            format!("the contract is over the limit of {} bytes (SLUICE_MAX_CONTRACT_BYTES)", limits.contract_bytes);
        return Err(Diagnostic::error("", Position::START, message));
    }
    let text = decode(source)?;
    json::parse(&text, limits).map_or_else(|| yaml::parse(&text, limits), Ok)
}

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark, which is how PowerShell saves text.
pub fn decode(source: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(source);
    // A shell that appends a line feed to UTF-16 leaves half a character at the end.
    let text = match text.strip_suffix('\u{fffd}').filter(|_| encoding != encoding_rs::UTF_8 && source.len() % 2 == 1) {
        Some(whole) => Cow::Owned(whole.to_owned()),
        None => text,
    };
    // The YAML parser treats a NUL as the end of the text, which would drop the rules after it.
    let Some(offset) = text.find(|c| c == '\0' || has_errors && c == '\u{fffd}') else { return Ok(text) };
    let at = Position { line: text[..offset].split('\n').count(), column: 1 };
    Err(Diagnostic::error("", at, "the contract is not UTF-8 text").suggest("save it as UTF-8"))
}

/// Reports repeated keys at any depth. Other parsers keep the last one, which silently drops the rules under the first.
pub fn refuse_repeated_keys(field: &Field) {
    if field.is_list() {
        field.one_or_many().iter().for_each(refuse_repeated_keys);
    } else if let Some(mapping) = field.is_mapping().then(|| field.mapping()).flatten() {
        let mut seen = std::collections::HashSet::new();
        for child in mapping.fields() {
            if !seen.insert(child.name) {
                child.report(
                    child.key_error(format!("`{}` is given twice", child.name)).suggest("merge the two, or remove one"),
                );
            }
            refuse_repeated_keys(&child);
        }
    }
}

/// Keeps the last of each repeated key and warns about the others, for a format that allows repeated keys.
pub fn keep_last_of_repeated_keys(node: &mut Node, diagnostics: &Diagnostics) {
    match &mut node.content {
        Content::Scalar(_) => {}
        Content::List(items) => items.iter_mut().for_each(|item| keep_last_of_repeated_keys(item, diagnostics)),
        Content::Map(entries) => {
            let mut last = indexmap::IndexMap::new();
            for mut entry in entries.drain(..) {
                keep_last_of_repeated_keys(&mut entry.value, diagnostics);
                if let Some(dropped) = last.insert(entry.key.clone(), entry) {
                    let message = format!("`{}` is given again below, so this one is ignored", dropped.key);
                    diagnostics
                        .add(Diagnostic::warning("", dropped.at, message).suggest("merge the two, or remove one"));
                }
            }
            entries.extend(last.into_values());
        }
    }
}
