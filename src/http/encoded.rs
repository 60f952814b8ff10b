//! Decompresses request bodies that have a `Content-Encoding`.

use std::io::{self, Read};

use axum::body::Body;
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use sluice_contract::report::Compression;
use sluice_engine::input::decompressor;

use super::problem::{Answer, Problem};
use crate::blob::spool::Spooled;

pub fn compression(headers: &HeaderMap) -> Answer<Option<Compression>> {
    match super::body::text_of(headers, CONTENT_ENCODING).trim().to_ascii_lowercase().as_str() {
        "" | "identity" => Ok(None),
        "gzip" | "x-gzip" => Ok(Some(Compression::Gzip)),
        "zstd" => Ok(Some(Compression::Zstd)),
        _ => Err(Problem::plain(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the Content-Encoding must be gzip or zstd, or none",
        )),
    }
}

/// Returns a body that is decompressed only as fast as it is read, so that the reader's size limit still applies.
pub fn decoded(spooled: Spooled, compression: Compression) -> Body {
    const CHUNK_BYTES: u64 = 256 << 10;
    let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let pump = || -> io::Result<()> {
            let mut decoder = decompressor(compression, spooled.file.reopen()?)?;
            loop {
                let mut chunk = Vec::new();
                if decoder.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0
                    || sender.blocking_send(Ok(Bytes::from(chunk))).is_err()
                {
                    return Ok(());
                }
            }
        };
        pump().map_err(|error| sender.blocking_send(Err(error)))
    });
    Body::from_stream(futures::stream::poll_fn(move |context| receiver.poll_recv(context)))
}
