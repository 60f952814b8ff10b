//! Finds the contracts to push, and puts them in the order in which they are registered.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use sluice_contract::dialect::{self, Identity, is_pipeline};
use sluice_contract::limits::Limits;
use sluice_contract::model::Contract;
use sluice_contract::model::versions::version;
use sluice_contract::report::text::printable;
use walkdir::{DirEntry, WalkDir};

use crate::cli::contract_file::name_of;
use crate::cli::read_file;
use crate::exit::Failure;
use crate::registry::reference_rights::referenced_tables;

/// The server applies its own limits, which may be higher than the defaults.
const LIMITS: Limits = Limits::FOR_STORED_CONTRACTS;

pub struct ContractFile {
    pub path: PathBuf,
    pub source: Vec<u8>,
    /// The name to send, for a contract that states none.
    pub given_name: Option<String>,
    /// This is None if the file has errors, which the server then reports.
    contract: Option<Contract>,
}

/// Reads the files and the contracts under the folders, and returns the versions of each contract in ascending order.
/// A contract comes after those that it refers to, unless they refer to each other.
///
/// With `names_by_file`, a contract in a dialect without names is named after its file.
pub fn in_order(paths: &[PathBuf], identity: Identity, names_by_file: bool) -> Result<Vec<Vec<ContractFile>>, Failure> {
    let mut by_name = IndexMap::<_, Vec<_>>::new();
    for (path, source) in sources(paths)? {
        let read = |identity| dialect::read_contract(&source, identity, &LIMITS).value;
        let (mut contract, mut given_name) = (read(identity), identity.name.map(str::to_owned));
        if contract.is_none() && names_by_file {
            contract = read(Identity { fallback_name: Some(name_of(&path)), ..identity });
            given_name = contract.as_ref().map(|contract| contract.name.clone());
        }
        let name = contract.as_ref().map(|contract| contract.name.clone()).ok_or_else(|| path.clone());
        by_name.entry(name).or_default().push(ContractFile { path, source, given_name, contract });
    }
    let mut ordered = Vec::new();
    while let Some(name) = by_name.keys().next().cloned() {
        take_with_references(&name, &mut by_name, &mut ordered);
    }
    Ok(ordered)
}

/// A contract's name, or the path of a file that has errors.
type GroupKey = Result<String, PathBuf>;

fn take_with_references(
    name: &GroupKey,
    waiting: &mut IndexMap<GroupKey, Vec<ContractFile>>,
    ordered: &mut Vec<Vec<ContractFile>>,
) {
    let Some(mut versions) = waiting.shift_remove(name) else { return };
    for contract in versions.iter().filter_map(|file| file.contract.as_ref()) {
        for dataset in &contract.datasets {
            for table in referenced_tables((contract, dataset), &dataset.checks) {
                take_with_references(&Ok(table.to_owned()), waiting, ordered);
            }
        }
    }
    // Labels, and contracts without a version, keep the order of their files.
    versions.sort_by_key(|file| version::sort_key(file.contract.as_ref()?.version.as_deref()?));
    ordered.push(versions);
}

/// Returns each file once, with its text. Within a folder, hidden entries and pipelines are left out.
fn sources(paths: &[PathBuf]) -> Result<Vec<(PathBuf, Vec<u8>)>, Failure> {
    let (mut found, mut seen) = (Vec::new(), IndexSet::new());
    for path in paths {
        let is_folder = path.is_dir();
        for file in if is_folder { files_under(path)? } else { vec![path.clone()] } {
            if !seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                continue;
            }
            let source = read_file(&file)?;
            if is_folder && is_pipeline(&source, &LIMITS) {
                anstream::eprintln!(
                    "notice: {} is a pipeline, and is left out",
                    printable(&file.display().to_string())
                );
            } else {
                found.push((file, source));
            }
        }
    }
    if found.is_empty() {
        return Err(Failure::usage_error("there is no contract to push; their files end in .yaml, .yml or .json"));
    }
    Ok(found)
}

fn files_under(folder: &std::path::Path) -> Result<Vec<PathBuf>, Failure> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|error| Failure::usage_error(format!("cannot read the folder: {error}")))?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file() && ["yaml", "yml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it)) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}
