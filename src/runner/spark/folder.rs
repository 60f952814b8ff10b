//! Checks a folder that Spark reads against the same rules that the local engine applies to folders.

use std::collections::BTreeSet;

use sluice_contract::report::Notice;
use sluice_engine::input::folder::{possible_table_depths, unfinished};
use sluice_engine::spark::quoted_name;

use super::{Session, SparkError, SparkSettings, TABLE, relation};

const RECURSIVE: &str = "WITH ('recursiveFileLookup' = 'true')";
/// A glob for the logs of table formats. It omits a stream's `_spark_metadata`, which Spark handles itself.
const TABLE_LOGS: &str = "{_delta_log,.hoodie,metadata/*.metadata.json*}";
const STAGED_FILES: &str = "{_temporary,.spark-staging*,.hive-staging*,_tmp.*,__magic*}/{*,*/*,*/*/*}";
/// The name prefixes of known marker files, which start with `_` and hold no data.
const MARKERS: [&str; 7] =
    ["_SUCCESS", "_metadata", "_common_metadata", "_started_", "_committed_", "_temporary", "_spark_metadata"];

/// The SQL that follows `FROM`, and a notice if Spark will skip some files.
pub struct Relation {
    pub sql: String,
    pub notice: Option<Notice>,
}

impl Relation {
    pub async fn of(source: &str, settings: &SparkSettings, session: &Session) -> Result<Self, SparkError> {
        let sql = relation(source).map_err(|problem| SparkError::Unreadable(problem.to_owned()))?;
        if source.starts_with(TABLE) {
            return Ok(Self { sql, notice: None });
        }
        let folder = source.trim_end_matches('/');
        let files = |glob: &str| format!("binaryFile.{}", quoted_name(glob));
        let find =
            async |glob: String| session.has_rows(&format!("SELECT 1 FROM {} {RECURSIVE} LIMIT 1", files(&glob))).await;

        let segments: Vec<_> = folder.split('/').collect();
        let above = possible_table_depths(&segments).map(|depth| segments[..depth].join("/"));
        for table in above.filter(|table| settings.allows(table)).chain([folder.to_owned()]).collect::<Vec<_>>() {
            if find(format!("{table}/{TABLE_LOGS}")).await?.is_some() {
                let cause = "the folder holds files of a Delta, Iceberg or Hudi table; name the table as `table:name`";
                return Err(SparkError::Unreadable(cause.to_owned()));
            }
        }
        if find(format!("{folder}/{STAGED_FILES}")).await? == Some(true) {
            return Err(SparkError::Unreadable(unfinished("files under `_temporary` or another staging folder")));
        }
        let message = "not validated: files whose names start with `_`, which Spark neither reads nor lists";
        let notice =
            find(format!("{folder}/{}", other_than_markers())).await?.map(|_| Notice::of_batch("left_out", message));

        // By default, Spark enters only partition folders such as `day=1`. A recursive lookup enters all folders but
        // loses the partition columns, so it is used only if files would otherwise be skipped.
        let all = files(folder);
        let skips_files =
            format!("SELECT 1 WHERE (SELECT count(*) FROM {all}) < (SELECT count(*) FROM {all} {RECURSIVE})");
        let sql = if session.has_rows(&skips_files).await? == Some(true) { format!("{sql} {RECURSIVE}") } else { sql };
        Ok(Self { sql, notice })
    }
}

/// Returns a glob for the names that start with `_` and differ from every marker in some letter.
fn other_than_markers() -> String {
    let starts: BTreeSet<_> = MARKERS.iter().flat_map(|marker| (1..marker.len()).map(|end| &marker[..end])).collect();
    let differing = |start: &str| {
        let next: String = MARKERS.iter().filter_map(|marker| marker.strip_prefix(start)?.chars().next()).collect();
        format!("{start}[^{next}]*")
    };
    format!("{{{}}}", starts.into_iter().map(differing).collect::<Vec<_>>().join(","))
}
