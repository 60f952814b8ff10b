//! Parses, lints and registers the text of a contract.

use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use indexmap::{IndexMap, IndexSet};
use sluice_contract::dialect::{self, Identity, Linted};
use sluice_contract::model::diff::{self, Diff};
use sluice_contract::model::versions::lifecycle::{Standing, Status, VersionKey, Versions};
use sluice_contract::model::versions::version;
use sluice_contract::model::{Contract, Diagnostic, Dialect, Position};

use super::reference_rights::require_contract_references;
use super::store::contracts::{ContractLock, VersionInfo, VersionSummary};
use super::store::lifecycle::{Action, Event};
use super::{Registry, store};
use crate::auth::rights::{Caller, Right};
use crate::blocking::run_parser;
use crate::error::{Result, ServiceError};

/// A contract's text, with a name and version in case it states none.
#[derive(Debug, Clone, Default)]
pub struct Text {
    pub source: Bytes,
    /// The dialect, which is detected if it is not given.
    pub dialect: Option<Dialect>,
    pub name: Option<String>,
    pub version: Option<String>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct RegistrationOptions {
    /// The initial status. By default, the contract's text decides it.
    pub status: Option<Status>,
    pub shadow: bool,
    pub dry_run: bool,
}

pub struct Registration {
    /// This is false if the same text was already registered.
    pub is_new: bool,
    pub version: VersionInfo,
    pub warnings: Vec<Diagnostic>,
    /// The diff against the version's predecessor, if it has one.
    pub diff: Option<Diff>,
}

impl Registry {
    /// Parses a contract without storing it. A contract in a format without names gets a default name.
    pub async fn lint(&self, text: Text) -> Result<Linted<Contract>> {
        self.read(text, Some("contract")).await
    }

    async fn read(&self, text: Text, fallback_name: Option<&'static str>) -> Result<Linted<Contract>> {
        let limits = self.runner.limits;
        run_parser(move || {
            let identity = Identity {
                dialect: text.dialect,
                name: text.name.as_deref(),
                version: text.version.as_deref(),
                fallback_name,
            };
            dialect::read_contract(&text.source, identity, &limits)
        })
        .await
    }

    pub async fn diff(&self, old: Arc<Contract>, new: Arc<Contract>) -> Result<Diff> {
        run_parser(move || diff::between(&old, &new)).await
    }

    /// The diff against the predecessor among `earlier`, if there is one.
    pub async fn diff_to_predecessor(
        &self,
        lock: &mut ContractLock,
        earlier: &[VersionKey],
        new: Arc<Contract>,
    ) -> Result<Option<Diff>> {
        let Some(key) = new.version.as_ref().and_then(|version| Versions(earlier).predecessor(version)) else {
            return Ok(None);
        };
        let old = self.stored_version_with_lock(lock, key.id).await?.contract.clone();
        let mut diff = self.diff(old, new).await?;
        let subscribers = lock
            .subscribers(&version::line_of(&key.version))
            .await?
            .into_iter()
            .map(|subscription| subscription.consumer);
        diff.consumers = diff.consumers.into_iter().chain(subscribers).collect::<IndexSet<_>>().into_iter().collect();
        Ok(Some(diff))
    }

    pub async fn register(&self, text: Text, options: RegistrationOptions, caller: &Caller) -> Result<Registration> {
        let (contract, warnings) = self.read_for_registration(text, caller).await?;
        let mut lock = store::contracts::lock_contract(&self.database, &contract.name).await?;
        let registration = self.add_version(&mut lock, (contract, warnings), options, &caller.name).await?;
        if registration.is_new && !options.dry_run {
            let VersionInfo { summary, standing } = &registration.version;
            if standing.status.is_live() {
                self.alert_new_version(&mut lock.tx, summary, registration.diff.as_ref()).await?;
            }
            lock.commit(&Event {
                versions: vec![summary.version.clone()],
                ..Event::at(self.clock.now(), Action::Registered, &caller.name, version::line_of(&summary.version))
            })
            .await?;
            tracing::info!(contract = summary.name, version = summary.version, "registered a contract version");
        }
        Ok(registration)
    }

    /// Returns what registering each of the `texts` in turn would give, and stores nothing.
    pub async fn register_dry(
        &self,
        texts: Vec<Text>,
        options: RegistrationOptions,
        caller: &Caller,
    ) -> Result<Vec<Result<Registration>>> {
        let (mut outcomes, mut by_name) = (Vec::new(), IndexMap::<String, Vec<_>>::new());
        for (index, text) in texts.into_iter().enumerate() {
            match self.read_for_registration(text, caller).await {
                Ok(read) => by_name.entry(read.0.name.clone()).or_default().push((index, read)),
                Err(refusal) => outcomes.push((index, Err(refusal))),
            }
        }
        // A contract's versions share a transaction, so that each sees those before it. Dropping the lock rolls it back.
        for (name, versions) in by_name {
            let mut lock = store::contracts::lock_contract(&self.database, &name).await?;
            for (index, read) in versions {
                outcomes.push((index, self.add_version(&mut lock, read, options, &caller.name).await));
            }
        }
        outcomes.sort_by_key(|(index, _)| *index);
        let unless_fault = |(_, outcome)| match outcome {
            Err(fault @ (ServiceError::Internal(_) | ServiceError::Unavailable(_))) => Err(fault),
            outcome => Ok(outcome),
        };
        outcomes.into_iter().map(unless_fault).collect()
    }

    async fn read_for_registration(&self, text: Text, caller: &Caller) -> Result<(Contract, Vec<Diagnostic>)> {
        let (contract, warnings) = ServiceError::require_valid("contract", self.read(text, None).await?)?;
        caller.require(Right::Manage, Some(&contract.name))?;
        require_contract_references(caller, &contract)?;
        Ok((contract, warnings))
    }

    /// Adds a version in the lock's transaction, unless the same text is registered already.
    async fn add_version(
        &self,
        lock: &mut ContractLock,
        (contract, warnings): (Contract, Vec<Diagnostic>),
        options: RegistrationOptions,
        caller: &str,
    ) -> Result<Registration> {
        let keys = lock.versions.clone();
        let existing = match &contract.version {
            Some(version) => keys.iter().position(|key| key.version == *version),
            // Only the newest version is compared, since sending an older text again means reverting to it.
            None => keys.len().checked_sub(1).filter(|last| keys[*last].digest == contract.digest),
        };
        if let Some((earlier, [existing, ..])) = existing.map(|index| keys.split_at(index)) {
            if existing.digest != contract.digest {
                return Err(ServiceError::VersionTaken { name: contract.name, version: existing.version.clone() });
            }
            let stored = self.stored_version_with_lock(lock, existing.id).await?;
            let diff = self.diff_to_predecessor(lock, earlier, stored.contract.clone()).await?;
            let version = VersionInfo { summary: stored.summary.clone(), standing: existing.standing };
            return Ok(Registration { is_new: false, version, warnings, diff });
        }

        let labels: Vec<_> = keys.iter().map(|key| key.version.as_str()).collect();
        let number = contract.version.clone().unwrap_or_else(|| version::next_number(&labels));
        let warnings = warnings.into_iter().chain(label_warning(&number, &labels)).collect();
        let version = VersionInfo {
            standing: initial_standing(&contract, &keys, options, self.clock.now())?,
            summary: summary(&contract, number.clone(), caller, self.clock.now()),
        };
        let contract = Arc::new(Contract { version: Some(number.clone()), ..contract });
        let diff = ServiceError::require_allowed_bump(self.diff_to_predecessor(lock, &keys, contract.clone()).await?)?;
        let id = lock.add_version(&version.summary, &contract.source).await?;
        lock.set_standing(id, version.standing).await?;
        lock.versions.push(VersionKey {
            id,
            version: number,
            digest: contract.digest.clone(),
            standing: version.standing,
        });
        Ok(Registration { is_new: true, version, warnings, diff })
    }
}

/// Warns if the `new` version is a label that follows a numbered version. Someone who registers `1.0.1b` would
/// otherwise wonder why no batch is validated against it.
fn label_warning(new: &str, earlier: &[&str]) -> Option<Diagnostic> {
    let is_label = |text: &str| version::line_of(text) == version::LABELS;
    let message =
        format!("version `{new}` is a label among numbered versions, so it is in no numbered line and never `latest`");
    let warning = Diagnostic::warning("version", Position::START, message);
    (is_label(new) && earlier.last().is_some_and(|last| !is_label(last)))
        .then(|| warning.suggest("write three numbers, such as 1.0.1, or a prerelease such as 1.0.1-b"))
}

fn initial_standing(
    contract: &Contract,
    earlier: &[VersionKey],
    options: RegistrationOptions,
    now: DateTime<Utc>,
) -> Result<Standing> {
    // In other dialects the status is often only informative, so `draft` is ignored unless the contract already has a
    // live version.
    let honours_draft =
        matches!(contract.dialect, Dialect::Native | Dialect::Expectations) || !Versions(earlier).heads().is_empty();
    let stated =
        if options.shadow || contract.versioning.is_draft && honours_draft { Status::Draft } else { Status::Active };
    match (options.status.unwrap_or(stated), options.shadow) {
        (Status::Draft, shadow) => Ok(Standing { shadow, ..Standing::DRAFT }),
        (Status::Active, false) => Ok(Standing::active_since(now)),
        (Status::Active, true) => Err(ServiceError::Invalid("only a draft runs in shadow".to_owned())),
        _ => Err(ServiceError::Invalid("a version is registered as `draft` or `active`".to_owned())),
    }
}

fn summary(contract: &Contract, version: String, caller: &str, registered_at: DateTime<Utc>) -> VersionSummary {
    VersionSummary {
        name: contract.name.clone(),
        version,
        digest: contract.digest.clone(),
        dialect: contract.dialect,
        direction: contract.direction,
        owner: contract.owner.clone(),
        consumers: contract.consumers.clone(),
        description: contract.description.clone(),
        registered_by: caller.to_owned(),
        registered_at,
    }
}
