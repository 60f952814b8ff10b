//! Reads the blocks of an Avro container file. The library's own reader would end silently at an empty block or at a
//! truncated count.

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use sluice_contract::limits::Limits;

use super::arrays::{bytes_of, integer_of};
use super::schema::{AvroSchema, Decoder, configure_library};
use crate::input::source::{Source, Stream};
use crate::input::{Scratch, Stop, unreadable};

pub const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: usize = 16;
/// The most bytes that a block's count and size take together.
const MAX_BLOCK_HEADER_BYTES: usize = 20;
/// A record of nulls takes no bytes, so a block's size does not bound its count.
const MAX_EMPTY_RECORDS: u64 = 1 << 20;

pub struct Container {
    source: Arc<Source>,
    pub schema: AvroSchema,
    codec: Codec,
    sync_marker: Vec<u8>,
    pub first_block: u64,
    pub length: u64,
    scratch: Scratch,
    max_block_bytes: u64,
    /// The blocks that were counted against the limit on decompressed bytes, since a block may be read several times.
    counted: Mutex<HashSet<u64>>,
}

#[derive(Clone, Copy)]
enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

pub struct BlockHeader {
    pub records: u64,
    data: Range<u64>,
    /// Where the next block starts.
    pub end: u64,
}

fn damaged<T>(problem: &str) -> Result<T, Stop> {
    unreadable(format!("the Avro file is damaged: {problem}"))
}

fn cut_short<T>() -> Result<T, Stop> {
    unreadable("the Avro file is cut short")
}

fn read_value(schema: &Schema, bytes: &mut impl Read) -> Option<Value> {
    GenericDatumReader::builder(schema).build().ok()?.read_value(bytes).ok()
}

impl Container {
    pub fn open(source: Source, limits: &Limits, scratch: &Scratch) -> Result<Self, Stop> {
        configure_library();
        let (length, source) = (source.length()?, Arc::new(source));
        let mut stream = Stream::new(source.clone());
        if stream.take_window(MAGIC.len())?.bytes != MAGIC {
            return unreadable("it is not an Avro file");
        }
        let entries = Schema::parse_str(r#"{"type": "map", "values": "bytes"}"#).expect("the schema is valid");
        let Some(Value::Map(mut header)) = read_value(&entries, &mut stream) else {
            return damaged("its header is malformed or cut short");
        };
        let mut text = |key: &str| String::from_utf8(bytes_of(header.remove(key)?)?).ok();
        let Some(schema) = text("avro.schema") else { return damaged("its header has no schema") };
        let codec = match header.remove("avro.codec").and_then(bytes_of).as_deref() {
            None | Some(b"null") => Codec::Null,
            Some(b"deflate") => Codec::Deflate,
            Some(b"snappy") => Codec::Snappy,
            Some(b"zstandard") => Codec::Zstandard,
            Some(other) => {
                return unreadable(format!(
                    "the Avro file has the codec {:?}; Sluice reads null, deflate, snappy and zstandard",
                    String::from_utf8_lossy(&other[..other.len().min(40)])
                ));
            }
        };
        let sync_marker = stream.take_window(SYNC_BYTES)?.bytes;
        if sync_marker.len() < SYNC_BYTES {
            return cut_short();
        }
        Ok(Self {
            schema: AvroSchema::parse(&schema, &[]).map_err(Stop::Unreadable)?,
            first_block: stream.position(),
            source,
            codec,
            sync_marker,
            length,
            scratch: scratch.clone(),
            max_block_bytes: limits.decoder_bytes / 4,
            counted: Mutex::default(),
        })
    }

    /// Returns `None` at the end of the file.
    pub fn block_at(&self, position: u64) -> Result<Option<BlockHeader>, Stop> {
        self.scratch.check_cancelled()?;
        if position == self.length {
            return Ok(None);
        }
        let window = self.source.window(position, MAX_BLOCK_HEADER_BYTES)?;
        let mut rest = &window.bytes[..];
        let mut number = || u64::try_from(integer_of(&read_value(&Schema::Long, &mut rest)?)?).ok();
        let Some((records, size)) = number().zip(number()) else {
            return if window.is_last { cut_short() } else { damaged("a block's count or size is malformed") };
        };
        let start = position + (window.bytes.len() - rest.len()) as u64;
        let (data, end) = (start..start + size, start + size + SYNC_BYTES as u64);
        if end > self.length {
            return cut_short();
        }
        if self.source.window(data.end, SYNC_BYTES)?.bytes != self.sync_marker {
            return damaged("a block does not end in the file's sync marker");
        }
        Ok(Some(BlockHeader { records, data, end }))
    }

    /// Passes each record of a block to `take`.
    pub fn read_block(
        &self,
        block: &BlockHeader,
        decoder: &Decoder,
        take: &mut dyn FnMut(Value) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let plain = self.decompress(&block.data)?;
        if block.records > MAX_EMPTY_RECORDS.max(plain.len() as u64) {
            return damaged("a block states more records than it can hold");
        }
        if self.counted.lock().unwrap_or_else(PoisonError::into_inner).insert(block.end) {
            self.scratch.spend_budget(block.records.max(plain.len() as u64))?;
        }
        let mut rest = &plain[..];
        for _ in 0..block.records {
            take(decoder.next_record(&mut rest).map_or_else(|| damaged("a record does not fit the schema"), Ok)?)?;
        }
        if rest.is_empty() { Ok(()) } else { damaged("a block has bytes after its last record") }
    }

    fn decompress(&self, data: &Range<u64>) -> Result<Vec<u8>, Stop> {
        let limit = self.max_block_bytes;
        let too_large = || {
            unreadable(format!("a block of the Avro file is over {limit} bytes, a quarter of SLUICE_MAX_DECODER_BYTES"))
        };
        if data.end - data.start > limit {
            return too_large();
        }
        let stored = self.source.window(data.start, (data.end - data.start) as usize)?.bytes;
        let read_all = |decoder: &mut dyn Read| {
            let mut plain = Vec::new();
            decoder.take(limit + 1).read_to_end(&mut plain).ok().map(|_| plain)
        };
        let plain = match self.codec {
            Codec::Null => return Ok(stored),
            Codec::Deflate => read_all(&mut flate2::bufread::DeflateDecoder::new(&stored[..])),
            Codec::Zstandard => read_all(&mut zstd::Decoder::with_buffer(&stored[..])?),
            Codec::Snappy if snap::raw::decompress_len(&stored).is_ok_and(|size| size as u64 > limit) => {
                return too_large();
            }
            Codec::Snappy => stored.split_last_chunk().and_then(|(compressed, checksum)| {
                let plain = snap::raw::Decoder::new().decompress_vec(compressed).ok()?;
                (crc32fast::hash(&plain) == u32::from_be_bytes(*checksum)).then_some(plain)
            }),
        };
        match plain {
            None => damaged("a block cannot be decompressed, or fails its checksum"),
            Some(plain) if plain.len() as u64 > limit => too_large(),
            Some(plain) => Ok(plain),
        }
    }
}

/// Passes each record of the file at `path` to `take`, as JSON without the fields that are named in `skipped`.
pub fn records_as_json(
    path: &Path,
    skipped: &[&str],
    (limits, scratch): (&Limits, &Scratch),
    take: &mut dyn FnMut(&str) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let container = Container::open(Source::open(path, None)?, limits, scratch)?;
    let (decoder, mut position) = (container.schema.decoder(), container.first_block);
    while let Some(block) = container.block_at(position)? {
        container.read_block(&block, &decoder, &mut |record| {
            take(&decoder.json_of(record, skipped).map_or_else(|| damaged("a value is out of range"), Ok)?)
        })?;
        position = block.end;
    }
    Ok(())
}
