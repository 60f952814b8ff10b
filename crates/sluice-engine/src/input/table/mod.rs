//! Reads the live rows of a Delta or Iceberg table, from a [`Snapshot`] and the files that it describes.
//!
//! The batch's first part is the snapshot, as JSON. The data files follow, and then the files of equality deletes.

mod conform;
mod deletes;
mod file;
mod projection;
mod snapshot;

use std::sync::Arc;

use polars::prelude::ArrowSchema;

use super::{Layer, Part, Request, Stop, unreadable};
use deletes::EqualityDeletes;

pub(crate) use conform::constant;
pub use deletes::read_position_deletes;
pub(super) use file::TableFile;
pub use snapshot::{DataFile, Field, Primitive, RowPositions, Snapshot, Type};

/// What all data files of a table share.
struct Table {
    snapshot: Snapshot,
    schema: ArrowSchema,
    equality_deletes: EqualityDeletes,
}

/// Marks a part as one of a table's.
#[derive(Clone)]
pub struct TableMember {
    table: Arc<Table>,
    /// The index of the data file. It is `None` for the part that stands in for a table without any.
    index: Option<usize>,
}

impl std::fmt::Debug for TableMember {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.index.fmt(formatter)
    }
}

/// Returns the parts that hold the table's rows.
pub(super) fn data_parts(description: &Part, files: &[Part], request: &Request) -> Result<Vec<Part>, Stop> {
    let mut json = Vec::new();
    description.read_bytes(Layer::AsSent, request.scratch, &mut |bytes| json.extend(bytes))?;
    let snapshot: Snapshot = serde_json::from_slice(&json).map_err(std::io::Error::other)?;
    let Some((data, deletes)) = files.split_at_checked(snapshot.data_files.len()) else {
        return Err(std::io::Error::other("a table's files are not those of its snapshot").into());
    };
    for (part, DataFile { bytes: stated, .. }) in data.iter().zip(&snapshot.data_files) {
        let found = part.bytes()?;
        if found != *stated {
            return part
                .name_in_error(unreadable(format!("the file has {found} bytes, but the table states {stated}")));
        }
    }
    let schema: ArrowSchema = snapshot.columns.iter().map(Field::to_arrow).collect();
    if schema.len() != snapshot.columns.len() || schema.is_empty() {
        return unreadable("the table's schema repeats a column's name, or has no column");
    }
    let equality_deletes = EqualityDeletes::read(deletes, &snapshot.equality_deletes, request)?;
    let table = Arc::new(Table { snapshot, schema, equality_deletes });
    let member = |index, part: &Part| Part { table: Some(TableMember { table: table.clone(), index }), ..part.clone() };
    Ok(match data {
        [] => vec![member(None, description)],
        data => data.iter().enumerate().map(|(index, part)| member(Some(index), part)).collect(),
    })
}
