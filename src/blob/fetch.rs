//! Fetches what an allowed URL names: an object, a folder or a table.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path as ObjectPath;
use object_store::{GetOptions, ObjectStore};
use sluice_engine::input::folder::{DELTA_LOG, ICEBERG_LOG, possible_table_depths};

use super::download::{
    Download, FetchError, Fetched, NOT_FOUND, cannot_read, interrupted, read_file, refuse_table, to_fetch_error,
};
use super::object_version;
use super::objects::web_store;
use super::resume::resumable;
use super::sources::{AllowedUrl, Sources, real_path};
use super::tables::TableDownload;
use crate::tables::{self, TableLocation, VERSION_HINT, storage};

type ByteStream = BoxStream<'static, Result<Bytes, FetchError>>;

fn unreadable(cause: impl ToString) -> FetchError {
    FetchError::Unreadable(cause.to_string())
}

fn object_path(segments: &[String]) -> Result<ObjectPath, FetchError> {
    ObjectPath::parse(segments.join("/")).map_err(|_| unreadable("the URL's path is not the name of an object"))
}

impl Sources {
    /// Downloads the batch at a URL, which is checked again, since the operator may have withdrawn its prefix.
    pub async fn fetch(&self, url: &str, download: &Download<'_>) -> Result<Fetched, FetchError> {
        let allowed = self.allow(url).map_err(unreadable)?;
        let table = TableDownload { download, sources: self, table: &allowed.url };
        match (&allowed.prefix.store, allowed.url.scheme()) {
            (None, "file") => allowed.fetch_local(&table).await,
            (None, _) => allowed.fetch_object(&table).await?.ok_or_else(|| unreadable(NOT_FOUND)),
            (Some(store), _) => allowed.fetch_from_bucket(store, &table).await,
        }
    }
}

/// A store, a path in it and the object's version.
type ObjectLocation = (Arc<dyn ObjectStore>, ObjectPath, Option<String>);

impl AllowedUrl<'_> {
    fn name(&self) -> &str {
        self.segments.last().map_or("", |name| name)
    }

    /// Locates an object that is not a local file.
    fn object(&self) -> Result<ObjectLocation, FetchError> {
        match &self.prefix.store {
            Some(store) => {
                Ok((store.clone(), object_path(&self.segments)?, object_version::of(&self.url).map_err(unreadable)?))
            }
            None => Ok((web_store(&self.url).map_err(|error| to_fetch_error(&error))?, ObjectPath::default(), None)),
        }
    }

    /// Returns `None` if there is no such object.
    async fn fetch_object(&self, table: &TableDownload<'_>) -> Result<Option<Fetched>, FetchError> {
        if tables::may_be_metadata(&self.url)
            && let Some(fetched) = table.fetch(TableLocation::IcebergMetadata(self.url.clone())).await?
        {
            return Ok(Some(fetched));
        }
        let (store, path, version) = self.object()?;
        table.download.object(store, path, self.name(), version).await
    }

    /// The URL names a folder if it ends in a slash, or if it matches no object.
    async fn fetch_from_bucket(
        &self,
        store: &Arc<dyn ObjectStore>,
        table: &TableDownload<'_>,
    ) -> Result<Fetched, FetchError> {
        let is_folder = self.url.path().ends_with('/') || self.segments.is_empty();
        if !is_folder && let Some(fetched) = self.fetch_object(table).await? {
            return Ok(fetched);
        }
        let (_, path, None) = self.object()? else { return Err(unreadable(NOT_FOUND)) };
        if let Some(location) = self.locate_table(store, &path).await? {
            return table.fetch(location).await?.ok_or_else(|| unreadable(NOT_FOUND));
        }
        for depth in possible_table_depths(&self.segments).filter(|depth| *depth >= self.prefix.segments.len()) {
            refuse_table(store, &object_path(&self.segments[..depth])?).await?;
        }
        table.download.prefix(store, &path).await
    }

    /// Looks only for the metadata, since listing a whole table could take hours.
    async fn locate_table(
        &self,
        store: &dyn ObjectStore,
        path: &ObjectPath,
    ) -> Result<Option<TableLocation>, FetchError> {
        let folder = storage::join(&self.url, [""]);
        let first_of_log = store.list(Some(&path.clone().join(DELTA_LOG))).try_next().await;
        if first_of_log.map_err(|error| to_fetch_error(&error))?.is_some() {
            return Ok(Some(TableLocation::DeltaFolder(folder)));
        }
        let hint = path.clone().join(ICEBERG_LOG).join(VERSION_HINT);
        match store
            .get_opts(&hint, GetOptions { head: true, ..GetOptions::default() })
            .await
            .map_err(|error| to_fetch_error(&error))
        {
            Ok(_) => Ok(Some(TableLocation::IcebergFolder(folder))),
            // If the hint exists after all, the listing shows it, and the folder is refused.
            Err(FetchError::Unreadable(_)) => Ok(None),
            Err(outage) => Err(outage),
        }
    }

    async fn fetch_local(&self, table: &TableDownload<'_>) -> Result<Fetched, FetchError> {
        // Opening a pipe or a device could block for ever.
        let file = self.real_file().map_err(unreadable)?.filter(|file| file.is_dir() || file.is_file());
        let (file, root) = file.zip(real_path(&self.prefix.url)).ok_or_else(|| unreadable(NOT_FOUND))?;
        if let Some(location) = tables::local::locate(&file, &self.url)
            && let Some(fetched) = table.fetch(location).await?
        {
            return Ok(fetched);
        }
        table.download.local(file, root, self.name()).await
    }

    /// Starts to read one file, and returns its size too. Returns `None` if it does not exist.
    pub(super) async fn open(&self) -> Result<Option<(u64, ByteStream)>, FetchError> {
        if self.url.scheme() == "file" {
            let Some(file) = self.real_file().map_err(unreadable)?.filter(|file| file.is_file()) else {
                return Ok(None);
            };
            let size = file.metadata().map_err(cannot_read)?.len();
            return Ok(Some((size, read_file((size, file)).await?.boxed())));
        }
        let (store, path, version) = self.object()?;
        let Some(object) = super::download::request_object(&*store, &path, version.clone()).await? else {
            return Ok(None);
        };
        Ok(Some((object.meta.size, resumable(store, path, version, object).map_err(interrupted).boxed())))
    }

    /// Returns the name and size of each file directly in the folder that sorts after `after`, or `None` if there are
    /// more than `limit`.
    pub(super) async fn list(&self, after: &str, limit: usize) -> Result<Option<Vec<(String, u64)>>, FetchError> {
        let files = match &self.prefix.store {
            Some(store) => {
                let folder = object_path(&self.segments)?;
                let listed =
                    store.list_with_offset(Some(&folder), &folder.clone().join(after)).take(limit.saturating_add(1));
                let objects: Vec<_> = listed.try_collect().await.map_err(|error| to_fetch_error(&error))?;
                if objects.len() > limit {
                    return Ok(None);
                }
                let name_of =
                    |location: &str| Some(location.strip_prefix(folder.as_ref())?.strip_prefix('/')?.to_owned());
                let named = objects.iter().filter_map(|object| Some((name_of(object.location.as_ref())?, object.size)));
                named.filter(|(name, _)| !name.contains('/')).collect()
            }
            None => {
                let (folder, after) =
                    (self.real_file().map_err(unreadable)?.ok_or_else(|| unreadable(NOT_FOUND))?, after.to_owned());
                let listing = tokio::task::spawn_blocking(move || tables::local::list(&folder, &after));
                listing.await.map_err(std::io::Error::other)?.map_err(cannot_read)?
            }
        };
        Ok(Some(files).filter(|files| files.len() <= limit))
    }
}
