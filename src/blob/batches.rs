//! The batch store. Storing a batch lets its job outlive the process that accepted it, and lets callers download its
//! rows later.

use std::collections::HashSet;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, anyhow, bail, ensure};
use object_store::buffered::BufWriter;
use object_store::path::Path as ObjectPath;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use sluice_engine::input::{Label, Part};
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;
use url::Url;
use uuid::Uuid;

use super::deletion::{S3Versions, delete_every_version};
use super::flusher::Flushing;
use super::objects::{CLOUD_SCHEMES, Credentials, cloud_store, may_be_missing};
use super::resume::resumable;
use super::spool::{Spool, SpoolError, Spooled, private_folder, size_and_digest};
use super::store::loose_files::BlobKind;

/// The name of the file with the secret that signs the audit log.
pub const AUDIT_SECRET: &str = "audit-key";

/// Why a stored file cannot be had, although the store answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum LostFile {
    #[error("the stored file is missing")]
    Missing,
    #[error("the stored batch differs from the one that was sent")]
    Changed,
}

pub enum BatchStore {
    /// A local folder, and the ids of the batches that this process has just stored, which need not be hashed again.
    Folder(PathBuf, Mutex<HashSet<Uuid>>),
    Objects {
        store: Arc<dyn ObjectStore>,
        prefix: ObjectPath,
        versions: Option<Arc<S3Versions>>,
    },
}

/// Describes what a stored file contains.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contents {
    One(Label),
    /// A folder's objects, concatenated. Each is listed with its name and size.
    Folder {
        objects: Vec<(String, u64)>,
        left_out: Vec<String>,
    },
    /// A table's snapshot and then its files, concatenated. The batch store has no copy of them.
    Table(Vec<(String, u64)>),
    /// Stored format 1 has this and `Filtered` for a folder. Their reports count no `key=value` folder as a column.
    Many(Vec<(String, u64)>),
    Filtered {
        objects: Vec<(String, u64)>,
        left_out: Vec<String>,
    },
}

impl Contents {
    pub fn is_table(&self) -> bool {
        matches!(self, Self::Table(_))
    }

    /// Describes the stored `file` as engine input, with one part for each object in it.
    pub fn parts(&self, file: &Path) -> Vec<Part> {
        let (objects, mut left_out) = match self {
            Self::One(label) => return vec![Part::file(file, *label)],
            Self::Many(objects) | Self::Table(objects) => (objects, Vec::new()),
            Self::Folder { objects, left_out } | Self::Filtered { objects, left_out } => (objects, left_out.clone()),
        };
        let mut end = 0;
        let next = |(name, bytes): &(String, u64)| {
            end += bytes;
            let part = match self {
                Self::Table(_) => crate::tables::part(name, file),
                _ => Part { name: Some(name.clone()), ..Part::file(file, Label::of_file_name(name)) },
            };
            Part {
                extent: Some(end - bytes..end),
                left_out: std::mem::take(&mut left_out),
                is_in_folder: matches!(self, Self::Folder { .. }),
                ..part
            }
        };
        objects.iter().map(next).collect()
    }
}

/// A batch as a file on this machine.
pub enum LocalBatch {
    Stored(PathBuf),
    Temporary(Spooled),
}

impl LocalBatch {
    pub fn path(&self) -> &Path {
        match self {
            Self::Stored(path) => path,
            Self::Temporary(spooled) => spooled.file.path(),
        }
    }
}

impl BatchStore {
    pub fn open(data_folder: &Path, url: Option<&str>, credentials: Credentials) -> anyhow::Result<Self> {
        let Some(url) = url else {
            return Ok(Self::Folder(private_folder(data_folder.join("batches"))?, Mutex::default()));
        };
        let url = Url::parse(url).context("SLUICE_STORE_URL is not a URL")?;
        match url.scheme() {
            "file" => Ok(Self::Folder(
                private_folder(url.to_file_path().map_err(|()| anyhow!("SLUICE_STORE_URL is not a local path"))?)?,
                Mutex::default(),
            )),
            scheme if CLOUD_SCHEMES.contains(&scheme) => Ok(Self::Objects {
                store: cloud_store(&url, credentials)?,
                prefix: ObjectPath::from_url_path(url.path())?,
                versions: S3Versions::of(&url, credentials)?,
            }),
            other => {
                bail!("SLUICE_STORE_URL cannot be a `{other}` URL; use file or one of {}", CLOUD_SCHEMES.join(", "))
            }
        }
    }

    /// Returns the part of the store that holds one kind of file.
    pub fn substore(&self, kind: BlobKind) -> std::io::Result<Self> {
        Ok(match self {
            Self::Folder(folder, _) => {
                Self::Folder(private_folder(folder.join(kind.folder().unwrap_or_default()))?, Mutex::default())
            }
            Self::Objects { store, prefix, versions } => {
                let prefix = kind.folder().into_iter().fold(prefix.clone(), ObjectPath::join);
                Self::Objects { store: store.clone(), prefix, versions: versions.clone() }
            }
        })
    }

    /// How to write a file that will then be stored.
    pub(super) fn flushing(&self) -> Flushing {
        if matches!(self, Self::Folder(..)) { Flushing::Early } else { Flushing::Never }
    }

    /// Stores a file, and returns once it would survive a power cut.
    pub async fn keep(&self, id: Uuid, batch: Spooled) -> anyhow::Result<LocalBatch> {
        match self {
            Self::Folder(folder, fresh) => {
                const MAX_FRESH: usize = 10_000;
                let target = folder.join(id.to_string());
                let target = spawn_blocking(move || move_and_sync(batch, &target).map(|()| target)).await??;
                let mut fresh = fresh.lock().unwrap_or_else(PoisonError::into_inner);
                if fresh.len() >= MAX_FRESH {
                    fresh.clear();
                }
                fresh.insert(id);
                Ok(LocalBatch::Stored(target))
            }
            Self::Objects { store, prefix, .. } => {
                upload(store.clone(), prefix.clone().join(id.to_string()), batch.file.path()).await?;
                Ok(LocalBatch::Temporary(batch))
            }
        }
    }

    /// Fetches a batch and checks it against `digest`, because a report is valid only for those exact bytes.
    pub async fn fetch(&self, id: Uuid, digest: Option<&str>, spool: &Spool) -> anyhow::Result<LocalBatch> {
        let is_fresh = |fresh: &Mutex<HashSet<_>>| fresh.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
        let batch = self.fetch_unchecked(id, spool).await?;
        let found = match (&batch, self) {
            (_, Self::Folder(_, fresh)) if is_fresh(fresh) => return Ok(batch),
            (LocalBatch::Temporary(spooled), _) => spooled.digest.clone(),
            (LocalBatch::Stored(path), _) => {
                let path = path.clone();
                spawn_blocking(move || size_and_digest([path.as_path()])).await??.1
            }
        };
        ensure!(digest == Some(&found), LostFile::Changed);
        Ok(batch)
    }

    pub async fn fetch_unchecked(&self, id: Uuid, spool: &Spool) -> anyhow::Result<LocalBatch> {
        match self {
            Self::Folder(folder, _) => {
                let path = folder.join(id.to_string());
                ensure!(path.try_exists()?, LostFile::Missing);
                Ok(LocalBatch::Stored(path))
            }
            Self::Objects { store, prefix, .. } => {
                let object = match store.get(&prefix.clone().join(id.to_string())).await {
                    Err(error) if may_be_missing(&error) => {
                        if matches!(error, object_store::Error::PermissionDenied { .. }) {
                            require_access(&**store, prefix).await?;
                        }
                        return Err(anyhow!(error).context(LostFile::Missing));
                    }
                    found => found?,
                };
                let path = object.meta.location.clone();
                let spooled =
                    spool.receive(resumable(store.clone(), path, None, object), u64::MAX, Flushing::Never).await;
                spooled.map(LocalBatch::Temporary).map_err(|error| match error {
                    SpoolError::Source(cause) => anyhow!(cause),
                    SpoolError::Disk(cause) => anyhow!(cause),
                    SpoolError::TooLarge => anyhow!("the stored batch is too large"),
                })
            }
        }
    }

    /// Returns the secret that signs the audit log, which is the same for all processes that share the store. If the
    /// store has none yet, it becomes `fresh`.
    pub async fn audit_secret(&self, fresh: String) -> anyhow::Result<String> {
        match self {
            Self::Folder(folder, _) => {
                let folder = folder.clone();
                Ok(spawn_blocking(move || read_or_create(&folder, AUDIT_SECRET, &fresh)).await??)
            }
            Self::Objects { store, prefix, .. } => {
                let path = prefix.clone().join(AUDIT_SECRET);
                if store.head(&path).await.is_err_and(|error| may_be_missing(&error)) {
                    match store.put_opts(&path, fresh.into(), object_store::PutMode::Create.into()).await {
                        Err(object_store::Error::AlreadyExists { .. }) => {}
                        other => drop(other?),
                    }
                }
                Ok(String::from_utf8(store.get(&path).await?.bytes().await?.into())?)
            }
        }
    }

    pub async fn has_audit_secret(&self) -> anyhow::Result<bool> {
        match self {
            Self::Folder(folder, _) => Ok(folder.join(AUDIT_SECRET).try_exists()?),
            Self::Objects { store, prefix, .. } => match store.head(&prefix.clone().join(AUDIT_SECRET)).await {
                Err(error) if may_be_missing(&error) => Ok(false),
                found => Ok(found.map(|_| true)?),
            },
        }
    }

    /// Deletes a batch, and returns the location of any version that the store retains. It is not an error if the batch
    /// is already gone.
    pub async fn remove(&self, id: Uuid) -> anyhow::Result<Option<String>> {
        match self {
            Self::Folder(folder, _) => match tokio::fs::remove_file(folder.join(id.to_string())).await {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
                _ => Ok(None),
            },
            Self::Objects { store, prefix, versions } => {
                let path = prefix.clone().join(id.to_string());
                let remaining = delete_every_version(&**store, versions.as_deref(), &path).await?;
                Ok(remaining.map(|version| format!("version {version} of {path}")))
            }
        }
    }
}

/// Uploads `file` atomically: the object appears complete or not at all.
pub async fn upload(store: Arc<dyn ObjectStore>, path: ObjectPath, file: &Path) -> std::io::Result<()> {
    let mut upload = BufWriter::new(store, path).with_max_concurrency(2);
    let mut file = tokio::io::BufReader::with_capacity(1 << 20, tokio::fs::File::open(file).await?);
    if let Err(error) = tokio::io::copy_buf(&mut file, &mut upload).await {
        let _ = upload.abort().await;
        return Err(error);
    }
    upload.shutdown().await
}

fn read_or_create(folder: &Path, name: &str, text: &str) -> std::io::Result<String> {
    let path = folder.join(name);
    if !path.exists() {
        let temporary = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&temporary, text).and_then(|()| temporary.as_file().sync_all())?;
        // If another process created the file first, its text is used.
        let _ = temporary.persist_noclobber(&path);
        File::open(folder)?.sync_all()?;
    }
    std::fs::read_to_string(path)
}

/// Fails unless the store lets Sluice read back what it writes. Only then does a 403 mean that an object is missing.
async fn require_access(store: &dyn ObjectStore, prefix: &ObjectPath) -> object_store::Result<()> {
    let probe = prefix.clone().join(format!("probe-{}", Uuid::now_v7()));
    store.put(&probe, "probe".into()).await?;
    let read = store.head(&probe).await;
    store.delete(&probe).await.and(read.map(drop))
}

/// Moves a file into the store, and flushes it and its folder to disk.
fn move_and_sync(batch: Spooled, target: &Path) -> std::io::Result<()> {
    match batch.file.persist(target) {
        Ok(_) => {}
        Err(failure) if failure.error.kind() == ErrorKind::CrossesDevices => {
            std::fs::copy(failure.file.path(), target)?;
        }
        Err(failure) => return Err(failure.error),
    }
    target.ancestors().take(2).try_for_each(|path| File::open(path)?.sync_all())
}
