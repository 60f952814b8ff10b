//! Reads a batch as typed chunks, marking the cells that cannot be read.
//!
//! A batch is cut into blocks, one after the other. Each block then decodes alone, on any thread,
//! and can be cut again from its [`Cursor`] to look up the rows that a report samples.

mod archive;
pub mod avro;
mod batch;
mod columnar;
mod contents;
mod csv;
mod encoding;
mod end_mark;
pub mod folder;
mod format;
pub mod hive;
mod json;
mod part;
mod raw_text;
mod read_ahead;
mod source;
mod sparse;
pub mod table;
mod text;
mod unpack;
mod workbook;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::OnceLock;

use bigdecimal::BigDecimal;
use indexmap::{IndexMap, IndexSet};
use polars::prelude::Series;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::limits::Limits;
use sluice_contract::model::{Coercion, ColumnType, Figure, KnownColumns, Lax, ReadOptions, ValueKind};
use sluice_contract::report::Notice;

pub use batch::{Batch, Scan, Scans};
pub use columnar::{cell_json, cell_text, column_type, polars_unit, polars_zone, series_of, variable_bytes};
pub use contents::Contents;
pub use format::Label;
pub use part::{Held, Layer, Part, path_as_bytes};
pub use raw_text::any_raw_text;
pub use text::{Family, is_null_word, ticks_of};
pub use unpack::{Scratch, decompressor};

/// What the caller knows about a batch's columns, and which of their values it needs.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    pub options: &'a ReadOptions,
    /// The types that each declared column may have. Text formats are parsed as these types.
    pub declared: IndexMap<&'a str, Vec<&'a ColumnType>>,
    /// The kind of value that the checks expect in each column. It guides type inference for undeclared columns.
    pub expected: HashMap<&'a str, ValueKind>,
    /// The columns and paths whose values are wanted by name.
    pub named: IndexSet<&'a str>,
    /// The columns that `key=value` folders give. Where the files have them too, their values are wanted.
    pub folder_columns: Vec<String>,
    /// Whether the values of every column are wanted.
    pub wants_all: bool,
    /// The coercion and lax conversion that are applied to a column's values before they are parsed.
    pub conversions: HashMap<&'a str, (Option<Coercion>, Option<Lax>)>,
    /// See [`sluice_contract::model::Dataset::records`].
    pub records: bool,
    /// Whether an explicit null is distinguished from an absent key, and an undeclared column keeps each value's own
    /// type.
    pub preserves_records: bool,
    /// See [`sluice_contract::model::Dataset::ignores_name_case`].
    pub ignores_name_case: bool,
    /// Whether the schema accepts a stored type of the same kind as the declared one, whatever its width.
    pub allows_other_widths: bool,
    /// The scans that an earlier attempt to read the batch has asked for. [`Batch::read`] sets them.
    pub scans: Scans,
    pub limits: Limits,
    /// How much of the file goes into one chunk. It never changes a result.
    pub block_bytes: usize,
    pub scratch: &'a Scratch,
}

impl<'a> Request<'a> {
    /// Returns a request that declares no column and asks for none.
    pub fn new(options: &'a ReadOptions, limits: Limits, block_bytes: usize, scratch: &'a Scratch) -> Self {
        Self {
            options,
            declared: IndexMap::new(),
            expected: HashMap::new(),
            named: IndexSet::new(),
            folder_columns: Vec::new(),
            wants_all: false,
            conversions: HashMap::new(),
            records: false,
            preserves_records: false,
            ignores_name_case: false,
            allows_other_widths: false,
            scans: Scans::default(),
            limits,
            block_bytes,
            scratch,
        }
    }

    fn wants(&self, column: &str) -> bool {
        let is_other_spelling = || self.named.iter().any(|name| name.eq_ignore_ascii_case(column));
        self.wants_all
            || self.named.contains(column)
            || self.folder_columns.iter().any(|name| name.to_lowercase() == column.to_lowercase())
            || self.ignores_name_case && is_other_spelling()
    }

    fn known_names(&self) -> IndexSet<&'a str> {
        self.declared.keys().chain(&self.named).copied().collect()
    }

    fn known_columns(&self) -> KnownColumns {
        KnownColumns::of(self.known_names())
    }

    /// Returns the types declared for a column. For a path, they come from the nested column that it leads into.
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

/// The reason why reading cannot continue.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// The batch itself is malformed. The message gives the location and the cause, but never a cell's value.
    #[error("{0}")]
    Unreadable(String),
    /// A block contradicts the layout that was guessed so far. Call [`Reader::extend_survey`] and read again.
    #[error("the batch must be surveyed first")]
    NeedsSurvey,
    /// An assumption about how the batch is written may be wrong. [`Batch::read`] opens a new reader.
    #[error("the batch must be scanned first")]
    NeedsScan(Scan),
    #[error("cancelled")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Clone for Stop {
    fn clone(&self) -> Self {
        match self {
            Self::Unreadable(reason) => Self::Unreadable(reason.clone()),
            Self::NeedsSurvey => Self::NeedsSurvey,
            Self::NeedsScan(scan) => Self::NeedsScan(*scan),
            Self::Cancelled => Self::Cancelled,
            Self::Io(error) => Self::Io(io::Error::new(error.kind(), error.to_string())),
        }
    }
}

fn unreadable<T>(cause: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Unreadable(cause.into()))
}

/// A batch's columns, and what was detected about how it is written.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub columns: Vec<Heading>,
    /// Whether the order of the columns is meaningful. It is false for JSON, whose columns are keys.
    pub ordered: bool,
    /// Whether the format stores no types, so that they were declared or inferred.
    pub is_text: bool,
    pub notices: Vec<Notice>,
    /// The read options in effect, including the detected ones.
    pub read: ReadOptions,
    /// The figures that the batch's trailer states. In a batch of several objects, they are summed over the objects.
    pub trailer: Vec<(Figure, BigDecimal)>,
    /// For each part, the number of rows that its footer states, if any.
    pub stated_rows: Vec<Option<u64>>,
    /// The name of the type of each column that Sluice cannot read, by column index. Such a column decodes as nulls.
    pub unsupported: BTreeMap<usize, String>,
    /// The indices of the columns that come from `key=value` folders.
    pub from_folders: Vec<usize>,
}

impl Layout {
    /// Fails if one of the columns has a type that Sluice cannot read.
    pub fn require_supported(&self, columns: impl IntoIterator<Item = usize>) -> Result<(), String> {
        match columns.into_iter().find_map(|column| self.unsupported.get_key_value(&column)) {
            Some((column, kind)) => {
                Err(format!("column `{}` has the type {kind}, which Sluice cannot read", self.columns[*column].name))
            }
            None => Ok(()),
        }
    }
}

/// The name and type of one column of a [`Layout`].
#[derive(Debug, Clone)]
pub struct Heading {
    pub name: String,
    pub kind: ColumnType,
    pub presence: Presence,
}

/// Whether and how a column occurs in the batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// A top-level column of the batch.
    Own,
    /// A path into the nested column with this index.
    Within(usize),
    /// A declared key or path that no record has. It reads as null.
    Null,
    /// A path that nothing declares and no record has.
    Missing,
}

/// Where a block starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The index of the part within the batch.
    pub part: usize,
    /// The row group or record batch, in a file that has them.
    group: usize,
    /// The byte offset in a text file, or the row offset in the group.
    offset: u64,
    line: u64,
    /// The byte offset in an Avro file.
    byte: u64,
}

/// Whole records that have been cut from the batch but not yet decoded.
#[derive(Debug, Default)]
pub struct Block {
    pub start: Cursor,
    /// The raw bytes. The text columns that are decoded from them share this buffer.
    bytes: polars_buffer::Buffer<u8>,
    /// Where the records lie in `bytes`, if cutting had to find them anyway.
    records: Vec<std::ops::Range<usize>>,
    /// The columns, if cutting had to decode them anyway.
    columns: Vec<Series>,
    /// The columns, in a format that can only decode all of them together.
    decoded: OnceLock<Result<Vec<Series>, Stop>>,
    /// Which of the stored rows count, if a table has deleted any of the file's.
    live: Option<Bitmap>,
    pub next: Cursor,
    /// The fraction of the batch that lies before `next`.
    pub fraction: f64,
}

/// These hold only in the formats with typed columns, whose cursors count rows.
impl Block {
    fn stored_rows(&self) -> usize {
        (self.next.offset - self.start.offset) as usize
    }

    fn rows(&self) -> usize {
        self.live.as_ref().map_or(self.stored_rows(), Bitmap::set_bits)
    }
}

/// The typed columns that were decoded from one block.
#[derive(Debug, Default)]
pub struct Chunk {
    pub rows: usize,
    /// The columns, in layout order. A column is `None` if it was neither wanted nor had to be tested.
    pub columns: Vec<Option<Cells>>,
    /// Rows that could not be split into cells. They are null in every column.
    pub broken: Vec<(usize, String)>,
    pub notices: Vec<Notice>,
}

/// The decoded values of one column of a chunk.
#[derive(Debug, Clone)]
pub struct Cells {
    pub series: Series,
    /// The rows whose cell could not be parsed, each with the reason. They are null in `series`.
    pub unreadable: Vec<(usize, &'static str)>,
    /// The row that each value belongs to. It is set only for a path through lists, which can have any number of values
    /// in a row.
    pub owners: Option<Vec<usize>>,
    /// The indices of the values that are explicitly null; the other nulls are absent keys. It is `None` for tabular
    /// formats, or if the request does not ask for it.
    pub explicit_nulls: Option<Vec<usize>>,
    /// The nanoseconds since 1970, as 128-bit integers, of timestamps that are too precise and too distant for any of
    /// Polars' units. `series` then holds them as text.
    pub wide_ticks: Option<Series>,
}

impl Cells {
    pub fn of(series: Series) -> Self {
        Self { series, unreadable: Vec::new(), owners: None, explicit_nulls: None, wide_ticks: None }
    }
}

/// All the values of one column in a block, in the form in which rows are exported or passed on.
#[derive(Debug)]
pub struct OutputColumn {
    /// The index of the column in the layout.
    pub place: usize,
    pub series: Series,
    /// Whether the series holds JSON text, as it does for values that have no flat type.
    pub is_json: bool,
    /// For each record, whether the key is absent. It is empty if absent keys are treated as nulls.
    pub absent: Vec<bool>,
}

/// One row as it was sent.
#[derive(Debug, Clone, Default)]
pub struct SentRow {
    pub line: Option<u64>,
    /// The requested cells, in the order of the request.
    pub cells: Vec<Option<SentCell>>,
    /// The whole text of a broken row.
    pub raw: Option<String>,
}

#[derive(Debug, Clone)]
pub struct SentCell {
    pub text: String,
    /// Whether the text is a JSON number, boolean, list or object, as opposed to a string.
    pub is_json: bool,
}

/// A row of a block, and the columns to look up in it.
pub type Lookup<'a> = (usize, &'a [usize]);

/// Reads a batch of any format, block by block.
pub trait Reader: Sync {
    fn layout(&self) -> &Layout;

    fn start(&self) -> Cursor;

    /// Cuts the block at `cursor`, or the first block of a later part. Returns `None` at the end of the batch.
    fn cut(&self, cursor: Cursor) -> Result<Option<Block>, Stop>;

    fn decode(&self, block: &Block) -> Result<Chunk, Stop>;

    /// Returns the block's row count and all of its top-level columns, whether the request wants them or not.
    fn decode_all_columns(&self, block: &Block) -> Result<(usize, Vec<OutputColumn>), Stop>;

    /// Returns the top-level columns without any rows, for a batch that has no block.
    fn empty_columns(&self) -> Result<Vec<OutputColumn>, Stop>;

    /// Returns the given rows and cells as they were sent. `lookups` must be sorted by row.
    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop>;

    /// Surveys more of the batch and updates the layout. Returns false if the whole batch had already been surveyed.
    fn extend_survey(&mut self) -> Result<bool, Stop> {
        Ok(false)
    }
}
