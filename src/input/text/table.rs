//! A block of text split into cells that are not yet typed.

use std::ops::Range;

use crate::input::source::line_ends;
use crate::input::{Block, Stop, unreadable};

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

    pub fn at(span: Range<usize>, kind: CellKind) -> Self {
        Self { start: span.start as u32, end: span.end as u32, kind, rewritten: false }
    }
}

#[derive(Debug)]
pub struct BrokenRow {
    pub row: usize,
    pub span: Range<usize>,
    pub reason: String,
}

#[derive(Debug)]
pub struct Table<'a> {
    pub text: &'a str,
    unescaped: String,
    pub width: usize,
    /// Row after row, each `width` long.
    pub cells: Vec<Cell>,
    /// Where each row starts in `text`.
    starts: Vec<u32>,
    pub broken: Vec<BrokenRow>,
    /// Keys that are not among the columns, and for each column whether any record has it.
    pub new_keys: indexmap::IndexSet<String>,
    pub seen: Vec<bool>,
    pub empty_lines: usize,
}

impl<'a> Table<'a> {
    pub fn new(block: &'a Block, width: usize) -> Result<Self, Stop> {
        let text = simdutf8::compat::from_utf8(&block.bytes).or_else(|error| {
            let line = block.start.line + line_ends(&block.bytes[..error.valid_up_to()]);
            unreadable(format!("line {line} is not UTF-8 text"))
        })?;
        Ok(Self {
            text,
            unescaped: String::new(),
            width,
            cells: Vec::with_capacity(text.len() / 8),
            starts: Vec::new(),
            broken: Vec::new(),
            new_keys: indexmap::IndexSet::new(),
            seen: vec![false; width],
            empty_lines: 0,
        })
    }

    pub fn rows(&self) -> usize {
        self.starts.len()
    }

    /// A cell whose text differs from the file's, since its escapes are resolved.
    pub fn rewritten(&mut self, text: &str, kind: CellKind) -> Cell {
        let start = self.unescaped.len();
        self.unescaped.push_str(text);
        Cell { rewritten: true, ..Cell::at(start..self.unescaped.len(), kind) }
    }

    /// Ends the row whose cells were just pushed. A `problem` makes it a row of nulls.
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

    pub fn column(&self, column: usize) -> impl ExactSizeIterator<Item = (&str, CellKind)> {
        (0..self.rows()).map(move |row| self.read(self.cells[row * self.width + column]))
    }

    pub fn start_of(&self, row: usize) -> usize {
        self.starts[row] as usize
    }
}
