//! Apache Iceberg: from a metadata file, through a snapshot's manifests, to its data files and their deletes.

mod deletes;
mod manifests;
mod metadata;
mod partitions;
mod paths;
mod schema;

use sluice_contract::report::{TableFormat, TableInfo};
use sluice_engine::input::Stop;
use sluice_engine::input::table::{DataFile, Snapshot};
use url::Url;

use super::{Reading, ResolvedTable};
use manifests::Content;
use metadata::Metadata;
use partitions::PartitionSpecs;
use paths::Paths;
use schema::Schemas;

pub use metadata::{VERSION_HINT, follow_hint, may_be_metadata};

/// Returns `None` if the file is not a table's metadata after all.
pub fn resolve(file: &Url, reading: &Reading) -> Result<Option<ResolvedTable>, Stop> {
    let Some(metadata) = Metadata::read(file, reading.limits)? else { return Ok(None) };
    let (version, schema_id) = metadata.choose(reading.selection)?;
    let schemas = Schemas::of(&metadata, schema_id)?;
    let (paths, specs) = (Paths::of(file, &metadata, version), PartitionSpecs::of(&metadata, &schemas));

    let entries = version.map(|version| manifests::live_files(version, &specs, &paths, reading)).transpose()?;
    let (mut data, delete_files): (Vec<_>, Vec<_>) =
        entries.into_iter().flatten().partition(|file| file.content == Content::Data);
    data.sort_by(|one, other| one.path.cmp(&other.path));
    let partitions: Vec<_> = data.iter().map(|file| &file.partition).collect();
    let keep = reading.filter.as_ref().map(|filter| specs.pick(filter, &partitions));
    let data = reading.picked(data, keep.transpose().map_err(Stop::Unreadable)?)?;
    data.iter().try_for_each(|file| file.require_format("PARQUET"))?;

    let deleted_rows = deletes::deleted_rows(&data, &delete_files, &paths, reading)?;
    let (equality_files, applying) = deletes::equality_deletes(&data, &delete_files, &specs);
    let equality_files = reading.picked(equality_files, None)?;
    let compared = equality_files.iter().map(|file| {
        file.require_format("PARQUET")?;
        schemas.compared_fields(&file.equality_ids)
    });
    let equality_deletes = compared.collect::<Result<_, _>>()?;
    let data_files =
        data.iter().zip(deleted_rows).zip(applying).map(|((file, deleted_rows), equality_deletes)| DataFile {
            bytes: file.bytes,
            partition_values: specs.identity_values(&file.partition),
            deleted_rows,
            equality_deletes,
        });
    let data_files = data_files.collect();

    let urls = data.iter().chain(equality_files).map(|file| paths.url(&file.path)).collect::<Result<_, _>>()?;
    let info = TableInfo {
        format: TableFormat::Iceberg,
        version: version.and_then(|version| serde_json::Number::from_i128(version.snapshot_id)),
        files: data.len() as u64,
        schema_id: Some(schema_id),
        moved_from: paths.moved_from(),
    };
    let columns = schemas.columns;
    let snapshot = Snapshot { columns, data_files, equality_deletes, partition_values_come_first: false };
    ResolvedTable::new(info, &snapshot, &paths.root, urls).map(Some)
}
