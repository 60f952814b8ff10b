//! Delta Lake. `delta_kernel` replays the log and reads deletion vectors, and is used nowhere else.

mod engine;
mod schema;

use delta_kernel::scan::StatsOptions;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::{KernelError, KernelResult, Snapshot as KernelSnapshot, SnapshotRef};
use sluice_contract::report::{TableFormat, TableInfo};
use sluice_engine::input::Stop;
use sluice_engine::input::table::{DataFile, Field, Primitive, RowPositions, Snapshot, Type};
use sluice_engine::partition_filter::{PartitionColumn, PartitionFilter};
use url::Url;

use super::{Reading, ResolvedTable, missing_file, unreadable};
use engine::LogEngine;

/// The kernel may know further features that change how data files are read, which is not its job here.
const READER_FEATURES: [&str; 11] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "typeWidening",
    "typeWidening-preview",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
    "variantShredding",
    "variantShredding-preview",
];

pub fn resolve(root: &Url, reading: &Reading) -> Result<ResolvedTable, Stop> {
    let parse = |text: &str| {
        text.parse().or_else(|_| unreadable(format!("a Delta table's version is a number, but {text:?} is not")))
    };
    let version = reading.selection.table_version.as_deref().map(parse).transpose()?;
    // `_last_checkpoint` is only a hint, and may name a checkpoint that is gone.
    let (log, engine) = open(LogEngine::new(root, true), version)
        .or_else(|_| open(LogEngine::new(root, false), version))
        .map_err(|error| explain_for_version(error, version))?;
    if version.is_some_and(|wanted| wanted != log.version()) {
        return Err(explain(KernelError::MissingVersion(version.unwrap_or_default())));
    }
    require_supported(&log)?;

    let configuration = log.table_configuration();
    let mode = configuration.column_mapping_mode();
    let columns = schema::fields(&log.schema(), mode)?;
    let partition_column = |name: &String| {
        let field = columns.iter().find(|field| field.name.to_lowercase() == name.to_lowercase())?;
        Some((field, log.schema().field(&field.name)?.physical_name(mode).to_owned()))
    };
    let partition_columns: Option<Vec<_>> =
        configuration.metadata().partition_columns().iter().map(partition_column).collect();
    let Some(partition_columns) = partition_columns else {
        return unreadable("the Delta table has a partition column that is not in its schema");
    };

    let described = |file: ScanFile| {
        let value = |(field, stored_name): &(&Field, String)| {
            let text = file.partition_values.get(stored_name).filter(|text| !text.is_empty());
            let is_binary = field.kind == Type::Primitive(Primitive::Binary);
            (field.name.clone(), text.map(|text| if is_binary { hex::encode(text) } else { text.clone() }))
        };
        (
            DataFile {
                bytes: file.size.cast_unsigned(),
                partition_values: partition_columns.iter().map(value).collect(),
                ..DataFile::default()
            },
            file,
        )
    };
    let files: Vec<_> = live_files(&log, &engine).map_err(explain)?.into_iter().map(described).collect();
    // A null may be left out, so only a value under another name shows that the log is damaged.
    let is_misnamed = |file: &ScanFile| {
        let known = partition_columns.iter().filter(|(_, name)| file.partition_values.contains_key(name)).count();
        known < partition_columns.len().min(file.partition_values.len())
    };
    if files.iter().any(|(_, file)| is_misnamed(file)) {
        return unreadable("the Delta log has a partition value for a column that the table is not partitioned by");
    }
    let keep = reading.filter.as_ref().map(|filter| pick(filter, &partition_columns, &files));
    let (mut data_files, mut urls) = (Vec::new(), Vec::new());
    for (data_file, file) in reading.picked(files, keep.transpose().map_err(Stop::Unreadable)?)? {
        urls.push(root.join(&file.path).or_else(|_| unreadable("the Delta log has a path that is not a URI"))?);
        data_files.push(DataFile { deleted_rows: deleted_rows(&file, &log, &engine).map_err(explain)?, ..data_file });
    }

    let info = TableInfo {
        format: TableFormat::Delta,
        version: Some(log.version().into()),
        files: urls.len() as u64,
        schema_id: None,
        moved_from: None,
    };
    let snapshot = Snapshot { columns, data_files, equality_deletes: Vec::new(), partition_values_come_first: true };
    ResolvedTable::new(info, &snapshot, root, urls)
}

fn open(engine: LogEngine, version: Option<u64>) -> KernelResult<(SnapshotRef, LogEngine)> {
    let builder = KernelSnapshot::builder_for(engine.root());
    let log = version.into_iter().fold(builder, |builder, version| builder.at_version(version)).build(&engine)?;
    Ok((log, engine))
}

fn require_supported(log: &KernelSnapshot) -> Result<(), Stop> {
    let configuration = log.table_configuration();
    let mut features = configuration.protocol().reader_features().unwrap_or_default().iter().map(ToString::to_string);
    if let Some(feature) = features.find(|feature| !READER_FEATURES.contains(&feature.as_str())) {
        return unreadable(format!("the Delta table needs the feature `{feature}`, which Sluice does not support"));
    }
    // The kernel has no public way to the provider.
    match &serde_json::json!(configuration.metadata())["format"]["provider"] {
        provider if provider.as_str().is_some_and(|name| name.eq_ignore_ascii_case("parquet")) => Ok(()),
        provider => {
            unreadable(format!("the Delta table's files have the format {provider}; Sluice reads only Parquet"))
        }
    }
}

/// Returns the files sorted by path, since the log's order depends on its checkpoints.
fn live_files(log: &SnapshotRef, engine: &LogEngine) -> KernelResult<Vec<ScanFile>> {
    let scan = log.clone().scan_builder().with_stats(StatsOptions::none()).without_row_transforms().build()?;
    let mut files = Vec::new();
    for listed in scan.scan_metadata(engine)? {
        files = listed?.visit_scan_files(files, Vec::push)?;
    }
    files.sort_by(|one: &ScanFile, other| one.path.cmp(&other.path));
    Ok(files)
}

fn pick(
    filter: &PartitionFilter,
    columns: &[(&Field, String)],
    files: &[(DataFile, ScanFile)],
) -> Result<Vec<bool>, String> {
    let used = filter.used_columns(&columns.iter().map(|(field, _)| field.name.as_str()).collect::<Vec<_>>())?;
    let mut values = Vec::new();
    for (field, _) in columns.iter().filter(|(field, _)| used.contains(&field.name.as_str())) {
        let Type::Primitive(kind) = field.kind else {
            return Err(format!("the partition column `{}` has a type that Sluice cannot read", field.name));
        };
        let of_files = files.iter().map(|(file, _)| file.partition_values[&field.name].as_deref());
        values.push(PartitionColumn { name: &field.name, kind, values: of_files.collect() });
    }
    filter.of_table(&values, files.len())
}

fn deleted_rows(file: &ScanFile, log: &KernelSnapshot, engine: &LogEngine) -> KernelResult<RowPositions> {
    let positions = file.dv_info.get_row_indexes(engine, log.table_root())?;
    if positions.as_ref().map(|all| all.len() as u64) != file.dv_info.cardinality()? {
        return Err(KernelError::DeletionVector("it has another number of rows than the log states".to_owned()));
    }
    Ok(RowPositions(positions.into_iter().flatten().collect()))
}

/// The kernel names the first version that it misses, which need not be the one that was asked for.
fn explain_for_version(error: KernelError, wanted: Option<u64>) -> Stop {
    match (explain(error), wanted) {
        (Stop::Unreadable(cause), Some(wanted)) => {
            Stop::Unreadable(format!("version {wanted} cannot be read: {cause}"))
        }
        (other, _) => other,
    }
}

fn explain(error: KernelError) -> Stop {
    use KernelError::{EmptyLog, InvalidCheckpoint, InvalidColumnMappingMode, InvalidLogSegment, InvalidProtocol};
    use KernelError::{MissingMetadata, MissingMetadataAndProtocol, MissingProtocol, Schema, Unsupported};
    Stop::Unreadable(match error {
        KernelError::Backtraced { source, .. } => return explain(*source),
        KernelError::FileNotFound(name) => missing_file(&name),
        KernelError::MissingVersion(version) => {
            format!("the Delta log has no version {version}: it was never committed, or has been removed")
        }
        KernelError::MaxCatalogVersion(_) => {
            "the Delta table needs the feature `catalogManaged`: only its catalog knows the latest commits".to_owned()
        }
        KernelError::Generic(cause) => format!("the Delta table cannot be read: {cause}"),
        KernelError::DeletionVector(_) => format!("a deletion vector of the Delta table is damaged: {error}"),
        EmptyLog
        | InvalidCheckpoint(_)
        | InvalidColumnMappingMode(_)
        | InvalidLogSegment(_)
        | InvalidProtocol(_)
        | MissingMetadata
        | MissingMetadataAndProtocol
        | MissingProtocol
        | Schema(_)
        | Unsupported(_) => format!("the Delta table cannot be read: {error}"),
        // A decoder's message may quote the statistics in the log, which hold cell values.
        _ => "the Delta table is damaged: a commit, a checkpoint or a deletion vector is malformed".to_owned(),
    })
}
