//! Erases cell values on request. Counts, verdicts and digests are retained.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::report::State;
use utoipa::ToSchema;
use uuid::Uuid;

use super::store::erasure::{HistoryFileRef, Kept};
use super::subject_search::{Match, Subject, lost_file};
use super::{Compliance, store};
use crate::audit::{self, Attribution, Event, Kind};
use crate::auth::rights::{Caller, Right};
use crate::blob::store::loose_files::BlobKind;
use crate::error::{Result, ServiceError};
use crate::feeds::store::references::StoredReference;
use crate::postgres::Tx;
use crate::{blob, feeds, validations};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Erasure {
    pub id: Uuid,
    #[schema(example = "finished")]
    pub state: State,
    pub reason: String,
    pub erased_by: String,
    pub erased_at: DateTime<Utc>,
    pub dry_run: bool,
    /// Their samples, stored batches and dead letters are gone.
    pub validations: Vec<Uuid>,
    /// The deliveries whose remembered or profiled values were erased, or those of the subject.
    pub remembered: Vec<Uuid>,
    /// Versions of references, as `name/version`.
    pub references: Vec<String>,
    /// What contains the value, or may, and was not erased.
    pub exempt: Vec<Exemption>,
    /// Dead letters in other stores, which are their owners' to delete.
    pub elsewhere: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Exemption {
    /// A validation's id, a reference's `name/version`, or a contract's name.
    pub subject: String,
    pub reason: String,
}

const UNSEARCHABLE: &str = "a stored file of it is missing or cannot be read, and was not searched";

/// The id and digest of a file that replaces an erased one.
type Replacement = (Uuid, String);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnLegalHold {
    Fail,
    /// The held data is left and listed, and the rest is erased.
    Exempt,
}

/// The data that an erasure request matches.
#[derive(Default)]
pub struct ErasureTargets {
    /// The contract name of each validation, by the validation's id.
    validations: BTreeMap<Uuid, String>,
    /// The value history files, each with its contract and any file that replaces it.
    history_files: Vec<(HistoryFileRef, String, Option<Replacement>)>,
    /// The deliveries whose profiles lose values, each with its contract and the columns. `None` means all of them.
    profiles: BTreeMap<Uuid, (String, Option<Vec<String>>)>,
    references: Vec<StoredReference>,
}

impl ErasureTargets {
    /// Returns the ids of the files in the batch store, each with the validation or reference that it belongs to.
    pub fn files(&self) -> BTreeMap<Uuid, String> {
        let of_validations = self.validations.keys().map(|id| (*id, id.to_string()));
        let of_history_files = self
            .history_files
            .iter()
            .map(|(history_file, ..)| (history_file.file, history_file.validation_id.to_string()));
        let of_references = self.references.iter().map(|stored| (stored.file, reference_title(stored)));
        of_validations.chain(of_history_files).chain(of_references).collect()
    }
}

fn reference_title(stored: &StoredReference) -> String {
    format!("{}/{}", stored.reference.name, stored.reference.version)
}

/// The contracts and references in which a value is looked for.
#[derive(Serialize, Deserialize)]
pub struct SearchScope {
    contracts: Vec<String>,
    references: Vec<String>,
}

impl Erasure {
    pub fn new(reason: String, dry_run: bool, Attribution { at, by }: Attribution) -> Self {
        let (validations, remembered, references, exempt, elsewhere) = Default::default();
        let (id, state) = (Uuid::now_v7(), State::Running);
        Self {
            id,
            state,
            reason,
            erased_by: by.to_owned(),
            erased_at: at,
            dry_run,
            validations,
            remembered,
            references,
            exempt,
            elsewhere,
        }
    }

    fn add_exemption(&mut self, subject: impl ToString, reason: impl Into<String>) {
        self.exempt.push(Exemption { subject: subject.to_string(), reason: reason.into() });
    }
}

impl Compliance {
    /// Erases one validation's data at once, since nothing has to be searched.
    pub async fn erase_validation(&self, id: Uuid, mut erasure: Erasure, caller: &Caller) -> Result<Erasure> {
        let found = self.find_by_validation(id, caller, &mut erasure).await?;
        let (files, mut tx) = (found.files(), self.database.begin().await?);
        self.erase_found(&mut tx, found, &mut erasure, OnLegalHold::Fail).await?;
        tx.commit().await?;
        self.delete_files(&files, &mut erasure).await?;
        Ok(erasure)
    }

    /// Deletes the files of an erasure that is on record, which finishes it. `files` is from [`ErasureTargets::files`].
    pub async fn delete_files(&self, files: &BTreeMap<Uuid, String>, erasure: &mut Erasure) -> Result<()> {
        if !erasure.dry_run {
            self.blobs.delete_loose_files().await.map_err(|cause| {
            tracing::warn!(cause = format!("{cause:#}"), "cannot delete the files of an erasure yet");
            ServiceError::Unavailable("the erasure is on record, and its files are deleted as soon as the batch store answers and no backup is running")
        })?;
            self.blobs.drop_stale_cache().await?;
        }
        let ids: Vec<_> = files.keys().copied().collect();
        for (file, location) in blob::store::loose_files::remaining_versions(&self.database, &ids).await? {
            erasure.add_exemption(
                &files[&file],
                format!("the batch store would not delete {location}; its operator must"),
            );
        }
        erasure.state = State::Finished;
        Ok(())
    }

    async fn find_by_validation(&self, id: Uuid, caller: &Caller, erasure: &mut Erasure) -> Result<ErasureTargets> {
        self.validations.owner_lookup().require(caller, &[Right::Manage], id).await?;
        let mut found = ErasureTargets::default();
        self.add_with_secondary_runs(id, &mut found, erasure).await?;
        let unended =
            || ServiceError::WrongStatus("the validation has not ended; wait for it, or cancel it".to_owned());
        let contract = found.validations.get(&id).ok_or_else(unended)?;
        let own = store::erasure::history_files(&self.database, contract)
            .await?
            .into_iter()
            .filter(|file| found.validations.contains_key(&file.validation_id));
        found.history_files = own.map(|file| (file, contract.clone(), None)).collect();
        found.profiles = found.validations.iter().map(|(id, contract)| (*id, (contract.clone(), None))).collect();
        Ok(found)
    }

    /// Adds a validation together with its primary and secondary validations, since they all validated the same batch.
    async fn add_with_secondary_runs(&self, id: Uuid, found: &mut ErasureTargets, erasure: &mut Erasure) -> Result<()> {
        let primary = self.validations.report(self.validations.report(id).await?.summary.primary.unwrap_or(id)).await?;
        let all: Vec<_> = primary.beside.into_iter().chain([primary.summary]).collect();
        if all.iter().any(|summary| !summary.state.is_final()) {
            erasure.add_exemption(id, "another version is still validating its batch");
            return Ok(());
        }
        for summary in all {
            if found.validations.insert(summary.id, summary.contract.name).is_none() {
                let listed = summary.dead_letters.filter(|letters| !letters.are_in_own_store()).map(|it| it.location);
                let unlisted =
                    validations::store::dead_letters::unconfirmed_location(&self.database, summary.id).await?;
                erasure.elsewhere.extend(listed.or(unlisted));
            }
        }
        Ok(())
    }

    /// Resolves where the caller may search: in the contract or reference `only`, or else everywhere that they manage.
    pub async fn search_scope(&self, only: Option<String>, caller: &Caller) -> Result<SearchScope> {
        // The response reveals where the value occurs, so the caller also needs the `values` right.
        let needed = [Right::Manage, Right::Values];
        for right in needed {
            only.as_deref()
                .map_or_else(|| caller.require_somewhere(right), |name| caller.require(right, Some(name)))?;
        }
        let is_searched = |name: &str| {
            only.as_ref().is_none_or(|only| only == name) && needed.iter().all(|right| caller.may(*right, name))
        };
        let mut contracts = self.registry.contract_names(caller, Right::Manage).await?;
        let mut references = store::erasure::unerased_references(&self.database).await?;
        contracts.retain(|name| is_searched(name));
        references.retain(|(stored, _)| is_searched(&stored.reference.name));
        if let Some(name) = only.filter(|_| contracts.is_empty() && references.is_empty()) {
            return Err(ServiceError::NotFound(format!("no contract or reference is named {name:?}")));
        }

        Ok(SearchScope {
            contracts,
            references: references.into_iter().map(|(stored, _)| stored.reference.name).collect(),
        })
    }

    /// Finds the data that contains the subject's value. Unless this is a dry run, it also stores the replacement value
    /// history files.
    pub async fn find_by_subject(
        &self,
        subject: &Subject,
        scope: SearchScope,
        erasure: &mut Erasure,
    ) -> Result<ErasureTargets> {
        let mut found = ErasureTargets::default();
        for contract in scope.contracts {
            for (id, outcome) in self.search_validations(&contract, subject).await? {
                match outcome {
                    Some(Match::Found) => self.add_with_secondary_runs(id, &mut found, erasure).await?,
                    Some(Match::Unknown) => erasure.add_exemption(id, UNSEARCHABLE),
                    Some(Match::Absent) => {}
                    None => erasure.add_exemption(id, "it has not ended, and was not searched"),
                }
            }
            if let count @ 1.. = blob::store::loose_files::count_remaining_versions(&self.database, &contract).await? {
                erasure.add_exemption(
                    &contract,
                    format!("the batch store keeps versions of {count} deleted files, which were not searched"),
                );
            }

            let profiles = self.search_profiles(&contract, subject).await?;
            found.profiles.extend(profiles.into_iter().map(|(id, columns)| (id, (contract.clone(), Some(columns)))));
            for history_file in store::erasure::history_files(&self.database, &contract).await? {
                let rest = match self.history_file_without(&history_file, subject).await {
                    Err(error) if lost_file(&error).is_some() => {
                        erasure.add_exemption(history_file.validation_id, UNSEARCHABLE);
                        continue;
                    }
                    other => other?,
                };
                if let Some(rest) = rest {
                    let successor = (Uuid::now_v7(), rest.digest.clone());
                    if !erasure.dry_run {
                        self.blobs.store_file(BlobKind::Remembered, successor.0, rest).await?;
                    }
                    found.history_files.push((history_file, contract.clone(), Some(successor)));
                }
            }
        }
        let references = store::erasure::unerased_references(&self.database).await?.into_iter();
        for (stored, is_latest) in references.filter(|(stored, _)| scope.references.contains(&stored.reference.name)) {
            match Match::of(self.reference_contains(&stored, subject).await)? {
                Match::Found if is_latest => erasure
                    .add_exemption(reference_title(&stored), "it is in use; store a version without the value first"),
                Match::Found => found.references.push(stored),
                Match::Unknown => erasure.add_exemption(reference_title(&stored), UNSEARCHABLE),
                Match::Absent => {}
            }
        }
        Ok(found)
    }

    /// Erases the data that is not under a legal hold, and logs the erasure.
    pub async fn erase_found(
        &self,
        tx: &mut Tx,
        mut found: ErasureTargets,
        erasure: &mut Erasure,
        on_legal_hold: OnLegalHold,
    ) -> Result<()> {
        store::legal_holds::lock_deletions(tx).await?;
        let touched: Vec<_> = found
            .validations
            .keys()
            .chain(found.profiles.keys())
            .copied()
            .chain(found.history_files.iter().map(|(file, ..)| file.validation_id))
            .collect();
        for (validation, hold) in store::legal_holds::legally_held(tx, &touched).await? {
            if on_legal_hold == OnLegalHold::Fail {
                return Err(ServiceError::LegalHold(hold));
            }
            erasure.add_exemption(validation, format!("it is under the legal hold {hold}"));
            found.validations.remove(&validation);
            found.profiles.remove(&validation);
            found.history_files.retain(|(file, ..)| file.validation_id != validation);
        }
        erasure.validations = found.validations.keys().copied().collect();
        erasure.remembered = found.history_files.iter().map(|(file, ..)| file.validation_id).collect();
        // A validation that is erased whole is listed already.
        let only_profiles: Vec<_> = found
            .profiles
            .iter()
            .filter(|(id, _)| !found.validations.contains_key(id) && !erasure.remembered.contains(id))
            .collect();
        erasure.remembered.extend(only_profiles.iter().map(|(id, _)| **id));
        erasure.references = found.references.iter().map(reference_title).collect();
        if erasure.dry_run {
            return Ok(());
        }

        for kept in Kept::ALL {
            store::erasure::erase(tx, kept, &erasure.validations, erasure.erased_at).await?;
        }
        // Each contract gets its own entry, so that its auditors see only their own contract's erasures.
        let mut entries = BTreeMap::<_, ErasureDetails>::new();
        for (id, (_, columns)) in &found.profiles {
            match columns {
                Some(columns) => feeds::store::profiles::erase_columns(tx, *id, columns).await?,
                None => feeds::store::profiles::erase_values(tx, &[*id]).await?,
            }
        }
        for (id, (contract, _)) in only_profiles {
            entries.entry(Some(contract.clone())).or_default().remembered.push(*id);
        }
        for (id, contract) in found.validations {
            entries.entry(Some(contract)).or_default().validations.push(id);
        }
        for (old, contract, new) in found.history_files {
            if !store::erasure::replace_history_file(tx, old.file, new.as_ref()).await? {
                return Err(ServiceError::Unavailable("another erasure came first; try again"));
            }
            entries.entry(Some(contract)).or_default().remembered.push(old.validation_id);
        }
        for stored in &found.references {
            store::erasure::erase_reference(tx, stored.file).await?;
            entries.entry(None).or_default().references.push(reference_title(stored));
        }
        // A request that found nothing is logged too, as proof that it was handled.
        if entries.is_empty() {
            entries.insert(None, ErasureDetails::default());
        }
        for (contract, erased) in entries {
            let details = ErasureDetails { reason: erasure.reason.clone(), ..erased };
            audit::log(
                tx,
                &Event {
                    contract,
                    ..Event::new(
                        Kind::Erasure,
                        erasure.id,
                        Attribution { at: erasure.erased_at, by: &erasure.erased_by },
                        &details,
                    )
                },
            )
            .await?;
        }
        store::erasure::increment_erasure_count(tx).await?;
        Ok(())
    }
}

/// The `details` of an erasure's audit log entry.
#[derive(Default, Serialize)]
pub struct ErasureDetails {
    pub reason: String,
    /// The validations whose samples were erased. An erasure on request also erases their batches and dead letters.
    pub validations: Vec<Uuid>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub batches: Vec<Uuid>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dead_letters: Vec<Uuid>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<Uuid>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<String>,
}
