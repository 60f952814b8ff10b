//! One data file of a table, with the table's columns and without its deleted rows.

use polars::prelude::{ArrowSchema, BooleanChunked, PlSmallStr, Series};
use polars_arrow::bitmap::{Bitmap, MutableBitmap};

use super::TableMember;
use super::projection::ProjectedFile;
use super::snapshot::DataFile;
use crate::input::columnar::{BlockLimits, ColumnFile, catch_decode_errors};
use crate::input::{Block, Cursor, Part, Request, Stop};

pub struct TableFile {
    member: TableMember,
    /// The table's columns, and then those that equality deletes compare. It is `None` if the table has no data file.
    file: Option<ProjectedFile>,
}

impl TableFile {
    pub fn open(part: &Part, member: &TableMember, request: &Request) -> Result<Self, Stop> {
        let (table, snapshot) = (&member.table, &member.table.snapshot);
        let open = |index: usize| {
            let data_file = &snapshot.data_files[index];
            let compared = table.equality_deletes.columns().filter(|_| !data_file.equality_deletes.is_empty());
            let partition = (&data_file.partition_values, snapshot.partition_values_come_first);
            ProjectedFile::open(part, snapshot.columns.iter().chain(compared), Some(partition), request)
        };
        Ok(Self { member: member.clone(), file: member.index.map(open).transpose()? })
    }

    /// Returns which rows of a block are not deleted, or `None` if the file has no deletes.
    fn live_rows(&self, file: &ProjectedFile, data_file: &DataFile, block: &Block) -> Result<Option<Bitmap>, Stop> {
        if data_file.deleted_rows.0.is_empty() && data_file.equality_deletes.is_empty() {
            return Ok(None);
        }
        let (first, mut live) = (file.parquet.first_row(block), MutableBitmap::from_len_set(block.stored_rows()));
        let mut deleted = data_file.deleted_rows.0.iter();
        deleted.advance_to(first);
        for position in deleted.take_while(|position| position - first < block.stored_rows() as u64) {
            live.set((position - first) as usize, false);
        }
        let table = &self.member.table;
        let compared = |column| file.column(block, table.snapshot.columns.len() + column, block.stored_rows());
        table.equality_deletes.unset_deleted(&mut live, &data_file.equality_deletes, compared)?;
        Ok(Some(live.freeze()))
    }
}

impl ColumnFile for TableFile {
    const FORMAT: &str = "Parquet";
    const REFUSES_UNSUPPORTED_COLUMNS: bool = true;

    fn schema(&self) -> &ArrowSchema {
        &self.member.table.schema
    }

    fn cut(&self, mut cursor: Cursor, limits: BlockLimits) -> Result<Option<Block>, Stop> {
        let Some((file, index)) = self.file.as_ref().zip(self.member.index) else { return Ok(None) };
        while let Some(mut block) = file.parquet.cut(cursor, limits)? {
            block.live = self.live_rows(file, &self.member.table.snapshot.data_files[index], &block)?;
            if block.rows() > 0 {
                return Ok(Some(block));
            }
            cursor = block.next;
        }
        Ok(None)
    }

    fn column(&self, block: &Block, column: usize, rows: usize) -> Result<Series, Stop> {
        let file = self.file.as_ref().expect("only a data file has blocks");
        let Some(live) = block.live.clone().filter(|live| live.unset_bits() > 0) else {
            return file.column(block, column, rows);
        };
        let stored = file.column(block, column, block.stored_rows())?;
        catch_decode_errors(Self::FORMAT, "a column", || {
            stored.filter(&BooleanChunked::from_bitmap(PlSmallStr::EMPTY, live))
        })
    }

    fn row_numbers(&self, block: &Block) -> Option<Vec<u64>> {
        let first = self.file.as_ref()?.parquet.first_row(block) + 1;
        let is_live = |row: &usize| block.live.as_ref().is_none_or(|live| live.get_bit(*row));
        Some((0..block.stored_rows()).filter(is_live).map(|row| first + row as u64).collect())
    }
}
