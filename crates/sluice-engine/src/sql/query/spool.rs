//! Rows that wait on disk for the end of the pass.

use std::io;
use std::ops::Range;

use super::memory::Reservation;
use super::{Flow, encoding};
use crate::spill::{Budget, SpillFile};
use crate::sql::vector::{Builder, Rows};

/// A page ends at a row count or a size in bytes, so later steps get the same pages however the batch was chunked.
pub const PAGE_ROWS: usize = 4096;
const PAGE_BYTES: usize = 256 << 10;

pub struct Spool {
    /// Empty builders for the columns' types.
    columns: Vec<Builder>,
    /// The byte range and the row count of each page in the file.
    written: Vec<(Range<u64>, usize)>,
    last_page: (Vec<u8>, usize),
    file: SpillFile,
    budget: Budget,
    reservation: Reservation,
}

impl Spool {
    pub fn new(budget: Budget, reservation: Reservation) -> Self {
        let (columns, written, last_page, file) = Default::default();
        Self { columns, written, last_page, file, budget, reservation }
    }

    pub fn add(&mut self, rows: &Rows) -> Flow {
        if self.columns.is_empty() {
            self.columns = rows.builders();
        }
        let (page, count) = &mut self.last_page;
        for row in 0..rows.len {
            rows.columns.iter().for_each(|column| encoding::write(&column.get(row), page));
            *count += 1;
            if *count == PAGE_ROWS || page.len() >= PAGE_BYTES {
                self.reservation.grow(page.len())?;
                self.written.push((self.file.append(page, &self.budget)?, std::mem::take(count)));
                page.clear();
            }
        }
        Ok(())
    }

    pub fn pages(&self) -> impl Iterator<Item = io::Result<Rows>> {
        let written = self.written.iter().map(|(extent, len)| Ok(self.decode(&self.file.read(extent.clone())?, *len)));
        let last = Some(&self.last_page).into_iter().filter(|(_, len)| *len > 0);
        written.chain(last.map(|(page, len)| Ok(self.decode(page, *len))))
    }

    fn decode(&self, mut page: &[u8], len: usize) -> Rows {
        let mut columns = self.columns.clone();
        for _ in 0..len {
            columns.iter_mut().for_each(|column| _ = column.push(encoding::read(&mut page)));
        }
        Rows { len, columns: columns.into_iter().map(Builder::finish).collect() }
    }
}
