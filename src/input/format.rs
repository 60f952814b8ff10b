//! Which format a batch has: by its label where that is specific, and otherwise by its content.

use serde::{Deserialize, Serialize};

use super::source::Source;
use super::{Stop, json, unreadable};
use crate::report::Format;

/// What a file name or media type says of a batch.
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
}

impl Label {
    pub fn of_file_name(name: &str) -> Self {
        match name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).as_deref() {
            Some("csv") => Self::Csv,
            Some("tsv" | "tab") => Self::Tsv,
            Some("ndjson" | "jsonl") => Self::Ndjson,
            Some("json") => Self::Json,
            Some("parquet" | "pq") => Self::Parquet,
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
            _ => Self::Generic,
        }
    }

    /// This label, unless it says nothing.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        if self == Self::Generic { other } else { self }
    }
}

const HEAD_BYTES: usize = 64 << 10;
const OTHER_FILES: [(&[u8], &str); 7] = [
    (b"\x1F\x8B", "a gzip file"),
    (b"\x28\xB5\x2F\xFD", "a zstd file"),
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"ARROW1", "an Arrow file"),
    (b"%PDF-", "a PDF document"),
    (b"\xFF\xFE", "UTF-16 text"),
    (b"\xFE\xFF", "UTF-16 text"),
];

pub fn detect(source: &Source, label: Label) -> Result<Format, Stop> {
    let head = source.window(source.text_start()?, HEAD_BYTES)?.bytes;
    if let Some((_, kind)) = OTHER_FILES.iter().find(|(magic, _)| head.starts_with(magic)) {
        return unreadable(format!("the batch is {kind}; send CSV, NDJSON or JSON in UTF-8, or Parquet"));
    }
    // A column may be called PAR1, but no header goes on with a control character.
    let is_parquet =
        head.starts_with(b"PAR1") && head.get(4).is_none_or(|next| *next < b' ' && !next.is_ascii_whitespace());
    let text = head.trim_ascii_start();
    let opens = |bracket: u8, followers: &[u8]| {
        text.first() == Some(&bracket)
            && text[1..].trim_ascii_start().first().is_none_or(|next| followers.contains(next))
    };
    let is_json = opens(b'{', b"\"}") || opens(b'[', b"{]");
    let first_line = text.split(|byte| *byte == b'\n').next().unwrap_or_default();

    match label {
        Label::Generic | Label::Parquet if is_parquet => Ok(Format::Parquet),
        Label::Parquet => unreadable("the batch is labelled Parquet, but does not start like a Parquet file"),
        _ if is_parquet => unreadable("the batch is labelled as text, but is a Parquet file"),
        _ if first_line.contains(&0) => {
            unreadable("the batch is neither text nor Parquet: its first line holds a NUL byte")
        }
        Label::Csv | Label::Tsv if is_json => unreadable("the batch is labelled CSV, but holds JSON"),
        Label::Ndjson if !text.starts_with(b"[") => Ok(Format::Ndjson),
        Label::Json | Label::Ndjson => Ok(json::flavour(text)),
        Label::Generic if is_json => Ok(json::flavour(text)),
        Label::Generic | Label::Csv | Label::Tsv => Ok(Format::Csv),
    }
}
