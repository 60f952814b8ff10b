//! Keeping a caller within their contracts.

use sluice_contract::model::rules::stateful::ReferenceName;
use sluice_contract::model::{Check, Contract, Dataset, Rule};
use sluice_contract::report::Report;
use uuid::Uuid;

use super::rights::{Caller, Denied, Right};
use crate::app::service::{Result, Service, ServiceError, require_storable};

/// What is known by an id, and belongs to a contract.
#[derive(Debug, Clone, Copy)]
pub enum Owned {
    Validation,
    Replay,
    Webhook,
    Verification,
    PipelineRun,
}

impl Owned {
    pub fn noun(self) -> &'static str {
        ["validation", "replay", "webhook", "verification", "pipeline run"][self as usize]
    }
}

/// The sibling that a plain name means. Any other is a stored reference's or a contract's.
pub fn is_sibling(name: &str, contract: &Contract, own: &str) -> bool {
    name != own && contract.datasets.iter().any(|dataset| dataset.name == name)
}

/// A foreign key tells whether a value is in a table, so whoever writes one must be allowed to see that table's.
pub fn require_references<'c>(
    caller: &Caller,
    (contract, dataset): (&Contract, &Dataset),
    checks: impl IntoIterator<Item = &'c Check>,
    rights: &[Right],
) -> std::result::Result<(), Denied> {
    let named = checks.into_iter().filter_map(|check| match check.rule.innermost() {
        Rule::ForeignKey(key) => key.reference.as_ref(),
        _ => None,
    });
    for reference in named {
        let table = match reference {
            ReferenceName::Plain(name) if is_sibling(name, contract, &dataset.name) => &contract.name,
            ReferenceName::Plain(name) | ReferenceName::Feed { contract: name, .. } => name,
        };
        rights.iter().try_for_each(|right| caller.require(*right, Some(table)))?;
    }
    Ok(())
}

/// For a contract that will judge other people's batches.
pub fn require_own_references(caller: &Caller, contract: &Contract) -> std::result::Result<(), Denied> {
    let require = |dataset: &Dataset| require_references(caller, (contract, dataset), &dataset.checks, &[Right::Read]);
    contract.datasets.iter().try_for_each(|dataset| require(dataset))
}

pub fn shown_to(caller: &Caller, mut report: Report) -> Report {
    if !caller.may(Right::Values, &report.summary.contract.name) {
        report.findings.mask_values();
    }
    report
}

impl Service {
    /// What lies outside the caller's contracts is not found, just like what does not exist.
    pub async fn require_over(&self, caller: &Caller, rights: &[Right], (owned, id): (Owned, Uuid)) -> Result<()> {
        if rights.iter().all(|right| caller.may_everywhere(*right)) {
            return Ok(());
        }
        let contract = match owned {
            Owned::Validation => self.database.contract_of_validation(id).await?,
            Owned::Replay => self.database.replay_request(id).await?.map(|request| request.candidate.name),
            Owned::Verification => Some(self.verification(id).await?.contract),
            Owned::PipelineRun => {
                let run = self.stored_run(id).await?.run;
                crate::pipelines::runs::may_read_sides(caller, &run).then_some(run.pipeline)
            }
            Owned::Webhook => self.webhook(id).await?.contract,
        };
        let contract = contract.filter(|name| caller.may(Right::Read, name));
        let contract = contract.ok_or_else(|| ServiceError::no_such(owned.noun(), id))?;
        Ok(rights.iter().try_for_each(|right| caller.require(*right, Some(&contract)))?)
    }

    /// The contracts that a list may draw on, given its filter. None for all.
    pub async fn contracts_within(
        &self,
        caller: &Caller,
        right: Right,
        only: Option<String>,
    ) -> Result<Option<Vec<String>>> {
        require_storable(&[], &[&only])?;
        Ok(match only {
            Some(name) => Some(caller.may(right, &name).then_some(name).into_iter().collect()),
            None if caller.may_everywhere(right) => None,
            None => Some(self.contract_names(caller, right).await?),
        })
    }

    pub async fn contract_names(&self, caller: &Caller, right: Right) -> Result<Vec<String>> {
        let patterns: Vec<_> = caller.patterns(right).collect();
        let names = self.database.contract_names(&patterns, None, i32::MAX as usize).await?;
        Ok(names.into_iter().map(|(_, name)| name).collect())
    }
}
