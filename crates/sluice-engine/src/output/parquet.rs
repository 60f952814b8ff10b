//! Writes rows as Parquet.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use polars::prelude::*;
use polars_arrow::record_batch::RecordBatch;
use polars_parquet::write::{
    CompressionOptions, FileWriter, StatisticsOptions, Version, WriteOptions, get_dtype_encoding, row_group_iter,
};

use super::text::plain_text;
use super::{SelectedRows, Writer, reasons};
use crate::input::{OutputColumn, variable_bytes};

const ROW_GROUP_CELLS: usize = 1 << 20;
const ROW_GROUP_BYTES: usize = 32 << 20;

pub struct Parquet {
    /// The output file, until the first row group provides the schema and `file` takes it over.
    out: Option<BufWriter<File>>,
    file: Option<FileWriter<BufWriter<File>>>,
    /// The columns buffered for the next row group.
    pending: Vec<Series>,
    pending_bytes: usize,
}

impl Parquet {
    pub fn new(out: BufWriter<File>) -> Self {
        Self { out: Some(out), file: None, pending: Vec::new(), pending_bytes: 0 }
    }

    fn add(&mut self, columns: Vec<Series>) -> PolarsResult<()> {
        self.pending_bytes += columns.iter().map(variable_bytes).sum::<usize>();
        if self.pending.is_empty() {
            self.pending = columns;
        } else {
            self.pending.iter_mut().zip(&columns).try_for_each(|(pending, more)| pending.append(more).map(drop))?;
        }
        let cells: usize = self.pending.iter().map(|column| column.len()).sum();
        if cells >= ROW_GROUP_CELLS || self.pending_bytes >= ROW_GROUP_BYTES {
            self.write_row_group().map(drop)
        } else {
            Ok(())
        }
    }

    fn write_row_group(&mut self) -> PolarsResult<&mut FileWriter<BufWriter<File>>> {
        let (columns, level) = (std::mem::take(&mut self.pending), CompatLevel::newest());
        self.pending_bytes = 0;
        let options = WriteOptions {
            statistics: StatisticsOptions::default(),
            version: Version::V1,
            compression: CompressionOptions::Zstd(None),
            data_page_size: None,
        };
        let schema: ArrowSchema = columns.iter().map(|column| column.field().to_arrow(level)).collect();
        if let Some(out) = self.out.take() {
            self.file = Some(FileWriter::try_new(out, schema.clone(), options)?);
        }
        let file = self.file.as_mut().ok_or_else(|| polars_err!(ComputeError: "the file was not started"))?;
        if let Some(rows) = columns.first().map(|column| column.len()).filter(|rows| *rows > 0) {
            let encodings = schema.iter_values().map(|field| get_dtype_encoding(field.dtype())).collect();
            let arrays = columns.iter().map(|column| column.rechunk().to_arrow(0, level)).collect();
            let (batch, fields) =
                (RecordBatch::try_new(rows, schema.into(), arrays)?, file.parquet_schema().fields().to_vec());
            file.write(rows as u64, row_group_iter(batch, encodings, fields, options))?;
        }
        Ok(file)
    }
}

pub fn write_parquet(
    crate::transform::Table(table): &crate::transform::Table,
    path: &std::path::Path,
) -> io::Result<()> {
    let (mut file, rows) =
        (Box::new(Parquet::new(BufWriter::new(File::create(path)?))), ROW_GROUP_CELLS.div_ceil(table.width().max(1)));
    for start in (0..table.height().max(1)).step_by(rows) {
        let slice = table.slice(start as i64, rows);
        file.add(slice.columns().iter().map(|column| column.as_materialized_series().clone()).collect())
            .map_err(io::Error::other)?;
    }
    file.finish()
}

fn texts(name: &str, cells: impl Iterator<Item = Option<String>>) -> Series {
    cells.collect::<StringChunked>().with_name(name.into()).into_series()
}

/// Builds the columns to write. Invalid rows are written as text, as they were sent, since an unreadable cell has no
/// value of its column's type.
fn columns(selected: &SelectedRows) -> PolarsResult<Vec<Series>> {
    let SelectedRows { block, rows, faulty, diagnostics, annotations } = selected;
    let Some(faulty) = faulty else {
        let indices: Vec<_> = rows.iter().map(|row| *row as IdxSize).collect();
        let valid = |column: &OutputColumn| match column.is_json {
            true => Ok(texts(column.series.name(), rows.iter().map(|row| plain_text(column, *row)))),
            false => column.series.take_slice(&indices),
        };
        let mut failing = rows.iter().filter(|row| !block.is_valid[**row]);
        if let Some(row) =
            failing.find(|row| (0..block.columns.len()).any(|index| selected.unreadable_cell(**row, index).is_some()))
        {
            let number = block.first_row + *row as u64 + 1;
            let message = format!(
                "under `on_error: warn`, row {number} is kept with a value of the wrong type, which Parquet cannot store; write CSV or NDJSON"
            );
            return Err(io::Error::new(io::ErrorKind::Unsupported, message).into());
        }
        let annotations = annotations.map(|(name, json)| Ok(texts(name, rows.iter().map(|_| Some(json.to_owned())))));
        return block.columns.iter().map(valid).chain(annotations).collect();
    };
    let sent = |(index, column): (usize, &OutputColumn)| {
        texts(column.series.name(), faulty.iter().map(|row| Some(row.sent.cells[index].as_ref()?.text.clone())))
    };
    let [row, line, object, reason, raw] = diagnostics;
    let diagnostics = [
        Series::new(row.into(), rows.iter().map(|row| (block.first_row + *row as u64 + 1) as i64).collect::<Vec<_>>()),
        Series::new(line.into(), faulty.iter().map(|row| row.sent.line.map(u64::cast_signed)).collect::<Vec<_>>()),
        texts(object, rows.iter().map(|_| block.object.map(str::to_owned))),
        texts(reason, faulty.iter().map(|row| Some(reasons(row).join(" | ")))),
        texts(raw, faulty.iter().map(|row| row.sent.raw.clone())),
    ];
    Ok(block.columns.iter().enumerate().map(sent).chain(diagnostics).collect())
}

impl Writer for Parquet {
    fn write(&mut self, rows: &SelectedRows) -> io::Result<()> {
        columns(rows).and_then(|columns| self.add(columns)).map_err(|error| match error {
            PolarsError::IO { error, .. } => io::Error::new(error.kind(), error.to_string()),
            other => io::Error::other(other),
        })
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.write_row_group().and_then(|file| file.end(None)).map_err(io::Error::other)?;
        self.file.map_or(Ok(()), |file| file.into_inner().flush())
    }
}
