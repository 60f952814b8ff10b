//! Finds contracts and their versions.

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use sluice_contract::dialect::export::{self, Export, Target};
use sluice_contract::dialect::{self, Identity};
use sluice_contract::model::versions::lifecycle::{Standing, VersionKey, Versions};
use sluice_contract::model::versions::version;
use sluice_contract::model::{Contract, label_problem};
use sluice_contract::report::Summary;

use super::store::contracts::{ContractLock, VersionInfo, VersionSummary};
use super::{Registry, store};
use crate::auth::rights::{Caller, Right};
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::require_storable;

pub struct StoredVersion {
    pub id: i64,
    pub summary: VersionSummary,
    pub source: Bytes,
    pub contract: Arc<Contract>,
}

/// A version, with the status that it had when it was looked up.
#[derive(Clone)]
pub struct FoundVersion {
    pub stored: Arc<StoredVersion>,
    pub standing: Standing,
}

impl FoundVersion {
    pub fn info(&self) -> VersionInfo {
        VersionInfo { summary: self.stored.summary.clone(), standing: self.standing }
    }
}

/// A contract's latest version (or its newest, if it has only drafts), and all of its versions in order of
/// registration.
pub struct ContractOverview {
    pub latest: VersionInfo,
    pub versions: Vec<String>,
}

pub fn resolve<'k>(name: &str, keys: &'k [VersionKey], wanted: &str) -> Result<&'k VersionKey> {
    Versions(keys).resolve(wanted).ok_or_else(|| no_such_version(name, keys, wanted))
}

pub fn no_such_version(name: &str, keys: &[VersionKey], wanted: &str) -> ServiceError {
    let draft = keys.iter().rev().find(|key| wanted == version::LATEST || version::is_in_line(&key.version, wanted));
    let hint = draft.map(|key| format!("; the draft {} is reached by its exact version", key.version));
    ServiceError::NotFound(format!("the contract {name:?} has no version {wanted:?}{}", hint.unwrap_or_default()))
}

impl Registry {
    /// Returns the keys of a contract's versions, or `NotFound` if there is no such contract.
    pub async fn known_versions(&self, name: &str) -> Result<Arc<[VersionKey]>> {
        // A name that could not be registered, such as one with a NUL, must not reach the database.
        let keys =
            if label_problem(name).is_none() { self.version_keys.ask(name.to_owned()).await? } else { Arc::default() };
        if keys.is_empty() {
            return Err(ServiceError::NotFound(format!("no contract is registered under the name {name:?}")));
        }
        Ok(keys)
    }

    /// Locks a contract, or returns `NotFound` if there is no such contract.
    pub async fn lock_existing(&self, name: &str) -> Result<ContractLock> {
        self.known_versions(name).await?;
        Ok(store::contracts::lock_contract(&self.database, name).await?)
    }

    /// Finds the version `wanted`, which is an exact version, `latest`, or a prefix such as `1.2`.
    pub async fn find_version(&self, name: &str, wanted: &str) -> Result<FoundVersion> {
        self.found(resolve(name, &self.known_versions(name).await?, wanted)?).await
    }

    /// Finds the version that a stored validation ran against.
    pub async fn version_of(&self, summary: &Summary) -> Result<FoundVersion> {
        self.find_version(&summary.contract.name, summary.contract.version.as_deref().unwrap_or_default()).await
    }

    /// Loads the version that `key` identifies.
    pub async fn found(&self, key: &VersionKey) -> Result<FoundVersion> {
        Ok(FoundVersion { stored: self.stored_version(key.id).await?, standing: key.standing })
    }

    pub async fn stored_version(&self, id: i64) -> Result<Arc<StoredVersion>> {
        self.cached_or_parsed(id, async { Ok(store::contracts::version_text(&self.database, id).await?) }).await
    }

    /// Loads a version on the lock's own connection, since callers that wait for the lock may hold all the others.
    pub async fn stored_version_with_lock(&self, lock: &mut ContractLock, id: i64) -> Result<Arc<StoredVersion>> {
        self.cached_or_parsed(id, async { Ok(lock.version_text(id).await?) }).await
    }

    pub async fn standing_of(&self, name: &str, version: &str) -> Result<Standing> {
        Ok(resolve(name, &self.known_versions(name).await?, version)?.standing)
    }

    pub async fn export(&self, contract: Arc<Contract>, target: Target, dataset: Option<String>) -> Result<Export> {
        Ok(run_blocking(move || export::export(&contract, target, dataset.as_deref())).await??)
    }

    pub async fn contract_overview(&self, name: &str) -> Result<ContractOverview> {
        let keys = self.known_versions(name).await?;
        let latest = Versions(&keys).current().context("a contract has no version")?;
        let latest = VersionInfo {
            summary: store::contracts::version_summary(&self.database, latest.id).await?,
            standing: latest.standing,
        };
        Ok(ContractOverview { latest, versions: keys.iter().map(|key| key.version.clone()).collect() })
    }

    pub async fn list_contracts(
        &self,
        caller: &Caller,
        owner: Option<&str>,
        request: &PageRequest,
    ) -> Result<Page<ContractOverview>> {
        let (before, limit): (Option<i64>, _) = (request.after()?, request.rows_to_fetch()?);
        let names = request.page(match owner {
            Some(owner) => {
                let owned = store::owners::contracts_of_owner(&self.database, owner).await?;
                let is_listed = |(id, name): &(i64, String)| {
                    before.is_none_or(|before| *id < before) && caller.may(Right::Read, name)
                };
                owned.into_iter().filter(is_listed).take(limit).collect()
            }
            None => {
                let patterns: Vec<_> = caller.patterns(Right::Read).collect();
                store::contracts::contract_names(&self.database, &patterns, before, limit).await?
            }
        });
        let mut items = Vec::new();
        for name in &names.items {
            items.push(self.contract_overview(name).await?);
        }
        Ok(Page { items, next: names.next })
    }

    pub async fn list_versions(&self, name: &str, request: &PageRequest) -> Result<Page<VersionInfo>> {
        self.known_versions(name).await?;
        Ok(request.page(
            store::contracts::version_infos(&self.database, name, request.after()?, request.rows_to_fetch()?).await?,
        ))
    }

    /// Returns the contracts on which the caller has `right`, narrowed to `only` if it is given. None means all
    /// contracts.
    pub async fn permitted_contracts(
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

    /// Returns the contracts that the caller may read, narrowed by name and owner. None means all contracts.
    pub async fn readable_contracts(
        &self,
        caller: &Caller,
        only: Option<String>,
        owner: Option<String>,
    ) -> Result<Option<Vec<String>>> {
        let Some(owner) = owner else { return self.permitted_contracts(caller, Right::Read, only).await };
        let owned = store::owners::contracts_of_owner(&self.database, &owner).await?.into_iter().map(|(_, name)| name);
        let is_wanted = |name: &String| only.as_ref().is_none_or(|only| only == name) && caller.may(Right::Read, name);
        Ok(Some(owned.filter(is_wanted).collect()))
    }

    pub async fn contract_names(&self, caller: &Caller, right: Right) -> Result<Vec<String>> {
        let patterns: Vec<_> = caller.patterns(right).collect();
        let names = store::contracts::contract_names(&self.database, &patterns, None, i32::MAX as usize).await?;
        Ok(names.into_iter().map(|(_, name)| name).collect())
    }

    /// Returns the cached version, or else parses the `text`. Versions never change, so an entry is never stale.
    async fn cached_or_parsed(
        &self,
        id: i64,
        text: impl Future<Output = Result<(VersionSummary, Vec<u8>)>>,
    ) -> Result<Arc<StoredVersion>> {
        if let Some(version) = self.parsed.get(&id) {
            return Ok(version);
        }
        let (summary, source) = text.await?;
        let parse = move || {
            let identity = Identity::known(summary.dialect, &summary.name, Some(&summary.version));
            let contract = dialect::open_stored_contract(&source, identity).into();
            Arc::new(StoredVersion { id, summary, source: source.into(), contract })
        };
        let version = run_blocking(parse).await?;
        self.parsed.insert(id, version.clone());
        Ok(version)
    }
}
