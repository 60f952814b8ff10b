//! Writes small Delta tables.

use std::path::PathBuf;

use polars::prelude::{NamedFrom, Series};
use serde_json::{Value, json};

use super::formats::plain_parquet;

pub struct DeltaTable {
    pub folder: PathBuf,
    next_version: u64,
}

impl DeltaTable {
    /// Creates a table of trades, partitioned by the integer `day`.
    pub fn create(folder: PathBuf) -> Self {
        Self::with_columns(folder, &[("id", "string"), ("price", "double"), ("day", "integer")], &["day"])
    }

    /// Commits version 0, which has no rows.
    pub fn with_columns(folder: PathBuf, columns: &[(&str, &str)], partition_columns: &[&str]) -> Self {
        std::fs::create_dir_all(folder.join("_delta_log")).unwrap();
        let field = |(name, kind): &(&str, &str)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
        let fields: Vec<_> = columns.iter().map(field).collect();
        let metadata = json!({
            "id": "trades",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
            "partitionColumns": partition_columns,
            "configuration": {},
        });
        let mut table = Self { folder, next_version: 0 };
        let features = ["timestampNtz"];
        let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
        table.commit([json!({"protocol": protocol}), json!({"metaData": metadata})]);
        table
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.folder.display())
    }

    pub fn commit(&mut self, actions: impl IntoIterator<Item = Value>) {
        let lines: String = actions.into_iter().map(|action| format!("{action}\n")).collect();
        std::fs::write(self.folder.join(format!("_delta_log/{:020}.json", self.next_version)), lines).unwrap();
        self.next_version += 1;
    }

    /// Writes a data file, and returns the action that adds it.
    pub fn write(&self, name: &str, day: i32, rows: &[(&str, f64)]) -> Value {
        let (ids, prices): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
        let file = plain_parquet(&[Series::new("id".into(), ids), Series::new("price".into(), prices)]);
        std::fs::write(self.folder.join(name), file).unwrap();
        self.add(name, day)
    }

    /// Returns the action that adds a file, which need not exist.
    pub fn add(&self, path: &str, day: i32) -> Value {
        let size = self.folder.join(path).metadata().map_or(1, |file| file.len());
        let values = json!({"day": day.to_string()});
        json!({"add": {"path": path, "partitionValues": values, "size": size, "modificationTime": 0, "dataChange": true}})
    }

    pub fn append(&mut self, name: &str, day: i32, rows: &[(&str, f64)]) {
        self.commit([self.write(name, day, rows)]);
    }
}

pub fn remove(path: &str) -> Value {
    json!({"remove": {"path": path, "dataChange": true}})
}
