//! The allowlist of URL prefixes that callers may name. Nothing outside them is fetched or written.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use percent_encoding::percent_decode_str;

use url::Url;

use super::batches::upload;
use super::deletion::{S3Versions, delete_every_version};

use super::object_version;
use super::objects::{CLOUD_SCHEMES, Credentials, cloud_store};
use crate::error::Refusal;
use crate::tables::storage::are_same_store;

pub struct Sources {
    prefixes: Vec<Prefix>,
}

pub(super) struct Prefix {
    pub url: Url,
    pub segments: Vec<String>,
    /// The store of a bucket. For other prefixes, a store is built for each fetch.
    pub store: Option<Arc<dyn ObjectStore>>,
    versions: Option<Arc<S3Versions>>,
}

/// A URL that lies under one of the prefixes.
pub struct AllowedUrl<'a> {
    pub(super) url: Url,
    pub(super) segments: Vec<String>,
    pub(super) prefix: &'a Prefix,
}

impl Sources {
    /// Builds the allowlist of prefixes that may be written to.
    pub fn for_sinks(prefixes: &[String], credentials: Credentials) -> anyhow::Result<Self> {
        let sinks = Self::from_setting("SLUICE_SINKS", prefixes, credentials)?;
        anyhow::ensure!(
            sinks.prefixes.iter().all(|prefix| !prefix.url.scheme().starts_with("http")),
            "SLUICE_SINKS takes buckets and file: prefixes, but not HTTP URLs"
        );
        Ok(sinks)
    }

    pub fn new(prefixes: &[String], credentials: Credentials) -> anyhow::Result<Self> {
        Self::from_setting("SLUICE_SOURCES", prefixes, credentials)
    }

    fn from_setting(setting: &str, prefixes: &[String], credentials: Credentials) -> anyhow::Result<Self> {
        let listed = prefixes.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
        let parse = |(index, text)| {
            Prefix::parse(text, credentials).with_context(|| format!("prefix {} of {setting} is unusable", index + 1))
        };
        Ok(Self { prefixes: listed.enumerate().map(parse).collect::<Result<_, _>>()? })
    }

    /// Parses a URL, and fails unless it is under an allowed prefix.
    pub fn allow(&self, text: &str) -> Result<AllowedUrl<'_>, Refusal> {
        // Parsing resolves `..`, so the path that is matched is the path that is requested.
        let url = Url::parse(text)?;
        self.allow_segments(segments(&url)?, url)
    }

    /// Like [`Self::allow`], for a path in the metadata of the table at `table`.
    ///
    /// The partition value `a/b` has the folder `p=a%2Fb`. Only a web server might decode that name once more, so it is
    /// allowed elsewhere. Writers also differ in the scheme that they use for one store, so the table's own is taken.
    pub fn allow_in_table(&self, url: &Url, table: &Url) -> Result<AllowedUrl<'_>, Refusal> {
        let mut url = url.clone();
        if are_same_store(url.scheme(), table.scheme()) {
            let _ = url.set_scheme(table.scheme());
        }
        let decodings = if url.scheme().starts_with("http") { 2 } else { 1 };
        self.allow_segments(decoded_segments(&url, decodings)?, url)
    }

    fn allow_segments(&self, segments: Vec<String>, url: Url) -> Result<AllowedUrl<'_>, Refusal> {
        let matching = self.prefixes.iter().filter(|prefix| prefix.contains_url(&url, &segments));
        let prefix = matching.max_by_key(|prefix| prefix.segments.len());
        let allowed = match prefix {
            Some(prefix) => AllowedUrl { url, segments, prefix },
            None if self.prefixes.is_empty() => return Err(Refusal::NoSources),
            None => return Err(Refusal::Outside),
        };
        object_version::of(&allowed.url)?;
        if allowed.url.scheme() == "file" { allowed.real_file().map(|_| allowed) } else { Ok(allowed) }
    }
}

impl Prefix {
    fn parse(text: &str, credentials: Credentials) -> anyhow::Result<Self> {
        let url = Url::parse(text).context("write it as a URL, such as s3://bucket/feeds/ or file:///srv/feeds/")?;
        let store = match url.scheme() {
            "file" if url.host().is_some() => bail!("a file URL has three slashes: file:///srv/feeds/"),
            "file" | "http" | "https" => None,
            scheme if CLOUD_SCHEMES.contains(&scheme) => Some(cloud_store(&url, credentials)?),
            other => bail!("`{other}` is not one of file, http, https, {}", CLOUD_SCHEMES.join(", ")),
        };
        Ok(Self { segments: segments(&url)?, versions: S3Versions::of(&url, credentials)?, url, store })
    }

    /// Compares whole path segments, so that `/feeds` does not match `/feeds-private`.
    fn contains_url(&self, url: &Url, segments: &[String]) -> bool {
        let own = &self.url;
        // In an `abfs` URL, the user name is the container.
        let same_container = self.store.is_none() || own.username() == url.username();
        (own.scheme(), own.host(), own.port()) == (url.scheme(), url.host(), url.port())
            && same_container
            && segments.starts_with(&self.segments)
    }
}

/// Decodes the URL's path segments, and rejects any that some server might interpret as path traversal.
fn segments(url: &Url) -> Result<Vec<String>, Refusal> {
    decoded_segments(url, 2)
}

/// `decodings` is how many times the server may decode the path.
fn decoded_segments(url: &Url, decodings: usize) -> Result<Vec<String>, Refusal> {
    let decode = |segment: &str| {
        let decoded = percent_decode_str(segment).decode_utf8().or(Err(Refusal::UnsafePath))?.into_owned();
        let seen =
            if decodings > 1 { percent_decode_str(&decoded).decode_utf8_lossy() } else { decoded.as_str().into() };
        let name = seen.split(';').next().unwrap_or_default().trim();
        let is_evasive = matches!(name, "." | "..") || seen.contains(['/', '\\']) || seen.contains(char::is_control);
        if is_evasive { Err(Refusal::UnsafePath) } else { Ok(decoded) }
    };
    let path = url.path().strip_suffix('/').unwrap_or(url.path());
    path.split('/').skip(1).map(decode).collect()
}

impl AllowedUrl<'_> {
    /// Returns the URL without its credentials, query and fragment, except for the part that names an object version.
    pub fn public(&self) -> String {
        let mut url = self.url.clone();
        if self.prefix.store.is_none() {
            let _ = url.set_username("");
        }
        let _ = url.set_password(None);
        object_version::keep_only_version(&mut url);
        url.into()
    }

    /// Returns whether the URL is also under one of a key's `sources`, if the key has any.
    pub fn is_under_any(&self, key_sources: Option<&[String]>) -> bool {
        key_sources.is_none_or(|own| own.iter().any(|prefix| self.is_under(prefix)))
    }

    /// Returns whether the URL is also under the prefix `narrower`, which need not be in the operator's allowlist.
    pub fn is_under(&self, narrower: &str) -> bool {
        let Ok(url) = Url::parse(narrower) else { return false };
        let store = self.prefix.store.clone();
        let Ok(prefix) = segments(&url).map(|segments| Prefix { url, segments, store, versions: None }) else {
            return false;
        };
        let within = AllowedUrl { url: self.url.clone(), segments: Vec::new(), prefix: &prefix };
        prefix.contains_url(&self.url, &self.segments) && (self.url.scheme() != "file" || within.real_file().is_ok())
    }

    /// Returns whether the URL has secret parts, so that its public form is not enough to fetch it again.
    pub fn is_signed(&self) -> bool {
        self.public() != self.url.as_str()
    }

    /// Resolves the symbolic links of a `file:` URL, and fails if they leave the prefix. Returns None if the file does
    /// not exist.
    pub(super) fn real_file(&self) -> Result<Option<PathBuf>, Refusal> {
        match (real_path(&self.url), real_path(&self.prefix.url)) {
            (Some(file), Some(root)) if file.starts_with(&root) => Ok(Some(file)),
            (Some(_), _) => Err(Refusal::Outside),
            (None, _) => Ok(None),
        }
    }

    /// Writes `file` to the URL, replacing any existing object.
    pub async fn put(&self, file: &std::path::Path) -> anyhow::Result<()> {
        if let Some(store) = &self.prefix.store {
            return Ok(upload(store.clone(), ObjectPath::parse(self.segments.join("/"))?, file).await?);
        }
        let target = self.url.to_file_path().ok().context("the URL is not a local path")?;
        let root = real_path(&self.prefix.url).context("the folder of the prefix does not exist")?;
        // The file may not exist yet, so check that its nearest existing ancestor resolves to within the prefix.
        let nearest = target.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok());
        anyhow::ensure!(nearest.is_some_and(|folder| folder.starts_with(root)), "a link leads out of the prefix");
        upload(Arc::new(LocalFileSystem::new()), ObjectPath::from_absolute_path(&target)?, file).await?;
        Ok(tokio::fs::File::open(&target).await?.sync_all().await?)
    }

    /// Deletes what [`Self::put`] wrote. It is not an error if nothing is there.
    pub async fn delete(&self) -> anyhow::Result<()> {
        match &self.prefix.store {
            Some(store) => {
                let path = ObjectPath::parse(self.segments.join("/"))?;
                let remaining = delete_every_version(&**store, self.prefix.versions.as_deref(), &path).await?;
                remaining.map_or(Ok(()), |version| bail!("the bucket keeps version {version} of {path}"))
            }
            None => Ok(self.real_file()?.map_or(Ok(()), std::fs::remove_file)?),
        }
    }
}

pub(super) fn real_path(url: &Url) -> Option<PathBuf> {
    url.to_file_path().ok()?.canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources() -> Sources {
        let prefixes = ["https://files.example/feeds", "s3://bucket/in/", "http://127.0.0.1:9000/"];
        Sources::new(&prefixes.map(str::to_owned), Credentials::EnvironmentOnly).unwrap()
    }

    #[test]
    fn allows_what_lies_under_a_prefix() {
        for url in
            ["https://FILES.example:443/feeds/a.csv", "s3://bucket/in/2026/a%20b.csv", "http://127.0.0.1:9000/x?sig=1"]
        {
            assert!(sources().allow(url).is_ok(), "{url}");
        }
    }

    #[test]
    fn refuses_urls_outside_the_prefixes() {
        for url in [
            "https://files.example/feeds-private/a.csv",
            "https://files.example/feeds/../private/a.csv",
            "https://files.example/feeds/%2e%2e/private/a.csv",
            "https://files.example/feeds/..%2fprivate/a.csv",
            "https://files.example/feeds/%252e%252e/private/a.csv",
            "https://files.example/feeds/..;/private/a.csv",
            "https://files.example/feeds/..\\private/a.csv",
            "https://files.example.other.example/feeds/a.csv",
            "https://files.example@other.example/feeds/a.csv",
            "https://files.example:8443/feeds/a.csv",
            "http://files.example/feeds/a.csv",
            "http://127.0.0.1:90001/x",
            "s3://bucket/in/../out/a.csv",
            "s3://bucket/in/..\\out/a.csv",
            "s3://bucket2/in/a.csv",
            "file:///feeds/a.csv",
        ] {
            assert!(sources().allow(url).is_err(), "{url}");
        }
    }

    #[test]
    fn the_public_form_has_no_secrets() {
        let sources = sources();
        let allowed = sources.allow("https://user:secret@files.example/feeds/a.csv?signature=secret#secret").unwrap();
        assert_eq!(allowed.public(), "https://files.example/feeds/a.csv");
    }
}
