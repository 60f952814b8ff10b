//! The errors that the services return. `http::problem` maps them to responses, and `exit` to exit statuses.

use std::time::Duration;

use sluice_contract::dialect::Linted;
use sluice_contract::model::diff::Diff;
use sluice_contract::model::{Diagnostic, FilterError, ScopeError};
use uuid::Uuid;

use crate::net::guard::HostRefusal;

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("the key may make {rate} requests a minute")]
    RateLimited { rate: u32, wait: Duration },
    #[error("the validation is under the legal hold {0}")]
    LegalHold(Uuid),
    /// One contract has used up its share of the queue.
    #[error(
        "the contract has used up its share of the queue, {0} validations; the rest is left for others (SLUICE_MAX_QUEUE)"
    )]
    QueueShareExceeded(u64),
    /// A document has errors. `what` names the document, such as `contract` or `steps`.
    #[error("found {} in the {what}", count(errors.len(), "error"))]
    Unusable { what: &'static str, errors: Vec<Diagnostic>, warnings: Vec<Diagnostic> },
    #[error(
        "version {version} of {name} is registered with other content; versions never change, so give this one a new version"
    )]
    VersionTaken { name: String, version: String },
    #[error("{}: {}", .0.version_bump_error().unwrap_or_default(), .0.changes.first().map_or("", |change| &change.message))]
    BumpTooSmall(Box<Diff>),
    #[error("{0}")]
    WrongStatus(String),
    #[error("{0}")]
    NameTaken(String),
    /// A status change goes against subscribers or the promised notice period.
    #[error("{0}; an administrator can override this with a reason")]
    UnilateralChange(String),
    #[error("version {version} of {name} is retired, and no longer validates batches")]
    Retired { name: String, version: String },
    #[error("the {0} has already ended")]
    AlreadyEnded(&'static str),
    #[error("{0}")]
    NoRows(String),
    #[error("the batch is no longer kept: it was erased, or is past SLUICE_KEEP_BATCHES_DAYS")]
    BatchGone,
    #[error("the table can no longer be read as it was validated: {0}")]
    TableGone(String),
    #[error("the sample is unreadable: {0}")]
    UnreadableSample(String),
    #[error("the table cannot be a reference: {0}")]
    UnusableReference(String),
    #[error("another delivery was accepted meanwhile; try again")]
    HistoryConflict,
    #[error("the batch cannot be decided on: {0}")]
    NotHeld(String),
    #[error("{0}")]
    InvalidPipeline(String),
    #[error("the place for dead letters or an output is not under a prefix in SLUICE_SINKS")]
    SinkRefused,
    #[error(transparent)]
    HostRefused(#[from] HostRefusal),
    #[error("this Idempotency-Key was used for a different request")]
    IdempotencyKeyReused,
    #[error("this Idempotency-Key was used before, and the URL's content has changed since")]
    SourceChanged,
    #[error(transparent)]
    SourceRefused(#[from] Refusal),
    #[error("{what} is over the limit of {limit} bytes ({setting})")]
    TooLarge { what: &'static str, limit: u64, setting: &'static str },
    #[error("the queue is full at {0} validations (SLUICE_MAX_QUEUE)")]
    QueueFull(u64),
    #[error("too many contracts are being read at once (SLUICE_MAX_PENDING_BYTES)")]
    TooManyDocuments,
    #[error("the validation ran past its limit of {0} seconds (SLUICE_MAX_VALIDATION_SECONDS)")]
    ValidationTimedOut(u64),
    #[error("{0}")]
    Unavailable(&'static str),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl ServiceError {
    pub fn no_such(what: &str, id: impl std::fmt::Display) -> Self {
        Self::NotFound(format!("there is no {what} {id}"))
    }

    /// Returns the diff, or an error if the version bump is too small for its changes.
    pub fn require_allowed_bump(diff: Option<Diff>) -> Result<Option<Diff>> {
        match diff {
            Some(diff) if !diff.allowed => Err(Self::BumpTooSmall(diff.into())),
            allowed => Ok(allowed),
        }
    }

    /// Returns the parsed value and its warnings, or an error that lists all of the document's problems.
    pub fn require_valid<T>(what: &'static str, linted: Linted<T>) -> Result<(T, Vec<Diagnostic>)> {
        let Linted { value, errors, warnings } = linted;
        match value {
            Some(value) => Ok((value, warnings)),
            None => Err(Self::Unusable { what, errors, warnings }),
        }
    }
}

impl From<ScopeError> for ServiceError {
    fn from(error: ScopeError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<FilterError> for ServiceError {
    fn from(error: FilterError) -> Self {
        Self::Invalid(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, ServiceError>;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub String);

/// Why a source URL is refused. No message repeats the URL, which may hold secrets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("`url` is not an absolute URL: {0}")]
    Malformed(#[from] url::ParseError),
    #[error("the URL's path holds a dot segment, a backslash, a control character or an encoded slash")]
    UnsafePath,
    #[error("{0}")]
    AmbiguousVersion(&'static str),
    #[error("this server reads no URLs; its operator can allow prefixes in SLUICE_SOURCES")]
    NoSources,
    #[error("the URL is not under a prefix in SLUICE_SOURCES")]
    Outside,
}
