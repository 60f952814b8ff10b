//! The part of a URL that names one version of an object: `?versionId=` on S3 and Azure, and a generation on GCS.

use url::Url;

use crate::error::Refusal;

fn names_a_version(parameter: &str) -> bool {
    ["versionid", "generation"].iter().any(|name| name.eq_ignore_ascii_case(parameter))
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// Returns the version to request from a bucket. HTTP URLs have none, because the web server gets the whole query.
///
/// Any other query or fragment is refused, because ignoring it could validate a different object than was meant.
pub fn of(url: &Url) -> Result<Option<String>, Refusal> {
    if is_web(url) {
        return Ok(None);
    }
    // A version id may contain a plus sign, which must not be decoded as a space.
    let query = url.query().unwrap_or_default().replace('+', "%2B");
    let (versions, others): (Vec<_>, Vec<_>) =
        url::form_urlencoded::parse(query.as_bytes()).partition(|(name, _)| names_a_version(name));
    let mut versions: Vec<_> = versions.into_iter().map(|(_, version)| version.into_owned()).collect();
    let has = |wanted: &[&str]| others.iter().any(|(name, _)| wanted.iter().any(|one| one.eq_ignore_ascii_case(name)));
    // The server has its own credentials for a bucket, so a signature is allowed and ignored.
    let is_signed = has(&["sig", "signature", "x-amz-signature", "x-goog-signature"]);
    let generation = url.fragment().filter(|text| url.scheme() == "gs" && text.parse::<u64>().is_ok());
    versions.extend(generation.map(str::to_owned));

    let problem = if url.fragment().is_some() && generation.is_none() {
        "only a gs: URL takes `#`, before a generation; within a name, write it as %23"
    } else if has(&["snapshot"]) || !others.is_empty() && !is_signed {
        "the URL's query names something other than a version; within a name, write `?` as %3F"
    } else if versions.len() > 1 || versions.iter().any(String::is_empty) {
        "the URL must name exactly one version, or none"
    } else if !versions.is_empty() && (url.scheme() == "file" || url.path().ends_with('/')) {
        "only a single object in a bucket has versions"
    } else {
        return Ok(versions.pop());
    };
    Err(Refusal::AmbiguousVersion(problem))
}

/// Removes the parts of the query and fragment that do not name a version, because they may hold secrets.
pub fn keep_only_version(url: &mut Url) {
    let is_kept =
        |pair: &&str| pair.split_once('=').is_some_and(|(name, _)| names_a_version(name) || name == "snapshot");
    let query = url.query().unwrap_or_default().split('&').filter(is_kept).collect::<Vec<_>>().join("&");
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    if is_web(url) {
        url.set_fragment(None);
    }
}
