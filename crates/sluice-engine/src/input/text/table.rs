//! A block of text split into cells that are not yet typed.

use std::collections::HashMap;
use std::ops::Range;

use jiter::Peek;
use polars_arrow::array::{Utf8ViewArray, View};
use polars_arrow::bitmap::MutableBitmap;
use polars_arrow::datatypes::ArrowDataType;
use polars_buffer::Buffer;
use sluice_contract::report::Notice;

use super::quick::Word;
use crate::input::{Block, Scan, Stop};

/// How MySQL, PostgreSQL and Hive write null in a dump, whatever the column's type.
pub const DUMP_NULL: &str = r"\N";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CellKind {
    Null,
    /// CSV text, which may be read as any type.
    Bare,
    Quoted,
    /// JSON values, which carry their type.
    String,
    Number,
    Boolean,
    Nested,
    /// A value that is or holds `NaN` or `Infinity`, which some writers put into JSON and no strict parser reads.
    NonFinite,
    /// A workbook's number, date or boolean, in the plain format.
    Native,
    /// A spreadsheet error, such as `#DIV/0!`.
    SheetError,
    /// A scalar where a path expected an object or a list.
    DeadEnd,
    /// A cell that could not be prepared for parsing. Its text is the reason.
    Refused,
}

impl CellKind {
    #[inline]
    pub fn of_json(value: Peek) -> Self {
        match value {
            Peek::Null => Self::Null,
            Peek::String => Self::String,
            Peek::True | Peek::False => Self::Boolean,
            Peek::Array | Peek::Object => Self::Nested,
            _ => Self::Number,
        }
    }

    #[inline]
    pub fn is_untyped(self) -> bool {
        matches!(self, Self::Bare | Self::Quoted | Self::Native)
    }

    pub fn is_text(self) -> bool {
        self.is_untyped() || self == Self::String
    }

    pub fn is_value(self) -> bool {
        self.is_text() || self.is_json()
    }

    /// Whether the cell's text is already JSON, without any quoting.
    pub fn is_json(self) -> bool {
        matches!(self, Self::Number | Self::Boolean | Self::Nested)
    }
}

/// A bit set of cell kinds.
#[derive(Debug, Clone, Copy)]
pub struct CellKindSet(u32);

impl CellKindSet {
    pub fn of(kinds: impl Iterator<Item = CellKind>) -> Self {
        Self(kinds.fold(0, |bits, kind| bits | 1 << kind as u32))
    }

    #[inline(always)]
    pub fn has(self, kind: CellKind) -> bool {
        self.0 >> kind as u32 & 1 == 1
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Cell {
    start: u32,
    end: u32,
    kind: CellKind,
    /// Whether the text had escapes, and so lies in `Table::unescaped`.
    rewritten: bool,
}

impl Cell {
    pub const NULL: Self = Self { start: 0, end: 0, kind: CellKind::Null, rewritten: false };

    #[inline]
    pub fn at(span: Range<usize>, kind: CellKind) -> Self {
        Self { start: span.start as u32, end: span.end as u32, kind, rewritten: false }
    }

    /// An unquoted CSV cell, which is null if it is empty.
    #[inline]
    pub fn bare(span: Range<usize>) -> Self {
        let kind = if span.is_empty() { CellKind::Null } else { CellKind::Bare };
        Self::at(span, kind)
    }

    /// A CSV cell without escapes. `span` includes its quotes, if it has them.
    #[inline(always)]
    pub fn maybe_quoted(is_quoted: bool, span: Range<usize>) -> Self {
        let kind = std::hint::select_unpredictable(is_quoted, CellKind::Quoted, Self::bare(span.clone()).kind);
        Self::at(span.start + usize::from(is_quoted)..span.end - usize::from(is_quoted), kind)
    }

    pub fn of_kind(self, kind: CellKind) -> Self {
        Self { kind, ..self }
    }
}

#[derive(Debug)]
pub struct BrokenRow {
    pub row: usize,
    pub span: Range<usize>,
    pub reason: String,
}

/// The cells that a path into a nested column leads to.
#[derive(Debug, Default)]
pub struct PathCells {
    pub cells: Vec<Cell>,
    /// The row of each cell.
    pub owners: Vec<usize>,
    pub passes_through_lists: bool,
    /// Whether the path exists in any record, even if its value is null.
    pub is_found: bool,
}

#[derive(Debug)]
pub struct Table<'a> {
    pub text: &'a str,
    /// The bytes of `text` as a shared buffer, which decoded columns can keep without a copy.
    shared: Buffer<u8>,
    unescaped: String,
    /// Whether the table's original cells are all CSV text, which any text column can hold.
    pub is_untyped: bool,
    /// Whether any cell has since been replaced by a typed one.
    has_typed_cells: bool,
    has_dump_nulls: std::cell::OnceCell<bool>,
    pub width: usize,
    /// The cells in row-major order, `width` to a row.
    pub cells: Vec<Cell>,
    /// The cells of the columns that are paths, by column index. They take precedence over `cells`.
    pub paths: HashMap<usize, PathCells>,
    /// Where each row starts in `text`.
    starts: Vec<u32>,
    pub broken: Vec<BrokenRow>,
    /// The keys that were found but are not yet among the columns.
    pub new_keys: indexmap::IndexSet<String>,
    /// For each column, whether any record has its key.
    pub seen: Vec<bool>,
    pub notices: Vec<Notice>,
}

impl<'a> Table<'a> {
    pub fn new(block: &'a Block, width: usize) -> Result<Self, Stop> {
        let mut table =
            Self::of_text(simdutf8::basic::from_utf8(&block.bytes).or(Err(Stop::NeedsScan(Scan::Encoding)))?, width);
        table.shared = block.bytes.clone();
        table.cells.reserve(width * (block.next.line - block.start.line + 1).min(block.bytes.len() as u64) as usize);
        Ok(table)
    }

    pub fn of_text(text: &'a str, width: usize) -> Self {
        Self {
            text,
            shared: Buffer::new(),
            unescaped: String::new(),
            is_untyped: false,
            has_typed_cells: false,
            has_dump_nulls: std::cell::OnceCell::new(),
            width,
            cells: Vec::new(),
            paths: HashMap::new(),
            starts: Vec::new(),
            broken: Vec::new(),
            new_keys: indexmap::IndexSet::new(),
            seen: vec![false; width],
            notices: Vec::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.starts.len()
    }

    /// Stores text that differs from the file's, such as text with its escapes resolved, and returns a cell that refers
    /// to it.
    pub fn rewritten<'p>(&mut self, pieces: impl IntoIterator<Item = &'p str>, kind: CellKind) -> Cell {
        let start = self.unescaped.len();
        self.unescaped.extend(pieces);
        Cell { rewritten: true, ..Cell::at(start..self.unescaped.len(), kind) }
    }

    /// Ends the row whose cells were just pushed. A `problem` makes it a row of nulls.
    #[inline]
    pub fn end_row(&mut self, span: Range<usize>, problem: Option<String>) {
        let row = self.rows();
        self.starts.push(span.start as u32);
        if let Some(reason) = problem {
            self.cells.truncate(row * self.width);
            self.cells.resize((row + 1) * self.width, Cell::NULL);
            self.broken.push(BrokenRow { row, span, reason });
        }
    }

    #[inline]
    pub fn read(&self, cell: Cell) -> (&str, CellKind) {
        let buffer = if cell.rewritten { &self.unescaped } else { self.text };
        (&buffer[cell.start as usize..cell.end as usize], cell.kind)
    }

    pub fn column(&self, column: usize) -> Column<'_> {
        match self.paths.get(&column) {
            Some(path) => {
                Column { table: self, cells: &path.cells, stride: 1, length: path.cells.len(), is_untyped: false }
            }
            None => {
                let cells = self.cells.get(column..).unwrap_or_default();
                Column {
                    table: self,
                    cells,
                    stride: self.width,
                    length: self.rows(),
                    is_untyped: self.is_untyped && !self.has_typed_cells,
                }
            }
        }
    }

    pub fn replace(&mut self, column: usize, index: usize, cell: Cell) {
        self.has_typed_cells |= cell.kind != CellKind::Null && !cell.kind.is_untyped();
        match self.paths.get_mut(&column) {
            Some(path) => path.cells[index] = cell,
            None => self.cells[index * self.width + column] = cell,
        }
    }

    /// Returns the cells that one row has in a column. There is exactly one, except for a path through lists.
    pub fn cells_of(&self, row: usize, column: usize) -> &[Cell] {
        match self.paths.get(&column) {
            Some(PathCells { cells, owners, .. }) => {
                &cells[owners.partition_point(|owner| *owner < row)..owners.partition_point(|owner| *owner <= row)]
            }
            None => std::slice::from_ref(&self.cells[row * self.width + column]),
        }
    }

    /// Whether any cell could be `\N`. The block is searched once, so that cells need no check in blocks without it.
    fn has_dump_nulls(&self) -> bool {
        let holds = |text: &str| memchr::memmem::find(text.as_bytes(), DUMP_NULL.as_bytes()).is_some();
        *self.has_dump_nulls.get_or_init(|| holds(self.text) || holds(&self.unescaped))
    }

    pub fn start_of(&self, row: usize) -> usize {
        self.starts[row] as usize
    }
}

#[derive(Clone, Copy)]
pub struct Column<'t> {
    table: &'t Table<'t>,
    cells: &'t [Cell],
    stride: usize,
    pub length: usize,
    pub is_untyped: bool,
}

impl<'t> Column<'t> {
    #[inline]
    pub fn get(self, index: usize) -> (&'t str, CellKind) {
        self.table.read(self.cells[index * self.stride])
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = (&'t str, CellKind)> {
        (0..self.length).map(move |index| self.get(index))
    }

    pub fn may_have_dump_nulls(self) -> bool {
        self.table.has_dump_nulls()
    }

    /// For each cell, whether its key is absent from the record. An explicit null differs in that it has text.
    pub fn absences(self) -> impl Iterator<Item = bool> {
        self.iter().map(|(text, kind)| kind == CellKind::Null && text.is_empty())
    }

    /// Returns a cell's bytes, and also a [`Word`] if the cell is short. Returns `None` if the cell is not of one of
    /// `kinds` or was rewritten.
    #[inline(always)]
    pub fn bytes_if(self, index: usize, kinds: CellKindSet) -> Option<(&'t [u8], Option<Word>)> {
        let cell = self.cells.get(index * self.stride).filter(|cell| kinds.has(cell.kind) && !cell.rewritten)?;
        let up_to_its_end = self.table.text.as_bytes().get(..cell.end as usize)?;
        let bytes = up_to_its_end.get(cell.start as usize..)?;
        Some((bytes, Word::ending(up_to_its_end, bytes.len())))
    }

    /// Returns the cells as string views into the block, without a copy. A cell whose kind is not in `kept` becomes
    /// null unless `keeps` accepts it.
    #[inline(never)]
    pub fn texts(self, kept: CellKindSet, mut keeps: impl FnMut(usize, &str, CellKind) -> bool) -> Utf8ViewArray {
        let (block, mut unescaped, mut present) = (&self.table.shared, Vec::new(), None);
        let (bytes, mut views) = (block.as_slice(), vec![View::default(); self.length]);
        for (index, view) in views.iter_mut().enumerate() {
            let cell = &self.cells[index * self.stride];
            let is_kept = kept.has(cell.kind) || {
                let (text, kind) = self.table.read(*cell);
                keeps(index, text, kind)
            };
            match bytes.get(cell.start as usize..).and_then(<[u8]>::first_chunk) {
                Some(ahead) if is_kept && !cell.rewritten => {
                    *view = view_into_block(ahead, cell.end - cell.start, cell.start)
                }
                _ if is_kept => {
                    let text = self.table.read(*cell).0.as_bytes();
                    *view = View::new_from_bytes(text, 1, unescaped.len() as u32);
                    unescaped.extend_from_slice(text);
                }
                _ => present.get_or_insert_with(|| MutableBitmap::from_len_set(self.length)).set(index, false),
            }
        }
        let views: Buffer<View> = views.into();
        let (buffer_bytes, buffers) = (block.len() + unescaped.len(), vec![block.clone(), unescaped.into()].into());
        // SAFETY: each view holds a `str` inline, or points to one in one of the two buffers.
        unsafe {
            Utf8ViewArray::new_unchecked(
                ArrowDataType::Utf8View,
                views,
                buffers,
                present.map(MutableBitmap::freeze),
                None,
                buffer_bytes,
            )
        }
    }
}

/// Builds the view of a string in the block. `ahead` is the twelve bytes from `offset` on, which avoids a
/// variable-length copy.
#[inline(always)]
fn view_into_block(ahead: &[u8; 12], length: u32, offset: u32) -> View {
    static ONES_THEN_ZEROS: [[u8; 12]; 2] = [[0xFF; 12], [0; 12]];
    let word = |bytes: &[u8], at: usize| u32::from_ne_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
    if length > View::MAX_INLINE_SIZE {
        return View { length, prefix: word(ahead, 0), buffer_idx: 0, offset };
    }
    let mask = &ONES_THEN_ZEROS.as_flattened()[12 - length as usize..][..12];
    let kept = |at| word(ahead, at) & word(mask, at);
    View { length, prefix: kept(0), buffer_idx: kept(4), offset: kept(8) }
}
