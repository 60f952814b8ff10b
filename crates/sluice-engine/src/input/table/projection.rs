//! A Parquet file of a table, read as a given list of the table's fields.

use std::collections::BTreeMap;

use polars::prelude::{PlSmallStr, Series};
use sluice_contract::model::ReadOptions;

use super::conform::{Origin, field_id, index_by_id};
use super::snapshot::Field;
use crate::input::columnar::{ColumnFile, ParquetFile};
use crate::input::{Block, Part, Request, Stop, unreadable};

pub struct ProjectedFile {
    pub parquet: ParquetFile,
    origins: Vec<(PlSmallStr, Origin)>,
}

/// A file's partition values by column name, and whether they count even if the file has the column.
type Partition<'a> = (&'a BTreeMap<String, Option<String>>, bool);

impl ProjectedFile {
    pub fn open<'a>(
        part: &Part,
        fields: impl Iterator<Item = &'a Field> + Clone,
        partition: Option<Partition>,
        request: &Request,
    ) -> Result<Self, Stop> {
        // The table's schema decides how a file is read, and the contract only sees the result.
        let options = ReadOptions::default();
        let request = &Request::new(&options, request.limits, request.block_bytes, request.scratch);
        let parquet = ParquetFile::open_in_table(part.source()?, request)?;
        let stored: Vec<_> = parquet.schema().iter_values().cloned().collect();
        let has_names = fields.clone().any(|field| !field.stored_names.is_empty());
        if !has_names && stored.iter().all(|stored| field_id(stored).is_none()) {
            return unreadable("the file has no field ids, and the table has no mapping of names");
        }
        let origin = |field: &Field| {
            let from_partition = partition.and_then(|(values, comes_first)| {
                values.get(&field.name).filter(|_| comes_first || index_by_id(field, &stored).is_none())
            });
            let origin = match from_partition {
                _ if field.kind.to_arrow().is_err() => Origin::constant(field, None, request),
                Some(value) => Origin::constant(field, value.as_deref(), request),
                None => Origin::of(field, &stored, request),
            };
            Ok((field.name.as_str().into(), origin?))
        };
        Ok(Self { origins: fields.map(origin).collect::<Result<_, Stop>>()?, parquet })
    }

    pub fn is_stored(&self, column: usize) -> bool {
        matches!(self.origins[column].1, Origin::Stored(..))
    }

    /// Returns a column's values in the first `rows` rows of a block, whether they are deleted or not.
    pub fn column(&self, block: &Block, column: usize, rows: usize) -> Result<Series, Stop> {
        let (name, origin) = &self.origins[column];
        let values = match origin {
            Origin::Constant(value) => value.new_from_index(0, rows),
            Origin::Stored(index, conversion) => {
                conversion.apply(self.parquet.column(block, *index, rows)?).map_err(|_| {
                    Stop::Unreadable(format!("column `{name}` has a value that does not fit the table's type"))
                })?
            }
        };
        Ok(values.rechunk().with_name(name.clone()))
    }
}
