//! Parquet, a slice of a row group at a time. The file's statistics are never consulted.

use std::io::Cursor as ByteCursor;
use std::sync::Arc;

use polars::prelude::{ArrowSchema, PolarsResult, Series, polars_bail, polars_ensure};
use polars_parquet::read::{
    BasicDecompressor, ColumnChunkMetadata, FileMetadata, Filter, PageReader, PhysicalType, column_iter_to_arrays,
};

use super::pages::{self, ChunkPages};
use super::parquet_schema::TypeSource;
use super::sizes::BlockLimits;
use super::{ColumnFile, catch_decode_errors, logical, parquet_schema};
use crate::input::source::Source;
use crate::input::{Block, Cursor, Request, Stop, unreadable};

pub struct ParquetFile {
    source: Arc<Source>,
    metadata: FileMetadata,
    schema: ArrowSchema,
    /// The label of each column in error messages.
    labels: Vec<String>,
    /// The pages of each column chunk, by row group.
    pages: Vec<Vec<ChunkPages>>,
}

impl ParquetFile {
    pub fn open(source: Source, request: &Request) -> Result<Self, Stop> {
        Self::open_with(source, TypeSource::Writer, request)
    }

    /// A table's schema has the types, so those that the writer embedded are ignored.
    pub fn open_in_table(source: Source, request: &Request) -> Result<Self, Stop> {
        Self::open_with(source, TypeSource::Parquet, request)
    }

    fn open_with(source: Source, types: TypeSource, request: &Request) -> Result<Self, Stop> {
        let (length, source) = (source.length()?, Arc::new(source));
        if source.window(length.saturating_sub(4), 4)?.bytes != b"PAR1" || length < 12 {
            return unreadable("the Parquet file is cut short: it has no footer");
        }
        let metadata = catch_decode_errors(Self::FORMAT, "its footer", || {
            let metadata = parquet_schema::metadata(&source)?;
            let rows = metadata.row_groups.iter().try_fold(0_usize, |rows, group| rows.checked_add(group.num_rows()));
            polars_ensure!(rows == Some(metadata.num_rows), ComputeError: "the row counts disagree");
            Ok(metadata)
        })?;
        let mut names = std::collections::HashSet::new();
        if let Some(index) = metadata.schema().fields().iter().position(|field| !names.insert(field.name())) {
            return unreadable(format!("column {} of the Parquet file repeats the name of an earlier one", index + 1));
        }
        let schema = catch_decode_errors(Self::FORMAT, "its schema", || {
            parquet_schema::arrow_schema(&metadata, types, request)
        })?;
        metadata
            .row_groups
            .iter()
            .try_for_each(|group| request.scratch.spend_budget(group.total_byte_size() as u64))?;
        let mut pages = pages::scan(&source, &metadata, request.scratch)?;
        let chunks =
            metadata.row_groups.iter().flat_map(|group| group.parquet_columns()).zip(pages.iter_mut().flatten());
        for (chunk, pages) in chunks.filter(|(_, pages)| pages.shares_prefixes) {
            request.scratch.check_cancelled()?;
            // A damaged page is left for the decoder to report, if its column is read at all.
            let _ = catch_decode_errors(Self::FORMAT, "a page", || {
                Ok(pages.measure_prefixes(decompressor(&source, chunk)?)?)
            });
        }
        let known = request.known_columns();
        let labels = schema.iter_names().enumerate().map(|(index, name)| known.label(index, name)).collect();
        Ok(Self { source, metadata, schema, labels, pages })
    }

    /// Returns the position of a block's first row within the file.
    pub fn first_row(&self, block: &Block) -> u64 {
        let earlier_groups = &self.metadata.row_groups[..block.start.group];
        earlier_groups.iter().map(|group| group.num_rows() as u64).sum::<u64>() + block.start.offset
    }

    /// Returns how many rows go into the block at `start`, from the sizes of the pages that hold text, binary values or lists.
    fn block_rows(&self, start: Cursor, mut limits: BlockLimits) -> usize {
        let group = &self.metadata.row_groups[start.group];
        let (first, total) = (start.offset as usize, group.num_rows());
        let chunks = group.parquet_columns().iter().zip(&self.pages[start.group]);
        let variable: Vec<_> = chunks.filter(|(chunk, _)| has_variable_size(chunk)).collect();
        // A page is decompressed whole, so blocks that are smaller than one would only repeat that work.
        limits.bytes = variable.iter().map(|(_, pages)| pages.largest_page as usize).fold(limits.bytes, usize::max);
        limits.rows_that_fit(total - first, |rows| {
            let [from, to] = [first, first + rows].map(|row| row as f64 / total as f64);
            let in_pages: f64 =
                variable.iter().map(|(_, pages)| pages.bytes_before(to) - pages.bytes_before(from)).sum();
            in_pages as usize
        })
    }
}

/// The chunk is memory-mapped instead of read, so that a slice of a huge row group touches only its own pages.
fn decompressor(source: &Source, chunk: &ColumnChunkMetadata) -> PolarsResult<BasicDecompressor> {
    let Ok(Some(bytes)) = source.mapped(chunk.byte_range()) else {
        polars_bail!(ComputeError: "the column lies outside the file")
    };
    Ok(BasicDecompressor::new(PageReader::new(ByteCursor::new(bytes), chunk, Vec::new(), usize::MAX), Vec::new()))
}

fn has_variable_size(chunk: &ColumnChunkMetadata) -> bool {
    /// Decimals and UUIDs are stored as fixed-length binary values of at most this size.
    const MAX_NUMBER_BYTES: usize = 16;
    let is_long = match chunk.physical_type() {
        PhysicalType::ByteArray => true,
        PhysicalType::FixedLenByteArray(length) => length > MAX_NUMBER_BYTES,
        _ => false,
    };
    is_long || chunk.descriptor().descriptor.max_rep_level > 0
}

impl ColumnFile for ParquetFile {
    const FORMAT: &str = "Parquet";
    fn schema(&self) -> &ArrowSchema {
        &self.schema
    }

    fn has_rows(&self) -> bool {
        self.metadata.num_rows > 0
    }

    fn cut(&self, mut start: Cursor, limits: BlockLimits) -> Result<Option<Block>, Stop> {
        let groups = &self.metadata.row_groups;
        while let Some(group) = groups.get(start.group) {
            let rows = group.num_rows() as u64;
            if start.offset < rows {
                let next = Cursor { offset: start.offset + self.block_rows(start, limits) as u64, ..start };
                let fraction = (start.group as f64 + next.offset as f64 / rows as f64) / groups.len() as f64;
                return Ok(Some(Block { start, next, fraction, ..Block::default() }));
            }
            start = Cursor { group: start.group + 1, offset: 0, ..start };
        }
        Ok(None)
    }

    fn column(&self, block: &Block, column: usize, rows: usize) -> Result<Series, Stop> {
        let (_, field) = self.schema.get_at_index(column).expect("the layout is made from the schema");

        let (group, first) = (block.start.group, block.start.offset as usize);
        catch_decode_errors(Self::FORMAT, &format!("column {} of row group {}", self.labels[column], group + 1), || {
            let Some(leaves) = self.metadata.row_groups[group].columns_under_root_iter(&field.name) else {
                polars_bail!(ComputeError: "the column is missing")
            };
            let (mut pages, mut types) = (Vec::new(), Vec::new());
            for leaf in leaves {
                pages.push(decompressor(&self.source, leaf)?);
                types.push(&leaf.descriptor().descriptor.primitive_type);
            }
            let (arrays, _) = column_iter_to_arrays(
                pages,
                types,
                logical::for_decoder(field),
                Some(Filter::Range(first..first + rows)),
            )?;
            let series = logical::series(field, arrays)?;
            polars_ensure!(series.len() == rows, ComputeError: "it has fewer rows than the footer says");
            Ok(series.rechunk())
        })
    }
}
