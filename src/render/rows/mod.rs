//! A batch's valid or invalid rows as a file.

mod parquet;
mod text;

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::engine::{FaultyRow, JudgedRows, RowSink};
use crate::input::path_as_bytes;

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
    /// For invalid rows: those that fail this check, whatever its severity.
    pub check: Option<String>,
    /// By default invalid rows, which are for people, are escaped, and valid ones, which are for loading, are not.
    pub escape_formulas: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Export {
    #[serde(with = "path_as_bytes")]
    pub path: PathBuf,
    pub selection: Selection,
}

/// The selected rows of one block.
struct Picked<'a> {
    block: &'a JudgedRows<'a>,
    rows: Vec<usize>,
    /// One for each of `rows`, if they are invalid ones.
    faulty: Option<Vec<&'a FaultyRow>>,
    /// The names of the columns that go with invalid rows.
    notes: &'a NoteNames,
}

/// `_row`, `_line`, `_object`, `_reasons` and `_raw`, with more underscores if the batch has such columns itself.
type NoteNames = [String; 5];

fn note_names(block: &JudgedRows) -> NoteNames {
    let mut names = ["_row", "_line", "_object", "_reasons", "_raw"].map(str::to_owned);
    while block.columns.iter().any(|column| names.iter().any(|name| name == column.series.name().as_str())) {
        names.iter_mut().for_each(|name| name.insert(0, '_'));
    }
    names
}

fn reasons(row: &FaultyRow) -> Vec<String> {
    row.faults.iter().map(|fault| format!("{}: {}", fault.id, fault.message)).collect()
}

trait Writer {
    fn write(&mut self, rows: &Picked) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Writes some exports side by side.
pub struct RowFiles<'a>(Vec<(&'a Selection, Box<dyn Writer>)>);

impl<'a> RowFiles<'a> {
    pub fn create(exports: &'a [Export]) -> io::Result<Self> {
        let create = |Export { path, selection }: &'a Export| {
            let out = BufWriter::with_capacity(256 << 10, File::create(path)?);
            let escapes_formulas = selection.escape_formulas.unwrap_or(selection.kind == RowKind::Invalid);
            let writer: Box<dyn Writer> = match selection.format {
                RowFormat::Csv => Box::new(text::Csv { out, escapes_formulas, has_header: false }),
                RowFormat::Ndjson => Box::new(text::Ndjson(out)),
                RowFormat::Parquet => Box::new(parquet::Parquet::new(out)),
            };
            Ok((selection, writer))
        };
        exports.iter().map(create).collect::<io::Result<_>>().map(Self)
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.into_iter().try_for_each(|(_, writer)| writer.finish())
    }
}

impl RowSink for RowFiles<'_> {
    fn take(&mut self, block: &JudgedRows) -> io::Result<()> {
        let notes = &note_names(block);
        for (selection, writer) in &mut self.0 {
            let is_out = |faulty: &&FaultyRow| match &selection.check {
                Some(id) => faulty.faults.iter().any(|fault| fault.id == *id),
                None => !block.is_valid[faulty.row],
            };
            let out: Vec<_> = block.faulty.iter().filter(is_out).collect();
            let (rows, faulty) = match selection.kind {
                RowKind::Invalid => (out.iter().map(|faulty| faulty.row).collect(), Some(out)),
                RowKind::Valid => ((0..block.is_valid.len()).filter(|row| block.is_valid[*row]).collect(), None),
            };
            writer.write(&Picked { block, rows, faulty, notes })?;
        }
        Ok(())
    }
}
