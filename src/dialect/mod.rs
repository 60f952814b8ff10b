//! Turns a contract's text into the model, with every problem found on the way.

mod check_id;
mod json;
mod native;
mod steps;
mod yaml;
mod yaml_scalar;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::contract::field::Field;
use crate::contract::node::Node;
use crate::contract::{Check, Contract, Diagnostic, Diagnostics, Origin, Position, lint};
use crate::limits::Limits;

/// The format that a contract is written in. Every Pointblank contract is a native one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    #[default]
    #[serde(alias = "native", alias = "sluice")]
    Pointblank,
}

/// A name and version from outside the text, for a contract that states none.
#[derive(Debug, Clone, Copy, Default)]
pub struct Identity<'a> {
    pub name: Option<&'a str>,
    pub version: Option<&'a str>,
}

/// What was read, unless there are errors, and every problem in the order of the text.
#[derive(Debug)]
pub struct Linted<T> {
    pub value: Option<T>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

pub fn read_contract(source: &[u8], identity: Identity, limits: &Limits) -> Linted<Contract> {
    lint_document(source, limits, "contract", |root, diagnostics| {
        let contract = native::read(root, source, identity, limits)?;
        lint::checks_against_schema(&contract.checks, &contract, diagnostics);
        Some(contract)
    })
}

/// Reads the steps that a request adds to `contract`: a list, or a mapping with `steps`.
pub fn read_local_steps(source: &[u8], contract: &Contract, limits: &Limits) -> Linted<Vec<Check>> {
    lint_document(source, limits, "steps", |root, diagnostics| {
        let list = if root.is_mapping() {
            let document = root.mapping()?;
            document.refuse_unknown("key", &["steps"]);
            document.require("steps")?
        } else {
            root.clone()
        };
        let checks = steps::read(&list, Origin::Local, &contract.checks, limits);
        lint::checks_against_schema(&checks, contract, diagnostics);
        Some(checks)
    })
}

pub fn is_json(source: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(source).is_ok()
}

fn lint_document<T>(
    source: &[u8],
    limits: &Limits,
    name: &str,
    read: impl FnOnce(&Field, &Diagnostics) -> Option<T>,
) -> Linted<T> {
    let diagnostics = Diagnostics::default();
    let value = parse(source, limits, &diagnostics)
        .map_err(|fatal| diagnostics.add(fatal))
        .ok()
        .and_then(|node| read(&Field::root(&node, name, &diagnostics), &diagnostics));
    let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics.into_sorted().into_iter().partition(Diagnostic::is_error);
    Linted { value: value.filter(|_| errors.is_empty()), errors, warnings }
}

/// Fails at the first thing that prevents building a tree.
fn parse(source: &[u8], limits: &Limits, diagnostics: &Diagnostics) -> Result<Node, Diagnostic> {
    if source.len() > limits.contract_bytes {
        let message =
            format!("the contract is over the limit of {} bytes (SLUICE_MAX_CONTRACT_BYTES)", limits.contract_bytes);
        return Err(Diagnostic::error("", Position::START, message));
    }
    let text = decode(source)?;
    let node = match json::parse(&text, limits) {
        Some(node) => node,
        None => yaml::parse(&text, limits)?,
    };
    refuse_repeated_keys(&Field::root(&node, "", diagnostics));
    Ok(node)
}

/// UTF-8, or UTF-16 behind a byte order mark, which is how PowerShell saves text.
pub fn decode(source: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map(Cow::Owned).map_err(|_| 1)
    };
    let line_of = |offset: usize| source[..offset].split(|byte| *byte == b'\n').count();
    let decoded = match source {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => std::str::from_utf8(source)
            .map(|text| Cow::Borrowed(text.strip_prefix('\u{feff}').unwrap_or(text)))
            .map_err(|error| line_of(error.valid_up_to())),
    };
    let not_text = |line| {
        Diagnostic::error("", Position { line, column: 1 }, "the contract is not UTF-8 text")
            .suggest("save it as UTF-8")
    };
    let text = decoded.map_err(not_text)?;
    // The YAML parser takes a NUL for the end of the text, which would drop the rules behind it.
    match text.find('\0') {
        Some(offset) => Err(not_text(text[..offset].split('\n').count())),
        None => Ok(text),
    }
}

/// Other readers keep the last of two equal keys, and the rules under the first vanish.
fn refuse_repeated_keys(field: &Field) {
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
