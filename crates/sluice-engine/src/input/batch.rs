//! A batch consists of one or more files. Each is decompressed and has its format detected separately.

use sluice_contract::model::{ColumnType, KnownColumns};
use sluice_contract::report::{Compression, Format};

use super::avro::AvroFile;
use super::columnar::{ArrowFile, Columnar, ParquetFile};
use super::csv::{Csv, Quoting, QuotingEvidence};
use super::hive::{FolderColumns, PartitionedReader};
use super::json::Json;
use super::part::Part;
use super::table::TableFile;

use super::sparse::SparseReader;
use super::text::TextReader;
use super::{Block, Cursor, Reader, Request, Stop, encoding, end_mark, format, unreadable, workbook};

/// Extra reading that an ordinary batch is spared. It is done only after a first attempt has shown a need for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    /// Detect the encoding from all of the bytes.
    Encoding,
    /// Decompress the text up to its end, to find a footer or an end mark there.
    Ending,
    /// Split the whole CSV text in each way of quoting.
    Quoting,
    /// Read the columns without a heading, although the first rows leave them empty.
    UnnamedColumns,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Scans([bool; 4]);

impl Scans {
    pub fn has(self, scan: Scan) -> bool {
        self.0[scan as usize]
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
    /// format has types, its type. It returns `None` for a part that is exempt.
    pub fn require_same_columns(
        &self,
        known: &KnownColumns,
        columns: impl Fn(&T) -> Option<Vec<(String, Option<ColumnType>)>>,
    ) -> Result<(), Stop> {
        let Some(first) = self.files.iter().filter(|_| self.files.len() > 1).find_map(&columns) else { return Ok(()) };
        (1..self.files.len()).try_for_each(|part| {
            self.with(part, |file| {
                let Some(own) = columns(file) else { return Ok(()) };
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
    scans: Scans,
    /// The format and compression that were detected first. They are set even if opening the batch fails later.
    pub format: Option<Format>,
    pub compression: Option<Compression>,
}

impl<'a> Batch<'a> {
    pub fn of(parts: &'a [Part]) -> Self {
        Self { parts, scans: Scans::default(), format: None, compression: None }
    }

    /// Runs `work`, and runs it again whenever the batch's detected layout or encoding turns out to be wrong.
    pub fn read<T>(
        &mut self,
        request: &Request<'a>,
        mut work: impl FnMut(&dyn Reader) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let mut attempt = |batch: &mut Self| {
            let mut reader = batch.reader(request.clone())?;
            loop {
                match work(&*reader) {
                    Err(Stop::NeedsSurvey) if reader.extend_survey()? => {}
                    outcome => return outcome,
                }
            }
        };
        loop {
            match attempt(self) {
                Err(Stop::NeedsScan(scan)) if !self.scans.has(scan) => self.scans.0[scan as usize] = true,
                outcome => return outcome,
            }
        }
    }

    fn reader(&mut self, request: Request<'a>) -> Result<Box<dyn Reader + 'a>, Stop> {
        let request = Request { scans: self.scans, ..request };
        let reader = match FolderColumns::of(self.parts, &request)? {
            Some(folders) => {
                let files = self.reader_of_files(&folders.request_for_files(request.clone()))?;
                Box::new(PartitionedReader::new(files, self.parts, folders, request.clone()))
            }
            None => self.reader_of_files(&request)?,
        };
        Ok(if request.records {
            Box::new(SparseReader::new(reader, request.known_names().into_iter().collect()))
        } else {
            reader
        })
    }

    fn reader_of_files(&mut self, request: &Request<'a>) -> Result<Box<dyn Reader + 'a>, Stop> {
        if self.parts.iter().any(|part| part.table.is_some()) {
            return self.reader_of_table(request);
        }
        let quoting = if self.scans.has(Scan::Quoting) { self.detect_quoting(request)? } else { Quoting::Usual };
        let texts = self.texts(request)?;
        self.reader_of(texts, quoting, request)
    }

    fn reader_of_table(&mut self, request: &Request<'a>) -> Result<Box<dyn Reader + 'a>, Stop> {
        self.format = Some(Format::Parquet);
        request.scratch.reset_budget();
        let open = |part: &Part| match &part.table {
            Some(member) => part.name_in_error(TableFile::open(part, member, request)),
            None => unreadable("a table cannot be read together with other files"),
        };
        let files = self.parts.iter().map(open).collect::<Result<_, _>>()?;
        Ok(Box::new(Columnar::open(OpenedParts { parts: self.parts, files }, request)?))
    }

    pub fn first_format(&mut self, request: &Request) -> Result<Option<Format>, Stop> {
        if self.parts.first().is_some_and(|part| part.table.is_some()) {
            return Ok(Some(Format::Parquet));
        }
        let first = self.parts.first().map(|part| part.name_in_error(self.detect_format(part, request)));
        Ok(first.transpose()?.map(|(_, format)| format))
    }

    fn texts(&mut self, request: &Request) -> Result<Vec<(encoding::Text, Format)>, Stop> {
        request.scratch.reset_budget();
        self.parts.iter().map(|part| part.name_in_error(self.detect_format(part, request))).collect()
    }

    /// Decides for all parts together, since one program wrote them and not every part shows how it quotes.
    fn detect_quoting(&mut self, request: &Request) -> Result<Quoting, Stop> {
        Quoting::detect(request.options, |quoting| {
            let mut evidence = QuotingEvidence::default();
            for ((text, _), part) in self.texts(request)?.into_iter().zip(self.parts) {
                evidence.add(Csv::open(text, part.label, quoting, request), request)?;
            }
            Ok(evidence)
        })
    }

    fn reader_of(
        &self,
        texts: Vec<(encoding::Text, Format)>,
        quoting: Quoting,
        request: &Request<'a>,
    ) -> Result<Box<dyn Reader + 'a>, Stop> {
        Ok(match self.format {
            None => return unreadable("the batch has no file"),
            Some(Format::Csv) => {
                let files = self.open(texts, |text, part, _| Csv::open(text, part.label, quoting, request))?;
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
            Some(Format::Avro) => {
                Box::new(Columnar::open(self.open(texts, |text, _, _| AvroFile::open(text.source, request))?, request)?)
            }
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
                let mut text = encoding::decode(source, request, self.scans.has(Scan::Encoding))?;
                let needs_ending =
                    self.scans.has(Scan::Ending) || self.parts.len() > 1 || request.options.trailer.is_some();
                text.is_ending_unread = !needs_ending && !text.source.is_unpacked()?;
                end_mark::skip(&mut text, request.options)?;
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
