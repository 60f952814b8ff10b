//! Finds the live files of one version of a Delta or Iceberg table.
//!
//! A child process reads the table's metadata, since a damaged file can abort a decoder. It has no access of its own to
//! an object store. It asks its parent for each file, and the parent decides whether the file may be read.

mod delta;
mod iceberg;
pub mod local;
pub mod storage;

use std::io;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::limits::Limits;
use sluice_contract::model::Dataset;
use sluice_contract::report::{BatchInfo, TableInfo};
use sluice_engine::input::folder::too_many_files;
use sluice_engine::input::table::Snapshot;
use sluice_engine::input::{Label, Part, Scratch, Stop};
use sluice_engine::partition_filter::{NO_PARTITION_COLUMNS, PartitionFilter};
use sluice_engine::{Control, EngineError, Settings};
use url::Url;

use crate::isolation::{self, ChildLimits};
use storage::{Answer, Question};

pub use iceberg::{VERSION_HINT, may_be_metadata};

/// The hidden command that runs [`serve_child_request`].
pub const COMMAND: &str = "resolve-table";

/// Which version of a table is validated, and which partitions of a table or folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table_version: Option<String>,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// Only set to repeat an earlier run, since an Iceberg table's schema can change without a new snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_id: Option<i32>,
}

/// For each file, whether it is to be read. The error says why that cannot be decided.
type Picks = Result<Vec<bool>, String>;

impl Selection {
    /// Returns the selection that reads the files of an earlier run again.
    pub fn pinned_to(batch: &BatchInfo) -> Self {
        Self {
            table_version: batch.table.as_ref().and_then(|table| table.version.as_ref()).map(ToString::to_string),
            condition: batch.condition.clone(),
            schema_id: batch.table.as_ref().and_then(|table| table.schema_id),
        }
    }

    /// `as_of` is the time of `now()` in the condition.
    pub fn filter(&self, as_of: DateTime<Utc>) -> Result<Option<PartitionFilter>, String> {
        self.condition.as_deref().map(|text| PartitionFilter::parse(text, as_of)).transpose()
    }

    /// Returns the function that picks the files of a plain folder, if any is needed. `dataset` has the partition
    /// columns' types.
    pub fn folder_filter<'a>(
        &self,
        dataset: Option<&'a Dataset>,
        as_of: DateTime<Utc>,
    ) -> Result<Option<impl Fn(&[&str]) -> Picks + Sync + use<'a>>, String> {
        self.require_no_version()?;
        let Some(filter) = self.filter(as_of)? else { return Ok(None) };
        let dataset = dataset.ok_or(NO_PARTITION_COLUMNS)?;
        Ok(Some(move |names: &[&str]| filter.of_folder(names.iter().copied(), dataset)))
    }

    /// Fails unless this selects the whole of a single file.
    pub fn require_whole_file(&self) -> Result<(), String> {
        self.require_no_version()?;
        self.condition.as_ref().map_or(Ok(()), |_| Err(NO_PARTITION_COLUMNS.to_owned()))
    }

    fn require_no_version(&self) -> Result<(), String> {
        match self.table_version {
            Some(_) => Err("`table_version` needs a Delta or Iceberg table, and the batch is neither".to_owned()),
            None => Ok(()),
        }
    }
}

/// Where a table's metadata is. The URL of a folder ends in a slash.
#[derive(Serialize, Deserialize)]
pub enum TableLocation {
    DeltaFolder(Url),
    /// A folder with a version hint.
    IcebergFolder(Url),
    /// A file that may also turn out to be an ordinary JSON batch.
    IcebergMetadata(Url),
}

#[derive(Serialize, Deserialize)]
pub struct TableRequest {
    pub location: TableLocation,
    pub selection: Selection,
    pub as_of: DateTime<Utc>,
    pub limits: Limits,
}

/// One version of a table.
#[derive(Serialize, Deserialize)]
pub struct ResolvedTable {
    pub info: TableInfo,
    /// The [`Snapshot`] as JSON.
    pub snapshot: String,
    /// The data files and then the files of equality deletes, each with its name in reports.
    pub files: Vec<(String, Url)>,
}

/// The name under which the snapshot comes before a table's files.
pub const SNAPSHOT_NAME: &str = "";

/// Returns the engine's part for the file at `path`, which is the snapshot or holds Parquet, whatever its name.
pub fn part(name: &str, path: &std::path::Path) -> Part {
    match name {
        SNAPSHOT_NAME => Part::file(path, Label::TableSnapshot),
        _ => Part { name: Some(name.to_owned()), ..Part::file(path, Label::Parquet) },
    }
}

/// Reads a table's metadata in a child process, whose questions go to `answer`. That returns `None` to stop the child,
/// which then counts as cancelled. The inner error says why the table is unreadable, and `None` that it is no table.
pub fn resolve(
    request: &TableRequest,
    control: &Control,
    mut answer: impl FnMut(Question) -> Option<Answer>,
) -> Result<Result<Option<ResolvedTable>, String>, EngineError> {
    let mut answer_in_json = |question| {
        let answer =
            answer(serde_json::from_value(question).map_err(io::Error::from)?).ok_or(EngineError::Cancelled)?;
        Ok(serde_json::json!(answer))
    };
    let child = (COMMAND, ChildLimits::of_decoder(&request.limits));
    Ok(isolation::run_answering::<Result<_, _>>(child, request, control, &mut answer_in_json)?.flatten())
}

/// The entry point of the child process.
pub fn serve_child_request() -> io::Result<()> {
    isolation::serve(|request: TableRequest, control| match read_metadata(&request, control) {
        Ok(table) => Ok(Ok(table)),
        Err(Stop::Unreadable(cause)) => Ok(Err(cause)),
        Err(Stop::Io(error)) => Err(error.into()),
        Err(_) => Err(EngineError::Cancelled),
    })
}

/// What the readers of both formats work with.
struct Reading<'a> {
    selection: &'a Selection,
    filter: Option<PartitionFilter>,
    limits: &'a Limits,
    scratch: Scratch,
}

fn read_metadata(request: &TableRequest, control: &Control) -> Result<Option<ResolvedTable>, Stop> {
    let TableRequest { location, selection, as_of, limits } = request;
    let scratch = Settings { limits: *limits, ..Settings::at(*as_of) }.scratch(control);
    let reading = Reading { selection, filter: selection.filter(*as_of).map_err(Stop::Unreadable)?, limits, scratch };
    match location {
        TableLocation::DeltaFolder(root) => delta::resolve(root, &reading).map(Some),
        TableLocation::IcebergFolder(root) => iceberg::resolve(&iceberg::follow_hint(root)?, &reading),
        TableLocation::IcebergMetadata(file) => iceberg::resolve(file, &reading),
    }
}

impl Reading<'_> {
    /// Returns the files that `keep` marks, if they are within the limit on their number.
    fn picked<T>(&self, mut files: Vec<T>, keep: Option<Vec<bool>>) -> Result<Vec<T>, Stop> {
        if let Some(mut keep) = keep.map(Vec::into_iter) {
            files.retain(|_| keep.next() == Some(true));
        }
        match files.len() > self.limits.objects {
            true => unreadable(format!("{}; pick some partitions with `where`", too_many_files(self.limits.objects))),
            false => Ok(files),
        }
    }
}

impl ResolvedTable {
    fn new(info: TableInfo, snapshot: &Snapshot, root: &Url, urls: Vec<Url>) -> Result<Self, Stop> {
        let mut seen = std::collections::HashSet::new();
        if let Some(repeated) = urls[..snapshot.data_files.len()].iter().find(|url| !seen.insert(*url)) {
            return unreadable(format!("the table lists the data file {:?} twice", storage::name_of(repeated, root)));
        }
        let files = urls.into_iter().map(|url| (storage::name_of(&url, root), url)).collect();
        Ok(Self { info, snapshot: serde_json::to_string(snapshot).map_err(io::Error::from)?, files })
    }
}

fn unreadable<T>(cause: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Unreadable(cause.into()))
}

pub fn missing_file(name: &str) -> String {
    format!("the table's file {name:?} is missing; it may have been vacuumed or expired")
}
