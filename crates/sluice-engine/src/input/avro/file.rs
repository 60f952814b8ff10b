//! An Avro container file as a batch with typed columns.

use polars::prelude::{ArrayRef, ArrowField, ArrowSchema, PolarsResult, Series};

use super::arrays::field_arrays;
use super::container::Container;
use crate::input::columnar::{BlockLimits, ColumnFile, catch_decode_errors, logical};
use crate::input::source::Source;
use crate::input::{Block, Cursor, Request, Stop, unreadable};

/// How many decoded values are held before they become arrays, which take far less memory.
const MAX_PENDING_VALUES: usize = 1 << 15;

pub struct AvroFile {
    container: Container,
    schema: ArrowSchema,
    /// How much of the file goes into one block of the batch.
    block_bytes: u64,
}

impl AvroFile {
    pub fn open(source: Source, request: &Request) -> Result<Self, Stop> {
        let container = Container::open(source, &request.limits, request.scratch)?;
        let field = |(name, kind): &(String, super::schema::AvroType)| match kind.to_arrow() {
            Some(dtype) => ArrowField::new(name.into(), dtype, true),
            None => logical::unsupported(name, "union of several types"),
        };
        let schema: ArrowSchema = container.schema.fields.iter().map(field).collect();
        if schema.len() != container.schema.fields.len() || schema.is_empty() {
            return unreadable("the Avro schema repeats a field's name, or has no field");
        }
        Ok(Self { container, schema, block_bytes: request.block_bytes as u64 })
    }

    /// Avro stores rows, so all columns are decoded together.
    fn decode(&self, block: &Block) -> Result<Vec<Series>, Stop> {
        let (decoder, mut pending) = (self.container.schema.decoder(), Vec::new());
        let mut columns: Vec<Vec<ArrayRef>> = vec![Vec::new(); self.schema.len()];
        let mut flush = |records| match field_arrays(records, self.schema.iter_values().map(|field| &field.dtype)) {
            Some(arrays) => {
                columns.iter_mut().zip(arrays).for_each(|(column, array)| column.push(array));
                Ok(())
            }
            None => unreadable("the Avro file is damaged: a decimal has more digits than its type"),
        };
        let mut position = block.start.byte;
        while let Some(header) = self.container.block_at(position)?.filter(|_| position < block.next.byte) {
            self.container.read_block(&header, &decoder, &mut |record| {
                pending.push(record);
                let is_full = pending.len() * self.schema.len() >= MAX_PENDING_VALUES;
                if is_full { flush(std::mem::take(&mut pending)) } else { Ok(()) }
            })?;
            position = header.end;
        }
        flush(pending)?;
        let series = |(field, arrays): (&ArrowField, _)| match logical::unsupported_type(field) {
            Some(_) => Ok(Series::new_null(field.name.clone(), block.stored_rows())),
            None => Ok(logical::series(field, arrays)?.rechunk()),
        };
        catch_decode_errors(Self::FORMAT, "a value", || {
            self.schema.iter_values().zip(columns).map(series).collect::<PolarsResult<_>>()
        })
    }
}

impl ColumnFile for AvroFile {
    const FORMAT: &str = "Avro";
    const REFUSES_UNSUPPORTED_COLUMNS: bool = true;

    fn schema(&self) -> &ArrowSchema {
        &self.schema
    }

    fn cut(&self, cursor: Cursor, limits: BlockLimits) -> Result<Option<Block>, Stop> {
        let start = Cursor { byte: cursor.byte.max(self.container.first_block), ..cursor };
        let mut next = start;
        while next.offset - start.offset < limits.rows as u64
            && (next.byte - start.byte < self.block_bytes || next.offset == start.offset)
            && let Some(header) = self.container.block_at(next.byte)?
        {
            next = Cursor { offset: next.offset.saturating_add(header.records), byte: header.end, ..next };
        }
        let block =
            Block { start, next, fraction: next.byte as f64 / self.container.length as f64, ..Block::default() };
        if next.offset == start.offset {
            // Blocks that state no records must not have any.
            return self.decode(&block).map(|_| None);
        }
        Ok(Some(block))
    }

    fn column(&self, block: &Block, column: usize, _: usize) -> Result<Series, Stop> {
        block.decoded.get_or_init(|| self.decode(block)).as_ref().map(|all| all[column].clone()).map_err(Stop::clone)
    }
}
