//! Tables on this machine, whose files are read where they are.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sluice_contract::report::TableInfo;
use sluice_engine::Control;
use sluice_engine::input::Part;
use sluice_engine::input::folder::{DELTA_LOG, FolderError, ICEBERG_LOG};
use tempfile::NamedTempFile;
use url::Url;

use super::storage::{Answer, Question, name_of};
use super::{SNAPSHOT_NAME, TableLocation, TableRequest, VERSION_HINT, may_be_metadata, missing_file, part};

pub struct LocalTable {
    pub info: TableInfo,
    pub parts: Vec<Part>,
    /// The first part.
    pub snapshot: NamedTempFile,
}

/// Returns where the metadata is, if `path` looks like a table. `url` is the same place, without a closing slash or with.
pub fn locate(path: &Path, url: &Url) -> Option<TableLocation> {
    let folder = || super::storage::join(url, [""]);
    if path.join(DELTA_LOG).read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        Some(TableLocation::DeltaFolder(folder()))
    } else if path.join(ICEBERG_LOG).join(VERSION_HINT).is_file() {
        Some(TableLocation::IcebergFolder(folder()))
    } else {
        (may_be_metadata(url) && path.is_file()).then(|| TableLocation::IcebergMetadata(url.clone()))
    }
}

/// Returns the name and size of each file in `folder` that sorts after `after`.
pub fn list(folder: &Path, after: &str) -> io::Result<Vec<(String, u64)>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let (entry, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        if let Some(file) = (*name > *after).then(|| entry.metadata().ok()).flatten().filter(|file| file.is_file()) {
            files.push((name, file.len()));
        }
    }
    Ok(files)
}

/// Returns `None` if the location turns out not to be a table.
pub fn open(request: &TableRequest) -> Result<Option<LocalTable>, FolderError> {
    let mut failure = None;
    let answering = |question| answer(question).map_err(|error| failure = Some(error)).ok();
    let resolved = super::resolve(request, &Control::default(), answering);
    failure.map_or(Ok(()), Err)?;
    let Some(table) = resolved.map_err(io::Error::other)?.map_err(FolderError::Unreadable)? else { return Ok(None) };

    let mut snapshot = NamedTempFile::new()?;
    snapshot.write_all(table.snapshot.as_bytes())?;
    let mut parts = vec![part(SNAPSHOT_NAME, snapshot.path())];
    for (name, url) in &table.files {
        let path = Some(path_of(url)?).filter(|path| path.is_file());
        parts.push(part(name, &path.ok_or_else(|| FolderError::Unreadable(missing_file(name)))?));
    }
    Ok(Some(LocalTable { info: table.info, parts, snapshot }))
}

fn answer(question: Question) -> Result<Answer, FolderError> {
    Ok(match question {
        Question::List { folder, after } => Answer::Listed(list(&path_of(&folder)?, &after)?),
        Question::Fetch(urls) => {
            // Opening a pipe or a device could block for ever.
            let existing = |url: Url| Ok(path_of(&url)?.is_file().then_some(url));
            Answer::Fetched(urls.into_iter().map(existing).collect::<Result<_, FolderError>>()?)
        }
    })
}

fn path_of(url: &Url) -> Result<PathBuf, FolderError> {
    url.to_file_path().ok().filter(|_| url.scheme() == "file").ok_or_else(|| {
        let name = name_of(url, url);
        FolderError::Unreadable(format!("the table names {name:?}, which is not on this machine; a server can read it"))
    })
}
