//! Opens a local batch: a file, a folder of files, a table, or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use chrono::{DateTime, Utc};
use sluice_contract::limits::Limits;
use sluice_contract::model::Dataset;
use sluice_contract::report::TableInfo;
use sluice_engine::input::folder::{self, DataFiles, FileFilter, FolderError};
use sluice_engine::input::{Label, Part, hive};
use tempfile::NamedTempFile;
use url::Url;

use crate::blob::spool::size_and_digest_with;
use crate::exit::{Exit, Failure};
use crate::tables::local::LocalTable;
use crate::tables::{self, Selection, TableLocation, TableRequest};

#[derive(Default)]
pub struct LocalBatch {
    pub parts: Vec<Part>,
    pub table: Option<TableInfo>,
    /// A table's snapshot, or a copy of piped input. The engine needs random access, which a pipe does not allow.
    _temporary: Option<NamedTempFile>,
}

/// What to read of a table or folder, and the dataset that has the types of a folder's partition columns.
type Choice<'a> = (&'a Selection, Option<&'a Dataset>);

impl LocalBatch {
    /// Opens the whole batch, and the current version of a table.
    pub fn at(path: &Path, limits: &Limits) -> Result<Self, Failure> {
        let opened = Self::open(path, (&Selection::default(), None), crate::clock::now(), limits)?;
        opened.map_err(|cause| Failure::new(Exit::Unreadable, cause))
    }

    /// The inner error says why a folder or table is unreadable.
    pub fn open(
        path: &Path,
        choice: Choice,
        as_of: DateTime<Utc>,
        limits: &Limits,
    ) -> Result<Result<Self, String>, Failure> {
        match Self::of_any(path, choice, as_of, limits) {
            Ok(batch) => Ok(Ok(batch)),
            Err(FolderError::Unreadable(cause)) => Ok(Err(cause)),
            Err(FolderError::Io(error)) => Err(Failure::cannot_read(path, &error)),
        }
    }

    fn of_any(
        path: &Path,
        (selection, dataset): Choice,
        as_of: DateTime<Utc>,
        limits: &Limits,
    ) -> Result<Self, FolderError> {
        let is_named = path != Path::new("-");
        let request = |location| TableRequest { location, selection: selection.clone(), as_of, limits: *limits };
        if let Some(request) = locate_table(path).filter(|_| is_named).map(request)
            && let Some(LocalTable { info, parts, snapshot }) = tables::local::open(&request)?
        {
            return Ok(Self { parts, table: Some(info), _temporary: Some(snapshot) });
        }
        if is_named && path.is_dir() {
            let filter = selection.folder_filter(dataset, as_of).map_err(FolderError::Unreadable)?;
            let files = DataFiles::new(limits.objects, filter.as_ref().map(|filter| filter as FileFilter));
            return Ok(Self { parts: folder::local_parts(path, Path::new("/"), files)?, ..Self::default() });
        }
        let batch = Self::of_file(path)?;
        selection.require_whole_file().map(|()| batch).map_err(FolderError::Unreadable)
    }

    fn of_file(path: &Path) -> io::Result<Self> {
        let label = Label::of_file_name(&path.file_name().unwrap_or_default().to_string_lossy());
        let mut stream: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            let file = File::open(path)?;
            if file.metadata()?.is_file() {
                return Ok(Self { parts: vec![Part::file(path, label)], ..Self::default() });
            }
            Box::new(file)
        };
        let mut copy = NamedTempFile::new()?;
        io::copy(&mut stream, &mut copy)?;
        Ok(Self { parts: vec![Part::file(copy.path(), label)], table: None, _temporary: Some(copy) })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().map(|part| part.path.as_path())
    }

    /// Returns the same size and digest as a server does.
    pub fn size_and_digest(&self) -> io::Result<(u64, String)> {
        let mut in_folder = Vec::new();
        for part in self.parts.iter().filter(|part| part.is_in_folder) {
            in_folder.push((part.name.as_deref().unwrap_or_default(), part.bytes()?));
        }
        size_and_digest_with(self.paths(), &hive::digested_names(in_folder.into_iter()))
    }
}

fn locate_table(path: &Path) -> Option<TableLocation> {
    let real = path.canonicalize().ok()?;
    tables::local::locate(&real, &Url::from_file_path(&real).ok()?)
}
