//! Walks a snapshot's manifests, to list its live data files and delete files.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use sluice_engine::input::Stop;
use sluice_engine::input::avro::records_as_json;

use super::metadata::{ENCRYPTED, Version};
use super::partitions::{Partition, PartitionSpecs};
use super::paths::{Paths, in_file};
use crate::tables::{Reading, unreadable};

/// These fields are statistics, which are never trusted and make up most of a manifest.
#[rustfmt::skip]
const STATISTICS: [&str; 8] = [
    "partitions", "data_file.column_sizes", "data_file.value_counts", "data_file.null_value_counts",
    "data_file.nan_value_counts", "data_file.lower_bounds", "data_file.upper_bounds", "data_file.split_offsets",
];
const ADDED: usize = 1;
const DELETED: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Data,
    PositionDeletes,
    EqualityDeletes,
}

pub struct LiveFile {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub partition: Partition,
    pub sequence_number: i64,
    pub records: i64,
    pub bytes: u64,
    pub equality_ids: Vec<i32>,
    pub referenced_data_file: Option<String>,
    /// Where a deletion vector starts in its file, and its size.
    pub extent: Option<(u64, u64)>,
}

/// A record of the manifest list.
#[derive(Default, Deserialize)]
struct Manifest {
    manifest_path: String,
    partition_spec_id: i32,
    sequence_number: Option<i64>,
    #[serde(alias = "existing_data_files_count")]
    existing_files_count: Option<u64>,
    #[serde(alias = "added_data_files_count")]
    added_files_count: Option<u64>,
    #[serde(alias = "deleted_data_files_count")]
    deleted_files_count: Option<u64>,
    key_metadata: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Entry {
    status: usize,
    sequence_number: Option<i64>,
    data_file: EntryFile,
}

#[derive(Deserialize)]
struct EntryFile {
    content: Option<i32>,
    file_path: String,
    file_format: String,
    #[serde(default)]
    partition: IndexMap<String, Box<RawValue>>,
    record_count: i64,
    file_size_in_bytes: u64,
    equality_ids: Option<Vec<i32>>,
    referenced_data_file: Option<String>,
    content_offset: Option<u64>,
    content_size_in_bytes: Option<u64>,
    key_metadata: Option<IgnoredAny>,
}

impl LiveFile {
    pub fn has_format(&self, format: &str) -> bool {
        self.format.eq_ignore_ascii_case(format)
    }

    pub fn require_format(&self, format: &str) -> Result<(), Stop> {
        match self.has_format(format) {
            true => Ok(()),
            false => unreadable(format!("the Iceberg table has {:?} files; Sluice reads only Parquet", self.format)),
        }
    }
}

pub fn live_files(
    version: &Version,
    specs: &PartitionSpecs,
    paths: &Paths,
    reading: &Reading,
) -> Result<Vec<LiveFile>, Stop> {
    let manifests = manifests(version, specs, paths, reading)?;
    if manifests.iter().any(|manifest| manifest.key_metadata.is_some()) {
        return unreadable(ENCRYPTED);
    }
    let (copies, mut files) = (paths.fetch(manifests.iter().map(|manifest| &*manifest.manifest_path))?, Vec::new());
    for (manifest, (name, copy)) in manifests.iter().zip(copies) {
        in_file(&name, read_manifest(manifest, &copy, specs, reading, &mut files))?;
    }
    require_stated_totals(version, &files)?;
    Ok(files)
}

/// Only the snapshot's summary shows that its manifest list was cut off between two blocks. Some writers' totals are too
/// low, so only missing files count.
fn require_stated_totals(version: &Version, files: &[LiveFile]) -> Result<(), Stop> {
    let data_files = files.iter().filter(|file| file.content == Content::Data).count();
    for (total, found) in [("total-data-files", data_files), ("total-delete-files", files.len() - data_files)] {
        let stated = version.summary[total].as_str().and_then(|text| text.parse::<usize>().ok());
        if let Some(stated) = stated.filter(|stated| *stated > found) {
            return unreadable(format!("the snapshot's `{total}` is {stated}, but its manifests list {found}"));
        }
    }
    Ok(())
}

fn manifests(
    version: &Version,
    specs: &PartitionSpecs,
    paths: &Paths,
    reading: &Reading,
) -> Result<Vec<Manifest>, Stop> {
    let mut manifests = Vec::new();
    match (&version.manifest_list, &version.manifests, specs.only_spec_id()) {
        (Some(list), ..) => {
            let (name, copy) = paths.fetch([list.as_str()].into_iter())?.remove(0);
            let add = |manifest| {
                manifests.push(manifest);
                Ok(())
            };
            in_file(&name, read_records(&copy, reading, add))?;
        }
        (None, Some(listed), Some(partition_spec_id)) => {
            let manifest =
                |path: &String| Manifest { manifest_path: path.clone(), partition_spec_id, ..Manifest::default() };
            manifests.extend(listed.iter().map(manifest));
        }
        (None, Some(_), None) => {
            return unreadable("the snapshot has no manifest list, and the table has several partition specs");
        }
        (None, None, _) => return unreadable("the Iceberg table's snapshot lists no manifests"),
    }
    Ok(manifests)
}

fn read_records<T: DeserializeOwned>(
    file: &Path,
    reading: &Reading,
    mut take: impl FnMut(T) -> Result<(), Stop>,
) -> Result<(), Stop> {
    records_as_json(file, &STATISTICS, (reading.limits, &reading.scratch), &mut |json| {
        take(serde_json::from_str(json).or_else(|_| unreadable("a record lacks a field that Iceberg requires"))?)
    })
}

fn read_manifest(
    manifest: &Manifest,
    copy: &Path,
    specs: &PartitionSpecs,
    reading: &Reading,
    files: &mut Vec<LiveFile>,
) -> Result<(), Stop> {
    let mut counts_by_status = [0; 3];
    read_records(copy, reading, |entry: Entry| {
        *counts_by_status.get_mut(entry.status).map_or_else(|| unreadable("an entry has an unknown status"), Ok)? += 1;
        files.extend((entry.status != DELETED).then(|| live_file(entry, manifest, specs)).transpose()?);
        Ok(())
    })?;
    // Only these counts show that a manifest was cut off between two blocks.
    let stated = [manifest.existing_files_count, manifest.added_files_count, manifest.deleted_files_count];
    match stated.iter().zip(counts_by_status).all(|(stated, found)| stated.is_none_or(|stated| stated == found)) {
        true => Ok(()),
        false => unreadable("it has other numbers of entries than the manifest list states"),
    }
}

fn live_file(entry: Entry, manifest: &Manifest, specs: &PartitionSpecs) -> Result<LiveFile, Stop> {
    let (file, inherited) = (entry.data_file, manifest.sequence_number.unwrap_or(0));
    if file.key_metadata.is_some() {
        return unreadable(ENCRYPTED);
    }
    let content = match file.content.unwrap_or(0) {
        0 => Content::Data,
        1 => Content::PositionDeletes,
        2 => Content::EqualityDeletes,
        other => return unreadable(format!("an entry has content of kind {other}, which Sluice does not support")),
    };
    let may_inherit = entry.status == ADDED || inherited == 0;
    let Some(sequence_number) = entry.sequence_number.or(may_inherit.then_some(inherited)) else {
        return unreadable("an existing file has no sequence number");
    };
    let Some(partition) = specs.partition(manifest.partition_spec_id, file.partition.values().map(|value| &**value))
    else {
        return unreadable("an entry's partition does not fit the table's partition spec");
    };
    Ok(LiveFile {
        content,
        path: file.file_path,
        format: file.file_format,
        partition,
        sequence_number,
        records: file.record_count,
        bytes: file.file_size_in_bytes,
        equality_ids: file.equality_ids.unwrap_or_default(),
        referenced_data_file: file.referenced_data_file,
        extent: file.content_offset.zip(file.content_size_in_bytes),
    })
}
