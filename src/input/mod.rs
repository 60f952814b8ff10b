//! Reads a batch as typed chunks, marking the cells that cannot be read.
//!
//! A batch is cut into blocks, one after the other. Each block then decodes alone, on any thread,
//! and can be cut again from its [`Cursor`] to look up the rows that a report samples.

mod columnar;
mod csv;
mod format;
mod json;
mod parquet;
mod source;
mod text;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use indexmap::IndexMap;
use polars::prelude::Series;

pub use columnar::{cell_text, polars_unit};
pub use format::Label;
pub use text::ticks_of;

use crate::contract::{ColumnType, ReadOptions, ValueKind};
use crate::limits::Limits;
use crate::report::{Format, Notice};
use source::Source;

/// What the caller knows of a batch's columns and wants from them.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    pub label: Label,
    pub options: &'a ReadOptions,
    /// The types that each declared column may have. Text is read by these.
    pub declared: IndexMap<&'a str, Vec<&'a ColumnType>>,
    /// What undeclared columns are taken to hold.
    pub expected: HashMap<&'a str, ValueKind>,
    /// The columns whose values are wanted; `None` for all.
    pub wanted: Option<HashSet<&'a str>>,
    pub limits: Limits,
    /// How much of the file goes into one chunk. It never changes a result.
    pub block_bytes: usize,
    pub cancelled: &'a AtomicBool,
}

impl Request<'_> {
    fn wants(&self, column: &str) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.contains(column))
    }

    fn within_column_limit(&self, columns: usize) -> Result<(), Stop> {
        if columns > self.limits.columns {
            return unreadable(format!("the batch has more than {} columns (SLUICE_MAX_COLUMNS)", self.limits.columns));
        }
        Ok(())
    }
}

/// Why reading cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// The batch's own fault, with the place and the cause but no cell value.
    #[error("{0}")]
    Unreadable(String),
    /// A block does not fit what the first one suggested. [`Reader::survey`] settles it.
    #[error("the batch must be surveyed first")]
    Unsettled,
    #[error("cancelled")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn unreadable<T>(cause: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Unreadable(cause.into()))
}

#[derive(Debug, Clone)]
pub struct Layout {
    pub columns: Vec<Heading>,
    /// False where columns are keys, whose order means nothing.
    pub ordered: bool,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Clone)]
pub struct Heading {
    pub name: String,
    pub kind: ColumnType,
    /// False for a declared key that no record has. It reads as null.
    pub present: bool,
}

/// Where a block starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The row group, in a file that has them.
    group: usize,
    /// Bytes into a text file, or rows into the row group.
    offset: u64,
    line: u64,
}

/// Whole records that have been cut from the batch but not yet decoded.
#[derive(Debug, Default)]
pub struct Block {
    pub start: Cursor,
    bytes: Vec<u8>,
    /// Where the records lie in `bytes`, if cutting had to find them anyway.
    records: Vec<std::ops::Range<usize>>,
    pub next: Cursor,
    /// The share of the batch that lies before `next`.
    pub fraction: f64,
}

#[derive(Debug)]
pub struct Chunk {
    pub rows: usize,
    /// In the order of the layout; `None` where a column was neither wanted nor had to be tested.
    pub columns: Vec<Option<Cells>>,
    /// Rows that could not be split into cells. They are null in every column.
    pub broken: Vec<(usize, String)>,
    pub notices: Vec<Notice>,
}

#[derive(Debug)]
pub struct Cells {
    pub series: Series,
    /// These rows are null in `series`, each for the reason given.
    pub unreadable: Vec<(usize, &'static str)>,
}

/// One row as it was sent.
#[derive(Debug, Clone, Default)]
pub struct SentRow {
    pub line: Option<u64>,
    /// The cells that were asked for, in that order.
    pub cells: Vec<Option<String>>,
    /// The whole text of a broken row.
    pub raw: Option<String>,
}

/// A row of a block, and the columns to look up in it.
pub type Lookup<'a> = (usize, &'a [usize]);

pub trait Reader: Sync {
    fn layout(&self) -> &Layout;

    fn start(&self) -> Cursor;

    /// The block at `cursor`, or `None` at the end.
    fn cut(&self, cursor: Cursor) -> Result<Option<Block>, Stop>;

    fn decode(&self, block: &Block) -> Result<Chunk, Stop>;

    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop>;

    /// Reads the whole batch to settle its layout. After this, no block is [`Stop::Unsettled`].
    fn survey(&mut self) -> Result<(), Stop> {
        Ok(())
    }
}

/// A batch whose format is known.
pub struct Batch {
    source: Source,
    pub format: Format,
}

impl Batch {
    pub fn open(path: &Path, label: Label) -> Result<Self, Stop> {
        let source = Source::open(path)?;
        let format = format::detect(&source, label)?;
        Ok(Self { source, format })
    }

    pub fn reader<'a>(self, request: Request<'a>) -> Result<Box<dyn Reader + 'a>, Stop> {
        Ok(match self.format {
            Format::Csv => Box::new(text::TextReader::open(csv::Csv::open(self.source, &request)?, request)?),
            Format::Ndjson | Format::Json => {
                Box::new(text::TextReader::open(json::Json::open(self.source, self.format, &request)?, request)?)
            }
            Format::Parquet => Box::new(parquet::Parquet::open(self.source, &request)?),
        })
    }
}
