//! Which files of a folder or prefix make up a batch. The command line and every kind of source use these rules.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use sluice_contract::report::Notice;

use super::hive::is_partition_folder;
use super::{Label, Part};
use crate::partition_filter::NO_FILE;

/// The log folders in which table formats record which files belong to a table. Each comes with the table's description
/// for messages, and with what to do instead of reading its files.
pub const TABLE_LOGS: [(&str, &str, &str); 4] = [
    (DELTA_LOG, "a Delta table", "name the table's own folder by its path or URL, and pick partitions with `where`"),
    (
        ICEBERG_LOG,
        "an Iceberg table",
        "name its current `metadata.json` by its path or URL, and pick partitions with `where`",
    ),
    (".hoodie", "a Hudi table", CANNOT_READ),
    ("_spark_metadata", "the output of a Spark stream", CANNOT_READ),
];
pub const DELTA_LOG: &str = "_delta_log";
pub const ICEBERG_LOG: &str = "metadata";
const CANNOT_READ: &str = "Sluice cannot read that, so export the rows to plain files";
/// The name prefixes of the folders that Hadoop, Spark and Hive write to before they commit.
const STAGING: [&str; 5] = ["_temporary", ".spark-staging", ".hive-staging", "_tmp.", "__magic"];
const MARKERS: [&str; 6] = ["_SUCCESS", "_metadata", "_common_metadata", ".DS_Store", ".gitkeep", ".keep"];
const MAX_NAMED: usize = 100;

/// Returns an error message if the file `name` belongs to a table format's log, which makes the batch unreadable.
pub fn refuse_table_log(name: &str) -> Result<(), String> {
    let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));
    let is_iceberg_file = file.contains(".metadata.json") || file == "version-hint.text";
    let is_log = |log: &str| folders.split('/').any(|folder| folder == log) && (log != ICEBERG_LOG || is_iceberg_file);
    match TABLE_LOGS.iter().find(|(log, ..)| is_log(log)) {
        Some((log, table, advice)) => {
            Err(format!("the folder holds files of {table}, and only its `{log}` says which of them count; {advice}"))
        }
        None => Ok(()),
    }
}

/// For a folder such as `table/data/day=1`, returns the depth, in `segments`, of each ancestor that could be a table's
/// root.
pub fn possible_table_depths(segments: &[impl AsRef<str>]) -> impl Iterator<Item = usize> {
    let is_within_a_table = |segment: &str| segment.contains('=') || segment == "data";
    (0..segments.len()).rev().take_while(move |depth| is_within_a_table(segments[*depth].as_ref()))
}

fn is_hidden_folder(folder: &str) -> bool {
    folder.starts_with('.') || folder.starts_with('_') && !is_partition_folder(folder)
}

/// Classifies a folder's files as data, markers or excluded files, by their paths relative to the folder.
#[derive(Default)]
pub struct Listing {
    left_out: BTreeSet<String>,
    /// The folders that have files in a staging folder, each with that one's name.
    staged: BTreeMap<String, String>,
    /// Databricks writes `_started_ID` before the files of a job, and `_committed_ID` after them. These are their
    /// folders and ids.
    started: BTreeSet<(String, String)>,
    committed: BTreeSet<(String, String)>,
}

impl Listing {
    /// Records a file and returns whether it is data. An error says why the batch is unreadable.
    pub fn add(&mut self, name: &str) -> Result<bool, String> {
        refuse_table_log(name)?;
        let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));
        let segments: Vec<_> = folders.split('/').collect();
        if let Some(depth) = segments.iter().position(|folder| STAGING.iter().any(|start| folder.starts_with(start))) {
            self.staged.insert(segments[..depth].join("/"), segments[depth].to_owned());
            return Ok(false);
        }
        if file.ends_with("._COPYING_") && !folders.split('/').any(is_hidden_folder) {
            self.leave_out(name, "");
            return Ok(false);
        }
        let is_marker = MARKERS.contains(&file)
            || file.starts_with("._")
            || file.starts_with('.') && file.ends_with(".crc")
            || file.ends_with("_$folder$");
        if let Some(depth) = folders.split('/').position(is_hidden_folder) {
            self.leave_out(folders.split_inclusive('/').take(depth + 1).collect::<String>().trim_end_matches('/'), "/");
        } else if let Some(job) = file.strip_prefix("_started_") {
            self.started.insert((folders.to_owned(), job.to_owned()));
        } else if let Some(job) = file.strip_prefix("_committed_") {
            self.committed.insert((folders.to_owned(), job.to_owned()));
        } else if !is_marker && file.starts_with(['_', '.']) {
            self.leave_out(name, "");
        } else {
            return Ok(!is_marker);
        }
        Ok(false)
    }

    fn leave_out(&mut self, name: &str, ending: &str) {
        self.left_out.insert(format!("{name}{ending}"));
        // Keep one more name than the notice lists, so that the notice can say that there are more.
        if self.left_out.len() > MAX_NAMED + 1 {
            self.left_out.pop_last();
        }
    }

    /// Returns the files and folders that are neither data nor known markers. It fails if a job has not finished writing,
    /// unless the job's folder `is_ruled_out`.
    pub fn finish(self, is_ruled_out: impl Fn(&str) -> bool) -> Result<Vec<String>, String> {
        let staged = self.staged.iter().map(|(folder, staging)| (folder, format!("files under {staging:?}")));
        let uncommitted = (self.started.difference(&self.committed))
            .map(|(folder, _)| (folder, "a `_started_` marker without its `_committed_`".to_owned()));
        match staged.chain(uncommitted).find(|(folder, _)| !is_ruled_out(folder)) {
            Some((_, sign)) => Err(unfinished(&sign)),
            None => Ok(self.left_out.into_iter().collect()),
        }
    }
}

/// Returns the error message for a folder that a job has not finished writing. `sign` names the evidence.
pub fn unfinished(sign: &str) -> String {
    format!("the folder has {sign}, so a job is still writing it or has failed")
}

pub fn left_out_notice(names: &[String]) -> Option<Notice> {
    names.first()?;
    let named: Vec<_> = names.iter().take(MAX_NAMED).map(|name| format!("{name:?}")).collect();
    let more = if names.len() > MAX_NAMED { " and more" } else { "" };
    let is_copying = names.iter().any(|name| name.ends_with("._COPYING_"));
    let copying = if is_copying { ", or end in `._COPYING_`" } else { "" };
    let message =
        format!("not validated, since their names start with `_` or `.`{copying}: {}{more}", named.join(", "));
    Some(Notice::of_batch("left_out", message))
}

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Says for each of a folder's data files, by their names, whether it belongs to the batch.
pub type FileFilter<'a> = &'a (dyn Fn(&[&str]) -> Result<Vec<bool>, String> + Sync);

/// How many files a folder or table may have, of which `where` picks at most `max_files`.
pub fn max_listed(max_files: usize) -> usize {
    max_files.saturating_mul(100)
}

/// Collects the data files of a folder, each with its name, within the limit on their number.
pub struct DataFiles<'a, T> {
    files: Vec<(String, T)>,
    max_files: usize,
    filter: Option<FileFilter<'a>>,
}

impl<'a, T> DataFiles<'a, T> {
    pub fn new(max_files: usize, filter: Option<FileFilter<'a>>) -> Self {
        Self { files: Vec::new(), max_files, filter }
    }

    pub fn add(&mut self, name: String, file: T) -> Result<(), String> {
        self.files.push((name, file));
        match self.filter {
            None if self.files.len() > self.max_files => Err(too_many_files(self.max_files)),
            Some(_) if self.files.len() > max_listed(self.max_files) => Err(too_many_listed(self.max_files)),
            _ => Ok(()),
        }
    }

    /// Returns the files that the filter picks, sorted by name, and the names that the `listing` leaves out.
    /// `is_placeholder` tells whether a file whose name is also that of a folder only stands for that folder, as the empty
    /// objects of cloud consoles do.
    pub fn finish(self, listing: Listing, is_placeholder: impl Fn(&T) -> bool) -> Result<PickedFiles<T>, String> {
        let Self { mut files, max_files, filter } = self;
        files.sort_by(|(one, _), (other, _)| one.cmp(other));
        let folders: HashSet<_> =
            files.iter().flat_map(|(name, _)| name.match_indices('/').map(|(at, _)| name[..at].to_owned())).collect();
        files.retain(|(name, file)| !(is_placeholder(file) && folders.contains(name)));
        let names: Vec<_> = files.iter().map(|(name, _)| name.as_str()).collect();
        let filter = filter.filter(|_| !names.is_empty());
        let picks = filter.map_or_else(|| Ok(vec![true; names.len()]), |filter| filter(&names))?;
        let left_out =
            listing.finish(|folder| filter.is_some_and(|filter| rules_out(filter, folder, &names, &picks)))?;
        if filter.is_some() && !picks.contains(&true) {
            return Err(NO_FILE.to_owned());
        }
        let mut picks = picks.into_iter();
        files.retain(|_| picks.next() == Some(true));
        if files.len() > max_files { Err(too_many_files(max_files)) } else { Ok(PickedFiles { files, left_out }) }
    }
}

pub struct PickedFiles<T> {
    pub files: Vec<(String, T)>,
    pub left_out: Vec<String>,
}

/// Whether the filter picks no file in `folder`, and could pick none that is added there. `picks` are its answers for the
/// data files, which have these `names`.
fn rules_out(filter: FileFilter, folder: &str, names: &[&str], picks: &[bool]) -> bool {
    let (own, depth) = (format!("{folder}/"), folder.split('/').count());
    // A key's type may be guessed from all its values, so the folder is judged together with the others at its depth.
    let others: BTreeSet<String> = names.iter().map(|name| name.split_inclusive('/').take(depth).collect()).collect();
    let folders: Vec<_> = [&own].into_iter().chain(&others).map(String::as_str).collect();
    // The filter fails if it needs a key of a deeper folder, whose value is not known yet.
    filter(&folders).is_ok_and(|picks| !picks[0])
        && names.iter().zip(picks).all(|(name, is_picked)| !(*is_picked && name.starts_with(&own)))
}

/// Lists the data files of a local folder, sorted by name. The search for an enclosing table goes no higher than
/// `root`.
pub fn local_parts(folder: &Path, root: &Path, files: DataFiles<PathBuf>) -> Result<Vec<Part>, FolderError> {
    refuse_enclosing_table(&folder.canonicalize()?, root)?;
    let mut walk = Walk { listing: Listing::default(), files };
    walk.enter(folder, "")?;
    let PickedFiles { files, left_out } =
        walk.files.finish(walk.listing, |_| false).map_err(FolderError::Unreadable)?;
    let part = |(name, path): (String, PathBuf)| {
        // Opening a pipe or a device could block for ever.
        if !path.is_file() {
            return Err(format!("{name:?} is not a file, or is a link to nothing"));
        }
        let label = Label::of_file_name(&name);
        Ok(Part { name: Some(name), is_in_folder: true, ..Part::file(&path, label) })
    };
    let mut parts = files.into_iter().map(part).collect::<Result<Vec<_>, _>>().map_err(FolderError::Unreadable)?;
    match parts.first_mut() {
        Some(first) => first.left_out = left_out,
        None => return Err(FolderError::Unreadable(no_data_file(&left_out))),
    }
    Ok(parts)
}

pub fn no_data_file(left_out: &[String]) -> String {
    match left_out.first() {
        Some(name) => {
            format!("the folder has no data file; names that start with `_` or `.`, as {name:?} does, are left out")
        }
        None => "the folder has no data file".to_owned(),
    }
}

pub fn too_many_files(max_files: usize) -> String {
    format!("the batch has more than {max_files} objects (SLUICE_MAX_OBJECTS)")
}

pub fn too_many_listed(max_files: usize) -> String {
    format!("there are more than {} files to pick from, 100 times SLUICE_MAX_OBJECTS", max_listed(max_files))
}

/// Fails if `folder` is a data or partition folder of a table that has a log, such as a Delta table.
fn refuse_enclosing_table(folder: &Path, root: &Path) -> Result<(), FolderError> {
    let segments: Vec<_> = folder.iter().map(|segment| segment.to_string_lossy()).collect();
    let tables = possible_table_depths(&segments).map(|depth| folder.iter().take(depth).collect::<PathBuf>());
    for table in tables.filter(|table| table.starts_with(root)) {
        for (log, ..) in TABLE_LOGS {
            for entry in table.join(log).read_dir().into_iter().flatten().flatten() {
                refuse_table_log(&format!("{log}/{}", entry.file_name().display())).map_err(FolderError::Unreadable)?;
            }
        }
    }
    Ok(())
}

struct Walk<'a> {
    listing: Listing,
    files: DataFiles<'a, PathBuf>,
}

impl Walk<'_> {
    fn enter(&mut self, folder: &Path, below: &str) -> Result<(), FolderError> {
        for entry in folder.read_dir()? {
            let (entry, is_left_out) = (entry?, below.split('/').any(is_hidden_folder));
            let (path, name) = (entry.path(), format!("{below}{}", entry.file_name().display()));
            // Links within a folder that is left out are not followed, since they may lead anywhere.
            if path.is_dir() && (!is_left_out || entry.file_type()?.is_dir()) {
                self.enter(&path, &format!("{name}/"))?;
            } else if self.listing.add(&name).map_err(FolderError::Unreadable)? {
                self.files.add(name, path).map_err(FolderError::Unreadable)?;
            }
        }
        Ok(())
    }
}
