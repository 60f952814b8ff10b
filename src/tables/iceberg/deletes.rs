//! Works out which of an Iceberg table's deletes apply to which data files. A delete file that applies to none of them
//! is never fetched.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use roaring::RoaringTreemap;
use sluice_engine::input::Stop;
use sluice_engine::input::table::{RowPositions, read_position_deletes};

use super::manifests::{Content, LiveFile};
use super::partitions::{Partition, PartitionSpecs};
use super::paths::{Paths, in_file};
use crate::tables::{Reading, unreadable};

const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

/// Returns, for each data file, the rows that a deletion vector or files of position deletes remove.
pub fn deleted_rows(
    data: &[LiveFile],
    deletes: &[LiveFile],
    paths: &Paths,
    reading: &Reading,
) -> Result<Vec<RowPositions>, Stop> {
    let by_path: HashMap<_, _> = data.iter().enumerate().map(|(index, file)| (file.path.as_str(), index)).collect();
    let target_of = |delete: &LiveFile, path: &str| {
        let applies =
            |file: &LiveFile| file.sequence_number <= delete.sequence_number && file.partition == delete.partition;
        by_path.get(path).copied().filter(|index| applies(&data[*index]))
    };
    let positional = deletes.iter().filter(|delete| delete.content == Content::PositionDeletes);
    let (all_vectors, mut position_files): (Vec<_>, Vec<_>) =
        positional.partition(|delete| delete.has_format("PUFFIN"));
    let mut rows: Vec<_> = data.iter().map(|_| RowPositions::default()).collect();

    let mut vectors = HashMap::new();
    for vector in all_vectors {
        let Some(path) = &vector.referenced_data_file else {
            return unreadable("a deletion vector names no data file");
        };
        if target_of(vector, path).is_some_and(|target| vectors.insert(target, vector).is_some()) {
            return unreadable("the Iceberg table has two deletion vectors for one data file");
        }
    }
    for ((target, vector), (name, copy)) in
        vectors.iter().zip(paths.fetch(vectors.values().map(|vector| &*vector.path))?)
    {
        rows[*target].0 = in_file(&name, read_vector(&copy, vector))?;
    }

    // A vector includes all earlier position deletes of its file.
    let target_without_vector =
        |delete: &LiveFile, path: &str| target_of(delete, path).filter(|target| !vectors.contains_key(target));
    let mut oldest_by_partition = HashMap::<&Partition, i64>::new();
    for file in data {
        let oldest = oldest_by_partition.entry(&file.partition).or_insert(i64::MAX);
        *oldest = file.sequence_number.min(*oldest);
    }
    position_files.retain(|delete| match &delete.referenced_data_file {
        Some(path) => target_without_vector(delete, path).is_some(),
        None => oldest_by_partition.get(&delete.partition).is_some_and(|oldest| *oldest <= delete.sequence_number),
    });
    position_files.iter().try_for_each(|delete| delete.require_format("PARQUET"))?;
    for (delete, (name, copy)) in
        position_files.iter().zip(paths.fetch(position_files.iter().map(|delete| &*delete.path))?)
    {
        let mut delete_row = |path: &str, position| {
            target_without_vector(delete, path).into_iter().for_each(|target| _ = rows[target].0.insert(position));
        };
        in_file(&name, read_position_deletes(&copy, (reading.limits, &reading.scratch), &mut delete_row))?;
    }
    Ok(rows)
}

/// A vector is its length, a magic number, a Roaring bitmap, and a checksum of the last two.
fn read_vector(copy: &Path, vector: &LiveFile) -> Result<RoaringTreemap, Stop> {
    let Some((offset, size)) = vector.extent else { return unreadable("a deletion vector has no offset or size") };
    let (mut file, mut bytes) = (File::open(copy)?, Vec::new());
    file.seek(SeekFrom::Start(offset.min(file.metadata()?.len())))?;
    file.take(size).read_to_end(&mut bytes)?;
    let parse = || {
        let (length, rest) = bytes.split_first_chunk()?;
        let (checked, checksum) = rest.split_last_chunk()?;
        let is_intact = u32::from_be_bytes(*length) as usize == checked.len()
            && u32::from_be_bytes(*checksum) == crc32fast::hash(checked);
        RoaringTreemap::deserialize_from(checked.strip_prefix(&VECTOR_MAGIC).filter(|_| is_intact)?).ok()
    };
    match parse() {
        Some(rows) if i64::try_from(rows.len()) == Ok(vector.records) => Ok(rows),
        Some(_) => unreadable("a deletion vector has another number of rows than its manifest states"),
        None => unreadable("a deletion vector is damaged"),
    }
}

/// Returns the files of equality deletes that apply to any data file, and for each data file the indices of its own.
pub fn equality_deletes<'a>(
    data: &[LiveFile],
    deletes: &'a [LiveFile],
    specs: &PartitionSpecs,
) -> (Vec<&'a LiveFile>, Vec<Vec<usize>>) {
    let mut all: Vec<_> = deletes.iter().filter(|delete| delete.content == Content::EqualityDeletes).collect();
    all.sort_by_key(|delete| &delete.path);
    // A delete without a partition applies to every partition.
    let mut by_partition = HashMap::<Option<&Partition>, Vec<usize>>::new();
    for (index, delete) in all.iter().enumerate() {
        let partition = Some(&delete.partition).filter(|partition| !specs.is_unpartitioned(partition));
        by_partition.entry(partition).or_default().push(index);
    }
    let applying_to = |file: &LiveFile| {
        let in_scope = [None, Some(&file.partition)].map(|partition| by_partition.get(&partition).cloned());
        let later =
            in_scope.into_iter().flatten().flatten().filter(|index| file.sequence_number < all[*index].sequence_number);
        later.collect::<BTreeSet<_>>()
    };
    let applying: Vec<_> = data.iter().map(applying_to).collect();
    let used: Vec<_> = applying.iter().flatten().copied().collect::<BTreeSet<_>>().into_iter().collect();
    let renumbered =
        |own: &BTreeSet<usize>| own.iter().map(|index| used.partition_point(|other| other < index)).collect();
    (used.iter().map(|index| all[*index]).collect(), applying.iter().map(renumbered).collect())
}
