//! Parquet, a slice of a row group at a time. The file's statistics are never consulted.

use std::io::Cursor as ByteCursor;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use polars::prelude::{ArrowField, ArrowSchema, DataType, PolarsResult, Series, polars_bail, polars_ensure};
use polars_arrow::datatypes::TimeUnit as ArrowUnit;
use polars_buffer::Buffer;
use polars_parquet::read::schema::{SchemaInferenceOptions, infer_schema_with_options};
use polars_parquet::read::{BasicDecompressor, FileMetadata, Filter, PageReader, column_iter_to_arrays, read_metadata};

use super::columnar::{cell_text, column_type};
use super::source::Source;
use super::{Block, Cells, Chunk, Cursor, Heading, Layout, Lookup, Reader, Request, SentRow, Stop, unreadable};
use crate::contract::{ColumnType, TimeUnit};

/// Each slice decodes its dictionaries anew, so slices are larger than blocks of text.
const CELLS_PER_BLOCK_BYTE: usize = 2;

pub struct Parquet {
    source: Source,
    metadata: FileMetadata,
    schema: ArrowSchema,
    layout: Layout,
    decoded: Vec<bool>,
    block_rows: usize,
}

impl Parquet {
    pub fn open(source: Source, request: &Request) -> Result<Self, Stop> {
        if source.window(source.length.saturating_sub(4), 4)?.bytes != b"PAR1" || source.length < 12 {
            return unreadable("the Parquet file is cut short: it has no footer");
        }
        let (metadata, schema, columns) = guarded("its footer", || {
            let metadata = read_metadata(&mut &source.file)?;
            let schema = arrow_schema(&metadata, request)?;
            let columns: Vec<_> = schema.iter_values().map(heading).collect();
            Ok((metadata, schema, columns))
        })?;
        request.within_column_limit(columns.len())?;

        let mut decoded: Vec<_> = columns.iter().map(|column| request.wants(&column.name)).collect();
        // The row count is the data's to prove, so one column is always decoded.
        if let Some(first) = decoded.iter().all(|wanted| !wanted).then(|| decoded.first_mut()).flatten() {
            *first = true;
        }
        let width = decoded.iter().filter(|wanted| **wanted).count().max(1);
        let block_rows = (request.block_bytes * CELLS_PER_BLOCK_BYTE / width).clamp(1, 1 << 18);
        let layout = Layout { columns, ordered: true, notices: Vec::new() };
        Ok(Self { source, metadata, schema, layout, decoded, block_rows })
    }

    fn rows_of(&self, block: &Block) -> Range<usize> {
        block.start.offset as usize..block.next.offset as usize
    }

    fn column(&self, index: usize, group: usize, rows: Range<usize>) -> Result<Series, Stop> {
        let field = self.schema.iter_values().nth(index).expect("the layout is made from the schema");
        guarded(&format!("column `{}` of row group {}", field.name, group + 1), || {
            let Some(leaves) = self.metadata.row_groups[group].columns_under_root_iter(&field.name) else {
                polars_bail!(ComputeError: "the column is missing")
            };
            let (mut pages, mut types) = (Vec::new(), Vec::new());
            for leaf in leaves {
                let bytes = self.mapped(leaf.byte_range())?;
                pages.push(BasicDecompressor::new(
                    PageReader::new(ByteCursor::new(bytes), leaf, Vec::new(), usize::MAX),
                    Vec::new(),
                ));
                types.push(&leaf.descriptor().descriptor.primitive_type);
            }
            let (arrays, _) = column_iter_to_arrays(pages, types, field.clone(), Some(Filter::Range(rows.clone())))?;
            let series = Series::try_from((field, arrays))?;
            polars_ensure!(series.len() == rows.len(), ComputeError: "it has fewer rows than the footer says");
            Ok(series.rechunk())
        })
    }

    /// Mapped and not read, so that a slice of a huge row group touches only its own pages.
    fn mapped(&self, range: Range<u64>) -> PolarsResult<Buffer<u8>> {
        polars_ensure!(range.start <= range.end && range.end <= self.source.length, ComputeError: "it lies outside the file");
        let mut options = memmap2::MmapOptions::new();
        options.offset(range.start).len((range.end - range.start) as usize);
        // SAFETY: the range lies within the file, and a batch is not written to while it is judged.
        Ok(Buffer::from_owner(unsafe { options.map(&self.source.file) }?))
    }
}

/// INT96 timestamps name no unit. Nanoseconds end in 2262, so they are used only where declared.
fn arrow_schema(metadata: &FileMetadata, request: &Request) -> PolarsResult<ArrowSchema> {
    let with_unit =
        |unit| infer_schema_with_options(metadata, &Some(SchemaInferenceOptions { int96_coerce_to_timeunit: unit }));
    let (mut schema, in_nanos) = (with_unit(ArrowUnit::Microsecond)?, with_unit(ArrowUnit::Nanosecond)?);
    for (field, nanos) in schema.iter_values_mut().zip(in_nanos.iter_values()) {
        let mut declared = request.declared.get(field.name.as_str()).into_iter().flatten();
        if declared.any(|kind| matches!(kind, ColumnType::Datetime { unit: Some(TimeUnit::Nanoseconds), .. })) {
            *field = nanos.clone();
        }
    }
    Ok(schema)
}

fn heading(field: &ArrowField) -> Heading {
    Heading { name: field.name.to_string(), kind: column_type(&DataType::from_arrow_field(field)), present: true }
}

/// Damaged files make the decoder fail or panic; either is the batch's fault.
fn guarded<T>(place: &str, read: impl FnOnce() -> PolarsResult<T>) -> Result<T, Stop> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => unreadable(format!("the Parquet file is damaged in {place}: {error}")),
        Err(_) => unreadable(format!("the Parquet file is damaged in {place}, or uses a feature that cannot be read")),
    }
}

impl Reader for Parquet {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&self) -> Cursor {
        Cursor::default()
    }

    fn cut(&self, mut start: Cursor) -> Result<Option<Block>, Stop> {
        let groups = &self.metadata.row_groups;
        while let Some(group) = groups.get(start.group) {
            let rows = group.num_rows() as u64;
            if start.offset < rows && !self.decoded.is_empty() {
                let next = Cursor { offset: rows.min(start.offset + self.block_rows as u64), ..start };
                let fraction = (start.group as f64 + next.offset as f64 / rows as f64) / groups.len() as f64;
                return Ok(Some(Block { start, next, fraction, ..Block::default() }));
            }
            start = Cursor { group: start.group + 1, ..Cursor::default() };
        }
        Ok(None)
    }

    fn decode(&self, block: &Block) -> Result<Chunk, Stop> {
        let rows = self.rows_of(block);
        let cells = |index| {
            self.column(index, block.start.group, rows.clone()).map(|series| Cells { series, unreadable: Vec::new() })
        };
        let columns = self.decoded.iter().enumerate().map(|(index, wanted)| wanted.then(|| cells(index)).transpose());
        Ok(Chunk {
            rows: rows.len(),
            columns: columns.collect::<Result<_, _>>()?,
            broken: Vec::new(),
            notices: Vec::new(),
        })
    }

    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop> {
        let first = self.rows_of(block).start;
        let end = first + lookups.iter().map(|(row, _)| row + 1).max().unwrap_or(0);
        let mut columns = std::collections::HashMap::new();
        for index in lookups.iter().flat_map(|(_, columns)| *columns) {
            if !columns.contains_key(index) {
                columns.insert(*index, self.column(*index, block.start.group, first..end)?);
            }
        }
        let sent = |(row, wanted): &Lookup| SentRow {
            cells: wanted.iter().map(|index| cell_text(&columns[index], *row)).collect(),
            ..SentRow::default()
        };
        Ok(lookups.iter().map(sent).collect())
    }
}
