//! Receives an uploaded batch: a small one into memory, and a larger one to disk.

use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use sluice_contract::model::digest_of;
use sluice_contract::report::BatchInfo;
use sluice_engine::input::{Label, Part};

use super::Blobs;
use super::files::storage_error;
use super::spool::{SpoolError, Spooled};
use crate::error::{Result, ServiceError};

pub const SMALL_BYTES: usize = 256 << 10;

pub struct Upload {
    pub content: Content,
    pub label: Label,
    pub file_name: Option<String>,
}

pub enum Content {
    Small { bytes: Bytes, digest: String },
    Large(Spooled),
}

/// An upload that is in a file, however small it is.
pub struct SpooledUpload {
    pub spooled: Spooled,
    pub label: Label,
}

impl Upload {
    pub fn info(&self) -> BatchInfo {
        let (bytes, digest) = match &self.content {
            Content::Small { bytes, digest } => (bytes.len() as u64, digest),
            Content::Large(spooled) => (spooled.bytes, &spooled.digest),
        };
        let source = self.file_name.as_deref().unwrap_or("upload").chars().take(255).collect();
        BatchInfo { bytes: Some(bytes), digest: Some(digest.clone()), source, ..BatchInfo::default() }
    }
}

impl SpooledUpload {
    pub fn parts(&self) -> Vec<Part> {
        vec![Part::file(self.spooled.file.path(), self.label)]
    }
}

impl Blobs {
    pub fn upload_too_large(&self) -> ServiceError {
        ServiceError::TooLarge {
            what: "the batch",
            limit: self.limits.upload_bytes,
            setting: "SLUICE_MAX_UPLOAD_BYTES",
        }
    }

    pub async fn receive(&self, body: impl Stream<Item = Result<Bytes>>) -> Result<Content> {
        let (mut body, mut start) = (std::pin::pin!(body), BytesMut::new());
        while start.len() as u64 <= self.limits.upload_bytes.min(SMALL_BYTES as u64) {
            match body.try_next().await? {
                Some(chunk) => start.extend_from_slice(&chunk),
                None => return Ok(Content::Small { digest: digest_of(&start), bytes: start.freeze() }),
            }
        }
        self.to_disk(stream::iter([Ok(start.freeze())]).chain(body)).await.map(Content::Large)
    }

    pub async fn to_disk(&self, body: impl Stream<Item = Result<Bytes>>) -> Result<Spooled> {
        self.spool.receive(body, self.limits.upload_bytes, self.batches.flushing()).await.map_err(|error| match error {
            SpoolError::TooLarge => self.upload_too_large(),
            SpoolError::Source(error) => error,
            SpoolError::Disk(error) => storage_error(&error.into()),
        })
    }

    pub async fn spooled(&self, upload: Upload) -> Result<SpooledUpload> {
        let spooled = match upload.content {
            Content::Small { bytes, .. } => self.to_disk(stream::iter([Ok(bytes)])).await?,
            Content::Large(spooled) => spooled,
        };
        Ok(SpooledUpload { spooled, label: upload.label })
    }
}
