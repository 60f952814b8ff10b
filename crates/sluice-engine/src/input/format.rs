//! Detects a batch's format from its label if that is specific, and otherwise from its content.

use serde::{Deserialize, Serialize};
use sluice_contract::report::Format;

use super::encoding::Text;
use super::source::Source;
use super::{Stop, json, unreadable};

/// The format that a batch's file name or media type indicates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    #[default]
    Generic,
    Csv,
    Tsv,
    Ndjson,
    Json,
    Parquet,
    Arrow,
    Xlsx,
    Avro,
    /// Sluice's own description of a table's version. No file name or media type gives this label.
    TableSnapshot,
}

impl Label {
    pub fn of_file_name(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let mut extensions = name.split('.').skip(1).collect::<Vec<_>>().into_iter().rev();
        match extensions.find(|extension| !["gz", "gzip", "zst", "zstd"].contains(extension)) {
            Some("csv") => Self::Csv,
            Some("tsv" | "tab") => Self::Tsv,
            Some("ndjson" | "jsonl") => Self::Ndjson,
            Some("json") => Self::Json,
            Some("parquet" | "pq") => Self::Parquet,
            Some("arrow" | "arrows" | "feather" | "ipc") => Self::Arrow,
            Some("xlsx" | "xlsm") => Self::Xlsx,
            Some("avro") => Self::Avro,
            _ => Self::Generic,
        }
    }

    pub fn of_media_type(media_type: &str) -> Self {
        let subtype = media_type.split(';').next().and_then(|essence| essence.split('/').nth(1)).unwrap_or_default();
        match subtype.trim().to_ascii_lowercase().trim_start_matches("x-") {
            "csv" => Self::Csv,
            "tab-separated-values" => Self::Tsv,
            "ndjson" | "jsonl" | "jsonlines" => Self::Ndjson,
            "json" => Self::Json,
            "parquet" | "vnd.apache.parquet" => Self::Parquet,
            "vnd.apache.arrow.file" | "vnd.apache.arrow.stream" => Self::Arrow,
            "avro" | "vnd.apache.avro" | "vnd.apache.avro+binary" | "avro+binary" => Self::Avro,
            "vnd.openxmlformats-officedocument.spreadsheetml.sheet" => Self::Xlsx,
            _ => Self::Generic,
        }
    }

    /// Returns this label, or `other` if this one is generic.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        if self == Self::Generic { other } else { self }
    }
}

/// The magic bytes of unsupported formats, each with its description for the error message.
const OTHER_FILES: [(&[u8], &str); 5] = [
    (b"%PDF-", "a PDF document"),
    (b"\xD0\xCF\x11\xE0", "an old .xls workbook, or one with a password"),
    (b"BZh91AY", "a bzip2 file"),
    (b"\xFD7zXZ", "an xz file"),
    (b"PARE\x15", "an encrypted Parquet file"),
];

/// Detects a binary format, and returns `None` for text. It fails if the content contradicts the label.
pub fn binary(source: &Source, label: Label) -> Result<Option<Format>, Stop> {
    let head = source.window(0, 8)?.bytes;
    if let Some((_, kind)) = OTHER_FILES.iter().find(|(magic, _)| head.starts_with(magic)) {
        return unreadable(format!("the batch is {kind}; send CSV, NDJSON, JSON, Parquet, Arrow, Avro or xlsx"));
    }
    let found = match head[..] {
        // A CSV column may be called PAR1, but no header continues with a control character.
        [b'P', b'A', b'R', b'1', next, ..] if next < b' ' && !next.is_ascii_whitespace() => Some(Format::Parquet),
        [b'P', b'A', b'R', b'1'] => Some(Format::Parquet),
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0] | [0xFF, 0xFF, 0xFF, 0xFF, ..] => Some(Format::Arrow),
        [b'P', b'K', 3, 4, ..] => Some(Format::Xlsx),
        [b'O', b'b', b'j', 1, ..] => Some(Format::Avro),
        _ => None,
    };
    let labelled = match label {
        Label::Generic => found,
        Label::Parquet => Some(Format::Parquet),
        Label::Arrow => Some(Format::Arrow),
        Label::Xlsx => Some(Format::Xlsx),
        Label::Avro => Some(Format::Avro),
        Label::Csv | Label::Tsv | Label::Ndjson | Label::Json | Label::TableSnapshot => None,
    };
    match (labelled, found) {
        _ if labelled == found => Ok(found),
        (Some(labelled), _) => {
            unreadable(format!("the batch is labelled {labelled}, but does not start like such a file"))
        }
        (None, found) => {
            unreadable(format!("the batch is labelled as text, but its format is {}", found.unwrap_or(Format::Csv)))
        }
    }
}

/// Detects whether a text is CSV, NDJSON or JSON.
pub fn of_text(text: &Text, label: Label) -> Result<Format, Stop> {
    const HEAD_BYTES: usize = 64 << 10;
    let head = text.source.window(text.start, HEAD_BYTES)?.bytes;
    let text = head.trim_ascii_start();
    let opens = |bracket: u8, followers: &[u8]| {
        text.first() == Some(&bracket)
            && text[1..].trim_ascii_start().first().is_none_or(|next| followers.contains(next))
    };
    let is_json = opens(b'{', b"\"}") || opens(b'[', b"{]");
    let first_line = &text[..memchr::memchr2(b'\r', b'\n', text).unwrap_or(text.len())];
    let is_markup = [&b"<!doctype"[..], b"<html", b"<?xml"]
        .iter()
        .any(|opening| text.get(..opening.len()).is_some_and(|start| start.eq_ignore_ascii_case(opening)));

    let has_key = |key: &str| memchr::memmem::find(text, key.as_bytes()).is_some();
    let is_iceberg_metadata = is_json && has_key("\"table-uuid\"") && has_key("\"last-column-id\"");

    match label {
        _ if is_iceberg_metadata => unreadable(concat!(
            "the batch is the metadata of an Iceberg table, without its rows; ",
            "name the `metadata.json` by its path or URL, where its table is"
        )),
        _ if first_line.contains(&0) => unreadable(concat!(
            "the batch is of no known format: its first line holds a NUL byte; ",
            "if it is text, save it as UTF-8 or name its encoding in `read.encoding`"
        )),
        _ if is_markup => unreadable("the batch is an HTML or XML document; was an error page saved in its place?"),
        Label::Csv | Label::Tsv if is_json => unreadable("the batch is labelled CSV, but holds JSON"),
        Label::Ndjson if !text.starts_with(b"[") => Ok(Format::Ndjson),
        Label::Json | Label::Ndjson => Ok(json::detect_format(text)),
        _ if is_json => Ok(json::detect_format(text)),
        _ => Ok(Format::Csv),
    }
}
