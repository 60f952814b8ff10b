//! A Kafka message and the outcome of its validation.

use std::sync::Arc;

use rdkafka::Message as _;
use rdkafka::message::{Headers, OwnedMessage};
use serde::de::IgnoredAny;
use sluice_contract::model::stream::ContractRef;
use uuid::Uuid;

pub struct Message {
    pub received: OwnedMessage,
    /// For a message in Confluent's framing, its record as JSON, or why it cannot be decoded.
    pub decoded: Option<Result<Vec<u8>, String>>,
    /// The outcome is "not validated" until a report replaces it.
    pub outcome: MessageOutcome,
}

#[derive(Clone)]
pub enum MessageOutcome {
    /// Holds the rewritten payload, if the contract coerces or annotates rows.
    Valid(Option<Vec<u8>>),
    Refused(Arc<Refusal>),
}

pub struct Refusal {
    pub reason: Reason,
    pub detail: String,
    pub validation: Option<Uuid>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Undecodable,
    NoContractHeader,
    UnknownContract,
    Invalid,
    NotValidated,
    Oversized,
    RefusedByBroker,
}

impl Reason {
    /// Returns the value of the `sluice-reason` header. It matches PyCharter's name for the reason, if there is one.
    pub fn name(self) -> &'static str {
        match self {
            Self::Undecodable => "decode_error",
            Self::NoContractHeader => "no_contract_header",
            Self::UnknownContract => "unknown_contract",
            Self::Invalid => "validation_failed",
            Self::NotValidated => "not_evaluated",
            Self::Oversized => "oversized_payload",
            Self::RefusedByBroker => "refused_by_broker",
        }
    }
}

impl MessageOutcome {
    pub fn refused(reason: Reason, detail: impl Into<String>, validation: Option<Uuid>) -> Self {
        Self::Refused(Arc::new(Refusal { reason, detail: detail.into(), validation }))
    }
}

impl Message {
    pub fn payload(&self) -> &[u8] {
        self.received.payload().unwrap_or_default()
    }

    /// Whether the message deletes its key from a compacted topic.
    pub fn is_tombstone(&self) -> bool {
        self.received.payload().is_none() && self.received.key().is_some()
    }

    /// Returns the payload if it is exactly one JSON object, or else the reason why not. Without this check, a payload
    /// that only looks like one object could be read as two rows.
    pub fn record(&self) -> Result<&[u8], String> {
        let payload = match &self.decoded {
            Some(decoded) => decoded.as_deref()?,
            None => self.received.payload().ok_or("the message has no value")?,
        };
        if payload.first() == Some(&0) && self.decoded.is_none() {
            return Err("the message is not JSON; if it has a schema id, set `schema_registry_url`".to_owned());
        }
        let text = simdutf8::basic::from_utf8(payload).map_err(|_| "the message is not UTF-8")?;
        let text = text.trim_start_matches('\u{feff}');
        serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("the message is not JSON: {error}"))?;
        let text = text.trim_ascii();
        if text.starts_with('{') { Ok(text.as_bytes()) } else { Err("the message is not a JSON object".to_owned()) }
    }

    /// Returns the contract that the message's headers name, if any.
    pub fn named_contract(&self) -> Option<ContractRef> {
        let header = |suffix: &str| {
            let is_wanted = |key: &str| matches!(key.strip_suffix(suffix), Some("sluice-" | "pycharter-"));
            let value = self.received.headers()?.iter().filter(|header| is_wanted(header.key)).last()?.value?;
            Some(String::from_utf8_lossy(value).into_owned()).filter(|value| !value.is_empty())
        };
        Some(ContractRef { name: header("contract")?, version: header("contract-version") })
    }
}
