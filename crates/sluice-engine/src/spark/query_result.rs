//! Decodes the Arrow streams that Spark returns for a query.

use std::io::{self, Cursor};

use polars::prelude::DataType;
use polars_arrow::io::ipc::read::{StreamReader, StreamState, read_stream_metadata};
use sluice_contract::model::ColumnType;

use crate::input::{cell_text, column_type, series_of};

#[derive(Default)]
pub struct QueryResult {
    pub columns: Vec<(String, ColumnType)>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl QueryResult {
    pub fn of(streams: &[Vec<u8>]) -> io::Result<Self> {
        let mut result = Self::default();
        for stream in streams {
            let mut bytes = Cursor::new(stream);
            let metadata = read_stream_metadata(&mut bytes).map_err(io::Error::other)?;
            let fields: Vec<_> = metadata.schema.iter_values().cloned().collect();
            result.columns = fields
                .iter()
                .map(|field| (field.name.to_string(), column_type(&DataType::from_arrow_field(field))))
                .collect();
            for state in StreamReader::new(bytes, metadata, None) {
                let StreamState::Some(batch) = state.map_err(io::Error::other)? else { break };
                let height = batch.height();
                if height == 0 {
                    continue;
                }
                let columns =
                    fields.iter().zip(batch.into_arrays()).map(|(field, array)| series_of(field, vec![array]));
                let columns = columns.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
                result
                    .rows
                    .extend((0..height).map(|row| columns.iter().map(|column| cell_text(column, row)).collect()));
            }
        }
        Ok(result)
    }
}
