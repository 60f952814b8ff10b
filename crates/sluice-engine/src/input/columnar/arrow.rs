//! Arrow IPC files and streams, a record batch at a time.

use std::io::{Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use polars::prelude::{ArrowSchema, PolarsResult, Series, polars_ensure, polars_err};
use polars_arrow::io::ipc::format::ipc::{self, planus::ReadAsRoot};
use polars_arrow::io::ipc::read::deserialize_schema;

use super::ipc_batches::{Messages, Metadata, RecordBatches, length_at, read_up_to};
use super::ipc_schema::{self, SupportedSchema, malformed};
use super::sizes::{BlockLimits, variable_bytes};
use super::{ColumnFile, catch_decode_errors, logical};
use crate::input::source::{Source, Stream};
use crate::input::{Block, Cursor, Stop, unreadable};

const FILE_MARK: &[u8] = b"ARROW1";
const STREAM_END: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];

pub struct ArrowFile {
    source: Arc<Source>,
    metadata: Metadata,
    schema: ArrowSchema,
    /// The reader at its current position. Record batches depend on the dictionaries before them, so seeking backwards
    /// means starting again.
    reader: Mutex<Option<BatchReader>>,
}

struct BatchReader {
    batches: RecordBatches,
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
        let source = Arc::new(source);
        let (mut metadata, supported) = catch_decode_errors(Self::FORMAT, "its schema", || {
            let mut stream = Stream::new(source.clone());
            if is_stream { stream_metadata(&mut stream) } else { file_metadata(&mut stream) }
        })?;
        let Metadata { schema: fields, ipc_schema, projection, .. } = &mut metadata;
        if fields.len() != ipc_schema.fields.len() {
            return unreadable("the Arrow file repeats a column name");
        }
        let mut schema = ArrowSchema::default();
        for (column, start) in supported.starts.iter().enumerate() {
            let (name, decoded) = fields.get_at_index_mut(*start).expect("the starts are those of these fields");
            let mut field = decoded.clone();
            match supported.replaced.get(&column) {
                Some(type_name) => field = logical::unsupported(name, type_name),
                None => logical::normalize(&mut field),
            }
            if logical::unsupported_type(&field).is_none() {
                *decoded = logical::for_decoder(&field);
                projection.push(*start);
            }
            schema.insert(field.name.clone(), field);
        }
        if let Some(type_name) =
            schema.iter_values().find_map(logical::unsupported_type).filter(|_| projection.is_empty())
        {
            return unreadable(format!(
                "Sluice can read no column of the Arrow file; the first has the type {type_name}"
            ));
        }
        Ok(Self { source, metadata, schema, reader: Mutex::new(None) })
    }

    /// Starts reading from the first record batch.
    fn start(&self) -> BatchReader {
        let batches = RecordBatches::new(Stream::new(self.source.clone()), self.metadata.clone());
        BatchReader { batches, taken: 0, columns: Vec::new() }
    }

    /// Decodes the next record batch. Returns false at the end of the file.
    fn advance(&self, reader: &mut BatchReader) -> Result<bool, Stop> {
        reader.columns.clear();
        reader.taken += 1;
        let length = self.source.length()?;
        catch_decode_errors(Self::FORMAT, &format!("record batch {}", reader.taken), || {
            let Some((rows, arrays)) = reader.batches.read_next()? else {
                let is_file = matches!(self.metadata.messages, Messages::Listed(_));
                polars_ensure!(is_file || reader.batches.stream.position() == length, ComputeError: "bytes follow the end mark");
                return Ok(false);
            };
            let mut arrays = arrays.into_iter();
            let columns = self.schema.iter_values().map(|field| match logical::unsupported_type(field) {
                Some(_) => Ok(Series::new_null(field.name.clone(), rows)),
                None => logical::series(field, arrays.next().into_iter().collect()),
            });
            reader.columns = columns.collect::<PolarsResult<_>>()?;
            Ok(true)
        })
    }
}

fn stream_metadata(stream: &mut Stream) -> PolarsResult<(Metadata, SupportedSchema)> {
    let length = length_at(stream, SeekFrom::Start(4))?;
    let message = read_up_to(stream, length)?;
    let supported = SupportedSchema::of(ipc_schema::in_message(&message)?).map_err(malformed)?;
    let (schema, ipc_schema, _) = deserialize_schema(&supported.message)?;
    Ok((
        Metadata { schema, ipc_schema, messages: Messages::From(stream.position()), projection: Vec::new() },
        supported,
    ))
}

fn file_metadata(stream: &mut Stream) -> PolarsResult<(Metadata, SupportedSchema)> {
    const FOOTER_END: i64 = -(4 + FILE_MARK.len() as i64);
    let length = length_at(stream, SeekFrom::End(FOOTER_END))?;
    stream.seek(SeekFrom::End(FOOTER_END - i64::from(length)))?;
    let bytes = read_up_to(stream, length)?;
    let footer = ipc::FooterRef::read_as_root(&bytes).map_err(malformed)?;
    let missing = || polars_err!(ComputeError: "the footer is incomplete");
    let supported = SupportedSchema::of(footer.schema().map_err(malformed)?.ok_or_else(missing)?).map_err(malformed)?;
    let (schema, ipc_schema, _) = deserialize_schema(&supported.message)?;
    let dictionaries = footer.dictionaries().map_err(malformed)?.into_iter().flatten();
    let blocks = dictionaries.chain(footer.record_batches().map_err(malformed)?.ok_or_else(missing)?);
    let messages = Messages::Listed(blocks.map(|block| block.offset() as u64).collect());
    Ok((Metadata { schema, ipc_schema, messages, projection: Vec::new() }, supported))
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
            None => self.start(),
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
                    self.source.fraction(reader.batches.stream.position()),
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
