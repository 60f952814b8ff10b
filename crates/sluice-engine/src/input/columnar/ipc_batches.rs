//! Decodes the messages of an Arrow file or stream.
//!
//! Polars' own readers refuse a dictionary column that has an invalid key behind a null. The format allows that, and
//! pandas writes -1 there. So the keys are decoded as plain integers, and joined with their dictionary here.

use std::collections::VecDeque;
use std::io::{Read, Seek, SeekFrom};

use polars::prelude::{ArrayRef, ArrowDataType, ArrowField, ArrowSchema, PolarsResult, polars_bail, polars_ensure};
use polars_arrow::array::{BinaryViewArray, DictionaryArray, DictionaryKey, PrimitiveArray, View};
use polars_arrow::io::ipc::IpcSchema;
use polars_arrow::io::ipc::format::ipc::{self, MessageHeaderRef, planus::ReadAsRoot};
use polars_arrow::io::ipc::read::Dictionaries;
use polars_arrow::io::ipc::read::common::{read_dictionary, read_record_batch};

use super::ipc_schema::malformed;
use crate::input::source::Stream;

/// What the schema and the footer say about the messages.
#[derive(Clone)]
pub struct Metadata {
    pub schema: ArrowSchema,
    pub ipc_schema: IpcSchema,
    pub messages: Messages,
    /// The indices of the fields to decode.
    pub projection: Vec<usize>,
}

#[derive(Clone)]
pub enum Messages {
    /// A file lists their offsets, those of its dictionaries first.
    Listed(VecDeque<u64>),
    /// In a stream, the next is at this offset, and the others follow it.
    From(u64),
}

pub struct RecordBatches {
    pub stream: Stream,
    metadata: Metadata,
    /// The schema in which each dictionary column has the type of its keys, and each column of string views is binary.
    as_decoded: ArrowSchema,
    dictionaries: Dictionaries,
    scratch: Vec<u8>,
}

impl RecordBatches {
    pub fn new(stream: Stream, metadata: Metadata) -> Self {
        let as_decoded = |field: &ArrowField| match field.dtype {
            ArrowDataType::Dictionary(keys, ..) => ArrowField { dtype: keys.into(), ..field.clone() },
            ArrowDataType::Utf8View => ArrowField { dtype: ArrowDataType::BinaryView, ..field.clone() },
            _ => field.clone(),
        };
        let as_decoded = metadata.schema.iter_values().map(as_decoded).collect();
        Self { stream, metadata, as_decoded, dictionaries: Dictionaries::default(), scratch: Vec::new() }
    }

    /// Returns the next record batch's row count and columns, or `None` after the last.
    pub fn read_next(&mut self) -> PolarsResult<Option<(usize, Vec<ArrayRef>)>> {
        while let Some(bytes) = self.next_message()? {
            let message = ipc::MessageRef::read_as_root(&bytes).map_err(malformed)?;
            let length = u64::try_from(message.body_length().map_err(malformed)?).unwrap_or(u64::MAX);
            if let Messages::From(next) = &mut self.metadata.messages {
                *next = self.stream.position().saturating_add(length);
            }
            let (Metadata { schema, ipc_schema, projection, .. }, scratch) = (&self.metadata, &mut self.scratch);
            let (body, checked) = (&mut (&mut self.stream).take(length), Default::default());
            match message.header().map_err(malformed)? {
                Some(MessageHeaderRef::DictionaryBatch(batch)) => {
                    read_dictionary(batch, schema, ipc_schema, &mut self.dictionaries, body, 0, scratch, checked)?;
                }
                Some(MessageHeaderRef::RecordBatch(batch)) => {
                    let (fields, known, version) =
                        (&self.as_decoded, &self.dictionaries, message.version().map_err(malformed)?);
                    let chosen = Some(&projection[..]);
                    let batch = read_record_batch(
                        batch, fields, ipc_schema, chosen, None, known, version, body, 0, scratch, checked,
                    )?;
                    let (rows, arrays) = (batch.len(), batch.into_arrays().into_iter().zip(projection));
                    let columns = arrays.map(|(array, index)| self.as_stated(array, *index));
                    return Ok(Some((rows, columns.collect::<PolarsResult<_>>()?)));
                }
                _ => polars_bail!(ComputeError: "the message is no batch"),
            }
        }
        Ok(None)
    }

    fn next_message(&mut self) -> PolarsResult<Option<Vec<u8>>> {
        let offset = match &mut self.metadata.messages {
            Messages::Listed(offsets) => offsets.pop_front(),
            Messages::From(next) => Some(*next),
        };
        let Some(offset) = offset else { return Ok(None) };
        let length = match length_at(&mut self.stream, SeekFrom::Start(offset))? {
            // All but the oldest writers put this mark before the length.
            u32::MAX => length_at(&mut self.stream, SeekFrom::Current(0))?,
            length => length,
        };
        if length == 0 {
            polars_ensure!(matches!(self.metadata.messages, Messages::From(_)), ComputeError: "a listed batch is empty");
            return Ok(None);
        }
        read_up_to(&mut self.stream, length).map(Some)
    }

    fn as_stated(&self, array: ArrayRef, index: usize) -> PolarsResult<ArrayRef> {
        let dtype = self.metadata.schema.get_at_index(index).map(|(_, field)| &field.dtype);
        if let (Some(ArrowDataType::Utf8View), Some(bytes)) = (dtype, array.as_any().downcast_ref()) {
            return as_text(bytes);
        }
        let Some(dtype @ ArrowDataType::Dictionary(..)) = dtype else { return Ok(array) };
        let values = self.metadata.ipc_schema.fields[index].dictionary_id.and_then(|id| self.dictionaries.get(&id));
        let signed = [joined::<i8>, joined::<i16>, joined::<i32>, joined::<i64>];
        let unsigned = [joined::<u8>, joined::<u16>, joined::<u32>, joined::<u64>];
        match signed.into_iter().chain(unsigned).find_map(|join| join(&array, dtype, values?)) {
            Some(column) => Ok(column),
            None => polars_bail!(ComputeError: "a key is not in its dictionary"),
        }
    }
}

/// Polars checks each short string by itself, which takes longer than all the rules do. Most columns are ASCII throughout.
fn as_text(bytes: &BinaryViewArray) -> PolarsResult<ArrayRef> {
    let inline_bits = |view: &View| if view.is_inline() { view.prefix | view.buffer_idx | view.offset } else { 0 };
    let are_short_ones_ascii = bytes.views().iter().fold(0, |bits, view| bits | inline_bits(view)) & 0x8080_8080 == 0;
    if are_short_ones_ascii && bytes.data_buffers().iter().all(|buffer| buffer.is_ascii()) {
        // SAFETY: the decoder has checked the views' bounds, and every part of ASCII text is UTF-8.
        return Ok(unsafe { bytes.to_utf8view_unchecked() }.boxed());
    }
    Ok(bytes.to_utf8view()?.boxed())
}

/// Returns `None` if the keys are of another type, or one that is not null is out of range.
fn joined<K: DictionaryKey>(keys: &ArrayRef, dtype: &ArrowDataType, values: &ArrayRef) -> Option<ArrayRef> {
    let keys = keys.as_any().downcast_ref::<PrimitiveArray<K>>()?;
    let is_in_range = |key: K| key.try_into().is_ok_and(|index: usize| index < values.len());
    let keys: PrimitiveArray<K> =
        keys.non_null_values_iter().all(is_in_range).then(|| keys.iter().map(|key| key.copied()).collect())?;
    Some(DictionaryArray::try_new(dtype.clone(), keys, values.clone()).ok()?.boxed())
}

/// Reads the four bytes that give a length, at `offset`.
pub fn length_at(stream: &mut Stream, offset: SeekFrom) -> PolarsResult<u32> {
    let mut bytes = [0; 4];
    stream.seek(offset)?;
    stream.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes))
}

pub fn read_up_to(stream: &mut Stream, length: u32) -> PolarsResult<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(length.into()).read_to_end(&mut bytes)?;
    Ok(bytes)
}
