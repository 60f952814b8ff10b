//! Manages waivers, which turn a check's failure into a warning until they expire.

use chrono::{DateTime, SubsecRound, Utc};
use serde::Deserialize;
use sluice_contract::model::rules::stateful::FORMAT_DRIFT;
use sluice_contract::model::{Plan, closest, label_problem};
use sluice_contract::report::Summary;
use sluice_contract::report::state::Waiver;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Gate, store};
use crate::audit::Attribution;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::{parse_expiry, require_reason};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWaiver {
    /// Its id, as in reports; without a segment's value.
    #[schema(example = "col_vals_gt:price:23d7b286")]
    pub check: String,
    /// Needed if the contract has several.
    pub dataset: Option<String>,
    #[schema(example = "market-data")]
    pub owner: String,
    #[schema(example = "Prices are negative until the vendor's fix.")]
    pub reason: String,
    /// A time, or a length of time from now.
    #[schema(example = "14 days")]
    pub expires_at: String,
}

/// Returns the waivers in `unexpired` that cover a check of this run and have any approval that the contract requires.
pub fn applicable_waivers(unexpired: &[Waiver], plan: &Plan, summary: &Summary) -> Vec<Waiver> {
    let is_run = |id: &String| {
        *id == FORMAT_DRIFT && summary.batch.partition.is_some()
            || plan.checks().any(|check| check.id == *id && plan.skip_reason(check).is_none())
    };
    let has_effect = |waiver: &&Waiver| waiver.approved_by.is_some() || !plan.contract.gate.second_approver;
    unexpired
        .iter()
        .filter(has_effect)
        .filter(|waiver| waiver.dataset == plan.dataset.name && is_run(&waiver.check))
        .cloned()
        .collect()
}

impl Gate {
    /// Reloads one contract's `waivers`, and returns those that have not been revoked and last beyond `at`.
    pub async fn still_in_force(&self, waivers: &[Waiver], at: DateTime<Utc>) -> Result<Vec<Waiver>> {
        let Some(first) = waivers.first() else { return Ok(Vec::new()) };
        let mut current = self.unexpired_waivers(&first.contract, at).await?;
        current.retain(|waiver| waiver.revoked_at.is_none() && waivers.iter().any(|known| known.id == waiver.id));
        Ok(current)
    }

    pub async fn add_waiver(&self, name: &str, new: NewWaiver, caller: &str) -> Result<Waiver> {
        let (NewWaiver { check, dataset, owner, reason, expires_at }, now) = (new, self.clock.now());
        let expires_at = parse_expiry(&expires_at, now)?.trunc_subsecs(6);
        require_reason(&reason)?;
        if let Some(problem) = label_problem(&owner) {
            return Err(ServiceError::Invalid(format!("the owner {problem}")));
        }

        let dataset = self.registry.feed(name, dataset.as_deref(), None).await?.0.dataset;
        let mut ids = vec![FORMAT_DRIFT.to_owned()];
        for key in self.registry.known_versions(name).await?.iter().filter(|key| key.standing.status.is_live()) {
            let version = self.registry.stored_version(key.id).await?;
            ids.extend(
                version
                    .contract
                    .dataset(Some(&dataset))
                    .iter()
                    .flat_map(|dataset| &dataset.checks)
                    .map(|check| check.id.clone()),
            );
        }
        if !ids.contains(&check) {
            let hint = closest(&check, ids.iter().map(String::as_str)).map(|near| format!("; is it {near:?}?"));
            return Err(ServiceError::Invalid(format!(
                "no live version has a check with the id {check:?}{}",
                hint.unwrap_or_default()
            )));
        }
        let waiver = Waiver {
            id: Uuid::now_v7(),
            contract: name.to_owned(),
            dataset,
            check,
            owner,
            reason,
            expires_at,
            created_by: caller.to_owned(),
            created_at: now,
            approved_by: None,
            revoked_by: None,
            revoked_at: None,
        };
        let mut tx = self.database.begin().await?;
        store::waivers::put_waiver(&mut tx, &waiver, Attribution { at: now, by: caller }).await?;
        tx.commit().await?;
        Ok(waiver)
    }

    pub async fn approve_waiver(&self, name: &str, id: Uuid, caller: &str) -> Result<Waiver> {
        self.change_waiver(name, id, caller, |waiver| {
            if waiver.created_by == caller {
                return Err(ServiceError::WrongStatus(
                    "it still waits for a second approver, who must be someone else".to_owned(),
                ));
            }
            waiver.approved_by.get_or_insert_with(|| caller.to_owned());
            Ok(())
        })
        .await
    }

    /// Revokes a waiver. Its record is not deleted.
    pub async fn revoke_waiver(&self, name: &str, id: Uuid, caller: &str) -> Result<Waiver> {
        self.change_waiver(name, id, caller, |waiver| {
            waiver.revoked_by.get_or_insert_with(|| caller.to_owned());
            waiver.revoked_at.get_or_insert_with(|| self.clock.now());
            Ok(())
        })
        .await
    }

    async fn change_waiver(
        &self,
        name: &str,
        id: Uuid,
        caller: &str,
        change: impl FnOnce(&mut Waiver) -> Result<()>,
    ) -> Result<Waiver> {
        self.registry.known_versions(name).await?;
        let mut tx = self.database.begin().await?;
        let mut waiver = store::waivers::lock_waiver(&mut tx, name, id)
            .await?
            .ok_or_else(|| ServiceError::NotFound(format!("the contract has no waiver {id}")))?;
        let before = waiver.clone();
        change(&mut waiver)?;
        if waiver != before {
            store::waivers::put_waiver(&mut tx, &waiver, Attribution { at: self.clock.now(), by: caller }).await?;
            tx.commit().await?;
        }
        Ok(waiver)
    }

    pub async fn list_waivers(&self, name: &str, with_ended: bool, request: &PageRequest) -> Result<Page<Waiver>> {
        self.registry.known_versions(name).await?;
        let waivers = store::waivers::waivers(
            &self.database,
            name,
            (!with_ended).then(|| self.clock.now()),
            request.after()?,
            request.rows_to_fetch()?,
        )
        .await?;
        Ok(request.page(waivers.into_iter().map(|waiver| (waiver.id, waiver)).collect()))
    }

    /// The contract's waivers that have neither expired nor been revoked by the time `at`.
    pub async fn unexpired_waivers(&self, contract: &str, at: DateTime<Utc>) -> Result<Vec<Waiver>> {
        Ok(self.waiver_lookups.ask((contract.to_owned(), at)).await?)
    }
}
