//! The consumer's question, "may I load this?", answered from a partition's deliveries and the decisions on them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::state::Feed;
use super::{Rows, Summary, TableInfo, Verdict};
use crate::model::versions::lifecycle::Status;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct PartitionKey {
    #[schema(example = "trades")]
    pub contract: String,
    #[schema(example = "trades")]
    pub dataset: String,
    #[schema(example = "1")]
    pub line: String,
    #[schema(example = "2026-03-31")]
    pub partition: String,
}

/// A validation that bears on a partition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub validation: Uuid,
    #[schema(example = "1.2.0")]
    pub version: String,
    /// Null if the validation errored or was cancelled.
    pub verdict: Option<Verdict>,
    /// Of the batch as it was sent; null if it could not be fetched, or was validated on Spark.
    pub digest: Option<String>,
    pub source: String,
    /// Present if the batch is a Delta or Iceberg table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<TableInfo>,
    /// The condition that picked the batch's files from its source.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    pub rows: Rows,
    pub reasons: Vec<String>,
    /// The ways in which its run was laxer than its contract.
    pub weakened: Vec<String>,
    /// Whether it was validated as of its partition's deadline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub backfill: bool,
    pub submitted_at: DateTime<Utc>,
    pub finished_at: DateTime<Utc>,
    /// Oldest first.
    pub decisions: Vec<Decision>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = DecisionAction)]
pub enum Action {
    Release,
    Reject,
    /// Takes back a delivery that was accepted.
    Recall,
}

/// Someone's word on a batch that is held or was accepted. It never changes the verdict.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    pub validation: Uuid,
    pub action: Action,
    #[schema(example = "The vendor confirmed the negative price.")]
    pub reason: String,
    /// Whether the data was right, and the check wrong.
    pub false_alarm: bool,
    /// False for a first release or recall that still needs its second approver.
    #[schema(example = true)]
    pub effective: bool,
    #[schema(example = "admin")]
    pub decided_by: String,
    /// The person's e-mail address or name, if the OpenID Connect issuer gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_by_name: Option<String>,
    pub decided_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionStatus {
    Clear,
    /// Go on, flagged: the batch is degraded, or was released.
    Degraded,
    /// A newer delivery is queued or running.
    Pending,
    Held,
    Missing,
}

impl PartitionStatus {
    pub fn may_be_loaded(self) -> bool {
        matches!(self, Self::Clear | Self::Degraded)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Partition {
    #[serde(flatten)]
    pub key: PartitionKey,
    pub status: PartitionStatus,
    /// The validation of the partition's current, held or pending batch.
    pub validation: Option<Uuid>,
    /// That batch's digest.
    pub digest: Option<String>,
    /// That batch, once its validation has ended.
    pub batch: Option<Delivery>,
    /// The last 100, superseded ones too, newest first.
    pub deliveries: Vec<Delivery>,
}

impl Decision {
    /// Returns who decided, for people to read.
    pub fn author(&self) -> String {
        match &self.decided_by_name {
            Some(name) => format!("{name} ({})", self.decided_by),
            None => self.decided_by.clone(),
        }
    }
}

impl Feed {
    pub fn partition_key(&self, partition: &str) -> PartitionKey {
        let Self { contract, dataset, line } = self.clone();
        PartitionKey { contract, dataset, line, partition: partition.to_owned() }
    }
}

impl PartitionKey {
    pub fn feed(&self) -> Feed {
        Feed { contract: self.contract.clone(), dataset: self.dataset.clone(), line: self.line.clone() }
    }

    /// Returns `None` for a run that affects no partition: it names none, or its contract is a draft or unregistered.
    pub fn of(summary: &Summary) -> Option<Self> {
        summary.version_status.filter(|status| *status != Status::Draft)?;
        Some(summary.feed().partition_key(summary.batch.partition.as_deref()?))
    }
}

impl Delivery {
    /// Returns `None` for a run that affects no partition or has not ended.
    pub fn of(summary: &Summary) -> Option<(PartitionKey, Self)> {
        let (key, version) = (PartitionKey::of(summary)?, summary.contract.version.clone()?);
        let delivery = Self {
            validation: summary.id,
            version,
            verdict: summary.verdict,
            digest: summary.batch.digest.clone(),
            source: summary.batch.source.clone(),
            table: summary.batch.table.clone(),
            condition: summary.batch.condition.clone(),
            rows: summary.rows,
            reasons: summary.reasons.clone(),
            weakened: summary.weakened.clone(),
            backfill: summary.backfill,
            submitted_at: summary.submitted_at,
            finished_at: summary.finished_at?,
            decisions: Vec::new(),
        };
        Some((key, delivery))
    }

    /// Whether the verdict is `passed` or `degraded`, in a run that was no laxer than its contract.
    pub fn passed_in_full(&self) -> bool {
        !self.is_failed() && self.weakened.is_empty()
    }

    /// A batch without a verdict was not validated, so it counts as failed.
    fn is_failed(&self) -> bool {
        self.verdict.is_none_or(|verdict| verdict >= Verdict::Failed)
    }

    /// Returns the last decision that took effect, if there is one.
    pub fn decision(&self) -> Option<&Decision> {
        self.decisions.iter().rfind(|decision| decision.effective)
    }

    fn last_action(&self) -> Option<Action> {
        self.decision().map(|decision| decision.action)
    }

    pub fn is_accepted(&self) -> bool {
        self.last_action().map_or(self.passed_in_full(), |action| action == Action::Release)
    }

    /// Whether both are deliveries of the same bytes, as when a producer's job ran twice.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.validation != other.validation && self.digest.is_some() && self.digest == other.digest
    }

    /// Whether its partition stays held if no accepted delivery comes before it.
    fn is_withdrawn(&self) -> bool {
        self.last_action()
            .is_some_and(|action| action == Action::Recall || action == Action::Reject && self.is_failed())
    }

    /// Returns the status that the delivery gives its partition, or `None` if it was rejected or recalled, or passed only a
    /// weakened run.
    fn effect(&self) -> Option<PartitionStatus> {
        match (self.decision(), self.verdict) {
            (Some(decision), _) if decision.action != Action::Release => None,
            (Some(release), _) => {
                Some(if release.false_alarm { PartitionStatus::Clear } else { PartitionStatus::Degraded })
            }
            (None, None | Some(Verdict::Failed | Verdict::Unreadable)) => Some(PartitionStatus::Held),
            (None, _) if !self.passed_in_full() => None,
            (None, Some(Verdict::Degraded)) => Some(PartitionStatus::Degraded),
            (None, Some(Verdict::Passed)) => Some(PartitionStatus::Clear),
        }
    }
}

impl Partition {
    /// `deliveries` are newest first by their submission, so that a slow old one never supersedes a newer one.
    pub fn of(key: PartitionKey, mut deliveries: Vec<Delivery>) -> Self {
        const LISTED: usize = 100;
        let mut found = None;
        let mut withdrawn = None;
        for delivery in &deliveries {
            match delivery.effect() {
                None => withdrawn = withdrawn.or(Some(delivery).filter(|delivery| delivery.is_withdrawn())),
                // A rejection or recall restores the last accepted batch, but not a hold that had been superseded.
                Some(PartitionStatus::Held) if withdrawn.is_some() => {}
                Some(status) => {
                    found = Some((status, delivery));
                    break;
                }
            }
        }
        let (status, batch) = found
            .or(withdrawn.map(|delivery| (PartitionStatus::Held, delivery)))
            .map(|(status, delivery)| (status, delivery.clone()))
            .unzip();
        deliveries.truncate(LISTED);
        Self {
            key,
            status: status.unwrap_or(PartitionStatus::Missing),
            validation: batch.as_ref().map(|batch| batch.validation),
            digest: batch.as_ref().and_then(|batch| batch.digest.clone()),
            batch,
            deliveries,
        }
    }

    /// Marks the partition as pending if a newer validation is queued or running. `in_progress` lists the partition's
    /// queued and running validations, each with its time of submission.
    pub fn with_in_progress(self, in_progress: impl IntoIterator<Item = (DateTime<Utc>, Uuid)>) -> Self {
        let standing = self.batch.as_ref().map(|batch| (batch.submitted_at, batch.validation));
        // A validation may have ended since it was looked up.
        let has_ended = |id: Uuid| self.deliveries.iter().any(|delivery| delivery.validation == id);
        match in_progress.into_iter().filter(|(_, id)| !has_ended(*id)).max().filter(|newest| Some(*newest) > standing)
        {
            Some((_, id)) => {
                Self { status: PartitionStatus::Pending, validation: Some(id), digest: None, batch: None, ..self }
            }
            None => self,
        }
    }

    /// Returns the validation of the delivery that holds the partition and is waiting for a decision.
    pub fn open_hold(&self) -> Option<Uuid> {
        self.batch
            .as_ref()
            .filter(|batch| self.status == PartitionStatus::Held && batch.decision().is_none())
            .map(|batch| batch.validation)
    }

    /// Checks that `caller` may take this decision, and returns whether it takes effect. The error says why it is
    /// refused.
    pub fn check_decision(
        &self,
        delivery: &Delivery,
        action: Action,
        caller: &str,
        needs_second: bool,
    ) -> Result<bool, &'static str> {
        let is_superseded = self
            .batch
            .as_ref()
            .is_some_and(|batch| (batch.submitted_at, batch.validation) > (delivery.submitted_at, delivery.validation));
        let approvers: Vec<_> = delivery.decisions.iter().filter(|first| first.action == action).collect();
        let approve = || match approvers.iter().any(|first| first.decided_by == caller) {
            true => Err("its second approver must be someone else"),
            false => Ok(!needs_second || !approvers.is_empty()),
        };
        match action {
            Action::Recall if delivery.is_accepted() => approve(),
            _ if delivery.last_action() == Some(Action::Recall) => Err("it has been recalled already"),
            Action::Recall => Err("it was not accepted, so there is nothing to recall"),
            _ if delivery.decision().is_some() => Err("it has been decided on already"),
            _ if delivery.passed_in_full() => Err("it was accepted, and is not held"),
            _ if is_superseded || delivery.is_failed() && self.open_hold() != Some(delivery.validation) => {
                Err("a later delivery has superseded it")
            }
            Action::Reject => Ok(true),
            Action::Release
                if delivery.digest.is_none()
                    && delivery.verdict.is_none_or(|verdict| verdict == Verdict::Unreadable) =>
            {
                Err("it could not be fetched, so there is nothing to release")
            }
            Action::Release => approve(),
        }
    }
}
