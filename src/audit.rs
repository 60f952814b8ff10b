//! Audit events, and how features record them. Each entry of the audit log holds the hash of the one before it, and is
//! a leaf of a Merkle tree (RFC 6962) whose root is signed.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluice_contract::model::calendar::Calendar;
use sluice_contract::model::digest_of;
use sluice_contract::report::partition::{Delivery, PartitionKey};
use sluice_contract::report::{State, Summary, Verdict};
use utoipa::ToSchema;

use crate::postgres::{self, Connection, Database};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = AuditKind)]
pub enum Kind {
    Registration,
    /// A change of status, or of a subscription.
    Lifecycle,
    Report,
    Decision,
    Waiver,
    Reference,
    Window,
    Webhook,
    Key,
    LegalHold,
    Erasure,
    Verification,
    Pipeline,
    PipelineRun,
    /// Someone was given rows, dead letters, a pipeline's output or remembered values.
    Download,
}

impl Kind {
    /// Whether a later entry about the same subject replaces its stored record.
    pub fn is_revisable(self) -> bool {
        matches!(self, Self::Waiver | Self::Key | Self::LegalHold)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The name under which actions that Sluice takes by itself are recorded.
pub const SYSTEM: &str = "sluice";
/// The name of the document that holds a report's cell values and a salt. That document is never exported, and may be
/// erased.
pub const VALUES: &str = "values";

/// Something that happened. It holds no cell value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AuditEvent)]
pub struct Event {
    pub kind: Kind,
    pub at: DateTime<Utc>,
    #[schema(example = "risk-loader")]
    pub by: String,
    #[schema(example = "trades")]
    pub contract: Option<String>,
    /// The id of what it is about.
    pub subject: String,
    #[schema(value_type = HashMap<String, Value>)]
    pub details: Value,
    /// Of the stored documents that it vouches for, by name.
    pub digests: BTreeMap<String, String>,
}

/// An event in its place in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AuditEntry)]
pub struct Entry {
    /// Counted from 1.
    pub position: u64,
    /// Its place among its contract's entries, which shows whether an extract leaves one out.
    pub contract_position: Option<u64>,
    /// The leaf hash of the entry before it, in base64.
    pub previous: Option<String>,
    #[serde(flatten)]
    pub event: Event,
}

impl Event {
    pub fn new(
        kind: Kind,
        subject: impl ToString,
        Attribution { at, by }: Attribution,
        details: &impl Serialize,
    ) -> Self {
        let (subject, by) = (subject.to_string(), by.to_owned());
        Self { kind, at, by, contract: None, subject, details: json!(details), digests: BTreeMap::new() }
    }

    pub fn of_contract(self, contract: &str) -> Self {
        Self { contract: Some(contract.to_owned()), ..self }
    }

    /// Records the digest of a stored document, so that a later change to the document can be detected.
    pub fn with_document(mut self, name: &str, document: &[u8]) -> Self {
        self.digests.insert(name.to_owned(), digest_of(document));
        self
    }

    pub fn of_report(summary: &Summary) -> Self {
        let details = ReportDetails {
            day: Calendar::default().day_of(summary.batch.partition.as_deref(), summary.submitted_at),
            version: summary.contract.version.clone(),
            state: summary.state,
            verdict: summary.verdict,
            batch_digest: summary.batch.digest.clone(),
            shadow: summary.shadow,
            delivery: Delivery::of(summary),
        };
        let when = summary.finished_at.unwrap_or(summary.submitted_at);
        Self::new(Kind::Report, summary.id, Attribution { at: when, by: &summary.submitted_by }, &details)
            .of_contract(&summary.contract.name)
    }

    /// The day that the event is about: for a report, the date in its partition if there is one, or else the day of
    /// submission; for other events, the day on which they happened.
    pub fn day(&self) -> NaiveDate {
        let stated = self.details.get("day").and_then(|day| day.as_str()?.parse().ok());
        stated.unwrap_or(self.at.date_naive())
    }
}

/// When something was done, and by whom.
#[derive(Debug, Clone, Copy)]
pub struct Attribution<'a> {
    pub at: DateTime<Utc>,
    pub by: &'a str,
}

/// Adds an event in the transaction of the change that it records. It enters the signed log about a second later.
pub async fn log(tx: &mut Connection, event: &Event) -> postgres::Result<()> {
    sqlx::query!(
        "INSERT INTO audit_events (kind, subject, event) VALUES ($1, $2, $3)",
        event.kind.to_string(),
        event.subject,
        postgres::to_bytes(event)?
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// Records that a caller is about to get unmasked data of `contract`.
pub async fn log_download(
    database: &Database,
    contract: &str,
    subject: impl ToString,
    attribution: Attribution<'_>,
    details: Value,
) -> postgres::Result<()> {
    let event = Event::new(Kind::Download, subject, attribution, &details).of_contract(contract);
    log(&mut database.acquire().await?, &event).await
}

/// The `details` of a report's entry.
#[derive(Serialize, Deserialize)]
pub struct ReportDetails {
    pub day: NaiveDate,
    pub version: Option<String>,
    pub state: State,
    pub verdict: Option<Verdict>,
    pub batch_digest: Option<String>,
    pub shadow: bool,
    pub delivery: Option<(PartitionKey, Delivery)>,
}
