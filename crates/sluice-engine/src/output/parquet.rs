//! Writes rows as Parquet.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::thread::{self, JoinHandle};

use polars::prelude::*;
use polars_arrow::bitmap::MutableBitmap;
use polars_parquet::parquet::compression::ZstdLevel;
use polars_parquet::parquet::page::CompressedPage;
use polars_parquet::write::{
    CompressionOptions, DynIter, DynStreamingIterator, FallibleStreamingIterator, FileWriter, ParquetType,
    StatisticsOptions, Version, WriteOptions, array_to_columns, compress, get_dtype_encoding,
};

use super::{SelectedRows, io_error, plain_text, reasons};
use crate::STACK_BYTES;
use crate::input::{OutputColumn, variable_bytes};

const ROW_GROUP_CELLS: usize = 1 << 20;
const ROW_GROUP_BYTES: usize = 32 << 20;
/// How many row groups are encoded at once. Each holds its rows in memory.
const MAX_ENCODING: usize = 2;

/// A row group's number of rows, and the pages of each of its column chunks.
type EncodedGroup = (usize, Vec<Vec<CompressedPage>>);

pub struct Parquet {
    /// The output file, until the first row group provides the schema and `file` takes it over.
    out: Option<File>,
    file: Option<FileWriter<BufWriter<File>>>,
    /// The columns buffered for the next row group.
    pending: Vec<Series>,
    pending_bytes: usize,
    /// The threads that encode row groups, in the order of the file.
    encoding: VecDeque<JoinHandle<PolarsResult<EncodedGroup>>>,
}

impl Parquet {
    pub fn new(out: File) -> Self {
        Self { out: Some(out), file: None, pending: Vec::new(), pending_bytes: 0, encoding: VecDeque::new() }
    }

    pub fn add(&mut self, columns: Vec<Series>) -> PolarsResult<()> {
        self.pending_bytes += columns.iter().map(variable_bytes).sum::<usize>();
        if self.pending.is_empty() {
            self.pending = columns;
        } else {
            self.pending.iter_mut().zip(&columns).try_for_each(|(pending, more)| pending.append(more).map(drop))?;
        }
        let cells: usize = self.pending.iter().map(|column| column.len()).sum();
        if cells >= ROW_GROUP_CELLS || self.pending_bytes >= ROW_GROUP_BYTES { self.end_row_group() } else { Ok(()) }
    }

    pub fn finish(mut self) -> PolarsResult<()> {
        self.end_row_group()?;
        self.write_encoded(0)?;
        self.file()?.end(None)?;
        Ok(self.file.map_or(Ok(()), |file| file.into_inner().flush())?)
    }

    fn file(&mut self) -> PolarsResult<&mut FileWriter<BufWriter<File>>> {
        self.file.as_mut().ok_or_else(|| polars_err!(ComputeError: "the file was not started"))
    }

    fn end_row_group(&mut self) -> PolarsResult<()> {
        let columns = std::mem::take(&mut self.pending);
        self.pending_bytes = 0;
        let schema: ArrowSchema = columns.iter().map(|column| column.field().to_arrow(CompatLevel::newest())).collect();
        if let Some(out) = self.out.take() {
            self.file =
                Some(FileWriter::try_new(BufWriter::with_capacity(256 << 10, out), schema.clone(), options()?)?);
        }
        if columns.first().is_some_and(|column| !column.is_empty()) {
            self.write_encoded(MAX_ENCODING - 1)?;
            let fields = self.file()?.parquet_schema().fields().to_vec();
            let thread = thread::Builder::new().stack_size(STACK_BYTES);
            self.encoding.push_back(thread.spawn(move || encode(columns, schema, fields))?);
        }
        Ok(())
    }

    /// Writes the oldest row groups, until only `left` are still being encoded.
    fn write_encoded(&mut self, left: usize) -> PolarsResult<()> {
        while self.encoding.len() > left
            && let Some(thread) = self.encoding.pop_front()
        {
            let (rows, chunks) = thread.join().map_err(|_| polars_err!(ComputeError: "the encoder panicked"))??;
            let chunks = chunks
                .into_iter()
                .map(|pages| Ok(DynStreamingIterator::new(Pages { rest: pages.into_iter(), current: None })));
            self.file()?.write(rows as u64, DynIter::new(chunks))?;
        }
        Ok(())
    }
}

fn options() -> PolarsResult<WriteOptions> {
    Ok(WriteOptions {
        statistics: StatisticsOptions::default(),
        version: Version::V1,
        compression: CompressionOptions::Zstd(Some(ZstdLevel::try_new(1)?)),
        data_page_size: None,
    })
}

fn encode(columns: Vec<Series>, schema: ArrowSchema, fields: Vec<ParquetType>) -> PolarsResult<EncodedGroup> {
    let (rows, options) = (columns[0].len(), options()?);
    let encodings = schema.iter_values().map(|field| get_dtype_encoding(field.dtype()));
    let arrays: Vec<_> =
        columns.into_iter().map(|column| column.rechunk().to_arrow(0, CompatLevel::newest())).collect();
    let mut chunks = Vec::new();
    for ((array, field), encodings) in arrays.iter().zip(fields).zip(encodings) {
        for pages in array_to_columns(array, field, options, &encodings)? {
            let pages = pages.map(|page| Ok(compress(page?, Vec::new(), options.compression)?));
            chunks.push(pages.collect::<PolarsResult<_>>()?);
        }
    }
    Ok((rows, chunks))
}

/// Lends pages in the way that Polars' writer takes them.
struct Pages {
    rest: std::vec::IntoIter<CompressedPage>,
    current: Option<CompressedPage>,
}

impl FallibleStreamingIterator for Pages {
    type Item = CompressedPage;
    type Error = PolarsError;

    fn advance(&mut self) -> PolarsResult<()> {
        self.current = self.rest.next();
        Ok(())
    }

    fn get(&self) -> Option<&CompressedPage> {
        self.current.as_ref()
    }
}

pub fn write_parquet(
    crate::transform::Table(table): &crate::transform::Table,
    path: &std::path::Path,
) -> io::Result<()> {
    let (mut file, rows) = (Parquet::new(File::create(path)?), ROW_GROUP_CELLS.div_ceil(table.width().max(1)));
    for start in (0..table.height().max(1)).step_by(rows) {
        let slice = table.slice(start as i64, rows);
        file.add(slice.columns().iter().map(|column| column.as_materialized_series().clone()).collect())
            .map_err(io_error)?;
    }
    file.finish().map_err(io_error)
}

fn texts(name: &str, cells: impl Iterator<Item = Option<String>>) -> Series {
    cells.collect::<StringChunked>().with_name(name.into()).into_series()
}

/// Parquet cannot store a struct without fields, so such a column is written as JSON text.
fn has_empty_struct(dtype: &DataType) -> bool {
    match dtype.leaf_dtype() {
        DataType::Struct(fields) => fields.is_empty() || fields.iter().any(|field| has_empty_struct(field.dtype())),
        _ => false,
    }
}

/// Builds the columns to write. Invalid rows are written as text, as they were sent, since an unreadable cell has no
/// value of its column's type.
pub(super) fn columns(selected: &SelectedRows) -> PolarsResult<Vec<Series>> {
    let SelectedRows { block, rows, faulty, diagnostics, annotations } = selected;
    let Some(faulty) = faulty else {
        let mut is_selected = MutableBitmap::from_len_zeroed(block.is_valid.len());
        rows.iter().for_each(|row| is_selected.set(*row, true));
        let is_selected = BooleanChunked::from_bitmap(PlSmallStr::EMPTY, is_selected.freeze());
        let valid = |column: &OutputColumn| match column.is_json || has_empty_struct(column.series.dtype()) {
            true => Ok(texts(column.series.name(), rows.iter().map(|row| plain_text(column, *row)))),
            false => column.series.filter(&is_selected),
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
