//! How the child process gets at a table's files: it asks its parent.

use std::io;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::isolation;

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Asks for the files directly in `folder` whose names sort after `after`.
    List {
        folder: Url,
        after: String,
    },
    Fetch(Vec<Url>),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// Each file's name and size, in any order.
    Listed(Vec<(String, u64)>),
    /// The `file:` URL of a local copy of each file that exists. A copy's path ends as the original's does.
    Fetched(Vec<Option<Url>>),
}

pub(super) fn list(folder: &Url, after: &str) -> io::Result<Vec<(String, u64)>> {
    match isolation::ask(&Question::List { folder: folder.clone(), after: after.to_owned() })? {
        Answer::Listed(files) => Ok(files),
        Answer::Fetched(_) => Err(io::ErrorKind::InvalidData.into()),
    }
}

pub(super) fn fetch_all(urls: Vec<Url>) -> io::Result<Vec<Option<PathBuf>>> {
    match isolation::ask(&Question::Fetch(urls))? {
        Answer::Fetched(copies) => Ok(copies.into_iter().map(|copy| copy?.to_file_path().ok()).collect()),
        Answer::Listed(_) => Err(io::ErrorKind::InvalidData.into()),
    }
}

pub(super) fn fetch(url: &Url) -> io::Result<Option<PathBuf>> {
    Ok(fetch_all(vec![url.clone()])?.pop().flatten())
}

/// Returns the URL of a file or folder under `folder`, whose names are not encoded.
pub fn join<'a>(folder: &Url, names: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = folder.clone();
    url.set_query(None);
    url.set_fragment(None);
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(names);
    }
    url
}

/// Whether two schemes name the same kind of store, as `s3a` and `s3` do.
pub fn are_same_store(one: &str, other: &str) -> bool {
    const SAME_STORE: [&[&str]; 3] = [&["s3", "s3a", "s3n"], &["abfs", "abfss"], &["az", "azure"]];
    one == other || SAME_STORE.iter().any(|schemes| schemes.contains(&one) && schemes.contains(&other))
}

/// Returns a file's path within the table, or else its URL without any secret.
pub fn name_of(url: &Url, root: &Url) -> String {
    let within = url.as_str().strip_prefix(root.as_str()).filter(|rest| !rest.is_empty() && url.query().is_none());
    let elsewhere = || format!("{}://{}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path());
    percent_decode_str(&within.map_or_else(elsewhere, str::to_owned)).decode_utf8_lossy().into_owned()
}
