//! A query's memory budget for the rows that it has to buffer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sluice_contract::model::sql::value::{SqlResult, Value};

use super::{Flow, Halt};
use crate::sql::vector::{Builder, Rows};

/// A budget, as the number of bytes that are left. Its clones share that number.
#[derive(Clone)]
pub struct MemoryBudget(Arc<AtomicUsize>);

/// Bytes taken from a budget. They are returned when the reservation is dropped.
pub struct Reservation {
    memory: MemoryBudget,
    bytes: usize,
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    pub fn reserve(&self) -> Reservation {
        Reservation { memory: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    pub fn grow(&mut self, bytes: usize) -> Flow {
        let taken = self.memory.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes));
        taken.map(|_| self.bytes += bytes).or(Err(Halt::OverBudget))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.memory.0.fetch_add(self.bytes, Ordering::Relaxed);
    }
}

/// Rows that are gathered in memory.
pub struct BufferedRows {
    pub len: usize,
    columns: Vec<Builder>,
    reservation: Reservation,
}

impl BufferedRows {
    pub fn new(memory: &MemoryBudget) -> Self {
        Self { len: 0, columns: Vec::new(), reservation: memory.reserve() }
    }

    pub fn add(&mut self, rows: &Rows) -> Flow {
        if self.len == 0 {
            self.columns = rows.builders();
        }
        self.len += rows.len;
        for (builder, column) in self.columns.iter_mut().zip(&rows.columns) {
            fill(builder, (0..rows.len).map(|row| column.get(row)), &mut self.reservation)?;
        }
        // The caller also stores an index for each row, to sort the rows or to look them up.
        self.reservation.grow(rows.len * size_of::<usize>())
    }

    pub fn finish(self) -> (Rows, Reservation) {
        (Rows { len: self.len, columns: self.columns.into_iter().map(Builder::finish).collect() }, self.reservation)
    }
}

/// Appends the cells to the builder, and grows the reservation about once per megabyte.
fn fill<'v>(
    builder: &mut Builder,
    cells: impl Iterator<Item = SqlResult<Value<'v>>>,
    reservation: &mut Reservation,
) -> Flow {
    const STEP: usize = 1 << 20;
    let mut bytes = 0;
    for cell in cells {
        bytes += builder.push(cell);
        if bytes > STEP {
            reservation.grow(std::mem::take(&mut bytes))?;
        }
    }
    reservation.grow(bytes)
}
