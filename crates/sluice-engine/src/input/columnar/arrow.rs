//! Arrow IPC files and streams, a record batch at a time.

use std::io::{Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use polars::prelude::{ArrowSchema, PolarsResult, Series, polars_bail, polars_ensure, polars_err};
use polars_arrow::io::ipc::IpcSchema;
use polars_arrow::io::ipc::format::ipc::{self, planus::ReadAsRoot};
use polars_arrow::io::ipc::read::{
    FileMetadata, FileReader, StreamMetadata, StreamReader, StreamState, deserialize_schema,
};
use polars_arrow::record_batch::RecordBatch;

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
    /// The indices of the fields to decode, if some are skipped.
    projection: Option<Vec<usize>>,
    /// The reader at its current position. Record batches depend on the dictionaries before them, so seeking backwards
    /// means starting again.
    reader: Mutex<Option<BatchReader>>,
}

enum Metadata {
    File(FileMetadata),
    /// A stream's metadata, and the offset of the message after its schema.
    Stream(StreamMetadata, u64),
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
        let source = Arc::new(source);
        let (mut metadata, supported) = catch_decode_errors(Self::FORMAT, "its schema", || {
            let mut stream = Stream::new(source.clone());
            if is_stream { stream_metadata(&mut stream) } else { file_metadata(&mut stream, length) }
        })?;
        let (fields, ipc_schema) = metadata.schemas();
        if fields.len() != ipc_schema.fields.len() {
            return unreadable("the Arrow file repeats a column name");
        }
        let (mut schema, mut projection) = (ArrowSchema::default(), Vec::new());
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
        let projection = (projection.len() < fields.len()).then_some(projection);
        Ok(Self { source, metadata, schema, projection, reader: Mutex::new(None) })
    }

    /// Starts reading from the first record batch.
    fn start(&self) -> Result<BatchReader, Stop> {
        let (mut stream, projection) = (Stream::new(self.source.clone()), self.projection.clone());
        let batches: Box<dyn Iterator<Item = _> + Send> = match &self.metadata {
            Metadata::File(metadata) => Box::new(FileReader::new(stream.clone(), metadata.clone(), projection, None)),
            Metadata::Stream(metadata, offset) => {
                stream.seek(SeekFrom::Start(*offset))?;
                Box::new(StreamReader::new(stream.clone(), metadata.clone(), projection).map(|state| match state? {
                    StreamState::Some(batch) => Ok(batch),
                    StreamState::Waiting => polars_bail!(ComputeError: "the stream ends unexpectedly"),
                }))
            }
        };
        Ok(BatchReader { batches, stream, taken: 0, columns: Vec::new() })
    }

    /// Decodes the next record batch. Returns false at the end of the file.
    fn advance(&self, reader: &mut BatchReader) -> Result<bool, Stop> {
        reader.columns.clear();
        reader.taken += 1;
        let length = self.source.length()?;
        catch_decode_errors(Self::FORMAT, &format!("record batch {}", reader.taken), || {
            let Some(batch) = reader.batches.next().transpose()? else {
                polars_ensure!(matches!(self.metadata, Metadata::File(_)) || reader.stream.position() == length, ComputeError: "bytes follow the end mark");
                return Ok(false);
            };
            let (rows, mut arrays) = (batch.len(), batch.into_arrays().into_iter());
            let columns = self.schema.iter_values().map(|field| match logical::unsupported_type(field) {
                Some(_) => Ok(Series::new_null(field.name.clone(), rows)),
                None => logical::series(field, arrays.next().into_iter().collect()),
            });
            reader.columns = columns.collect::<PolarsResult<_>>()?;
            Ok(true)
        })
    }
}

impl Metadata {
    fn schemas(&mut self) -> (&mut ArrowSchema, &IpcSchema) {
        match self {
            Self::File(metadata) => (Arc::make_mut(&mut metadata.schema), &metadata.ipc_schema),
            Self::Stream(metadata, _) => (&mut metadata.schema, &metadata.ipc_schema),
        }
    }
}

/// Reads the four bytes that give a length, at `offset`.
fn length_at(stream: &mut Stream, offset: SeekFrom) -> PolarsResult<u32> {
    let mut bytes = [0; 4];
    stream.seek(offset)?;
    stream.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes))
}

fn read_up_to(stream: &mut Stream, length: u32) -> PolarsResult<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(length.into()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn stream_metadata(stream: &mut Stream) -> PolarsResult<(Metadata, SupportedSchema)> {
    let length = length_at(stream, SeekFrom::Start(4))?;
    let message = read_up_to(stream, length)?;
    let (stated, version) = ipc_schema::in_message(&message)?;
    let supported = SupportedSchema::of(stated).map_err(malformed)?;
    let (schema, ipc_schema, _) = deserialize_schema(&supported.message)?;
    let metadata = StreamMetadata { schema, version, ipc_schema, custom_schema_metadata: None };
    Ok((Metadata::Stream(metadata, stream.position()), supported))
}

fn file_metadata(stream: &mut Stream, size: u64) -> PolarsResult<(Metadata, SupportedSchema)> {
    const FOOTER_END: i64 = -(4 + FILE_MARK.len() as i64);
    let length = length_at(stream, SeekFrom::End(FOOTER_END))?;
    stream.seek(SeekFrom::End(FOOTER_END - i64::from(length)))?;
    let bytes = read_up_to(stream, length)?;
    let footer = ipc::FooterRef::read_as_root(&bytes).map_err(malformed)?;
    let missing = || polars_err!(ComputeError: "the footer is incomplete");
    let supported = SupportedSchema::of(footer.schema().map_err(malformed)?.ok_or_else(missing)?).map_err(malformed)?;
    let (schema, ipc_schema, _) = deserialize_schema(&supported.message)?;
    let metadata = FileMetadata {
        schema: schema.into(),
        ipc_schema,
        blocks: footer.record_batches().map_err(malformed)?.ok_or_else(missing)?.iter().map(Into::into).collect(),
        dictionaries: footer.dictionaries().map_err(malformed)?.map(|blocks| blocks.iter().map(Into::into).collect()),
        size,
        custom_schema_metadata: None,
        custom_metadata: None,
    };
    Ok((Metadata::File(metadata), supported))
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
            None => self.start()?,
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
