//! One file of a batch, and where its bytes are.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluice_contract::report::Compression;

use super::source::Source;
use super::table::TableMember;
use super::{Label, Scratch, Stop, format, unpack, unreadable};

/// One file or object of a batch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    /// The part's name in reports, if the batch has several parts.
    pub name: Option<String>,
    pub label: Label,
    #[serde(with = "path_as_bytes")]
    pub path: PathBuf,
    /// The part's byte range in the file at `path`, or `None` if it is the whole file.
    pub extent: Option<std::ops::Range<u64>>,
    /// The part's bytes, if they are not in the file at `path`.
    #[serde(skip)]
    pub held: Option<Held>,
    /// The files of a folder that were excluded from the batch. It is set only on the folder's first part.
    pub left_out: Vec<String>,
    /// Whether `name` is the file's path within a folder, so that `key=value` folders in it are columns.
    pub is_in_folder: bool,
    #[serde(skip)]
    pub table: Option<TableMember>,
}

/// Bytes that only this process can reach.
#[derive(Debug, Clone)]
pub enum Held {
    /// Only text formats are read this way.
    InMemory(bytes::Bytes),
    /// A file that has no name, and so cannot outlive a crash. The part's `extent` applies to it.
    TemporaryFile(Arc<File>),
}

/// Whether a part's bytes are read before or after decompression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    AsSent,
    Decompressed,
}

/// Serialises a path as bytes, since a path need not be UTF-8.
pub mod path_as_bytes {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<std::path::PathBuf, D::Error> {
        std::ffi::OsString::deserialize(deserializer).map(Into::into)
    }
}

impl Part {
    pub fn file(path: &Path, label: Label) -> Self {
        Self {
            name: None,
            label,
            path: path.to_owned(),
            extent: None,
            held: None,
            left_out: Vec::new(),
            is_in_folder: false,
            table: None,
        }
    }

    pub fn bytes(&self) -> std::io::Result<u64> {
        self.extent.as_ref().map_or_else(|| Ok(self.path.metadata()?.len()), |extent| Ok(extent.end - extent.start))
    }

    /// Whether the part is in a binary format, whose decoder may crash on a damaged file, or is an archive that may hold one.
    pub fn is_binary(&self, scratch: &Scratch) -> bool {
        self.label == Label::TableSnapshot
            || self
                .unpacked(scratch)
                .is_ok_and(|(source, _)| matches!(format::binary(&source, Label::Generic), Ok(Some(_))))
    }

    /// Passes all of the part's bytes to `take`, one piece at a time.
    pub fn read_bytes(&self, layer: Layer, scratch: &Scratch, take: &mut dyn FnMut(&[u8])) -> Result<(), Stop> {
        let source = if layer == Layer::AsSent { self.source()? } else { self.unpacked(scratch)?.0 };
        for offset in (0..source.length()?).step_by(unpack::PIECE_BYTES) {
            scratch.check_cancelled()?;
            take(&source.window(offset, unpack::PIECE_BYTES)?.bytes);
        }
        Ok(())
    }

    pub(super) fn source(&self) -> std::io::Result<Source> {
        match &self.held {
            Some(Held::InMemory(bytes)) => Ok(Source::InMemory(bytes.clone())),
            Some(Held::TemporaryFile(file)) => Source::of_file(file.try_clone()?, self.extent.clone()),
            None => Source::open(&self.path, self.extent.clone()),
        }
    }

    pub(super) fn unpacked(&self, scratch: &Scratch) -> Result<(Source, Option<Compression>), Stop> {
        unpack::unpacked(self.source()?, scratch)
    }

    /// Adds the part's name to an error that says that the batch is unreadable.
    pub(crate) fn name_in_error<T>(&self, outcome: Result<T, Stop>) -> Result<T, Stop> {
        match (outcome, &self.name) {
            (Err(Stop::Unreadable(cause)), Some(name)) => unreadable(format!("in {name:?}: {cause}")),
            (outcome, _) => outcome,
        }
    }
}
