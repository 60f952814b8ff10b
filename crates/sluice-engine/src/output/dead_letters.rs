//! Writes invalid rows as dead letters: one line of JSON for each, with the record as it was sent.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sluice_contract::report::Summary;
use uuid::Uuid;

use super::SelectedRows;
use crate::input::{OutputColumn, SentCell};

/// The identifiers of a run, which each of its dead letters repeats.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeadLetterMetadata {
    validation: Uuid,
    contract: String,
    version: Option<String>,
    dataset: String,
    partition: Option<String>,
}

impl From<&Summary> for DeadLetterMetadata {
    fn from(Summary { id, contract, batch, .. }: &Summary) -> Self {
        Self {
            validation: *id,
            contract: contract.name.clone(),
            version: contract.version.clone(),
            dataset: contract.dataset.clone(),
            partition: batch.partition.clone(),
        }
    }
}

pub struct DeadLetters {
    /// The metadata as a JSON object without its closing brace. Every line starts with this.
    opening: String,
}

impl DeadLetters {
    pub fn new(metadata: &DeadLetterMetadata) -> Self {
        let mut opening = json!(metadata).to_string();
        opening.pop();
        Self { opening }
    }

    pub(super) fn encode(&self, SelectedRows { block, faulty, .. }: &SelectedRows) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        for row in faulty.iter().flatten() {
            let member = |(column, cell): (&OutputColumn, &Option<SentCell>)| {
                let value = cell.as_ref().map_or_else(|| "null".to_owned(), as_sent);
                (column.absent.get(row.row) != Some(&true))
                    .then(|| format!("{}:{value}", json!(column.series.name().as_str())))
            };
            let members: Vec<_> = block.columns.iter().zip(&row.sent.cells).filter_map(member).collect();
            let record = if row.sent.raw.is_some() { "null".to_owned() } else { format!("{{{}}}", members.join(",")) };
            let reasons: Vec<_> =
                row.faults.iter().map(|fault| json!({"check": fault.id, "message": fault.message})).collect();
            let number = block.first_row + row.row as u64 + 1;
            let diagnostics = json!({"row": number, "line": row.sent.line, "object": block.object, "reasons": reasons, "raw": row.sent.raw});
            writeln!(out, "{},\"record\":{record},{}", self.opening, &diagnostics.to_string()[1..])?;
        }
        Ok(out)
    }
}

/// Formats a cell as JSON. A number keeps its digits, while NaN and the infinities become strings, since JSON has none.
fn as_sent(cell: &SentCell) -> String {
    let is_json = cell.is_json && serde_json::from_str::<serde::de::IgnoredAny>(&cell.text).is_ok();
    if is_json { cell.text.replace(['\n', '\r'], " ") } else { json!(cell.text).to_string() }
}
