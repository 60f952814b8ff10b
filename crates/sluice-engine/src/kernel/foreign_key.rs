//! Checks that each row's key exists in a referenced table.

use std::sync::Arc;

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::ColumnType;
use sluice_contract::model::rules::stateful::ForeignKey;

use crate::columns::Columns;
use crate::history::key_table::{self, KeyTable};
use crate::history::lookups::RunInputs;
use crate::values::canonical::Canonical;
use crate::values::frame::Frame;

pub struct ForeignKeyKernel {
    columns: Vec<(usize, ColumnType)>,
    index: Arc<[KeyTable]>,
    nulls_pass: bool,
}

impl ForeignKeyKernel {
    pub fn bind(key: &ForeignKey, read: &[usize], columns: &Columns, inputs: &RunInputs) -> Result<Self, String> {
        Ok(Self { columns: columns.with_kinds(read), index: inputs.index_for(key)?, nulls_pass: key.nulls_pass })
    }

    pub fn passing(&self, frame: &Frame) -> PolarsResult<Bitmap> {
        let (cells, mut key) = (Canonical::new(frame, &self.columns)?, Vec::new());
        let passes = |row| {
            if cells.has_null(row) {
                return self.nulls_pass;
            }
            key.clear();
            cells.write(row, &mut key);
            self.index.iter().any(|table| table.payloads(key_table::hash(&key), &key).next().is_some())
        };
        Ok((0..frame.rows()).map(passes).collect())
    }
}
