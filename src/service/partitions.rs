//! Asking whether a partition may be loaded, and deciding on those that are held.

use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

pub use crate::store::partitions::Hold;

use super::page::{Page, PageRequest};
use super::{Result, Service, ServiceError, require_storable};
use crate::contract::{label_problem, version};
use crate::render::alerts::{AlertData, EventType};
use crate::report;
use crate::report::partition::{Action, Decision, Delivery, Partition, PartitionKey};

impl Service {
    /// By default, the only dataset and the latest line.
    pub async fn partition_key(
        &self,
        name: &str,
        partition: String,
        dataset: Option<&str>,
        wanted: Option<&str>,
    ) -> Result<(PartitionKey, super::registry::FoundVersion)> {
        if let Some(problem) = label_problem(&partition) {
            return Err(ServiceError::Invalid(format!("the partition {problem}")));
        }
        let found = self.find_version(name, wanted.unwrap_or(version::LATEST)).await?;
        let (dataset, line) =
            (found.stored.contract.dataset(dataset)?.name.clone(), version::line_of(&found.stored.summary.version));
        Ok((PartitionKey { contract: name.to_owned(), dataset, line, partition }, found))
    }

    /// As soon as it may be loaded, or as it stands when `wait` is over.
    pub async fn await_partition(
        &self,
        key: &PartitionKey,
        as_of: Option<DateTime<Utc>>,
        wait: Duration,
    ) -> Result<Partition> {
        require_storable(&[as_of], &[])?;
        let wait = if as_of.is_some_and(|moment| moment <= report::now()) { Duration::ZERO } else { wait };
        self.await_end(
            &[],
            wait,
            || async { Ok(self.database.partition(key, as_of).await?) },
            |partition| partition.status.may_be_loaded(),
        )
        .await
    }

    pub async fn open_holds(&self, contract: Option<String>, request: &PageRequest) -> Result<Page<Hold>> {
        require_storable(&[], &[&contract])?;
        let holds = self.database.open_holds(contract.as_deref(), request.after()?, request.rows_to_fetch()?).await?;
        Ok(request.page(holds.into_iter().map(|hold| (hold.delivery.validation, hold)).collect()))
    }

    /// Also returns the partition as it then stands.
    pub async fn decide(
        &self,
        id: Uuid,
        action: Action,
        reason: String,
        false_alarm: bool,
        caller: &str,
    ) -> Result<(Decision, Partition)> {
        let problem = match reason.trim().chars().count() {
            0 => Some("a decision needs a `reason`"),
            2001.. => Some("the `reason` is longer than 2000 characters"),
            _ => (false_alarm && action == Action::Reject)
                .then_some("a false alarm means that the batch is right, so it goes with `release`"),
        };
        problem.map_or(Ok(()), |problem| Err(ServiceError::Invalid(problem.to_owned())))?;
        let report = self.report(id).await?;
        let refuse = |why: &str| ServiceError::NotHeld(why.to_owned());
        let (key, delivery) = Delivery::of(&report.summary)
            .ok_or_else(|| refuse("it names no partition, is a draft's, or has no verdict"))?;
        let needs_second =
            self.find_version(&key.contract, &delivery.version).await?.stored.contract.gate.second_approver;

        let mut tx = self.database.begin().await?;
        let deliveries = tx.lock_partition(&key).await?;
        let delivery = deliveries.iter().find(|known| known.validation == id).cloned().unwrap_or(delivery);
        let effective =
            Partition::of(key.clone(), deliveries).admits(&delivery, action, caller, needs_second).map_err(refuse)?;
        let decision = Decision {
            validation: id,
            action,
            reason,
            false_alarm,
            effective,
            decided_by: caller.to_owned(),
            decided_at: report::now(),
        };
        tx.add_decision(&decision).await?;
        let partition = tx.settle_partition(&key).await?;
        if effective && action == Action::Release {
            let data = AlertData { decision: Some(decision.clone()), ..self.news_of(&mut tx, &report).await? };
            self.tell(&mut tx, EventType::Released, &data).await?;
        }
        tx.commit().await?;
        self.message_arrived.notify_one();
        tracing::info!(validation = %id, ?action, effective, "a held batch was decided on");
        Ok((decision, partition))
    }
}
