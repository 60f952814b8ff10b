//! Reads the headers of a Parquet file's pages, for their sizes and for their checksums, which the decoder ignores.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use polars_parquet::parquet::encoding::Encoding as PageEncoding;

use polars_parquet::parquet::error::ParquetResult;
use polars_parquet::parquet::page::split_buffer;
use polars_parquet::read::{BasicDecompressor, FileMetadata};
use polars_parquet_format::thrift::protocol::TCompactInputProtocol;
use polars_parquet_format::{Encoding, PageHeader};

use crate::input::source::{Source, Stream};
use crate::input::{Scratch, Stop, unreadable};

/// What the headers say about the size of one column chunk.
#[derive(Default)]
pub struct ChunkPages {
    /// The number of values and the estimated decoded bytes, up to the end of each data page.
    pub totals: Vec<(u64, u64)>,
    pub largest_page: u64,
    /// Whether values share prefixes, so that the pages' sizes say little about their decoded size.
    pub shares_prefixes: bool,
    /// The mean length of a dictionary entry.
    entry_bytes: u64,
}

impl ChunkPages {
    fn add(&mut self, header: &PageHeader) {
        let count = |number: i32| u64::try_from(number).unwrap_or(0);
        let bytes = count(header.uncompressed_page_size);
        self.largest_page = self.largest_page.max(bytes);
        if let Some(dictionary) = &header.dictionary_page_header {
            self.entry_bytes = bytes / count(dictionary.num_values).max(1);
        }
        let first_version = header.data_page_header.as_ref().map(|page| (page.num_values, page.encoding));
        let second_version = header.data_page_header_v2.as_ref().map(|page| (page.num_values, page.encoding));
        let Some((values, encoding)) = first_version.or(second_version) else { return };
        self.shares_prefixes |= encoding == Encoding::DELTA_BYTE_ARRAY;
        let is_dictionary = [Encoding::RLE_DICTIONARY, Encoding::PLAIN_DICTIONARY].contains(&encoding);
        let decoded = if is_dictionary { count(values) * self.entry_bytes } else { bytes };
        let (values_before, bytes_before) = self.totals.last().copied().unwrap_or_default();
        self.totals.push((values_before + count(values), bytes_before.saturating_add(decoded)));
    }

    /// Replaces the estimates for a chunk whose values share prefixes. Each page starts with the lengths of those.
    pub fn measure_prefixes(&mut self, mut pages: BasicDecompressor) -> ParquetResult<()> {
        const VALUES_PER_STEP: usize = 64;
        pages.read_dict_page()?;
        let (estimates, mut totals) = (std::mem::take(&mut self.totals), (0, 0));
        for (index, (end, estimate)) in estimates.iter().enumerate() {
            let Some(page) = pages.next().transpose()?.map(|page| page.decompress(&mut pages)).transpose()? else {
                break;
            };
            let mut lengths = Vec::new();
            if page.encoding() == PageEncoding::DeltaByteArray {
                decode_lengths(split_buffer(&page)?.values, page.num_values(), &mut lengths);
            }
            let (steps, before) = (lengths.len().div_ceil(VALUES_PER_STEP).max(1) as u64, totals.0);
            let own_bytes = estimate - index.checked_sub(1).map_or(0, |previous| estimates[previous].1);
            let mut prefixes = lengths.chunks(VALUES_PER_STEP).map(|lengths| lengths.iter().sum::<u64>());
            for step in 1..=steps {
                totals = (
                    before + (end - before) * step / steps,
                    totals.1 + own_bytes / steps + prefixes.next().unwrap_or(0),
                );
                self.totals.push(totals);
            }
        }
        Ok(())
    }

    /// Estimates the decoded bytes of the first `share` of the chunk's values.
    pub fn bytes_before(&self, share: f64) -> f64 {
        let values = share * self.totals.last().map_or(0, |(values, _)| *values) as f64;
        let page = self.totals.partition_point(|(end, _)| (*end as f64) < values);
        let start = page.checked_sub(1).map_or((0, 0), |before| self.totals[before]);
        let end = self.totals.get(page).copied().unwrap_or(start);
        let within = (values - start.0 as f64) / (end.0 - start.0).max(1) as f64;
        start.1 as f64 + within * (end.1 - start.1) as f64
    }
}

/// Decodes at most `max_count` lengths in the encoding DELTA_BINARY_PACKED, for which Polars' decoder is private. It stops
/// where the bytes are malformed.
fn decode_lengths(mut bytes: &[u8], max_count: usize, lengths: &mut Vec<u64>) -> Option<()> {
    fn varint(bytes: &mut &[u8]) -> Option<u64> {
        let digits = bytes.split_off(..=bytes.iter().take(10).position(|byte| *byte < 0x80)?)?;
        Some(digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7F)))
    }
    let signed = |zigzag: u64| (zigzag >> 1 ^ (zigzag & 1).wrapping_neg()) as u32;
    let [block_values, miniblocks, count, first] = [(); 4].map(|()| varint(&mut bytes));
    let (per_miniblock, count) = (block_values?.checked_div(miniblocks?)? as usize, max_count.min(count? as usize));
    let mut length = signed(first?);
    lengths.push(length.into());
    while lengths.len() < count {
        let least_delta = signed(varint(&mut bytes)?);
        for width in bytes.split_off(..miniblocks? as usize)?.iter().map(|width| usize::from(*width).min(32)) {
            let packed = bytes.split_off(..per_miniblock.checked_mul(width)? / 8)?;
            for start in (0..per_miniblock.min(count - lengths.len())).map(|index| index * width) {
                let word =
                    packed.iter().skip(start / 8).take(5).rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
                length =
                    length.wrapping_add(least_delta).wrapping_add((word >> (start % 8) & ((1 << width) - 1)) as u32);
                lengths.push(length.into());
            }
        }
    }
    Some(())
}

/// Returns the pages of each column chunk of each row group. It verifies those of every column, declared or not, since any
/// wrong checksum proves that the file is damaged.
pub fn scan(source: &Arc<Source>, metadata: &FileMetadata, scratch: &Scratch) -> Result<Vec<Vec<ChunkPages>>, Stop> {
    let mut pages = Pages { file: BufReader::with_capacity(512, Stream::new(source.clone())), has_checksums: false };
    let mut groups = Vec::new();
    for (group_index, group) in metadata.row_groups.iter().enumerate() {
        let mut chunks = Vec::new();
        for (column_index, range) in group.byte_ranges_iter().enumerate() {
            scratch.check_cancelled()?;
            let chunk = pages.read_chunk(range);
            // In a file without checksums, an unreadable page is left for the decoder to report.
            if chunk.is_none() && pages.has_checksums {
                return unreadable(format!(
                    "the Parquet file is damaged: a page of column {} in row group {} does not match its checksum",
                    column_index + 1,
                    group_index + 1
                ));
            }
            chunks.push(chunk.unwrap_or_default());
        }
        groups.push(chunks);
    }
    Ok(groups)
}

struct Pages {
    file: BufReader<Stream>,
    /// Whether any page so far had a checksum.
    has_checksums: bool,
}

impl Pages {
    /// Returns `None` if a page of the column chunk has a wrong checksum or an unreadable header.
    fn read_chunk(&mut self, chunk: std::ops::Range<u64>) -> Option<ChunkPages> {
        const MAX_HEADER_BYTES: usize = 16 << 20;
        let (mut position, mut pages) = (chunk.start, ChunkPages::default());
        while position < chunk.end {
            self.file.seek(SeekFrom::Start(position)).ok()?;
            let mut protocol = TCompactInputProtocol::new(&mut self.file, MAX_HEADER_BYTES);
            let header = PageHeader::read_from_in_protocol(&mut protocol).ok()?;
            let length = u64::try_from(header.compressed_page_size).ok()?;
            position = self.file.stream_position().ok()? + length;
            if let Some(stated) = header.crc {
                self.has_checksums = true;
                (self.checksum(length)? == stated.cast_unsigned()).then_some(())?;
            }
            pages.add(&header);
        }
        Some(pages)
    }

    fn checksum(&mut self, length: u64) -> Option<u32> {
        let (mut page, mut hasher) = ((&mut self.file).take(length), crc32fast::Hasher::new());
        let mut buffer = vec![0; length.min(128 << 10) as usize];
        while let read @ 1.. = page.read(&mut buffer).ok()? {
            hasher.update(&buffer[..read]);
        }
        Some(hasher.finalize())
    }
}
