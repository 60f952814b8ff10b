//! Verifies the checksums of Parquet pages, which the decoder ignores.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use polars_parquet::read::FileMetadata;
use polars_parquet_format::PageHeader;
use polars_parquet_format::thrift::protocol::TCompactInputProtocol;

use crate::input::source::{Source, Stream};
use crate::input::{Scratch, Stop, unreadable};

/// Verifies the pages of every column, declared or not, since any wrong checksum proves that the file is damaged.
pub fn verify(source: &Arc<Source>, metadata: &FileMetadata, scratch: &Scratch) -> Result<(), Stop> {
    let mut pages = Pages { file: BufReader::with_capacity(512, Stream::new(source.clone())), has_checksums: false };
    for (group_index, group) in metadata.row_groups.iter().enumerate() {
        for (column_index, range) in group.byte_ranges_iter().enumerate() {
            scratch.check_cancelled()?;
            // In a file without checksums, an unreadable page is left for the decoder to report.
            if pages.are_intact(range).is_none() && pages.has_checksums {
                return unreadable(format!(
                    "the Parquet file is damaged: a page of column {} in row group {} does not match its checksum",
                    column_index + 1,
                    group_index + 1
                ));
            }
        }
    }
    Ok(())
}

struct Pages {
    file: BufReader<Stream>,
    /// Whether any page so far had a checksum.
    has_checksums: bool,
}

impl Pages {
    /// Returns `None` if a page of the column chunk has a wrong checksum or an unreadable header.
    fn are_intact(&mut self, chunk: std::ops::Range<u64>) -> Option<()> {
        const MAX_HEADER_BYTES: usize = 16 << 20;
        let mut position = chunk.start;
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
        }
        Some(())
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
