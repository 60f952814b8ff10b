//! Fetches a batch from an object store or a local folder: one object, or all those under a prefix.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as ObjectPath;
use object_store::{Attribute, GetOptions, GetResult, ObjectMeta, ObjectStore};
use sluice_contract::limits::Limits;
use sluice_contract::model::Dataset;
use sluice_contract::report::TableInfo;
use sluice_engine::input::folder::{self, DataFiles, FileFilter, FolderError, Listing, PickedFiles};
use sluice_engine::input::{Label, Part, hive};

use super::batches::Contents;
use super::flusher::Flushing;
use super::resume::resumable;
use super::spool::{Spool, SpoolError, Spooled};
use crate::tables::Selection;

pub const NOT_FOUND: &str = "there is no object at the URL";
const REDIRECT: &str = "the source answered with a redirect, which is never followed";

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// A permanent failure, which a retry would not fix.
    #[error("{0}")]
    Unreadable(String),
    /// A transient failure.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Disk(#[from] std::io::Error),
}

/// What to fetch of the batch at a URL.
#[derive(Clone, Copy)]
pub struct FetchRequest<'a> {
    pub selection: &'a Selection,
    /// Has the types of a folder's partition columns.
    pub dataset: Option<&'a Dataset>,
    pub as_of: DateTime<Utc>,
    /// The prefixes that the caller's key is limited to. A table's metadata may name no file outside them.
    pub key_sources: Option<&'a [String]>,
}

pub struct Download<'a> {
    pub spool: &'a Spool,
    pub limits: &'a Limits,
    pub request: FetchRequest<'a>,
}

pub struct Fetched {
    pub spooled: Spooled,
    /// The size that the report states.
    pub bytes: u64,
    pub contents: Contents,
    pub table: Option<TableInfo>,
}

/// Returns None if the object does not exist.
pub async fn request_object(
    store: &dyn ObjectStore,
    path: &ObjectPath,
    version: Option<String>,
) -> Result<Option<GetResult>, FetchError> {
    let object = match store.get_opts(path, GetOptions { version: version.clone(), ..GetOptions::default() }).await {
        Err(object_store::Error::NotFound { .. }) => return Ok(None),
        found => found.map_err(|error| to_fetch_error(&error))?,
    };
    // A store without versions may ignore the request for one, and send the current object.
    if version.is_some_and(|wanted| object.meta.version.as_deref().unwrap_or("null") != wanted) {
        return Err(FetchError::Unreadable("the source did not send the version that the URL names".to_owned()));
    }
    Ok(Some(object))
}

/// Hadoop and Azure Data Lake Storage give a folder an empty object of the same name.
async fn has_objects_under(store: &dyn ObjectStore, path: &ObjectPath) -> Result<bool, FetchError> {
    // Only a web server's file has no path of its own, and a web server cannot be listed.
    if path.is_root() {
        return Ok(false);
    }
    match store.list(Some(path)).try_next().await.map_err(|error| to_fetch_error(&error)) {
        // The store may allow reading, but not listing.
        Err(FetchError::Unreadable(_)) => Ok(false),
        first => Ok(first?.is_some()),
    }
}

impl Download<'_> {
    pub fn too_large(&self) -> FetchError {
        let limit = self.limits.upload_bytes;
        FetchError::Unreadable(format!("the batch is over the limit of {limit} bytes (SLUICE_MAX_UPLOAD_BYTES)"))
    }

    pub async fn receive(
        &self,
        bytes: impl stream::Stream<Item = Result<bytes::Bytes, FetchError>>,
    ) -> Result<Spooled, FetchError> {
        self.spool.receive(bytes, self.limits.upload_bytes, Flushing::Never).await.map_err(|error| match error {
            SpoolError::TooLarge => self.too_large(),
            SpoolError::Source(error) => error,
            SpoolError::Disk(error) => error.into(),
        })
    }

    /// Downloads one object. Returns None if it does not exist, or only stands for a folder.
    pub async fn object(
        &self,
        store: Arc<dyn ObjectStore>,
        path: ObjectPath,
        name: &str,
        version: Option<String>,
    ) -> Result<Option<Fetched>, FetchError> {
        let Some(object) = request_object(&*store, &path, version.clone()).await? else { return Ok(None) };
        if object.meta.size == 0 && has_objects_under(&*store, &path).await? {
            return Ok(None);
        }
        self.request.selection.require_whole_file().map_err(FetchError::Unreadable)?;
        if object.meta.size > self.limits.upload_bytes {
            return Err(self.too_large());
        }
        let by_type = object.attributes.get(&Attribute::ContentType).map(|media_type| Label::of_media_type(media_type));
        let label = Label::of_file_name(name).or(by_type.unwrap_or_default());
        self.receive_files(resumable(store, path, version, object).map_err(interrupted), Contents::One(label))
            .await
            .map(Some)
    }

    /// Downloads the data files under `prefix` into one file, in the order of their names.
    pub async fn prefix(&self, store: &Arc<dyn ObjectStore>, prefix: &ObjectPath) -> Result<Fetched, FetchError> {
        let (objects, left_out) = self.list(&**store, prefix).await?;
        if objects.iter().map(|(_, object)| object.size).sum::<u64>() > self.limits.upload_bytes {
            return Err(self.too_large());
        }
        let open = async |listed: ObjectMeta| {
            let options = GetOptions { if_match: listed.e_tag, ..GetOptions::default() };
            match store.get_opts(&listed.location, options).await {
                Ok(object) if object.meta.size == listed.size => {
                    Ok(resumable(store.clone(), listed.location, None, object).map_err(interrupted))
                }
                Ok(_) | Err(object_store::Error::Precondition { .. }) => Err(object_changed()),
                Err(error) => Err(to_fetch_error(&error)),
            }
        };
        let (sizes, listed): (Vec<_>, Vec<_>) =
            objects.into_iter().map(|(name, object)| ((name, object.size), object)).unzip();
        let opening: Vec<_> = listed.into_iter().map(|listed| Box::pin(open(listed))).collect();
        self.receive_files(
            stream::iter(opening).buffered(1).try_flatten(),
            Contents::Folder { objects: sizes, left_out },
        )
        .await
    }

    /// Spools the files of a batch. The names of a folder's partitions follow them, so that the digest covers those too.
    async fn receive_files(
        &self,
        files: impl stream::Stream<Item = Result<bytes::Bytes, FetchError>>,
        contents: Contents,
    ) -> Result<Fetched, FetchError> {
        let names = match &contents {
            Contents::Folder { objects, .. } => {
                hive::digested_names(objects.iter().map(|(name, size)| (&**name, *size)))
            }
            _ => Vec::new(),
        };
        let names_length = names.len() as u64;
        let spooled = self.receive(files.chain(stream::iter([Ok(names.into())]))).await?;
        Ok(Fetched { bytes: spooled.bytes - names_length, spooled, contents, table: None })
    }

    /// Lists the data files under `prefix`. Also returns the names of the files that are left out.
    async fn list(
        &self,
        store: &dyn ObjectStore,
        prefix: &ObjectPath,
    ) -> Result<(Vec<(String, ObjectMeta)>, Vec<String>), FetchError> {
        let FetchRequest { selection, dataset, as_of, .. } = self.request;
        let filter = selection.folder_filter(dataset, as_of).map_err(FetchError::Unreadable)?;
        let filter = filter.as_ref().map(|filter| filter as FileFilter);
        let mut objects = DataFiles::new(self.limits.objects, filter);
        let (mut listed, mut listing) = (store.list(Some(prefix)), Listing::default());
        while let Some(object) = listed.try_next().await.map_err(|error| to_fetch_error(&error))? {
            let name =
                object.location.as_ref().strip_prefix(prefix.as_ref()).unwrap_or_default().trim_start_matches('/');
            if !name.is_empty() && listing.add(name).map_err(FetchError::Unreadable)? {
                objects.add(name.to_owned(), object).map_err(FetchError::Unreadable)?;
            }
        }
        let PickedFiles { files: objects, left_out } =
            objects.finish(listing, |object| object.size == 0).map_err(FetchError::Unreadable)?;
        match (objects.is_empty(), left_out.is_empty()) {
            (true, true) => Err(FetchError::Unreadable(NOT_FOUND.to_owned())),
            (true, false) => Err(FetchError::Unreadable(folder::no_data_file(&left_out))),
            (false, _) => Ok((objects, left_out)),
        }
    }

    /// Copies a local file or folder to the spool. No symbolic link in it may lead out of `root`.
    pub async fn local(&self, path: PathBuf, root: PathBuf, name: &str) -> Result<Fetched, FetchError> {
        let FetchRequest { selection, dataset, as_of, .. } = self.request;
        let (files, contents) = if path.is_file() {
            selection.require_whole_file().map_err(FetchError::Unreadable)?;
            (vec![(path.metadata()?.len(), path)], Contents::One(Label::of_file_name(name)))
        } else {
            let (max_files, selection) = (self.limits.objects, selection.clone());
            let dataset = dataset.filter(|_| selection.condition.is_some()).cloned();
            let list = move || {
                let filter = selection.folder_filter(dataset.as_ref(), as_of).map_err(FetchError::Unreadable)?;
                let files = DataFiles::new(max_files, filter.as_ref().map(|filter| filter as FileFilter));
                files_to_copy(folder::local_parts(&path, &root, files), &root)
            };
            tokio::task::spawn_blocking(list).await.map_err(std::io::Error::other)??
        };
        let size: u64 = files.iter().map(|(size, _)| size).sum();
        if size > self.limits.upload_bytes {
            return Err(self.too_large());
        }
        let fetched = self.receive_files(stream::iter(files).then(read_file).try_flatten(), contents).await?;
        if fetched.bytes == size { Ok(fetched) } else { Err(object_changed()) }
    }
}

/// Returns the size and canonical path of each data file in a local folder, and the contents of the batch.
fn files_to_copy(
    listed: Result<Vec<Part>, FolderError>,
    root: &Path,
) -> Result<(Vec<(u64, PathBuf)>, Contents), FetchError> {
    let mut parts = listed.map_err(|error| match error {
        FolderError::Unreadable(cause) => FetchError::Unreadable(cause),
        FolderError::Io(error) => cannot_read(error),
    })?;
    let left_out = parts.first_mut().map(|first| std::mem::take(&mut first.left_out)).unwrap_or_default();
    let (mut files, mut objects) = (Vec::new(), Vec::new());
    for part in parts {
        let (size, real) = (part.bytes().map_err(cannot_read)?, part.path.canonicalize().map_err(cannot_read)?);
        let name = part.name.unwrap_or_default();
        if !real.starts_with(root) {
            return Err(FetchError::Unreadable(format!("{name:?} is not a file under a prefix in SLUICE_SOURCES")));
        }
        files.push((size, real));
        objects.push((name, size));
    }
    Ok((files, Contents::Folder { objects, left_out }))
}

pub async fn read_file(
    (size, path): (u64, PathBuf),
) -> Result<impl stream::Stream<Item = Result<bytes::Bytes, FetchError>>, FetchError> {
    let file = tokio::fs::File::open(path).await.map_err(cannot_read)?;
    if file.metadata().await.map_err(cannot_read)?.len() != size {
        return Err(object_changed());
    }
    Ok(tokio_util::io::ReaderStream::with_capacity(file, 1 << 20).map_err(cannot_read))
}

pub fn cannot_read(error: std::io::Error) -> FetchError {
    FetchError::Unreadable(format!("a file at the URL cannot be read: {}", error.kind()))
}

/// An object that changes after it was listed is an error, because it would shift the offsets of the later objects.
pub fn object_changed() -> FetchError {
    FetchError::Unavailable("an object changed while the batch was being fetched".to_owned())
}

/// Fails if `table` is the root of a table, such as a Delta table, which is recognised by its log. If the store forbids
/// listing the log, the folder is assumed not to be a table.
pub async fn refuse_table(store: &dyn ObjectStore, table: &ObjectPath) -> Result<(), FetchError> {
    const MAX_LISTED: usize = 10_000;
    for (log, ..) in folder::TABLE_LOGS {
        let mut listed = store.list(Some(&table.clone().join(log))).take(MAX_LISTED);
        while let Some(object) = listed.next().await {
            match object.map_err(|error| to_fetch_error(&error)) {
                Ok(object) => {
                    folder::refuse_table_log(&format!("{log}/{}", object.location.filename().unwrap_or_default()))
                        .map_err(FetchError::Unreadable)?
                }
                Err(FetchError::Unreadable(_)) => break,
                Err(outage) => return Err(outage),
            }
        }
    }
    Ok(())
}

pub fn interrupted(error: object_store::Error) -> FetchError {
    match error {
        object_store::Error::Precondition { .. } => object_changed(),
        _ => FetchError::Unavailable("the download broke off".to_owned()),
    }
}

/// Converts a store's error. The library's message is not used, because it quotes the URL and the server's response.
pub fn to_fetch_error(error: &object_store::Error) -> FetchError {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    let text = error.to_string();
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
    let unreadable = |cause: &str| FetchError::Unreadable(cause.to_owned());
    match (error, status) {
        (NotFound { .. }, _) => unreadable(NOT_FOUND),
        (PermissionDenied { .. } | Unauthenticated { .. }, _) => unreadable("the source denied access to the URL"),
        (_, Some(300..400)) => unreadable(REDIRECT),
        (_, Some(status @ (408 | 429 | 500..))) => {
            FetchError::Unavailable(format!("the source answered with status {status}"))
        }
        (_, Some(status)) => FetchError::Unreadable(format!("the source answered with status {status}")),
        _ if text.contains("redirect without LOCATION") => unreadable(REDIRECT),
        _ if text.contains("Content-Length Header missing") => {
            unreadable("the source did not state the object's Content-Length")
        }
        _ => FetchError::Unavailable("the source could not be reached".to_owned()),
    }
}
