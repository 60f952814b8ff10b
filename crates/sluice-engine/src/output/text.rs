//! Writes rows as CSV and NDJSON.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::json;

use super::{SelectedRows, Writer, reasons};
use crate::input::{OutputColumn, cell_json, cell_text};

/// Returns a cell as text. A JSON string is returned without its quotes.
pub fn plain_text(column: &OutputColumn, row: usize) -> Option<String> {
    let text = cell_text(&column.series, row)?;
    Some(if column.is_json && text.starts_with('"') { serde_json::from_str(&text).unwrap_or(text) } else { text })
}

pub struct Csv {
    pub out: BufWriter<File>,
    pub escapes_formulas: bool,
    pub has_header: bool,
}

/// Whether a spreadsheet would run the cell as a formula. A signed number is not a formula, whatever its format.
fn is_formula(cell: &str) -> bool {
    let text = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    let is_number = || {
        let digits = text[1..].replace(['.', ','], "");
        digits.starts_with(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok()
    };
    cell.starts_with(['\t', '\r'])
        || text.starts_with(['=', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['+', '-']) && !is_number()
}

impl Csv {
    fn record(&mut self, cells: impl Iterator<Item = Option<String>>) -> io::Result<()> {
        for (index, cell) in cells.enumerate() {
            self.out.write_all(if index > 0 { b"," } else { b"" })?;
            let Some(mut text) = cell else { continue };
            if self.escapes_formulas {
                // A spreadsheet that splits at semicolons or tabs starts a new cell after each, so every piece is
                // escaped.
                let pieces = text.split_inclusive([';', '\t', '\n', '\r']);
                text = pieces.flat_map(|piece| [if is_formula(piece) { "'" } else { "" }, piece]).collect();
            }
            if text.trim().is_empty() || text == r"\N" || text.contains([',', '"', '\n', '\r', ';', '\t', '|']) {
                write!(self.out, "\"{}\"", text.replace('"', "\"\""))?;
            } else {
                self.out.write_all(text.as_bytes())?;
            }
        }
        self.out.write_all(b"\n")
    }
}

impl Writer for Csv {
    fn write(&mut self, selected: &SelectedRows) -> io::Result<()> {
        let SelectedRows { block, rows, faulty, diagnostics, annotations } = selected;
        if !std::mem::replace(&mut self.has_header, true) {
            let names = block.columns.iter().map(|column| column.series.name().to_string());
            let names = names.chain(annotations.map(|(name, _)| name.to_owned()));
            self.record(names.chain(diagnostics.iter().filter(|_| faulty.is_some()).cloned()).map(Some))?;
        }
        let Some(faulty) = faulty else {
            return rows.iter().try_for_each(|row| {
                let cell = |(index, column)| {
                    plain_text(column, *row).or_else(|| Some(selected.unreadable_cell(*row, index)?.text.clone()))
                };
                self.record(
                    block
                        .columns
                        .iter()
                        .enumerate()
                        .map(cell)
                        .chain(annotations.map(|(_, json)| Some(json.to_owned()))),
                )
            });
        };
        faulty.iter().try_for_each(|row| {
            let diagnostics = [
                Some((block.first_row + row.row as u64 + 1).to_string()),
                row.sent.line.map(|line| line.to_string()),
                block.object.map(str::to_owned),
                Some(reasons(row).join(" | ")),
                row.sent.raw.clone(),
            ];
            self.record(row.sent.cells.iter().map(|cell| Some(cell.as_ref()?.text.clone())).chain(diagnostics))
        })
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.out.flush()
    }
}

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

pub struct Ndjson(pub BufWriter<File>);

impl Writer for Ndjson {
    fn write(&mut self, selected: &SelectedRows) -> io::Result<()> {
        let SelectedRows { block, rows, faulty, diagnostics, annotations } = selected;
        let names = block
            .columns
            .iter()
            .map(|column| column.series.name().as_str())
            .chain(diagnostics.iter().map(String::as_str));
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
                    match faulty.map_or_else(
                        || selected.unreadable_cell(*row, index),
                        |faulty| faulty.sent.cells[index].as_ref(),
                    ) {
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
            writeln!(self.0, "{{{}}}", members.join(","))?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.0.flush()
    }
}
