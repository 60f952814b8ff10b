//! Reads a validated batch once more to pass its rows to a sink, marked as valid or invalid.

use std::io;

use roaring::RoaringTreemap;
use sluice_contract::report::ReadErrors;

use crate::Control;
use crate::input::{Lookup, OutputColumn, Part, Reader, SentRow, Stop};
use crate::tally::RowSet;

/// One block's rows.
pub struct ValidatedRows<'a> {
    /// The index of the block's first row in the batch, counted from 0.
    pub first_row: u64,
    pub object: Option<&'a str>,
    pub columns: Vec<OutputColumn>,
    pub is_valid: Vec<bool>,
    /// The rows that are invalid or fail a check, in order.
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
pub trait RowSink {
    fn take(&mut self, rows: &ValidatedRows) -> io::Result<()>;
}

/// The rows that fail one check of the report.
pub struct FailingRows {
    pub id: String,
    pub description: String,
    pub rows: RoaringTreemap,
}

pub fn run(
    reader: &dyn Reader,
    parts: &[Part],
    (failing, invalid): (&[FailingRows], &RowSet),
    sink: &mut dyn RowSink,
    control: &Control,
) -> Result<(), Stop> {
    let mut failing: Vec<_> = failing.iter().map(|check| (check, check.rows.iter().peekable())).collect();
    let (mut cursor, mut first_row) = (reader.start(), 0);
    while let Some(block) = reader.cut(cursor)? {
        control.check_cancelled()?;
        let (rows, columns) = reader.decode_all_columns(&block)?;
        let is_valid: Vec<_> = (first_row..).take(rows).map(|row| !invalid.contains(row)).collect();
        let mut faults: Vec<Vec<RowError>> = is_valid.iter().map(|_| Vec::new()).collect();
        if is_valid.contains(&false) {
            let chunk = reader.decode(&block)?;
            for (row, reason) in chunk.broken {
                faults[row].push(RowError { id: ReadErrors::id_of(None), message: format!("the row {reason}") });
            }
            for (heading, cells) in reader.layout().columns.iter().zip(&chunk.columns) {
                for (row, reason) in cells.iter().flat_map(|cells| &cells.unreadable) {
                    faults[*row]
                        .push(RowError { id: ReadErrors::id_of(Some(&heading.name)), message: (*reason).into() });
                }
            }
        }
        for (check, rest) in &mut failing {
            while let Some(row) = rest.next_if(|row| *row < first_row + rows as u64) {
                let message = format!("expected: {}", check.description);
                faults[(row - first_row) as usize].push(RowError { id: check.id.clone(), message });
            }
        }

        let indices: Vec<_> = columns.iter().map(|column| column.place).collect();
        let faulty: Vec<_> = faults.into_iter().enumerate().filter(|(_, faults)| !faults.is_empty()).collect();
        let lookups: Vec<Lookup> = faulty.iter().map(|(row, _)| (*row, &indices[..])).collect();
        let sent = if lookups.is_empty() { Vec::new() } else { reader.look_up(&block, &lookups)? };
        let faulty =
            faulty.into_iter().zip(sent).map(|((row, faults), sent)| FailedRow { row, sent, faults }).collect();
        sink.take(&ValidatedRows {
            first_row,
            object: parts[block.start.part].name.as_deref(),
            columns,
            is_valid,
            faulty,
        })?;
        (cursor, first_row) = (block.next, first_row + rows as u64);
    }
    if first_row == 0 {
        let columns = reader.empty_columns()?;
        sink.take(&ValidatedRows { first_row, object: None, columns, is_valid: Vec::new(), faulty: Vec::new() })?;
    }
    Ok(())
}
