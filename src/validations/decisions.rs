//! Releases or rejects the batches that hold their partitions, and recalls those that were accepted.

use sluice_contract::model::Contract;
use sluice_contract::report::Report;
use sluice_contract::report::partition::{Action, Decision, Delivery, Partition, PartitionKey};
use uuid::Uuid;

use super::Validations;
use super::completion::has_cleared;
use crate::alerts::payload::EventType;
use crate::auth::rights::Caller;
use crate::error::{Result, ServiceError};
use crate::feeds::deliveries::require_no_recall_since;
use crate::feeds::store::acceptances::NewAcceptance;
use crate::feeds::value_history::ReleaseDeltas;
use crate::parameters::require_reason;
use crate::postgres::Tx;
use crate::queue::job::JobKind;
use crate::{feeds, gate};

fn not_held(why: &str) -> ServiceError {
    ServiceError::NotHeld(why.to_owned())
}

/// A stored decision and its effects.
pub struct RecordedDecision {
    pub decision: Decision,
    /// The partition's resulting state.
    pub partition: Partition,
    /// The validations that the decision took back. It is empty unless a recall took effect.
    pub recalled: Vec<Uuid>,
}

impl Validations {
    /// Records a decision on a delivery.
    pub async fn decide(
        &self,
        id: Uuid,
        action: Action,
        reason: String,
        false_alarm: bool,
        caller: &Caller,
    ) -> Result<RecordedDecision> {
        require_reason(&reason)?;
        if false_alarm && action != Action::Release {
            return Err(ServiceError::Invalid(
                "a false alarm means that the batch is right, so it goes with `release`".to_owned(),
            ));
        }
        let report = self.report(id).await?;
        let (key, delivery) = Delivery::of(&report.summary)
            .ok_or_else(|| not_held("the validation has no partition, belongs to a draft, or has not ended"))?;
        let contract = self.registry.find_version(&key.contract, &delivery.version).await?.stored.contract.clone();
        let decision = Decision {
            validation: id,
            action,
            reason,
            false_alarm,
            effective: false,
            decided_by: caller.name.clone(),
            decided_by_name: caller.display_name.clone(),
            decided_at: self.clock.now(),
        };

        // Compute the deltas outside the transaction, since that can take as long as a validation.
        let delivery = Delivery { decisions: report.decisions.clone(), ..delivery };
        let standing = gate::store::partitions::partition(&self.database, &key).await?;
        let will_release = standing
            .check_decision(&delivery, action, &caller.name, contract.gate.second_approver)
            .map_err(not_held)?
            && action == Action::Release;
        let release = if will_release { Some(self.feeds.deltas_for_release(&report, &contract).await?) } else { None };
        let recorded = self.record_decision(decision, &report, &key, &contract, release.as_ref()).await;
        if let (Err(ServiceError::HistoryConflict | ServiceError::NotHeld(_)), Some(release)) = (&recorded, release) {
            self.feeds.discard_deltas(&release.deltas).await?;
        }
        let recorded = recorded?;
        for id in &recorded.recalled {
            if let Err(error) = self.feeds.restore_values_after_recall(*id).await {
                // The recall is committed, so the caller still gets its answer.
                tracing::error!(validation = %id, %error, "cannot store the values of later deliveries again");
            }
        }
        Ok(recorded)
    }

    /// Stores a decision and its effects in one transaction. `release` is given if the decision was expected to release
    /// the batch.
    async fn record_decision(
        &self,
        mut decision: Decision,
        report: &Report,
        key: &PartitionKey,
        contract: &Contract,
        release: Option<&ReleaseDeltas>,
    ) -> Result<RecordedDecision> {
        let mut tx = self.database.begin().await?;
        let keys = std::slice::from_ref(key);
        let deliveries = gate::store::partitions::lock_partitions(&mut tx, keys).await?.remove(0);
        let delivery = deliveries.iter().find(|known| known.validation == decision.validation).cloned();
        let delivery = delivery.ok_or_else(|| not_held("it is not a delivery"))?;
        let copies = deliveries.iter().filter(|other| other.is_copy_of(&delivery) && other.is_accepted());
        let copies: Vec<_> = copies.map(|copy| copy.validation).collect();
        let standing = Partition::of(key.clone(), deliveries);
        decision.effective = standing
            .check_decision(&delivery, decision.action, &decision.decided_by, contract.gate.second_approver)
            .map_err(not_held)?;
        decision.decided_at = self.clock.now();
        gate::store::partitions::add_decision(&mut tx, &key.contract, &decision).await?;
        let mut recalled = Vec::new();
        if decision.effective && decision.action == Action::Recall {
            recalled.push(decision.validation);
            // Otherwise the partition would fall back to the very bytes that were recalled.
            for validation in copies {
                let on_copy = Decision { validation, ..decision.clone() };
                gate::store::partitions::add_decision(&mut tx, &key.contract, &on_copy).await?;
                recalled.push(validation);
            }
        }
        let partition = gate::store::partitions::refresh_holds(&mut tx, keys).await?.remove(0);
        if decision.effective {
            if decision.action == Action::Release {
                self.apply_release(&mut tx, report, contract, release).await?;
            }
            for validation in &recalled {
                feeds::store::recalls::add_recall(&mut tx, &key.contract, *validation, decision.decided_at).await?;
            }
            let own = match decision.action {
                Action::Release => Some(EventType::Released).filter(|_| !report.summary.backfill),
                Action::Recall => Some(EventType::Recalled),
                Action::Reject => None,
            };
            let types: Vec<_> =
                own.into_iter().chain(has_cleared(&standing, &partition).then_some(EventType::Cleared)).collect();
            self.alert_partition(&mut tx, &types, report, partition.status, Some(&decision)).await?;
            if let Some(budget) = contract.gate.false_alarm_budget.filter(|_| decision.false_alarm) {
                self.feeds.alert_false_alarm(&mut tx, &report.summary, budget).await?;
            }
        }
        tx.commit().await?;
        self.queue.wake(JobKind::WebhookMessage);
        tracing::info!(validation = %decision.validation, action = %decision.action, decision.effective, "a batch was decided on");
        Ok(RecordedDecision { decision, partition, recalled })
    }

    /// Adds a released delivery to its feed's history, unless that has changed since the `release` was prepared.
    async fn apply_release(
        &self,
        tx: &mut Tx,
        Report { summary, .. }: &Report,
        contract: &Contract,
        release: Option<&ReleaseDeltas>,
    ) -> Result<()> {
        let ReleaseDeltas { deltas, pinned } = release.ok_or(ServiceError::HistoryConflict)?;
        let schedule_zone = contract.dataset(Some(&summary.contract.dataset))?.schedule_zone();
        let length = self.feeds.accept(tx, &[NewAcceptance { summary, deltas, schedule_zone }]).await?;
        match pinned {
            Some(pinned) if pinned.history != Some(length) => Err(ServiceError::HistoryConflict),
            Some(pinned) => require_no_recall_since(tx, &summary.contract.name, pinned).await,
            None => Ok(()),
        }
    }
}
