//! Formats rows as NDJSON.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::json;

use super::{SelectedRows, reasons};
use crate::input::{OutputColumn, cell_json, cell_text};

/// JSON has no NaN and no infinities, so they are written as strings.
fn with_quoted_non_finite(json: &str) -> Cow<'_, str> {
    static STRING_OR_NON_FINITE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).expect("the pattern is valid"));
    if !json.contains("NaN") && !json.contains("Infinity") {
        return json.into();
    }
    STRING_OR_NON_FINITE.replace_all(json, |found: &Captures| match found.get(1) {
        Some(number) => format!("\"{}\"", number.as_str()),
        None => found[0].to_owned(),
    })
}

pub fn encode(selected: &SelectedRows) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    let SelectedRows { block, rows, faulty, diagnostics, annotations } = selected;
    let names =
        block.columns.iter().map(|column| column.series.name().as_str()).chain(diagnostics.iter().map(String::as_str));
    let keys: Vec<_> = names.map(|name| json!(name).to_string()).collect();
    for (index, row) in rows.iter().enumerate() {
        let faulty = faulty.as_ref().map(|faulty| faulty[index]);
        // A cell that could not be read is null in its column, and is written as it was sent.
        let value = |(index, column): (usize, &OutputColumn)| {
            let is_null = || column.series.get(*row).is_ok_and(|value| value.is_null());
            if column.absent.get(*row) == Some(&true) {
                return None;
            }
            Some(
                match faulty
                    .map_or_else(|| selected.unreadable_cell(*row, index), |faulty| faulty.sent.cells[index].as_ref())
                {
                    Some(sent) if is_null() && sent.is_json => sent.text.replace(['\n', '\r'], " "),
                    Some(sent) if is_null() => json!(sent.text).to_string(),
                    _ if column.is_json => cell_text(&column.series, *row).unwrap_or_else(|| "null".to_owned()),
                    _ => cell_json(&column.series, *row),
                },
            )
        };
        let diagnostics = faulty.into_iter().flat_map(|faulty| {
            let (number, sent) = (block.first_row + *row as u64 + 1, &faulty.sent);
            [json!(number), json!(sent.line), json!(block.object), json!(reasons(faulty)), json!(sent.raw)]
        });
        let values = block
            .columns
            .iter()
            .enumerate()
            .map(value)
            .chain(diagnostics.map(|diagnostic| (!diagnostic.is_null()).then(|| diagnostic.to_string())));
        let members = keys
            .iter()
            .zip(values)
            .filter_map(|(key, value)| Some(format!("{key}:{}", with_quoted_non_finite(&value?))));
        let members: Vec<_> = members.chain(annotations.map(|(name, json)| format!("\"{name}\":{json}"))).collect();
        writeln!(out, "{{{}}}", members.join(","))?;
    }
    Ok(out)
}
