//! Reads a validated batch once more to pass its rows to a sink, marked as valid or invalid.

use std::io;

use roaring::RoaringTreemap;
use sluice_contract::report::ReadErrors;

use crate::blocks::Blocks;
use crate::input::{Block, Lookup, OutputColumn, Part, Reader, SentRow, Stop};
use crate::totals::Totals;

/// One block's rows.
pub struct ValidatedRows<'a> {
    /// The index of the block's first row in the batch, counted from 0.
    pub first_row: u64,
    /// Whether no block comes before this one, not even an empty one.
    pub is_first: bool,
    pub object: Option<&'a str>,
    pub columns: Vec<OutputColumn>,
    pub is_valid: Vec<bool>,
    /// The rows that are invalid or fail a check, in order. It is empty unless the sink [needs them](RowSink::needs_faulty_rows).
    pub faulty: Vec<FailedRow>,
}

pub struct FailedRow {
    /// The row's index within the block.
    pub row: usize,
    /// The row as it was sent, with one cell for each column.
    pub sent: SentRow,
    pub faults: Vec<RowError>,
}

pub struct RowError {
    /// The id of the failed check or of the read error.
    pub id: String,
    pub message: String,
}

/// Takes the rows of a batch, block by block.
pub trait RowSink: Sync {
    /// Converts a block's rows, on any thread and in any order. The returned steps are run in the order of the batch.
    fn convert(&self, rows: &ValidatedRows) -> io::Result<Append<'_>>;

    /// Looking up the faulty rows takes time, and a sink that only drops them can do without.
    fn needs_faulty_rows(&self) -> bool {
        true
    }
}

/// Adds converted rows to their sink.
pub type Append<'a> = Box<dyn FnOnce() -> io::Result<()> + Send + 'a>;

/// The rows that fail one check of the report.
pub struct FailingRows {
    pub id: String,
    pub description: String,
    pub rows: RoaringTreemap,
}

pub fn run(
    blocks: Blocks,
    parts: &[Part],
    (failing, totals): (&[FailingRows], &Totals),
    sink: &dyn RowSink,
) -> Result<(), Stop> {
    let (reader, Totals { blocks: starts, invalid, read_errors, .. }) = (blocks.reader, totals);
    let has_read_errors = !read_errors.is_empty();
    let convert = |index: usize, block: Block| {
        let ((rows, columns), first_row) = (reader.decode_all_columns(&block)?, starts[index].0);
        let is_valid: Vec<_> = (first_row..).take(rows).map(|row| !invalid.contains(row)).collect();
        let mut faulty = Vec::new();
        if sink.needs_faulty_rows() {
            let mut faults: Vec<_> = is_valid.iter().map(|_| Vec::new()).collect();
            if has_read_errors && is_valid.contains(&false) {
                add_read_errors(reader, &block, &mut faults)?;
            }
            add_failures(failing, first_row, &mut faults);
            faulty = as_sent(reader, &block, &columns, faults)?;
        }
        let object = parts[block.start.part].name.as_deref();
        Ok(sink.convert(&ValidatedRows { first_row, is_first: index == 0, object, columns, is_valid, faulty })?)
    };
    blocks.for_each(convert, |append| Ok(append()?))?;
    if totals.rows == 0 {
        let (columns, is_first) = (reader.empty_columns()?, totals.blocks.is_empty());
        let (is_valid, faulty) = (Vec::new(), Vec::new());
        sink.convert(&ValidatedRows { first_row: 0, is_first, object: None, columns, is_valid, faulty })?()?;
    }
    Ok(())
}

/// `faults` has a list for each of the block's rows.
fn add_read_errors(reader: &dyn Reader, block: &Block, faults: &mut [Vec<RowError>]) -> Result<(), Stop> {
    let chunk = reader.decode(block)?;
    for (row, reason) in chunk.broken {
        faults[row].push(RowError { id: ReadErrors::id_of(None), message: format!("the row {reason}") });
    }
    for (heading, cells) in reader.layout().columns.iter().zip(&chunk.columns) {
        for (row, reason) in cells.iter().flat_map(|cells| &cells.unreadable) {
            faults[*row].push(RowError { id: ReadErrors::id_of(Some(&heading.name)), message: (*reason).into() });
        }
    }
    Ok(())
}

fn add_failures(failing: &[FailingRows], first_row: u64, faults: &mut [Vec<RowError>]) {
    let end = first_row + faults.len() as u64;
    for check in failing {
        let mut rows = check.rows.iter();
        rows.advance_to(first_row);
        for row in rows.take_while(|row| *row < end) {
            let message = format!("expected: {}", check.description);
            faults[(row - first_row) as usize].push(RowError { id: check.id.clone(), message });
        }
    }
}

/// Returns the rows that have a fault, with their cells as they were sent.
fn as_sent(
    reader: &dyn Reader,
    block: &Block,
    columns: &[OutputColumn],
    faults: Vec<Vec<RowError>>,
) -> Result<Vec<FailedRow>, Stop> {
    let indices: Vec<_> = columns.iter().map(|column| column.place).collect();
    let faulty: Vec<_> = faults.into_iter().enumerate().filter(|(_, faults)| !faults.is_empty()).collect();
    let lookups: Vec<Lookup> = faulty.iter().map(|(row, _)| (*row, &indices[..])).collect();
    let sent = if lookups.is_empty() { Vec::new() } else { reader.look_up(block, &lookups)? };
    Ok(faulty.into_iter().zip(sent).map(|((row, faults), sent)| FailedRow { row, sent, faults }).collect())
}
