//! The format of an audit log export: one line of JSON for the header, and one for each entry.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::days::Day;

pub const FORMAT: &str = "sluice-evidence/1";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = EvidenceHeader)]
pub struct Header {
    pub format: String,
    /// The latest, which covers every entry.
    pub checkpoint: String,
    /// The server's own public key, and those that it used before.
    pub keys: Vec<String>,
    /// How many lines follow.
    pub records: u64,
    /// Stored records that no entry vouches for; at most ten.
    pub unlogged: Vec<String>,
    /// Null for the whole log.
    pub feed: Option<Extract>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = EvidenceExtract)]
pub struct Extract {
    pub contract: String,
    pub from: NaiveDate,
    pub to: NaiveDate,
    pub days: Vec<Day>,
    pub days_without_delivery: Vec<NaiveDate>,
    /// From this `contract_position` on, none of the contract's entries is left out.
    pub whole_from: u64,
    /// The proof that the checkpoint extends the earlier one that was asked about.
    pub consistency: Vec<String>,
}

impl Extract {
    pub fn dates_without_delivery(days: &[Day]) -> Vec<NaiveDate> {
        days.iter().filter(|day| day.partitions.is_empty()).map(|day| day.date).collect()
    }
}

/// One line of an export after the header.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// An [`crate::audit::Entry`]; or an [`crate::audit::Event`], if it is `unsealed`.
    pub entry: Document,
    /// The leaf hash that is stored with the entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
    /// Whether the event came after the checkpoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsealed: bool,
    /// In a feed's export, the proof that the checkpoint includes the entry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proof: Vec<String>,
    /// In an export of the whole log, the checkpoint that was signed right after the entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<String>,
    /// The documents that the entry vouches for, as they are stored now.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub documents: BTreeMap<String, Document>,
    /// The digests of the documents that the export leaves out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub digests: BTreeMap<String, String>,
}

/// Exact bytes, in the most readable form that keeps them: a JSON object as it is, a string, or `[base64]`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Document(Box<RawValue>);

impl Document {
    pub fn of(bytes: &[u8]) -> Self {
        let is_object = |text: &&str| text.starts_with('{') && text.ends_with('}') && !text.contains(['\n', '\r']);
        let text = str::from_utf8(bytes).ok();
        let raw = text.filter(is_object).and_then(|text| RawValue::from_string(text.to_owned()).ok());
        let encoded = || text.map_or_else(|| to_raw_value(&[BASE64_STANDARD.encode(bytes)]), to_raw_value);
        Self(raw.unwrap_or_else(|| encoded().expect("text is JSON")))
    }

    /// Decodes the document. A value in none of the three forms yields its own JSON text, which no digest will match.
    pub fn bytes(&self) -> Vec<u8> {
        let raw = self.0.get();
        let decoded = match raw.as_bytes().first() {
            Some(b'"') => serde_json::from_str::<String>(raw).ok().map(String::into_bytes),
            Some(b'[') => {
                serde_json::from_str::<[String; 1]>(raw).ok().and_then(|[text]| BASE64_STANDARD.decode(text).ok())
            }
            _ => None,
        };
        decoded.unwrap_or_else(|| raw.into())
    }
}
