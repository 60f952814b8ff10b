//! Finding contracts and their versions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use bytes::Bytes;
use sluice_contract::dialect::export::{self, Export, Target};
use sluice_contract::dialect::{self, Identity};
use sluice_contract::model::versions::lifecycle::{Standing, VersionKey, Versions};
use sluice_contract::model::versions::version;
use sluice_contract::model::{Contract, label_problem};

use super::store::contracts::ContractLock;
use crate::app::service::{Result, Service, ServiceError, off_thread};
use crate::auth::rights::{Caller, Right};
use crate::http::page::{Page, PageRequest};

pub use super::store::contracts::{VersionInfo, VersionSummary};

pub struct StoredVersion {
    pub id: i64,
    pub summary: VersionSummary,
    pub source: Bytes,
    pub contract: Arc<Contract>,
}

/// A version, as it stood when it was looked up.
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

/// A contract's latest version, or if it has only drafts the newest, and all of its versions in order of registration.
pub struct ContractOverview {
    pub latest: VersionInfo,
    pub versions: Vec<String>,
}

/// Versions never change, so each is read from its text once.
#[derive(Default)]
pub struct Compiled(Mutex<HashMap<i64, Arc<StoredVersion>>>);

impl Compiled {
    const MAX_SOURCE_BYTES: usize = 16 << 20;

    fn get(&self, id: i64) -> Option<Arc<StoredVersion>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&id).cloned()
    }

    async fn get_or_read(
        &self,
        id: i64,
        text: impl Future<Output = Result<(VersionSummary, Vec<u8>)>>,
    ) -> Result<Arc<StoredVersion>> {
        if let Some(version) = self.get(id) {
            return Ok(version);
        }
        let (summary, source) = text.await?;
        let version = off_thread(move || {
            let identity = Identity::known(summary.dialect, &summary.name, Some(&summary.version));
            let contract = dialect::open_stored_contract(&source, identity).into();
            Arc::new(StoredVersion { id, summary, source: source.into(), contract })
        });
        let version = version.await?;
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if held.values().map(|version| version.source.len().max(8 << 10)).sum::<usize>() > Self::MAX_SOURCE_BYTES {
            held.clear();
        }
        held.insert(id, version.clone());
        Ok(version)
    }
}

pub fn resolve<'k>(name: &str, keys: &'k [VersionKey], wanted: &str) -> Result<&'k VersionKey> {
    Versions(keys).resolve(wanted).ok_or_else(|| no_such_version(name, keys, wanted))
}

pub fn no_such_version(name: &str, keys: &[VersionKey], wanted: &str) -> ServiceError {
    let draft = keys.iter().rev().find(|key| wanted == version::LATEST || version::is_in_line(&key.version, wanted));
    let hint = draft.map(|key| format!("; the draft {} is reached by its exact version", key.version));
    ServiceError::NotFound(format!("the contract {name:?} has no version {wanted:?}{}", hint.unwrap_or_default()))
}

impl Service {
    pub async fn known_versions(&self, name: &str) -> Result<Arc<[VersionKey]>> {
        // A name that could not be registered, such as one with a NUL, must not reach the database.
        let keys = if label_problem(name).is_none() { self.database.version_keys(name).await? } else { Arc::default() };
        if keys.is_empty() {
            return Err(ServiceError::NotFound(format!("no contract is registered under the name {name:?}")));
        }
        Ok(keys)
    }

    /// For a contract that must be there already.
    pub async fn lock_known(&self, name: &str) -> Result<ContractLock> {
        self.known_versions(name).await?;
        Ok(self.database.lock_contract(name).await?)
    }

    /// `wanted` is an exact version, `latest`, or a line such as `1.2`.
    pub async fn find_version(&self, name: &str, wanted: &str) -> Result<FoundVersion> {
        self.found(resolve(name, &self.known_versions(name).await?, wanted)?).await
    }

    /// The version that judged a stored validation.
    pub async fn version_of(&self, summary: &sluice_contract::report::Summary) -> Result<FoundVersion> {
        self.find_version(&summary.contract.name, summary.contract.version.as_deref().unwrap_or_default()).await
    }

    pub async fn found(&self, key: &VersionKey) -> Result<FoundVersion> {
        Ok(FoundVersion { stored: self.stored_version(key.id).await?, standing: key.standing })
    }

    pub async fn stored_version(&self, id: i64) -> Result<Arc<StoredVersion>> {
        self.compiled.get_or_read(id, async { Ok(self.database.version_text(id).await?) }).await
    }

    /// On the lock's own connection: those who wait for the lock may hold all the others.
    pub async fn stored_version_under(&self, lock: &mut ContractLock, id: i64) -> Result<Arc<StoredVersion>> {
        self.compiled.get_or_read(id, async { Ok(lock.version_text(id).await?) }).await
    }

    pub async fn standing_of(&self, name: &str, version: &str) -> Result<Standing> {
        Ok(resolve(name, &self.known_versions(name).await?, version)?.standing)
    }

    pub async fn export(&self, contract: Arc<Contract>, target: Target, dataset: Option<String>) -> Result<Export> {
        Ok(off_thread(move || export::export(&contract, target, dataset.as_deref())).await??)
    }

    pub async fn contract_overview(&self, name: &str) -> Result<ContractOverview> {
        let keys = self.known_versions(name).await?;
        let latest = Versions(&keys).resolve(version::LATEST).or(keys.last()).context("a contract has no version")?;
        let latest =
            VersionInfo { summary: self.database.version_summary(latest.id).await?, standing: latest.standing };
        Ok(ContractOverview { latest, versions: keys.iter().map(|key| key.version.clone()).collect() })
    }

    pub async fn list_contracts(&self, caller: &Caller, request: &PageRequest) -> Result<Page<ContractOverview>> {
        let patterns: Vec<_> = caller.patterns(Right::Read).collect();
        let names =
            request.page(self.database.contract_names(&patterns, request.after()?, request.rows_to_fetch()?).await?);
        let mut items = Vec::new();
        for name in &names.items {
            items.push(self.contract_overview(name).await?);
        }
        Ok(Page { items, next: names.next })
    }

    pub async fn list_versions(&self, name: &str, request: &PageRequest) -> Result<Page<VersionInfo>> {
        self.known_versions(name).await?;
        Ok(request.page(self.database.version_infos(name, request.after()?, request.rows_to_fetch()?).await?))
    }
}
