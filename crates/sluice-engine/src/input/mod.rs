//! Reads a batch as typed chunks, marking the cells that cannot be read.
//!
//! A batch is cut into blocks, one after the other. Each block then decodes alone, on any thread,
//! and can be cut again from its [`Cursor`] to look up the rows that a report samples.

mod batch;
mod columnar;
mod csv;
mod encoding;
pub mod folder;
mod format;
mod json;
mod raw_text;
mod source;
mod sparse;
mod text;
mod unpack;
mod workbook;

use std::collections::HashMap;
use std::io;

use bigdecimal::BigDecimal;
use indexmap::{IndexMap, IndexSet};
use polars::prelude::Series;
use sluice_contract::limits::Limits;
use sluice_contract::model::{Coercion, ColumnType, Figure, KnownColumns, Lax, ReadOptions, ValueKind};
use sluice_contract::report::Notice;

pub use batch::{Batch, Layer, Part, path_as_bytes};
pub use columnar::{cell_json, cell_text, column_type, polars_unit, polars_zone, series_of};
pub use format::Label;
pub use raw_text::any_raw_text;
pub use text::{is_null_word, ticks_of};
pub use unpack::{Scratch, decompressor};

/// What the caller knows of a batch's columns and wants from them.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    pub options: &'a ReadOptions,
    /// The types that each declared column may have. Text is read by these.
    pub declared: IndexMap<&'a str, Vec<&'a ColumnType>>,
    /// What undeclared columns are taken to hold.
    pub expected: HashMap<&'a str, ValueKind>,
    /// The columns and paths whose values are wanted by name.
    pub named: IndexSet<&'a str>,
    pub wants_all: bool,
    /// What is done to a column's values before they are read.
    pub conversions: HashMap<&'a str, (Option<Coercion>, Option<Lax>)>,
    /// See [`sluice_contract::model::Dataset::records`].
    pub records: bool,
    /// Whether null is to be told from an absent key, and an undeclared column to keep each value's own type.
    pub sees_records: bool,
    pub limits: Limits,
    /// How much of the file goes into one chunk. It never changes a result.
    pub block_bytes: usize,
    pub scratch: &'a Scratch,
}

impl<'a> Request<'a> {
    fn wants(&self, column: &str) -> bool {
        self.wants_all || self.named.contains(column)
    }

    fn known_names(&self) -> IndexSet<&'a str> {
        self.declared.keys().chain(&self.named).copied().collect()
    }

    fn known_columns(&self) -> KnownColumns {
        KnownColumns::of(self.known_names())
    }

    /// The types declared for a column, or for a path by the column that it leads into.
    fn types_of(&self, name: &str) -> Vec<&'a ColumnType> {
        let mut holders = [(name, "")].into_iter().chain(sluice_contract::model::values::path::roots(name));
        let holder = holders.find_map(|(root, rest)| Some((self.declared.get(root)?, rest)));
        holder.map_or(Vec::new(), |(types, rest)| types.iter().filter_map(|kind| kind.at_path(rest)).collect())
    }

    fn check_column_limit(&self, columns: usize) -> Result<(), Stop> {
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
    /// A block does not fit what was assumed so far. [`Reader::look_closer`] settles it.
    #[error("the batch must be surveyed first")]
    Unsettled,
    /// Text was taken for UTF-8 and is not. [`Batch::doubt_encoding`] settles it.
    #[error("the batch is not UTF-8")]
    NotUtf8,
    #[error("cancelled")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn unreadable<T>(cause: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Unreadable(cause.into()))
}

#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub columns: Vec<Heading>,
    /// False where columns are keys, whose order means nothing.
    pub ordered: bool,
    pub notices: Vec<Notice>,
    /// How the batch is being read.
    pub read: ReadOptions,
    /// What its trailer states. Of many objects, the total.
    pub trailer: Vec<(Figure, BigDecimal)>,
}

#[derive(Debug, Clone)]
pub struct Heading {
    pub name: String,
    pub kind: ColumnType,
    pub presence: Presence,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Own,
    /// A path into the nested column at this place.
    Within(usize),
    /// A declared key or path that no record has. It reads as null.
    Null,
    /// A path that nothing declares and no record has.
    Missing,
}

/// Where a block starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    /// Which of the batch's parts.
    pub part: usize,
    /// The row group or record batch, in a file that has them.
    group: usize,
    /// Bytes into a text file, or rows into the group.
    offset: u64,
    line: u64,
}

/// Whole records that have been cut from the batch but not yet decoded.
#[derive(Debug, Default)]
pub struct Block {
    pub start: Cursor,
    /// Shared with the text columns that are decoded from them.
    bytes: polars_buffer::Buffer<u8>,
    /// Where the records lie in `bytes`, if cutting had to find them anyway.
    records: Vec<std::ops::Range<usize>>,
    /// The columns, if cutting had to decode them anyway.
    columns: Vec<Series>,
    pub next: Cursor,
    /// The share of the batch that lies before `next`.
    pub fraction: f64,
}

#[derive(Debug, Default)]
pub struct Chunk {
    pub rows: usize,
    /// In the order of the layout; `None` where a column was neither wanted nor had to be tested.
    pub columns: Vec<Option<Cells>>,
    /// Rows that could not be split into cells. They are null in every column.
    pub broken: Vec<(usize, String)>,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Clone)]
pub struct Cells {
    pub series: Series,
    /// These rows are null in `series`, each for the reason given.
    pub unreadable: Vec<(usize, &'static str)>,
    /// For a path through lists, which has any number of values in a row: the row of each value.
    pub owners: Option<Vec<usize>>,
    /// The values that a record states to be null; the other nulls are absent keys. None in a table, or if nobody asks.
    pub stated_nulls: Option<Vec<usize>>,
}

impl Cells {
    pub fn of(series: Series) -> Self {
        Self { series, unreadable: Vec::new(), owners: None, stated_nulls: None }
    }
}

/// All of one column in a block, for passing rows on.
#[derive(Debug)]
pub struct WholeColumn {
    pub place: usize,
    pub series: Series,
    /// Whether the series holds JSON text, as it does for values that have no flat type.
    pub is_json: bool,
    /// For each record, whether it lacks the key. Empty where that is the same as null.
    pub absent: Vec<bool>,
}

/// One row as it was sent.
#[derive(Debug, Clone, Default)]
pub struct SentRow {
    pub line: Option<u64>,
    /// The cells that were asked for, in that order.
    pub cells: Vec<Option<SentCell>>,
    /// The whole text of a broken row.
    pub raw: Option<String>,
}

#[derive(Debug, Clone)]
pub struct SentCell {
    pub text: String,
    /// A JSON number, boolean, list or object, and not a string.
    pub is_json: bool,
}

/// A row of a block, and the columns to look up in it.
pub type Lookup<'a> = (usize, &'a [usize]);

pub trait Reader: Sync {
    fn layout(&self) -> &Layout;

    fn start(&self) -> Cursor;

    /// The block at `cursor` or in a later part, or `None` at the end.
    fn cut(&self, cursor: Cursor) -> Result<Option<Block>, Stop>;

    fn decode(&self, block: &Block) -> Result<Chunk, Stop>;

    /// The block's row count and every column of the batch's own, wanted or not.
    fn decode_whole(&self, block: &Block) -> Result<(usize, Vec<WholeColumn>), Stop>;

    /// Those columns, for a batch that has no block.
    fn empty_columns(&self) -> Result<Vec<WholeColumn>, Stop>;

    /// `lookups` are in the order of their rows.
    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop>;

    /// Settles the layout on more of the batch than so far. False if all of it had been seen.
    fn look_closer(&mut self) -> Result<bool, Stop> {
        Ok(false)
    }
}
