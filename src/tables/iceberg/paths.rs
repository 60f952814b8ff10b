//! Turns the paths in an Iceberg table's metadata into URLs. They are absolute, and nothing in them is encoded.

use std::path::PathBuf;

use sluice_engine::input::Stop;
use sluice_engine::input::folder::ICEBERG_LOG;
use url::Url;

use super::metadata::{Metadata, Version};
use crate::tables::{missing_file, storage, unreadable};

pub struct Paths {
    /// The folder that holds `metadata/`.
    pub root: Url,
    /// The table's stated location, if `root` takes its place. A copy of a table still names the original's files.
    location: Option<String>,
}

impl Paths {
    pub fn of(file: &Url, metadata: &Metadata, version: Option<&Version>) -> Self {
        let location = metadata.location.trim_end_matches('/');
        let is_in_log = file.path_segments().and_then(|mut segments| segments.nth_back(1)) == Some(ICEBERG_LOG);
        // A table can be set to keep its metadata elsewhere, and then the file's place says nothing about the table's.
        let first_path =
            version.and_then(|version| version.manifest_list.as_ref().or(version.manifests.as_ref()?.first()));
        let has_own_log = first_path.is_none_or(|path| within(path, &format!("{location}/{ICEBERG_LOG}")).is_some());
        match file.join("..").ok().filter(|_| is_in_log && has_own_log) {
            Some(root) => Self { root, location: Some(location.to_owned()) },
            None => Self {
                root: parse(location).map_or_else(|| file.clone(), |root| storage::join(&root, [""])),
                location: None,
            },
        }
    }

    pub fn moved_from(&self) -> Option<String> {
        let place = |url: &Url| storage::name_of(url, url).split_off(url.scheme().len());
        let is_here = |stated: Url| {
            storage::are_same_store(stated.scheme(), self.root.scheme())
                && place(&storage::join(&stated, [""])) == place(&self.root)
        };
        self.location.clone().filter(|location| !parse(location).is_some_and(is_here))
    }

    pub fn url(&self, path: &str) -> Result<Url, Stop> {
        let url = match self.location.as_ref().and_then(|location| within(path, location)) {
            _ if path.split('/').any(|segment| segment == "..") => None,
            Some(rest) => Some(storage::join(&self.root, rest.split('/'))),
            None => parse(path),
        };
        url.map_or_else(|| unreadable(format!("the Iceberg table has the path {path:?}, which is not absolute")), Ok)
    }

    /// Returns the name and a local copy of each file, which must all exist.
    pub fn fetch<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<Vec<(String, PathBuf)>, Stop> {
        let urls = paths.map(|path| self.url(path)).collect::<Result<Vec<_>, _>>()?;
        let names: Vec<_> = urls.iter().map(|url| storage::name_of(url, &self.root)).collect();
        let existing = |(name, copy): (String, Option<PathBuf>)| match copy {
            Some(copy) => Ok((name, copy)),
            None => unreadable(missing_file(&name)),
        };
        names.into_iter().zip(storage::fetch_all(urls)?).map(existing).collect()
    }
}

/// Returns the rest of `path` under `folder`. Writers spell one place in several ways, such as `file:/a` and `/a`.
fn within<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    fn without_scheme(path: &str) -> (bool, &str) {
        match ["s3://", "s3a://", "s3n://"].iter().find_map(|scheme| path.strip_prefix(scheme)) {
            Some(rest) => (true, rest),
            None => (false, local_path(path).unwrap_or(path)),
        }
    }
    let ((path_in_s3, path), (folder_in_s3, folder)) = (without_scheme(path), without_scheme(folder));
    path.strip_prefix(folder).filter(|_| path_in_s3 == folder_in_s3)?.strip_prefix('/')
}

fn local_path(path: &str) -> Option<&str> {
    let bare = path.strip_prefix("file://").or_else(|| path.strip_prefix("file:")).unwrap_or(path);
    bare.starts_with('/').then_some(bare)
}

fn parse(path: &str) -> Option<Url> {
    if let Some(local) = local_path(path) {
        return Url::from_file_path(local).ok();
    }
    let (scheme, rest) = path.split_once("://")?;
    let mut segments = rest.split('/');
    Some(storage::join(&Url::parse(&format!("{scheme}://{}/", segments.next()?)).ok()?, segments))
}

/// Adds a file's name to the reason why it is unreadable.
pub fn in_file<T>(name: &str, outcome: Result<T, Stop>) -> Result<T, Stop> {
    match outcome {
        Err(Stop::Unreadable(cause)) => unreadable(format!("in {name:?}: {cause}")),
        other => other,
    }
}
