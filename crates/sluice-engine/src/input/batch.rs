//! A batch consists of one or more files. Each is decompressed and has its format detected separately.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sluice_contract::model::{ColumnType, KnownColumns};
use sluice_contract::report::{Compression, Format};

use super::columnar::{ArrowFile, Columnar, ParquetFile};
use super::csv::Csv;
use super::json::Json;
use super::source::Source;
use super::sparse::SparseReader;
use super::text::TextReader;
use super::{Block, Cursor, Label, Reader, Request, Scratch, Stop, encoding, format, unpack, unreadable, workbook};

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
    /// The part's bytes, if they are in memory instead of in a file. Only text formats are read this way.
    #[serde(skip)]
    pub held: Option<bytes::Bytes>,
    /// The files of a folder that were excluded from the batch. It is set only on the folder's first part.
    pub left_out: Vec<String>,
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
        Self { name: None, label, path: path.to_owned(), extent: None, held: None, left_out: Vec::new() }
    }

    pub fn bytes(&self) -> std::io::Result<u64> {
        self.extent.as_ref().map_or_else(|| Ok(self.path.metadata()?.len()), |extent| Ok(extent.end - extent.start))
    }

    /// Whether the part is in a binary format, whose decoder may crash on a damaged file.
    pub fn is_binary(&self, scratch: &Scratch) -> bool {
        self.unpacked(scratch).is_ok_and(|(source, _)| matches!(format::binary(&source, self.label), Ok(Some(_))))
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

    fn source(&self) -> std::io::Result<Source> {
        self.held.clone().map(Source::InMemory).map_or_else(|| Source::open(&self.path, self.extent.clone()), Ok)
    }

    pub(super) fn unpacked(&self, scratch: &Scratch) -> Result<(Source, Option<Compression>), Stop> {
        unpack::unpacked(self.source()?, scratch)
    }

    /// Adds the part's name to an error that says that the batch is unreadable.
    fn name_in_error<T>(&self, outcome: Result<T, Stop>) -> Result<T, Stop> {
        match (outcome, &self.name) {
            (Err(Stop::Unreadable(cause)), Some(name)) => unreadable(format!("in {name:?}: {cause}")),
            (outcome, _) => outcome,
        }
    }
}

/// A batch's parts, each opened as a `T`.
pub struct OpenedParts<'a, T> {
    parts: &'a [Part],
    pub files: Vec<T>,
}

impl<T> OpenedParts<'_, T> {
    /// Calls `read` on one part, and adds that part's name to the error if it is unreadable.
    pub fn with<U>(&self, part: usize, read: impl FnOnce(&T) -> Result<U, Stop>) -> Result<U, Stop> {
        self.parts[part].name_in_error(read(&self.files[part]))
    }

    /// Cuts the block at `cursor`. At the end of a part, it continues with the next part.
    pub fn cut(
        &self,
        mut cursor: Cursor,
        start: impl Fn(&T) -> Cursor,
        cut: impl Fn(&T, Cursor) -> Result<Option<Block>, Stop>,
    ) -> Result<Option<Block>, Stop> {
        loop {
            if let Some(block) = self.with(cursor.part, |file| cut(file, cursor))? {
                let fraction = (cursor.part as f64 + block.fraction) / self.files.len() as f64;
                return Ok(Some(Block { fraction, ..block }));
            }
            let Some(next) = self.files.get(cursor.part + 1) else { return Ok(None) };
            cursor = Cursor { part: cursor.part + 1, ..start(next) };
        }
    }

    /// Checks that every part has the same columns as the first. `columns` returns each column's name and, if the
    /// format has types, its type.
    pub fn require_same_columns(
        &self,
        known: &KnownColumns,
        columns: impl Fn(&T) -> Vec<(String, Option<ColumnType>)>,
    ) -> Result<(), Stop> {
        let first = if self.files.len() > 1 { columns(&self.files[0]) } else { Vec::new() };
        (1..self.files.len()).try_for_each(|part| {
            self.with(part, |file| {
                let own = columns(file);
                let differing = (0..own.len().max(first.len())).find(|index| own.get(*index) != first.get(*index));
                let Some(index) = differing else { return Ok(()) };
                let [own, first] = [&own, &first].map(|columns| match columns.get(index) {
                    None => "absent".to_owned(),
                    Some((name, _)) if !known.contains(name) => "one that the contract does not know".to_owned(),
                    Some((name, None)) => format!("`{name}`"),
                    Some((name, Some(kind))) => format!("`{name}` ({kind})"),
                });
                unreadable(match own == first {
                    true => format!("column {} is not the same as in the first object", index + 1),
                    false => format!("column {} is {own}, but {first} in the first object", index + 1),
                })
            })
        })
    }
}

pub struct Batch<'a> {
    parts: &'a [Part],
    scans_encoding: bool,
    /// The format and compression that were detected first. They are set even if opening the batch fails later.
    pub format: Option<Format>,
    pub compression: Option<Compression>,
}

impl<'a> Batch<'a> {
    pub fn of(parts: &'a [Part]) -> Self {
        Self { parts, scans_encoding: false, format: None, compression: None }
    }

    /// Makes the next reader detect each part's encoding from all of its bytes. Returns false if that was already
    /// enabled.
    pub fn enable_encoding_scan(&mut self) -> bool {
        !std::mem::replace(&mut self.scans_encoding, true)
    }

    pub fn reader(&mut self, request: Request<'a>) -> Result<Box<dyn Reader + 'a>, Stop> {
        request.scratch.reset_budget();
        let mut texts = Vec::new();
        for part in self.parts {
            texts.push(part.name_in_error(self.detect_format(part, &request))?);
        }
        let reader = self.reader_of(texts, &request)?;
        Ok(if request.records {
            Box::new(SparseReader::new(reader, request.known_names().into_iter().collect()))
        } else {
            reader
        })
    }

    fn reader_of(
        &self,
        texts: Vec<(encoding::Text, Format)>,
        request: &Request<'a>,
    ) -> Result<Box<dyn Reader + 'a>, Stop> {
        Ok(match self.format {
            None => return unreadable("the batch has no file"),
            Some(Format::Csv) => {
                let files = self.open(texts, |text, part, _| Csv::open(text, part.label, request))?;
                Box::new(TextReader::open(files, request.clone())?)
            }
            Some(Format::Xlsx) => {
                let files = self.open(texts, |text, _, _| workbook::open(text.source, request))?;
                Box::new(TextReader::open(files, request.clone())?)
            }
            Some(Format::Ndjson | Format::Json) => {
                let files = self.open(texts, |text, _, format| Json::open(text, format, request))?;
                Box::new(TextReader::open(files, request.clone())?)
            }
            Some(Format::Parquet) => Box::new(Columnar::open(
                self.open(texts, |text, _, _| ParquetFile::open(text.source, request))?,
                request,
            )?),
            Some(Format::Arrow) => {
                Box::new(Columnar::open(self.open(texts, |text, _, _| ArrowFile::open(text.source))?, request)?)
            }
        })
    }

    fn detect_format(&mut self, part: &Part, request: &Request) -> Result<(encoding::Text, Format), Stop> {
        let (source, compression) = part.unpacked(request.scratch)?;
        self.compression = self.compression.or(compression);
        let (text, format) = match format::binary(&source, part.label)? {
            Some(format) => (encoding::Text::undecoded(source), format),
            None => {
                let text = encoding::decode(source, request, self.scans_encoding)?;
                let format = format::of_text(&text, part.label)?;
                (text, format)
            }
        };
        if self.parts.len() > 1 {
            // Decompress the part completely now, or thousands of decompressors would stay open at once.
            text.source.length()?;
        }
        match (*self.format.get_or_insert(format), format) {
            (Format::Json | Format::Ndjson, Format::Json | Format::Ndjson) => Ok((text, format)),
            (first, _) if first == format => Ok((text, format)),
            (first, _) => unreadable(format!("its format is {format}, but that of the first object is {first}")),
        }
    }

    fn open<T>(
        &self,
        texts: Vec<(encoding::Text, Format)>,
        open: impl Fn(encoding::Text, &Part, Format) -> Result<T, Stop>,
    ) -> Result<OpenedParts<'a, T>, Stop> {
        let files = texts
            .into_iter()
            .zip(self.parts)
            .map(|((text, format), part)| part.name_in_error(open(text, part, format)));
        Ok(OpenedParts { parts: self.parts, files: files.collect::<Result<_, _>>()? })
    }
}
