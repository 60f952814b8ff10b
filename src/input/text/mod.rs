//! What the text formats share: settling each column's type, and reading cells by it.

mod column;
mod nested;
mod number;
pub mod table;
mod tally;
mod temporal;

use std::sync::atomic::Ordering;

use indexmap::IndexSet;

pub use temporal::ticks_of;

use super::source::line_ends;
use super::{Block, Chunk, Cursor, Heading, Layout, Lookup, Reader, Request, SentRow, Stop};
use crate::report::Notice;
use column::ColumnReader;
use table::{CellKind, Table};
use tally::Tally;

/// A block holds at most this many cells, however short or sparse its records are.
const BLOCK_CELLS: usize = 1 << 20;

/// How one text format is cut into blocks and split into cells.
pub trait Syntax: Sync {
    fn start(&self) -> Cursor;

    /// The column names, where the file states them up front.
    fn header(&self) -> Option<&[String]>;

    fn cut(&self, cursor: Cursor, most_rows: usize) -> Result<Option<Block>, Stop>;

    fn split<'b>(&self, block: &'b Block, columns: &IndexSet<String>) -> Result<Table<'b>, Stop>;
}

/// Guesses the layout from the first block and holds every later block to that guess, so that an
/// ordinary batch is read once and any batch is read as all of its values demand.
pub struct TextReader<'a, S> {
    syntax: S,
    request: Request<'a>,
    names: IndexSet<String>,
    /// One for each of `names`, over the blocks surveyed so far.
    tallies: Vec<Tally>,
    seen: Vec<bool>,
    is_surveyed: bool,
    readers: Vec<ColumnReader<'a>>,
    layout: Layout,
}

impl<'a, S: Syntax> TextReader<'a, S> {
    pub fn open(syntax: S, request: Request<'a>) -> Result<Self, Stop> {
        let (names, notices) = match syntax.header() {
            Some(header) => match_header(header, &request),
            None => (request.declared.keys().map(|name| (*name).to_owned()).collect(), Vec::new()),
        };
        let layout = Layout { columns: Vec::new(), ordered: syntax.header().is_some(), notices };
        let mut reader = Self {
            syntax,
            request,
            names,
            tallies: Vec::new(),
            seen: Vec::new(),
            is_surveyed: false,
            readers: Vec::new(),
            layout,
        };
        reader.survey_blocks(1)?;
        let is_safe_guess = reader.readers.iter().all(|column| column.is_safe_guess)
            && reader.layout.columns.iter().all(|column| column.present);
        if !reader.is_surveyed && !is_safe_guess {
            reader.survey()?;
        }
        Ok(reader)
    }

    fn survey_blocks(&mut self, most: usize) -> Result<(), Stop> {
        (self.tallies, self.seen) = (Vec::new(), Vec::new());
        self.add_columns(IndexSet::new())?;
        let (mut cursor, mut rows) = (self.start(), 0);
        let needs_a_look = !self.layout.ordered || self.readers.iter().any(ColumnReader::is_open);
        let mut blocks_left = if needs_a_look { most } else { 0 };
        while blocks_left > 0 && !self.is_surveyed {
            if self.request.cancelled.load(Ordering::Relaxed) {
                return Err(Stop::Cancelled);
            }
            let Some(block) = self.cut(cursor)? else {
                self.is_surveyed = true;
                break;
            };
            let table = self.syntax.split(&block, &self.names)?;
            if table.new_keys.is_empty() {
                rows += self.tally(&table);
                (cursor, blocks_left) = (block.next, blocks_left - 1);
                self.is_surveyed = blocks_left == 0 && self.cut(cursor)?.is_none();
            } else {
                // The same place is cut again, since a wider table allows fewer rows.
                self.add_columns(table.new_keys)?;
            }
        }
        // With no record to lack them, an empty batch has every key.
        if rows == 0 && self.is_surveyed && !self.layout.ordered {
            let wanted = self.request.wanted.iter().flatten().filter(|_| self.request.declared.is_empty());
            self.add_columns(wanted.map(|name| (*name).to_owned()).collect())?;
            self.seen.fill(true);
        }
        self.settle();
        Ok(())
    }

    fn add_columns(&mut self, keys: IndexSet<String>) -> Result<(), Stop> {
        self.names.extend(keys);
        self.request.within_column_limit(self.names.len())?;
        self.tallies.resize(self.names.len(), Tally::default());
        self.seen.resize(self.names.len(), self.layout.ordered);
        self.settle();
        Ok(())
    }

    /// Returns the number of rows.
    fn tally(&mut self, table: &Table) -> usize {
        for (index, reader) in self.readers.iter().enumerate() {
            self.seen[index] |= table.seen[index];
            if reader.is_open() {
                reader.tally(table.column(index), &mut self.tallies[index]);
            }
        }
        table.rows()
    }

    fn settle(&mut self) {
        let reader =
            |(name, tally): (&String, &Tally)| ColumnReader::new(name, tally, &self.request, self.layout.ordered);
        self.readers = self.names.iter().zip(&self.tallies).map(reader).collect();
        let heading = |(index, name): (usize, &String)| Heading {
            name: name.clone(),
            kind: self.readers[index].kind.clone(),
            present: self.seen[index],
        };
        self.layout.columns = self.names.iter().enumerate().map(heading).collect();
    }

    /// Whether the guess from the first block still stands with `table` added.
    fn confirms_guess(&self, table: &Table) -> bool {
        let still_holds = |(index, reader): (usize, &ColumnReader)| {
            let mut tally = self.tallies[index].clone();
            reader.tally(table.column(index), &mut tally);
            reader.reads_like(&ColumnReader::new(&self.names[index], &tally, &self.request, self.layout.ordered))
        };
        table.new_keys.is_empty()
            && self.readers.iter().enumerate().filter(|(_, reader)| reader.is_open()).all(still_holds)
    }
}

impl<S: Syntax> Reader for TextReader<'_, S> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&self) -> Cursor {
        self.syntax.start()
    }

    fn cut(&self, cursor: Cursor) -> Result<Option<Block>, Stop> {
        self.syntax.cut(cursor, (BLOCK_CELLS / self.names.len().max(1)).max(1))
    }

    fn decode(&self, block: &Block) -> Result<Chunk, Stop> {
        let table = self.syntax.split(block, &self.names)?;
        if !self.is_surveyed && !self.confirms_guess(&table) {
            return Err(Stop::Unsettled);
        }
        let mut notices = Vec::new();
        if table.empty_lines > 0 && self.layout.ordered {
            notices.push(Notice {
                kind: "empty_rows".to_owned(),
                column: None,
                message: "empty lines were skipped".to_owned(),
            });
        }
        let decode = |(index, reader): (usize, &ColumnReader)| reader.decode(table.column(index), &mut notices);
        let columns = self.readers.iter().enumerate().map(decode).collect();
        let rows = table.rows();
        Ok(Chunk {
            rows,
            columns,
            broken: table.broken.into_iter().map(|row| (row.row, row.reason)).collect(),
            notices,
        })
    }

    fn look_up(&self, block: &Block, lookups: &[Lookup]) -> Result<Vec<SentRow>, Stop> {
        let table = self.syntax.split(block, &self.names)?;
        let (mut counted, mut line) = (0, block.start.line);
        let mut sent = |&(row, columns): &Lookup| {
            line += line_ends(&block.bytes[counted..table.start_of(row)]);
            counted = table.start_of(row);
            let cell = |column: &usize| match table.read(table.cells[row * table.width + column]) {
                (_, CellKind::Null) => None,
                (text, _) => Some(text.to_owned()),
            };
            let broken = table.broken.binary_search_by_key(&row, |broken| broken.row).ok();
            let raw = broken.map(|index| table.text[table.broken[index].span.clone()].to_owned());
            SentRow { line: Some(line), cells: columns.iter().map(cell).collect(), raw }
        };
        Ok(lookups.iter().map(&mut sent).collect())
    }

    fn survey(&mut self) -> Result<(), Stop> {
        self.survey_blocks(usize::MAX)?;
        self.is_surveyed = true;
        Ok(())
    }
}

/// Gives a heading the contract's name where the two differ only in letter case or outer spaces.
fn match_header(header: &[String], request: &Request) -> (IndexSet<String>, Vec<Notice>) {
    let fold = |name: &str| name.trim().to_lowercase();
    let written: IndexSet<&str> = header.iter().map(String::as_str).collect();
    let mut wanted: Vec<&str> = request.wanted.iter().flatten().copied().collect();
    wanted.sort_unstable();
    let known: IndexSet<&str> = request.declared.keys().copied().chain(wanted).collect();
    let mut unmatched = std::collections::HashMap::new();
    for name in known.iter().filter(|name| !written.contains(*name)) {
        unmatched.entry(fold(name)).or_insert(*name);
    }

    let mut notices = Vec::new();
    let mut rename = |heading: &String| {
        let name = unmatched.remove(&fold(heading)).filter(|_| !known.contains(heading.as_str()))?;
        let message = format!("the heading {heading:?} was taken for {name:?}");
        notices.push(Notice { kind: "header".to_owned(), column: Some(name.to_owned()), message });
        Some(name.to_owned())
    };
    (header.iter().map(|heading| rename(heading).unwrap_or_else(|| heading.clone())).collect(), notices)
}
