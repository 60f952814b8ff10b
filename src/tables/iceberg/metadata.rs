//! Finds and reads an Iceberg table's `metadata.json`.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;

use serde::Deserialize;
use serde_json::Value;
use sluice_contract::limits::Limits;
use sluice_engine::input::Stop;
use sluice_engine::input::folder::ICEBERG_LOG;
use url::Url;

use crate::tables::{Selection, storage, unreadable};

pub const VERSION_HINT: &str = "version-hint.text";
const ENDINGS: [&str; 3] = [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];
const MAX_FORMAT_VERSION: u64 = 3;

/// The specification has a signed 64-bit id, but some tables have an unsigned one.
type SnapshotId = i128;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub location: String,
    current_snapshot_id: Option<SnapshotId>,
    #[serde(default)]
    snapshots: Vec<Version>,
    #[serde(default)]
    refs: HashMap<String, Reference>,
    #[serde(default)]
    pub schemas: Vec<Schema>,
    current_schema_id: Option<i32>,
    #[serde(default)]
    pub partition_specs: Vec<Spec>,
    #[serde(default)]
    pub properties: HashMap<String, String>,
    /// Format version 1 may have only this schema, and only this spec.
    schema: Option<Schema>,
    partition_spec: Option<Vec<SpecField>>,
}

/// What Iceberg calls a snapshot.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Version {
    pub snapshot_id: SnapshotId,
    pub manifest_list: Option<String>,
    /// Format version 1 may list the manifests here.
    pub manifests: Option<Vec<String>>,
    #[serde(default)]
    pub summary: serde_json::Value,
    schema_id: Option<i32>,
    key_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Reference {
    snapshot_id: SnapshotId,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Schema {
    #[serde(default)]
    pub schema_id: i32,
    pub fields: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    pub spec_id: i32,
    pub fields: Vec<SpecField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SpecField {
    pub name: String,
    pub transform: String,
    /// A transform of several columns has none.
    pub source_id: Option<i32>,
}

pub fn may_be_metadata(file: &Url) -> bool {
    file.path().trim_end_matches(".gz").ends_with("metadata.json")
}

/// Returns the current metadata file of the table in `root`. The hint is written after a commit, so it may lag behind.
pub fn follow_hint(root: &Url) -> Result<Url, Stop> {
    let url_of = |name: &str| storage::join(root, [ICEBERG_LOG, name]);
    let find = |stem: &str| {
        for url in ENDINGS.map(|ending| url_of(&format!("{stem}{ending}"))) {
            if storage::fetch(&url)?.is_some() {
                return Ok(Some(url));
            }
        }
        Ok::<_, Stop>(None)
    };
    let mut hint = String::new();
    if let Some(copy) = storage::fetch(&url_of(VERSION_HINT))? {
        // A hint that is not text stays empty, and then names no file.
        let _ = File::open(copy)?.take(1024).read_to_string(&mut hint);
    }
    let stem = ENDINGS.iter().rev().fold(hint.trim(), |stem, ending| stem.trim_end_matches(ending));
    let mut found = find(&format!("v{stem}"))?.map_or_else(|| find(stem), |url| Ok(Some(url)))?;
    if let Ok(mut number) = stem.trim_start_matches('v').parse::<u32>().map(u64::from) {
        while let Some(later) = find(&format!("v{}", number + 1))? {
            (found, number) = (Some(later), number + 1);
        }
    }
    found.map_or_else(|| unreadable(format!("the Iceberg table's `{VERSION_HINT}` names no metadata file")), Ok)
}

impl Metadata {
    /// Returns `None` for a file that only has a name like that of a table's metadata.
    pub fn read(file: &Url, limits: &Limits) -> Result<Option<Self>, Stop> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Head {
            format_version: u64,
        }
        let Some(copy) = storage::fetch(file)? else { return Ok(None) };
        let is_in_table = file.path_segments().and_then(|mut segments| segments.nth_back(1)) == Some(ICEBERG_LOG)
            && ENDINGS.iter().any(|ending| file.path().ends_with(ending));
        // The decoder's message may quote the file, which need not be a table's.
        let malformed = |error: serde_json::Error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            Stop::Unreadable(format!("the Iceberg table's metadata file is malformed or cut short at {place}"))
        };
        let read = decompressed(File::open(copy)?, limits.decoder_bytes / 4)
            .and_then(|json| Ok((serde_json::from_slice::<Head>(&json).map_err(malformed)?, json)));
        let (Head { format_version }, json) = match read {
            Err(Stop::Unreadable(_)) if !is_in_table => return Ok(None),
            read => read?,
        };
        if !(1..=MAX_FORMAT_VERSION).contains(&format_version) {
            return unreadable(format!(
                "the Iceberg table has format version {format_version}; Sluice reads 1 to {MAX_FORMAT_VERSION}"
            ));
        }
        let mut metadata: Self = serde_json::from_slice(&json).map_err(malformed)?;
        if let Some(only) = metadata.schema.take().filter(|_| metadata.current_schema_id.is_none()) {
            (metadata.current_schema_id, metadata.schemas) = (Some(only.schema_id), vec![only]);
        }
        if let Some(fields) = metadata.partition_spec.take().filter(|_| metadata.partition_specs.is_empty()) {
            metadata.partition_specs.push(Spec { spec_id: 0, fields });
        }
        Ok(Some(metadata))
    }

    /// Returns the version to read, unless the table has none yet, and the id of its schema. As in Iceberg, a branch has
    /// the table's current schema, and a tag or a snapshot's id has the schema of that time.
    pub fn choose(&self, selection: &Selection) -> Result<(Option<&Version>, i32), Stop> {
        let main = self.refs.get("main").map(|branch| branch.snapshot_id);
        let current = self.current_snapshot_id.filter(|id| *id != -1).or(main);
        let (id, has_own_schema) = match selection.table_version.as_deref() {
            None => (current, false),
            Some(name) if let Some(named) = self.refs.get(name) => (Some(named.snapshot_id), named.kind != "branch"),
            Some("main") => (current, false),
            Some(number) if let Ok(id) = number.parse() => (Some(id), true),
            Some(name) => return unreadable(format!("the Iceberg table has no branch or tag {name:?}")),
        };
        let find = |id| match self.snapshots.iter().find(|version| version.snapshot_id == id) {
            Some(Version { key_id: Some(_), .. }) => unreadable(ENCRYPTED),
            Some(version) => Ok(version),
            None => unreadable(format!("the Iceberg table has no snapshot {id}; it may have expired")),
        };
        let version = id.map(find).transpose()?;
        let own_schema = version.filter(|_| has_own_schema).and_then(|version| version.schema_id);
        match selection.schema_id.or(own_schema).or(self.current_schema_id) {
            Some(schema_id) => Ok((version, schema_id)),
            None => unreadable("the Iceberg table has no current schema"),
        }
    }
}

pub const ENCRYPTED: &str = "the Iceberg table uses encryption, which Sluice does not support";

fn decompressed(file: File, limit: u64) -> Result<Vec<u8>, Stop> {
    let (mut stored, mut plain) = (Vec::new(), Vec::new());
    file.take(limit + 1).read_to_end(&mut stored)?;
    if !stored.starts_with(&[0x1F, 0x8B]) {
        plain = stored;
    } else if flate2::read::MultiGzDecoder::new(&stored[..]).take(limit + 1).read_to_end(&mut plain).is_err() {
        return unreadable("the Iceberg table's metadata file is a damaged gzip file");
    }
    match plain.len() as u64 > limit {
        true => unreadable(format!("the metadata file is over {limit} bytes, a quarter of SLUICE_MAX_DECODER_BYTES")),
        false => Ok(plain),
    }
}
