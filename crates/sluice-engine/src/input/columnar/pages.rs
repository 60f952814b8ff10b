//! Reads the headers of a Parquet file's pages, for their sizes and for their checksums, which the decoder ignores.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use polars_parquet::read::FileMetadata;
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
