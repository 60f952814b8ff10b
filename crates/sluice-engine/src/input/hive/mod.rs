//! Hive partitioning: each `key=value` folder gives a column to the files under it.

mod reader;

use indexmap::IndexSet;
use percent_encoding::percent_decode_str;
use sluice_contract::model::{ReadOptions, ValueKind};

use super::{Batch, Held, Label, Part, Reader, Request, Scans, Stop, is_null_word, unreadable};

pub(super) use reader::{FolderColumns, PartitionedReader};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The keys and values in the paths of a batch's files.
pub struct Partitions {
    keys: Vec<String>,
    /// The distinct combinations of values.
    values: IndexSet<Vec<Option<String>>>,
    /// For each file, the index of its values.
    pub of_file: Vec<usize>,
}

pub fn is_partition_folder(segment: &str) -> bool {
    segment.split_once('=').is_some_and(|(key, _)| !key.is_empty())
}

/// Returns the bytes that a batch's digest covers after those of its files, since the folders' names are data too. `files`
/// are the names and sizes. There are no such bytes unless a file is under a `key=value` folder.
pub fn digested_names<'n>(files: impl Iterator<Item = (&'n str, u64)>) -> Vec<u8> {
    let described: Vec<_> = files.map(|(name, size)| (partition_folders(name).collect::<Vec<_>>(), size)).collect();
    match described.iter().all(|(folders, _)| folders.is_empty()) {
        true => Vec::new(),
        false => serde_json::json!(described).to_string().into_bytes(),
    }
}

fn partition_folders(name: &str) -> impl Iterator<Item = &str> {
    name.rsplit_once('/').map_or("", |(folders, _)| folders).split('/').filter(|folder| is_partition_folder(folder))
}

fn keys_and_values(name: &str) -> Result<(Vec<String>, Vec<Option<String>>), Stop> {
    let decoded = |text| match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => unreadable(format!("a folder's name in {name:?} has an escape that is not UTF-8")),
    };
    let pairs = partition_folders(name).filter_map(|folder| folder.split_once('='));
    pairs.map(|(key, value)| Ok((decoded(key)?, (value != NULL).then(|| decoded(value)).transpose()?))).collect()
}

impl Partitions {
    /// `names` are the files' paths within their folder. Returns `None` if they have no keys.
    pub fn of<'n>(names: impl Iterator<Item = &'n str>) -> Result<Option<Self>, Stop> {
        let (mut first, mut values, mut of_file) = (None, IndexSet::new(), Vec::new());
        for name in names {
            let (own_keys, own_values) = keys_and_values(name)?;
            let (keys, first_name) = first.get_or_insert_with(|| (own_keys.clone(), name));
            if own_keys != *keys {
                return unreadable(format!(
                    "{name:?} and {first_name:?} are not under the same `key=value` folders; \
                     if those are not columns, set `read.hive_partitioning: false`"
                ));
            }
            of_file.push(values.insert_full(own_values).0);
        }
        let Some((keys, name)) = first.filter(|(keys, _)| !keys.is_empty()) else { return Ok(None) };
        if keys.iter().collect::<IndexSet<_>>().len() < keys.len() {
            return unreadable(format!("the folders of {name:?} repeat a key"));
        }
        Ok(Some(Self { keys, values, of_file }))
    }

    /// Calls `work` with a reader that has a row for each combination of values. Its first column only numbers the rows,
    /// and the keys follow. The values are read as CSV cells are, by the contract's types. The job that wrote
    /// the files named the folders, so only a column's own formats apply, and not those for all cells.
    pub fn read<T>(&self, request: &Request, work: impl Fn(&dyn Reader) -> Result<T, Stop>) -> Result<T, Stop> {
        let own = request.options;
        let options = ReadOptions {
            strict: own.strict,
            encoding: Some("utf-8".to_owned()),
            delimiter: Some(','),
            quote: Some("\"".to_owned()),
            escape: Some(String::new()),
            skip_lines: Some(0),
            skip_underline: Some(false),
            skip_footer: Some(false),
            exact_header: own.exact_header.or(Some(!request.ignores_name_case)),
            timezone: own.timezone,

            columns: own.columns.clone(),
            ..ReadOptions::default()
        };
        let is_key = |name: &str| self.keys.iter().any(|key| key.to_lowercase() == name.to_lowercase());
        let mut request = Request {
            options: &options,
            wants_all: true,
            records: false,
            preserves_records: false,
            scans: Scans::default(),
            ..request.clone()
        };
        request.declared.retain(|name, _| is_key(name));
        request.named.retain(|name| is_key(name));
        // `1.1` and `1.10` are different folders, so they are guessed to be numbers only if a check expects that.
        for (index, key) in self.keys.iter().enumerate() {
            let is_fraction = |text: &str| text.contains('.') && text.parse::<f64>().is_ok();
            if self.values.iter().any(|values| values[index].as_deref().is_some_and(is_fraction)) {
                request.expected.entry(key).or_insert(ValueKind::Text);
            }
        }
        let part = Part { held: Some(Held::InMemory(self.to_csv().into())), ..Part::file("".as_ref(), Label::Csv) };
        let parts = [part];
        let outcome = Batch::of(&parts).read(&request, work);
        outcome.map_err(|stop| match stop {
            Stop::Unreadable(cause) => Stop::Unreadable(format!("in the names of the `key=value` folders: {cause}")),
            other => other,
        })
    }

    fn to_csv(&self) -> String {
        let cell = |text: &str| {
            let is_plain = text.trim() == text && !text.contains([',', '"', '\r', '\n', '\u{1A}']);
            match is_plain && !text.is_empty() && !is_null_word(text) {
                true => format!(",{text}"),
                false => format!(",\"{}\"", text.replace('"', "\"\"")),
            }
        };
        let mut csv: String = ["row=".to_owned()].into_iter().chain(self.keys.iter().map(|key| cell(key))).collect();
        for (row, values) in self.values.iter().enumerate() {
            csv += &format!("\n{row}");
            csv.extend(values.iter().map(|value| value.as_deref().map_or(",".to_owned(), cell)));
        }
        csv + "\n"
    }
}
