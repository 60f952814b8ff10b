//! Reads the rows of a sample as they were sent, before any type is known.

use sluice_contract::model::ReadOptions;

use super::Profiler;
use crate::blocks::Blocks;
use crate::input::{Batch, Block, Lookup, Part, Reader, SentRow, Stop};
use crate::{request, with_redetection};

impl Profiler<'_> {
    /// Runs `work` on a reader that decodes no column. It may be run several times.
    pub(super) fn read_untyped<T>(
        &self,
        parts: &[Part],
        options: &ReadOptions,
        work: impl FnMut(&dyn Reader) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let scratch = self.settings.scratch(self.control);
        let request = request::without_columns(options, self.settings, &scratch);
        with_redetection(&mut Batch::of(parts), &request, work)?.map_err(Stop::Unreadable)
    }

    pub(super) fn blocks<'a>(&'a self, reader: &'a dyn Reader) -> Blocks<'a> {
        Blocks { reader, threads: self.settings.threads, control: self.control }
    }
}

pub fn rows_of(reader: &dyn Reader, block: &Block) -> Result<Vec<SentRow>, Stop> {
    let columns: Vec<_> = (0..reader.layout().columns.len()).collect();
    let lookups: Vec<Lookup> = (0..reader.decode(block)?.rows).map(|row| (row, &columns[..])).collect();
    reader.look_up(block, &lookups)
}

/// Returns a cell without the spaces around it, or an empty text for a null.
pub fn cell(row: &SentRow, column: usize) -> &str {
    row.cells.get(column).and_then(Option::as_ref).map_or("", |cell| cell.text.trim())
}
