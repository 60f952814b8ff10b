//! Writes a batch's valid or invalid rows to files.

mod csv;
mod dead_letters;
mod ndjson;
mod parquet;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use polars::prelude::PolarsError;
use serde::{Deserialize, Serialize};
use sluice_contract::model::Plan;
use sluice_contract::model::gate::OnError;
use utoipa::ToSchema;

use crate::blocks::lock;
use crate::input::{OutputColumn, cell_text, path_as_bytes};
use crate::{Append, FailedRow, RowSink, ValidatedRows};

pub use dead_letters::DeadLetterMetadata;
pub use parquet::write_parquet;

const ANNOTATIONS: &str = "_concept_annotations";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    Valid,
    Invalid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RowFormat {
    Csv,
    #[serde(alias = "jsonl")]
    Ndjson,
    Parquet,
}

impl RowFormat {
    pub fn of_file(path: &Path) -> Option<Self> {
        serde_json::from_value(path.extension()?.to_str()?.to_ascii_lowercase().into()).ok()
    }

    pub fn extension_and_media_type(self) -> (&'static str, &'static str) {
        match self {
            Self::Csv => ("csv", "text/csv; charset=utf-8"),
            Self::Ndjson => ("ndjson", "application/x-ndjson"),
            Self::Parquet => ("parquet", "application/vnd.apache.parquet"),
        }
    }
}

/// Which rows to write, and how.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Selection {
    pub kind: RowKind,
    pub format: RowFormat,
    /// If set, the invalid rows are those that fail this check, whatever its severity.
    pub check: Option<String>,
    /// Whether CSV cells that look like formulas are escaped. By default they are in invalid rows, which people open,
    /// but not in valid rows, which programs load.
    pub escape_formulas: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Export {
    #[serde(with = "path_as_bytes")]
    pub path: PathBuf,
    pub selection: Selection,
    /// If set, the rows are written as dead letters with this metadata.
    pub metadata: Option<DeadLetterMetadata>,
}

impl Export {
    pub fn of_dead_letters(path: &Path, metadata: DeadLetterMetadata) -> Self {
        let selection =
            Selection { kind: RowKind::Invalid, format: RowFormat::Ndjson, check: None, escape_formulas: None };
        Self { path: path.to_owned(), selection, metadata: Some(metadata) }
    }
}

/// The selected rows of one block.
struct SelectedRows<'a> {
    block: &'a ValidatedRows<'a>,
    rows: Vec<usize>,
    /// The failures of each of `rows`, if invalid rows are selected.
    faulty: Option<Vec<&'a FailedRow>>,
    /// The names of the diagnostic columns that are added to invalid rows.
    diagnostics: &'a DiagnosticNames,
    /// The name of an extra column for valid rows, and the JSON that each of its cells holds.
    annotations: Option<(&'a str, &'a str)>,
}

impl SelectedRows<'_> {
    /// Returns the cell as it was sent if it could not be parsed. Its row may still be passed on under `on_error:
    /// warn`.
    fn unreadable_cell(&self, row: usize, index: usize) -> Option<&crate::input::SentCell> {
        let faulty = &self.block.faulty[self.block.faulty.binary_search_by_key(&row, |faulty| faulty.row).ok()?];
        let column = &self.block.columns[index].series;
        let id = sluice_contract::report::ReadErrors::id_of(Some(column.name().as_str()));
        faulty.sent.cells[index].as_ref().filter(|_| faulty.faults.iter().any(|fault| fault.id == id))
    }
}

/// `_row`, `_line`, `_object`, `_reasons` and `_raw`, with more underscores if the batch has such columns itself.
type DiagnosticNames = [String; 5];

fn diagnostic_names(block: &ValidatedRows) -> DiagnosticNames {
    let mut names = ["_row", "_line", "_object", "_reasons", "_raw"].map(str::to_owned);
    while block.columns.iter().any(|column| names.iter().any(|name| name == column.series.name().as_str())) {
        names.iter_mut().for_each(|name| name.insert(0, '_'));
    }
    names
}

fn reasons(row: &FailedRow) -> Vec<String> {
    row.faults.iter().map(|fault| format!("{}: {}", fault.id, fault.message)).collect()
}

/// Returns a cell as text. A JSON string is returned without its quotes.
fn plain_text(column: &OutputColumn, row: usize) -> Option<String> {
    let text = cell_text(&column.series, row)?;
    Some(if column.is_json && text.starts_with('"') { serde_json::from_str(&text).unwrap_or(text) } else { text })
}

fn io_error(error: PolarsError) -> io::Error {
    match error {
        PolarsError::IO { error, .. } => io::Error::new(error.kind(), error.to_string()),
        other => io::Error::other(other),
    }
}

enum Writer {
    Csv(File, csv::Csv),
    Ndjson(File),
    DeadLetters(File, dead_letters::DeadLetters),
    Parquet(Box<Mutex<parquet::Parquet>>),
}

impl Writer {
    fn convert(&self, rows: &SelectedRows) -> io::Result<Append<'_>> {
        let (mut file, text) = match self {
            Self::Csv(file, csv) => (file, csv.encode(rows).map_err(io_error)?),
            Self::Ndjson(file) => (file, ndjson::encode(rows)?),
            Self::DeadLetters(file, letters) => (file, letters.encode(rows)?),
            Self::Parquet(file) => {
                let columns = parquet::columns(rows).map_err(io_error)?;
                return Ok(Box::new(move || lock(file).add(columns).map_err(io_error)));
            }
        };
        Ok(Box::new(move || file.write_all(&text)))
    }

    fn finish(self) -> io::Result<()> {
        let Self::Parquet(file) = self else { return Ok(()) };
        file.into_inner().unwrap_or_else(PoisonError::into_inner).finish().map_err(io_error)
    }
}

/// Writes several exports in one pass over the rows.
pub struct RowFiles<'a> {
    writers: Vec<(&'a Selection, Writer)>,
    keeps_failing_rows: bool,
    annotations: Option<String>,
}

impl<'a> RowFiles<'a> {
    pub fn create(exports: &'a [Export], plan: &Plan) -> io::Result<Self> {
        let create = |Export { path, selection, metadata }: &'a Export| {
            let out = File::create(path)?;
            let escapes_formulas = selection.escape_formulas.unwrap_or(selection.kind == RowKind::Invalid);
            let writer = match selection.format {
                _ if let Some(metadata) = metadata => {
                    Writer::DeadLetters(out, dead_letters::DeadLetters::new(metadata))
                }
                RowFormat::Csv => Writer::Csv(out, csv::Csv { escapes_formulas }),
                RowFormat::Ndjson => Writer::Ndjson(out),
                RowFormat::Parquet => Writer::Parquet(Box::new(parquet::Parquet::new(out).into())),
            };
            Ok((selection, writer))
        };
        Ok(Self {
            writers: exports.iter().map(create).collect::<io::Result<_>>()?,
            keeps_failing_rows: plan.policy.on_error == OnError::Warn,
            annotations: plan
                .policy
                .annotate
                .then(|| serde_json::Value::from(plan.dataset.concept_annotations()).to_string()),
        })
    }

    pub fn finish(self) -> io::Result<()> {
        self.writers.into_iter().try_for_each(|(_, writer)| writer.finish())
    }
}

impl RowSink for RowFiles<'_> {
    fn needs_faulty_rows(&self) -> bool {
        self.keeps_failing_rows || self.writers.iter().any(|(selection, _)| selection.kind == RowKind::Invalid)
    }

    fn convert(&self, block: &ValidatedRows) -> io::Result<Append<'_>> {
        let diagnostics = &diagnostic_names(block);
        let mut name = ANNOTATIONS.to_owned();
        while block.columns.iter().any(|column| column.series.name().as_str() == name) {
            name.insert(0, '_');
        }
        // A row that could not be split has no cells, so it is never passed on.
        let mut is_passed_on = block.is_valid.clone();
        block
            .faulty
            .iter()
            .filter(|_| self.keeps_failing_rows)
            .for_each(|faulty| is_passed_on[faulty.row] = faulty.sent.raw.is_none());
        let mut appends = Vec::new();
        for (selection, writer) in &self.writers {
            let is_invalid = |faulty: &&FailedRow| match &selection.check {
                Some(id) => faulty.faults.iter().any(|fault| fault.id == *id),
                None => !is_passed_on[faulty.row],
            };
            let out: Vec<_> = block.faulty.iter().filter(is_invalid).collect();
            let (rows, faulty) = match selection.kind {
                RowKind::Invalid => (out.iter().map(|faulty| faulty.row).collect(), Some(out)),
                RowKind::Valid => ((0..is_passed_on.len()).filter(|row| is_passed_on[*row]).collect(), None),
            };
            let annotations =
                self.annotations.as_deref().filter(|_| faulty.is_none()).map(|json| (name.as_str(), json));
            appends.push(writer.convert(&SelectedRows { block, rows, faulty, diagnostics, annotations })?);
        }
        Ok(Box::new(move || appends.into_iter().try_for_each(|append| append())))
    }
}
