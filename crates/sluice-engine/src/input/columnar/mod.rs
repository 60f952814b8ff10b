//! The code shared by the formats with typed columns: Parquet, Arrow and Avro.

mod arrow;
mod headings;
mod ipc_batches;
mod ipc_schema;
pub(super) mod logical;
mod pages;
mod pandas;
mod parquet;
mod parquet_schema;
mod paths;
mod ranges;
mod sizes;
mod types;
mod zones;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};

use polars::prelude::{ArrowSchema, DataType, IntoSeries, PolarsResult, Series};

use sluice_contract::model::{ColumnType, Tz, Zone};

use super::batch::OpenedParts;
use super::text::localize;
use super::{
    Block, Cells, Chunk, Cursor, Heading, Layout, Lookup, OutputColumn, Presence, Reader, Request, SentCell, SentRow,
    Stop, unreadable,
};

use headings::Conversions;

pub use arrow::ArrowFile;
pub use parquet::ParquetFile;
pub use sizes::{BlockLimits, variable_bytes};
pub use types::{cell_json, cell_text, column_type, polars_unit, polars_zone, series_of, value_json};

/// Each slice decodes its dictionaries anew, so slices are larger than blocks of text.
const CELLS_PER_BLOCK_BYTE: usize = 8;
const DECODED_BYTES_PER_BLOCK_BYTE: usize = 128;
/// Batches with more columns than this get proportionally more cells in a slice, up to four times as many.
const USUAL_WIDTH: usize = 128;

pub trait ColumnFile: Sync {
    /// The format's name in error messages.
    const FORMAT: &str;
    /// Whether the batch is unreadable if the contract names a column whose type Sluice cannot read.
    const REFUSES_UNSUPPORTED_COLUMNS: bool = false;

    /// Returns the schema as the file states it. The decoded columns have the types of [`logical::converted`] instead,
    /// with the zones of [`zones::for_polars`].
    fn schema(&self) -> &ArrowSchema;

    /// Returns false only if the file is known to be empty without reading it.
    fn has_rows(&self) -> bool {
        true
    }

    fn cut(&self, cursor: Cursor, limits: BlockLimits) -> Result<Option<Block>, Stop>;

    /// Returns at least the block's first `rows` values of one column.
    fn column(&self, block: &Block, column: usize, rows: usize) -> Result<Series, Stop>;

    /// Returns each row's number within the file, if the rows of the batch are not simply those of its files.
    fn row_numbers(&self, _: &Block) -> Option<Vec<u64>> {
        None
    }
}

/// Runs a decoder, and reports its error or panic as an unreadable batch, since a damaged file can cause either.
pub(super) fn catch_decode_errors<T>(
    format: &str,
    location: &str,
    read: impl FnOnce() -> PolarsResult<T>,
) -> Result<T, Stop> {
    // The decoder's own message is dropped, since it may quote a cell.
    let read = catch_unwind(AssertUnwindSafe(read)).ok().and_then(Result::ok);
    read.map_or_else(
        || unreadable(format!("the {format} file is damaged in {location}, or uses a feature that cannot be read")),
        Ok,
    )
}

pub struct Columnar<'a, F> {
    parts: OpenedParts<'a, F>,
    /// The part whose schema the layout is made from.
    main: usize,
    layout: Layout,
    /// For each column of the layout, whether it is decoded during validation.
    decoded: Vec<bool>,
    /// The zone that `read.timezone` gives to each datetime column that has none, by column index.
    local_zones: HashMap<usize, Tz>,
    conversions: Conversions<'a>,
    block_limits: BlockLimits,
}

impl<'a, F: ColumnFile> Columnar<'a, F> {
    pub fn open(parts: OpenedParts<'a, F>, request: &Request<'a>) -> Result<Self, Stop> {
        let types = |file: &F| {
            let typed = file
                .schema()
                .iter_values()
                .map(|field| (field.name.to_string(), zones::column_type_of(&logical::converted(field))));
            catch_decode_errors(F::FORMAT, "its schema", || Ok(typed.collect::<Vec<_>>()))
        };
        // A writer that has no rows cannot know its columns' types.
        let is_compared = |file: &F| file.has_rows() || !request.options.allows(request.options.skip_empty_files);
        let main = parts.files.iter().position(is_compared).unwrap_or(0);
        let own = parts.with(main, types)?;
        request.check_column_limit(own.len())?;
        let known = request.known_columns();
        if let Some(column_index) = own.iter().position(|(_, kind)| kind.depth() >= request.limits.nesting) {
            return unreadable(format!(
                "column {} is nested more than {} deep (SLUICE_MAX_NESTING)",
                known.label(column_index, &own[column_index].0),
                request.limits.nesting
            ));
        }
        parts.require_same_columns(&known, |file| {
            let typed = types(file).into_iter().flatten().map(|(name, kind)| (name, Some(kind)));
            is_compared(file).then(|| typed.collect())
        })?;

        let (mut layout, conversions) = headings::layout(parts.files[main].schema(), own, request);
        if F::REFUSES_UNSUPPORTED_COLUMNS {
            let named = (0..layout.columns.len()).filter(|column| known.contains(&layout.columns[*column].name));
            layout.require_supported(named).map_err(Stop::Unreadable)?;
        }
        let local_zones = assign_local_zones(&mut layout.columns, request);

        // A declared column is decoded even if no rule reads it, since only decoding shows that it is undamaged.
        let is_decoded = |(column_index, column): (usize, &Heading)| {
            request.wants(&column.name)
                || known.contains(&column.name)
                || conversions.converters.contains_key(&column_index)
        };
        let mut decoded: Vec<_> = layout.columns.iter().enumerate().map(is_decoded).collect();
        // The row count must come from the data and not just the metadata, so at least one column is always decoded.
        let mut supported = (0..decoded.len()).filter(|column| !layout.unsupported.contains_key(column));
        if !supported.clone().any(|column| decoded[column]) {
            supported.next().into_iter().for_each(|first| decoded[first] = true);
        }
        let width = decoded.iter().filter(|wanted| **wanted).count().max(1);
        let block_rows =
            (request.block_bytes * CELLS_PER_BLOCK_BYTE * (width / USUAL_WIDTH).clamp(1, 4) / width).clamp(1, 1 << 18);

        Ok(Self {
            parts,
            main,
            layout,
            decoded,
            local_zones,
            conversions,
            block_limits: BlockLimits { rows: block_rows, bytes: request.block_bytes * DECODED_BYTES_PER_BLOCK_BYTE },
        })
    }

    /// Returns a column's values as the file stores them. `roots` caches the top-level columns that are already
    /// decoded.
    fn stored(
        &self,
        block: &Block,
        column_index: usize,
        rows: usize,
        roots: &mut HashMap<usize, Series>,
    ) -> Result<Cells, Stop> {
        let heading = &self.layout.columns[column_index];
        if self.layout.unsupported.contains_key(&column_index) {
            return Ok(Cells::of(Series::new_null(heading.name.as_str().into(), rows)));
        }
        let root = if let Presence::Within(root) = heading.presence { root } else { column_index };
        let series = match roots.entry(root) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                new.insert(self.parts.with(block.start.part, |file| file.column(block, root, rows))?).clone()
            }
        };
        let rest = &heading.name[self.layout.columns[root].name.len()..];
        let (series, owners) =
            catch_decode_errors(F::FORMAT, &format!("column `{}`", heading.name), || paths::follow(series, rest))?;
        Ok(Cells { owners, ..Cells::of(series) })
    }

    fn whole(&self, column_index: usize, series: Series) -> Result<OutputColumn, Stop> {
        if let Some(type_name) = self.layout.unsupported.get(&column_index) {
            let message = format!(
                "the rows cannot be written, since column {} has the type {type_name}, which Sluice cannot read",
                column_index + 1
            );
            return Err(std::io::Error::new(std::io::ErrorKind::Unsupported, message).into());
        }
        let series = series.with_name(self.layout.columns[column_index].name.as_str().into());
        let (series, is_json) = match self.conversions.converters.get(&column_index) {
            Some(converter) => {
                (converter.as_declared(series).map_err(std::io::Error::other)?, converter.kind().is_stored_as_json())
            }
            None => (series, false),
        };
        Ok(OutputColumn { place: column_index, series, is_json, absent: Vec::new() })
    }

    /// Returns a column's values after range checks, conversion and time zone handling.
    fn cells(&self, block: &Block, column_index: usize, roots: &mut HashMap<usize, Series>) -> Result<Cells, Stop> {
        let mut cells = self.stored(block, column_index, block.rows(), roots)?;
        if let Some(cast) = self.conversions.casts.get(&column_index) {
            cells = cast.apply(&cells.series).map_err(std::io::Error::other)?;
        }
        // A column that was not validated is copied as it is stored.
        if self.decoded[column_index] {
            ranges::mark_excess_digits(&mut cells);
        }
        if let Some(mut read) =
            self.conversions.converters.get(&column_index).and_then(|converter| converter.read(&cells.series))
        {
            if let Some(owners) = &cells.owners {
                read.unreadable.iter_mut().for_each(|(index, _)| *index = owners[*index]);
            }
            read.unreadable.extend(cells.unreadable);
            read.unreadable.sort_by_key(|(row, _)| *row);
            read.unreadable.dedup_by_key(|(row, _)| *row);
            return Ok(Cells { owners: cells.owners, ..read });
        }
        let ColumnType::Datetime { unit: Some(unit), zone } = self.layout.columns[column_index].kind else {
            return Ok(cells);
        };
        let Some((local_zone, times)) = self.local_zones.get(&column_index).zip(cells.series.try_datetime()) else {
            return Ok(cells);
        };
        let localized = times.physical().iter().enumerate().map(|(index, ticks)| {
            let row = cells.owners.as_ref().map_or(index, |owners| owners[index]);
            localize(ticks?, unit, *local_zone).map_err(|problem| cells.unreadable.push((row, problem))).ok()
        });
        let zone = (zone != Zone::Naive).then(|| polars_zone(*local_zone));
        let localized = localized.collect::<polars::prelude::Int64Chunked>().into_datetime(polars_unit(unit), zone);
        cells.series = localized.into_series().with_name(cells.series.name().clone());
        cells.unreadable.dedup_by_key(|(row, _)| *row);
        Ok(cells)
    }
}

/// Assigns `read.timezone` to the datetime columns that have no zone. As in text formats, a column that is declared
/// without a zone keeps that type, and its values are converted to UTC.
fn assign_local_zones(columns: &mut [Heading], request: &Request) -> HashMap<usize, Tz> {
    let set = |(column_index, heading): (usize, &mut Heading)| {
        let (ColumnType::Datetime { zone: zone @ Zone::Naive, .. }, Some(local_zone)) =
            (&mut heading.kind, request.options.timezone)
        else {
            return None;
        };
        if !request
            .types_of(&heading.name)
            .iter()
            .any(|kind| matches!(kind, ColumnType::Datetime { zone: Zone::Naive, .. }))
        {
            *zone = Zone::Named(local_zone);
        }
        Some((column_index, local_zone))
    };
    columns.iter_mut().enumerate().filter_map(set).collect()
}

impl<F: ColumnFile> Reader for Columnar<'_, F> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&self) -> Cursor {
        Cursor::default()
    }

    fn cut(&self, cursor: Cursor) -> Result<Option<Block>, Stop> {
        if self.decoded.is_empty() {
            return Ok(None);
        }
        self.parts.cut(cursor, |_| Cursor::default(), |file, cursor| file.cut(cursor, self.block_limits))
    }

    fn decode(&self, block: &Block) -> Result<Chunk, Stop> {
        let mut roots = HashMap::new();
        let cells = |(column_index, wanted): (usize, &bool)| {
            wanted.then(|| self.cells(block, column_index, &mut roots)).transpose()
        };
        let columns = self.decoded.iter().enumerate().map(cells).collect::<Result<_, _>>()?;
        Ok(Chunk { rows: block.rows(), columns, ..Chunk::default() })
    }

    fn decode_all_columns(&self, block: &Block) -> Result<(usize, Vec<OutputColumn>), Stop> {
        let whole =
            |column_index| self.whole(column_index, self.cells(block, column_index, &mut HashMap::new())?.series);
        Ok((block.rows(), (0..self.parts.files[self.main].schema().len()).map(whole).collect::<Result<_, Stop>>()?))
    }

    fn empty_columns(&self) -> Result<Vec<OutputColumn>, Stop> {
        let empty = |(column_index, field): (usize, &polars::prelude::ArrowField)| {
            let stored = Series::new_empty(
                field.name.clone(),
                &DataType::from_arrow_field(&zones::for_polars(&logical::converted(field))),
            );
            let stored = match self.conversions.casts.get(&column_index) {
                Some(cast) => cast.apply(&stored).map_err(std::io::Error::other)?.series,
                None => stored,
            };
            let read = self.conversions.converters.get(&column_index).and_then(|converter| converter.read(&stored));
            self.whole(column_index, read.map_or(stored, |cells| cells.series))
        };
        self.parts.files[self.main].schema().iter_values().enumerate().map(empty).collect()
    }

    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop> {
        let rows = lookups.last().map_or(0, |(row, _)| row + 1);
        let (mut columns, mut roots) = (HashMap::new(), HashMap::new());
        for column_index in lookups.iter().flat_map(|(_, columns)| *columns) {
            if let Entry::Vacant(new) = columns.entry(*column_index) {
                new.insert(self.stored(block, *column_index, rows, &mut roots)?);
            }
        }
        let numbers = self.parts.files[block.start.part].row_numbers(block);
        let sent = |(row, wanted): &Lookup| SentRow {
            line: numbers.as_ref().map(|numbers| numbers[*row]),
            cells: wanted.iter().map(|column_index| sent_cell(&columns[column_index], *row)).collect(),
            ..SentRow::default()
        };
        Ok(lookups.iter().map(sent).collect())
    }
}

/// Returns one row's cell as it was sent. Several values from a path through lists are shown as a list.
fn sent_cell(Cells { series, owners, .. }: &Cells, row: usize) -> Option<SentCell> {
    let start_of = |row: usize| owners.as_ref().map_or(row, |owners| owners.partition_point(|owner| *owner < row));
    let values = start_of(row)..start_of(row + 1);
    if values.len() == 1 {
        return Some(SentCell { text: cell_text(series, values.start)?, is_json: false });
    }
    let items: Vec<_> = values.map(|index| cell_json(series, index)).collect();
    Some(SentCell { text: format!("[{}]", items.join(",")), is_json: true })
}
