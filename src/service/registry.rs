//! Registering contracts and finding their versions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use bytes::Bytes;

pub use crate::store::contracts::VersionSummary;

use super::page::{Page, PageRequest};
use super::{Result, Service, ServiceError, off_thread};
use crate::contract::changes::{self, Change};
use crate::contract::{Contract, Diagnostic, Dialect, label_problem, version};
use crate::dialect::export::{self, Export, Target};
use crate::dialect::{self, Identity, Linted};
use crate::limits::Limits;
use crate::report;
use crate::store::contracts::VersionKey;

/// A contract's text, with a name and version in case it states none.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub source: Bytes,
    /// Detected if it is not given.
    pub dialect: Option<Dialect>,
    pub name: Option<String>,
    pub version: Option<String>,
}

pub struct Registration {
    /// False if the same text was there already.
    pub is_new: bool,
    pub summary: VersionSummary,
    pub warnings: Vec<Diagnostic>,
    pub changes: Vec<Change>,
}

pub struct StoredVersion {
    pub id: i64,
    pub summary: VersionSummary,
    pub source: Bytes,
    pub contract: Arc<Contract>,
}

/// A contract's latest version, and all of its versions in order of registration.
pub struct ContractOverview {
    pub latest: VersionSummary,
    pub versions: Vec<String>,
}

/// Versions never change, so each is read from its text once.
#[derive(Default)]
pub(super) struct Compiled(Mutex<HashMap<i64, Arc<StoredVersion>>>);

impl Compiled {
    const MOST_SOURCE_BYTES: usize = 16 << 20;

    fn get(&self, id: i64) -> Option<Arc<StoredVersion>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&id).cloned()
    }

    fn put(&self, version: Arc<StoredVersion>) {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if held.values().map(|version| version.source.len().max(8 << 10)).sum::<usize>() > Self::MOST_SOURCE_BYTES {
            held.clear();
        }
        held.insert(version.id, version);
    }
}

fn labels(keys: &[VersionKey]) -> Vec<&str> {
    keys.iter().map(|key| key.version.as_str()).collect()
}

impl Service {
    /// For a contract that is not to be stored, so that one in a format without names needs none.
    pub async fn lint(&self, draft: Draft) -> Result<Linted<Contract>> {
        self.read(draft, Some("contract")).await
    }

    async fn read(&self, draft: Draft, fallback_name: Option<&'static str>) -> Result<Linted<Contract>> {
        let limits = self.config.limits;
        off_thread(move || {
            let identity = Identity {
                dialect: draft.dialect,
                name: draft.name.as_deref(),
                version: draft.version.as_deref(),
                fallback_name,
            };
            dialect::read_contract(&draft.source, identity, &limits)
        })
        .await
    }

    pub async fn register(&self, draft: Draft, caller: &str) -> Result<Registration> {
        let (contract, warnings) = ServiceError::unless_clean("contract", self.read(draft.clone(), None).await?)?;
        let lock = self.database.lock_contract(&contract.name).await?;
        let earlier = lock.versions.clone();
        let twin = match &contract.version {
            Some(version) => earlier.iter().find(|key| key.version == *version),
            // Only the newest: sending an older text again means going back to it.
            None => earlier.last().filter(|key| key.digest == contract.digest),
        };
        if let Some(twin) = twin {
            drop(lock);
            if twin.digest != contract.digest {
                return Err(ServiceError::VersionTaken { name: contract.name, version: twin.version.clone() });
            }
            let summary = self.database.version_summary(twin.id).await?;
            return Ok(Registration { is_new: false, summary, warnings, changes: Vec::new() });
        }

        let summary = VersionSummary {
            name: contract.name.clone(),
            version: contract.version.clone().unwrap_or_else(|| version::next_number(&labels(&earlier))),
            digest: contract.digest.clone(),
            dialect: contract.dialect,
            direction: contract.direction,
            owner: contract.owner.clone(),
            consumers: contract.consumers.clone(),
            description: contract.description.clone(),
            registered_by: caller.to_owned(),
            registered_at: report::now(),
        };
        lock.add_version(&summary, &draft.source).await?;
        tracing::info!(contract = summary.name, version = summary.version, "registered a contract version");

        let changes = match version::predecessor(&summary.version, &labels(&earlier)) {
            Some(index) => changes::between(&self.stored_version(earlier[index].id).await?.contract, &contract),
            None => Vec::new(),
        };
        Ok(Registration { is_new: true, summary, warnings, changes })
    }

    async fn known_versions(&self, name: &str) -> Result<Arc<[VersionKey]>> {
        // A name that could not be registered, such as one with a NUL, must not reach the database.
        let keys = if label_problem(name).is_none() { self.database.version_keys(name).await? } else { Arc::default() };
        if keys.is_empty() {
            return Err(ServiceError::NotFound(format!("no contract is registered under the name {name:?}")));
        }
        Ok(keys)
    }

    /// `wanted` is an exact version, `latest`, or a line such as `1.2`.
    pub async fn find_version(&self, name: &str, wanted: &str) -> Result<Arc<StoredVersion>> {
        let keys = self.known_versions(name).await?;
        let index = version::resolve(wanted, &labels(&keys));
        let index =
            index.ok_or_else(|| ServiceError::NotFound(format!("the contract {name:?} has no version {wanted:?}")))?;
        self.stored_version(keys[index].id).await
    }

    pub async fn stored_version(&self, id: i64) -> Result<Arc<StoredVersion>> {
        if let Some(version) = self.compiled.get(id) {
            return Ok(version);
        }
        let summary = self.database.version_summary(id).await?;
        let source = Bytes::from(self.database.version_source(id).await?);
        let version = off_thread(move || {
            let identity = Identity::known(summary.dialect, &summary.name, Some(&summary.version));
            let linted = dialect::read_contract(&source, identity, &Limits::FOR_STORED_CONTRACTS);
            let contract =
                linted.value.with_context(|| format!("stored version {id} no longer reads: {:?}", linted.errors))?;
            anyhow::Ok(Arc::new(StoredVersion { id, summary, source, contract: Arc::new(contract) }))
        });
        let version = version.await??;
        self.compiled.put(version.clone());
        Ok(version)
    }

    pub async fn export(&self, contract: Arc<Contract>, target: Target, dataset: Option<String>) -> Result<Export> {
        Ok(off_thread(move || export::export(&contract, target, dataset.as_deref())).await??)
    }

    pub async fn contract_overview(&self, name: &str) -> Result<ContractOverview> {
        let keys = self.known_versions(name).await?;
        let latest = version::resolve(version::LATEST, &labels(&keys)).context("a contract has no latest version")?;
        let latest = self.database.version_summary(keys[latest].id).await?;
        Ok(ContractOverview { latest, versions: keys.iter().map(|key| key.version.clone()).collect() })
    }

    pub async fn list_contracts(&self, request: &PageRequest) -> Result<Page<ContractOverview>> {
        let names = request.page(self.database.contract_names(request.after()?, request.rows_to_fetch()?).await?);
        let mut items = Vec::new();
        for name in &names.items {
            items.push(self.contract_overview(name).await?);
        }
        Ok(Page { items, next: names.next })
    }

    pub async fn list_versions(&self, name: &str, request: &PageRequest) -> Result<Page<VersionSummary>> {
        self.known_versions(name).await?;
        Ok(request.page(self.database.version_summaries(name, request.after()?, request.rows_to_fetch()?).await?))
    }
}
