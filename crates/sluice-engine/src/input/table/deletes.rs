//! Reads Iceberg's Parquet files of position deletes and equality deletes.

use std::path::Path;

use hashbrown::HashMap;
use polars::prelude::Series;
use polars_arrow::bitmap::MutableBitmap;
use sluice_contract::limits::Limits;
use sluice_contract::model::ReadOptions;

use super::projection::ProjectedFile;
use super::snapshot::{Field, Primitive, Type};
use crate::input::columnar::{BlockLimits, ColumnFile};
use crate::input::{Cursor, Label, Part, Request, Scratch, Stop, cell_json, unreadable};

const BLOCK_LIMITS: BlockLimits = BlockLimits { rows: 1 << 16, bytes: 16 << 20 };

/// The deleted keys of all files, grouped by the columns that they compare.
pub struct EqualityDeletes(Vec<KeySet>);

struct KeySet {
    columns: Vec<Field>,
    /// The indices of the files that compare these columns.
    files: Vec<usize>,
    /// For each key, the files that delete it.
    keys: HashMap<Box<[u8]>, Vec<usize>>,
}

impl EqualityDeletes {
    pub fn read(parts: &[Part], compared: &[Vec<Field>], request: &Request) -> Result<Self, Stop> {
        let mut sets: Vec<KeySet> = Vec::new();
        for (file, (part, columns)) in parts.iter().zip(compared).enumerate() {
            let index = sets.iter().position(|set| set.columns == *columns).unwrap_or_else(|| {
                sets.push(KeySet { columns: columns.clone(), files: Vec::new(), keys: HashMap::new() });
                sets.len() - 1
            });
            let set = &mut sets[index];
            set.files.push(file);
            part.name_in_error(read_blocks(part, columns, request, &mut |values| {
                for_each_key(values, |_, key| set.keys.entry(key.into()).or_default().push(file));
                Ok(())
            }))?;
        }
        Ok(Self(sets))
    }

    pub fn columns(&self) -> impl Iterator<Item = &Field> + Clone {
        self.0.iter().flat_map(|set| &set.columns)
    }

    /// Unsets the rows that one of the `applying` files deletes. `values` takes an index into [`Self::columns`].
    pub fn unset_deleted(
        &self,
        live: &mut MutableBitmap,
        applying: &[usize],
        values: impl Fn(usize) -> Result<Series, Stop>,
    ) -> Result<(), Stop> {
        let (any_applies, mut end) =
            (|files: &[usize]| files.iter().any(|file| applying.binary_search(file).is_ok()), 0);
        for set in &self.0 {
            let columns = end..end + set.columns.len();
            end = columns.end;
            if any_applies(&set.files) {
                for_each_key(&columns.map(&values).collect::<Result<Vec<_>, _>>()?, |row, key| {
                    if set.keys.get(key).is_some_and(|files| any_applies(files)) {
                        live.set(row, false);
                    }
                });
            }
        }
        Ok(())
    }
}

/// Encodes each row's values, so that equal rows get equal bytes. Both sides have the table's types, and null equals
/// null.
fn for_each_key(columns: &[Series], mut take: impl FnMut(usize, &[u8])) {
    let mut encoders: Vec<_> = columns.iter().map(|series| innermost(series.clone())).collect();
    encoders.iter_mut().for_each(|series| *series = series.to_physical_repr().rechunk());
    let mut encoders: Vec<_> = encoders.iter().map(encoder).collect();
    let mut key = Vec::new();
    for row in 0..columns.first().map_or(0, |series| series.len()) {
        key.clear();
        for encode in &mut encoders {
            let start = key.len();
            let length = encode(row, &mut key).map_or(usize::MAX, |()| key.len() - start);
            key.extend(length.to_le_bytes());
        }
        take(row, &key);
    }
}

fn innermost(series: Series) -> Series {
    let field = series.try_struct().and_then(|structs| structs.fields_as_series().pop());
    field.map_or(series, innermost)
}

/// Appends a row's value to a key, and returns `None` for a null.
type Encoder<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) -> Option<()> + 'a>;

fn encoder(series: &Series) -> Encoder<'_> {
    use polars_arrow::array::StaticArray;
    if let Some(numbers) = series.try_i64().map(|numbers| numbers.downcast_as_array()) {
        Box::new(move |row, key| numbers.get(row).map(|number| key.extend(number.to_le_bytes())))
    } else if let Some(numbers) = series.try_i32().map(|numbers| numbers.downcast_as_array()) {
        Box::new(move |row, key| numbers.get(row).map(|number| key.extend(number.to_le_bytes())))
    } else if let Some(texts) = series.try_str().map(|texts| texts.downcast_as_array()) {
        Box::new(move |row, key| texts.get(row).map(|text| key.extend(text.as_bytes())))
    } else {
        Box::new(move |row, key| {
            key.extend(cell_json(series, row).as_bytes());
            Some(())
        })
    }
}

/// Passes the columns of each block to `take`. The file must have all of them.
fn read_blocks(
    part: &Part,
    columns: &[Field],
    request: &Request,
    take: &mut dyn FnMut(&[Series]) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let (file, mut cursor) = (ProjectedFile::open(part, columns.iter(), None, request)?, Cursor::default());
    if let Some(missing) = (0..columns.len()).find(|column| !file.is_stored(*column)) {
        return unreadable(format!("the delete file lacks the column `{}`", columns[missing].name));
    }
    while let Some(block) = file.parquet.cut(cursor, BLOCK_LIMITS)? {
        request.scratch.check_cancelled()?;
        let values = (0..columns.len()).map(|column| file.column(&block, column, block.stored_rows()));
        take(&values.collect::<Result<Vec<_>, _>>()?)?;
        cursor = block.next;
    }
    Ok(())
}

/// Passes each data file's path and row position in a file of position deletes to `take`.
pub fn read_position_deletes(
    path: &Path,
    (limits, scratch): (&Limits, &Scratch),
    take: &mut dyn FnMut(&str, u64),
) -> Result<(), Stop> {
    /// The field ids that the specification reserves for the two columns.
    const COLUMNS: [(&str, i32, Primitive); 2] =
        [("file_path", 2_147_483_546, Primitive::String), ("pos", 2_147_483_545, Primitive::Int64)];
    let columns = COLUMNS.map(|(name, id, primitive)| Field {
        name: name.to_owned(),
        id: Some(id),
        stored_names: vec![name.to_owned()],
        kind: Type::Primitive(primitive),
        default: None,
    });
    let options = ReadOptions::default();
    let request = Request::new(&options, *limits, BLOCK_LIMITS.bytes, scratch);
    read_blocks(&Part::file(path, Label::Parquet), &columns, &request, &mut |values| {
        let (paths, positions) = values[0].try_str().zip(values[1].try_i64()).expect("the columns have these types");
        for (path, position) in paths.downcast_as_array().iter().zip(positions.downcast_as_array().iter()) {
            let Some((path, position)) = path.zip(position.and_then(|position| u64::try_from(*position).ok())) else {
                return unreadable("a position delete has a null or a negative position");
            };
            take(path, position);
        }
        Ok(())
    })
}
