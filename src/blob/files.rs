//! Stores and deletes files in the batch store, in such a way that a crash leaves no orphaned file behind.

use std::path::PathBuf;

use anyhow::Context;
use uuid::Uuid;

use super::batches::BatchStore;
use super::spool::Spooled;
use super::store::loose_files::BlobKind;
use super::{Blobs, store};
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};

/// Logs why a file could not be stored, and returns the error that the client sees.
pub fn storage_error(cause: &anyhow::Error) -> ServiceError {
    tracing::error!(cause = format!("{cause:#}"), "cannot store a batch");
    let is_full = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::StorageFull;
    ServiceError::Unavailable(match cause.downcast_ref().is_some_and(is_full) {
        true => "the batch could not be stored: the server's disk is full",
        false => "the batch could not be stored",
    })
}

impl Blobs {
    fn store_for(&self, blob_kind: BlobKind) -> &BatchStore {
        match blob_kind {
            BlobKind::Batches => &self.batches,
            BlobKind::DeadLetters => &self.dead_letters,
            BlobKind::References => &self.references,
            BlobKind::Remembered => &self.remembered,
        }
    }

    /// Stores a file, and returns once it would survive a power cut. The database record that refers to the file must
    /// then claim it, or it is deleted as a loose file.
    pub async fn store_file(&self, blob_kind: BlobKind, file: Uuid, content: Spooled) -> Result<()> {
        store::loose_files::add_loose_file(&self.database, blob_kind, file).await?;
        self.store_for(blob_kind).keep(file, content).await.map(drop).map_err(|cause| storage_error(&cause))
    }

    /// Deletes the files that no record refers to, once they are due for deletion. It fails while a backup
    /// is running, which may still need them.
    pub async fn delete_loose_files(&self) -> anyhow::Result<()> {
        while let due @ [_, ..] = &store::loose_files::loose_files(&self.database).await?[..] {
            anyhow::ensure!(!store::backups::is_backup_running(&self.database).await?, "a backup is running");
            for (blob_kind, file) in due {
                if let Some(location) = self.store_for(*blob_kind).remove(*file).await? {
                    tracing::warn!(location, "the batch store keeps a version of a deleted file");
                    store::loose_files::add_remaining_version(&self.database, *blob_kind, *file, &location).await?;
                }
            }
            store::loose_files::remove_loose_files(&self.database, due).await?;
        }
        Ok(())
    }

    /// Empties the cache if there has been a new erasure, because the cache holds copies and indexes of stored files.
    pub async fn drop_stale_cache(&self) -> Result<()> {
        let (erasures, cache) = (store::loose_files::erasure_count(&self.database).await?, self.cache.clone());
        Ok(run_blocking(move || cache.clear_if_stale(erasures)).await?.context("cannot empty the cache")?)
    }

    /// Returns the path of a cached copy of a file. On a cache miss, the file is fetched and checked against `digest`.
    pub async fn local_copy(&self, kind: BlobKind, file: Uuid, digest: &str) -> Result<PathBuf> {
        if let Some(path) = self.cache.find(digest) {
            return Ok(path);
        }
        let (fetched, cache, digest) =
            (self.store_for(kind).fetch(file, Some(digest), &self.spool).await?, self.cache.clone(), digest.to_owned());
        Ok(run_blocking(move || cache.add(&digest, fetched.path())).await?.map_err(anyhow::Error::from)?)
    }
}
