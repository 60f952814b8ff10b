//! Arrow IPC files and streams, a record batch at a time.

use std::sync::{Arc, Mutex, PoisonError};

use polars::prelude::{ArrowSchema, PolarsResult, Series, polars_bail, polars_ensure};
use polars_arrow::io::ipc::read::{FileReader, StreamReader, StreamState, read_file_metadata, read_stream_metadata};
use polars_arrow::record_batch::RecordBatch;

use super::sizes::{BlockLimits, variable_bytes};
use super::types::series_of;
use super::{ColumnFile, catch_decode_errors, zones};
use crate::input::source::{Source, Stream};
use crate::input::{Block, Cursor, Stop, unreadable};

const FILE_MARK: &[u8] = b"ARROW1";
const STREAM_END: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];

pub struct ArrowFile {
    source: Arc<Source>,
    is_stream: bool,
    schema: ArrowSchema,
    /// The reader at its current position. Record batches depend on the dictionaries before them, so seeking backwards
    /// means starting again.
    reader: Mutex<Option<BatchReader>>,
}

struct BatchReader {
    batches: Box<dyn Iterator<Item = PolarsResult<RecordBatch>> + Send>,
    stream: Stream,
    /// How many batches have been taken, and the last one's columns.
    taken: usize,
    columns: Vec<Series>,
}

impl ArrowFile {
    pub fn open(source: Source) -> Result<Self, Stop> {
        let is_stream = source.window(0, FILE_MARK.len())?.bytes != FILE_MARK;
        let (length, end) = (source.length()?, if is_stream { &STREAM_END } else { FILE_MARK });
        // Without this check, a stream that was truncated between two record batches would look complete.
        if length <= 8 || source.window(length - end.len() as u64, end.len())?.bytes != end {
            return unreadable("the Arrow file is cut short: it has no end mark");
        }
        let mut file =
            Self { source: Arc::new(source), is_stream, schema: ArrowSchema::default(), reader: Mutex::new(None) };
        let (schema, fields, _) = file.start()?;
        if schema.len() != fields {
            return unreadable("the Arrow file repeats a column name");
        }
        file.schema = schema;
        Ok(file)
    }

    /// Starts reading from the beginning. Returns the schema, the number of fields that the file lists, and the reader.
    fn start(&self) -> Result<(ArrowSchema, usize, BatchReader), Stop> {
        let mut stream = Stream::new(self.source.clone());
        catch_decode_errors(Self::FORMAT, "its schema", || {
            let (schema, fields, batches): (_, _, Box<dyn Iterator<Item = _> + Send>) = if self.is_stream {
                let mut metadata = read_stream_metadata(&mut stream)?;
                let (schema, fields) = (metadata.schema.clone(), metadata.ipc_schema.fields.len());
                metadata.schema = zones::schema_for_polars(&schema);
                let batches = StreamReader::new(stream.clone(), metadata, None).map(|state| match state? {
                    StreamState::Some(batch) => Ok(batch),
                    StreamState::Waiting => polars_bail!(ComputeError: "the stream ends unexpectedly"),
                });
                (schema, fields, Box::new(batches))
            } else {
                let mut metadata = read_file_metadata(&mut stream)?;
                let (schema, fields) = ((*metadata.schema).clone(), metadata.ipc_schema.fields.len());
                metadata.schema = zones::schema_for_polars(&schema).into();
                (schema, fields, Box::new(FileReader::new(stream.clone(), metadata, None, None)))
            };
            Ok((schema, fields, BatchReader { batches, stream, taken: 0, columns: Vec::new() }))
        })
    }

    /// Decodes the next record batch. Returns false at the end of the file.
    fn advance(&self, reader: &mut BatchReader) -> Result<bool, Stop> {
        reader.columns.clear();
        reader.taken += 1;
        let length = self.source.length()?;
        catch_decode_errors(Self::FORMAT, &format!("record batch {}", reader.taken), || {
            let Some(batch) = reader.batches.next().transpose()? else {
                polars_ensure!(!self.is_stream || reader.stream.position() == length, ComputeError: "bytes follow the end mark");
                return Ok(false);
            };
            let columns = self
                .schema
                .iter_values()
                .zip(batch.into_arrays())
                .map(|(field, array)| series_of(&zones::for_polars(field), vec![array]));
            reader.columns = columns.collect::<PolarsResult<_>>()?;
            Ok(true)
        })
    }
}

impl ColumnFile for ArrowFile {
    const FORMAT: &str = "Arrow";
    fn schema(&self) -> &ArrowSchema {
        &self.schema
    }

    fn cut(&self, mut start: Cursor, limits: BlockLimits) -> Result<Option<Block>, Stop> {
        let mut guard = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let mut reader = match guard.take().filter(|reader| reader.taken <= start.group + 1) {
            Some(reader) => reader,
            None => self.start()?.2,
        };
        loop {
            while reader.taken <= start.group {
                if !self.advance(&mut reader)? {
                    return Ok(None);
                }
            }
            let left = reader.columns.first().map_or(0, |column| column.len()).saturating_sub(start.offset as usize);
            if left > 0 {
                let slices = |rows| reader.columns.iter().map(move |column| column.slice(start.offset as i64, rows));
                let rows = limits.rows_that_fit(left, |rows| slices(rows).map(|slice| variable_bytes(&slice)).sum());
                let columns = slices(rows).collect();
                let (next, fraction) = (
                    Cursor { offset: start.offset + rows as u64, ..start },
                    self.source.fraction(reader.stream.position()),
                );
                *guard = Some(reader);
                return Ok(Some(Block { start, columns, next, fraction, ..Block::default() }));
            }
            start = Cursor { group: start.group + 1, offset: 0, ..start };
        }
    }

    fn column(&self, block: &Block, column: usize, _: usize) -> Result<Series, Stop> {
        Ok(block.columns[column].clone())
    }
}
