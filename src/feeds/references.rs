//! Storing reference tables, and finding the table that a check names.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use sluice_contract::dialect::{self, Identity};
use sluice_contract::model::rules::stateful::ReferenceName;
use sluice_contract::model::versions::version;
use sluice_contract::model::{Dialect, ReadOptions, Scope, label_problem};
use sluice_contract::report::Verdict;
use sluice_contract::report::state::{Feed, Pinned, PinnedReference};
use sluice_engine::history::prior_state::ReferenceTable;
use sluice_engine::input::Part;
use uuid::Uuid;

use super::store::references::StoredReference;
use crate::app::service::{Result, Service, ServiceError, Upload, off_thread, require_storable};
use crate::auth::rights::{Caller, Right};
use crate::auth::scope::is_sibling;
use crate::blob::batches::BatchStore;
use crate::blob::store::loose_files::BlobKind;
use crate::http::page::{Page, PageRequest};
use crate::runner::execution;

pub use super::store::references::Reference;

/// The error says why it cannot be had.
type Found = std::result::Result<(ReferenceTable, PinnedReference), String>;

impl Service {
    /// Also says whether it is new: the latest version's bytes again make no further one.
    pub async fn put_reference(
        &self,
        name: String,
        upload: Upload,
        sheet: Option<String>,
        caller: &str,
    ) -> Result<(Reference, bool)> {
        if let Some(problem) = label_problem(&name) {
            return Err(ServiceError::Invalid(format!("the name {problem}")));
        }
        // Its one step has every column read.
        let reading =
            serde_json::json!({"name": "reference", "read": {"sheet": sheet}, "steps": [{"rows_complete": {}}]});
        let identity = Identity::known(Dialect::Native, "reference", None);
        let contract = dialect::open_stored_contract(reading.to_string().as_bytes(), identity).into();
        let prepared = self.prepare(contract, None, Scope::default()).await?;
        let (upload, settings) = (self.spooled(upload).await?, self.engine_settings(self.now(), 0));
        let read =
            move |control: &_| Ok((execution::validate(&prepared, &upload.parts(), &[], &settings, control)?, upload));
        let (validation_result, upload) = self.run_unqueued(read).await?;
        let broken = validation_result.findings.read_errors.iter().find(|errors| errors.column.is_none());
        let fault = match broken {
            _ if validation_result.verdict == Verdict::Unreadable => Some(validation_result.reasons.join("; ")),
            Some(errors) => Some(format!("{} of its {} rows cannot be split into cells", errors.failed, errors.units)),
            None => (validation_result.rows.total == 0).then(|| "it has no rows".to_owned()),
        };
        fault.map_or(Ok(()), |fault| Err(ServiceError::UnusableReference(fault)))?;

        let reference = Reference {
            name,
            version: 0,
            digest: upload.spooled.digest.clone(),
            bytes: upload.spooled.bytes,
            rows: validation_result.rows.total,
            columns: validation_result.findings.columns,
            sheet,
            stored_by: caller.to_owned(),
            stored_at: self.now(),
        };
        let (mut stored, mut unkept) =
            (StoredReference { reference, file: Uuid::now_v7(), label: upload.label }, Some(upload.spooled));
        loop {
            let new = &mut stored.reference;
            let latest = self.database.reference_versions(&new.name, None, None, 1).await?;
            match latest.into_iter().next().map(|latest| latest.reference) {
                Some(latest) if (&latest.digest, &latest.sheet) == (&new.digest, &new.sheet) => {
                    self.references.remove(stored.file).await?;
                    return Ok((latest, false));
                }
                latest => new.version = latest.map_or(1, |latest| latest.version + 1),
            }
            if let Some(spooled) = unkept.take() {
                self.keep_file(BlobKind::References, stored.file, spooled).await?;
            }
            stored.reference.stored_at = self.now();
            if self.database.add_reference(&stored).await? {
                return Ok((stored.reference, true));
            }
        }
    }

    pub async fn list_references(&self, caller: &Caller, request: &PageRequest) -> Result<Page<Reference>> {
        let after = request.after()?;
        require_storable(&[], &[&after])?;
        let all = self
            .database
            .references(&caller.patterns(Right::Read).collect::<Vec<_>>(), after, request.rows_to_fetch()?)
            .await?;
        Ok(request.page(all.into_iter().map(|stored| (stored.reference.name.clone(), stored.reference)).collect()))
    }

    pub async fn reference_versions(&self, name: &str, request: &PageRequest) -> Result<Page<Reference>> {
        require_storable(&[], &[&Some(name.to_owned())])?;
        let latest = request.after::<u64>()?.map(|last| last.saturating_sub(1));
        let all = self.database.reference_versions(name, latest, None, request.rows_to_fetch()?).await?;
        if all.is_empty() {
            return Err(ServiceError::NotFound(format!("no reference is stored under the name {name:?}")));
        }
        Ok(request.page(all.into_iter().map(|stored| (stored.reference.version, stored.reference)).collect()))
    }

    /// Fetched, and held to its digest, only if this machine has no copy.
    pub async fn local_copy(&self, store: &BatchStore, file: Uuid, digest: &str) -> Result<PathBuf> {
        if let Some(path) = self.cache.find(digest) {
            return Ok(path);
        }
        let (fetched, cache, digest) =
            (store.fetch(file, Some(digest), &self.spool).await?, self.cache.clone(), digest.to_owned());
        Ok(off_thread(move || cache.add(&digest, fetched.path())).await?.map_err(anyhow::Error::from)?)
    }

    /// `own` is the feed whose check names it.
    pub async fn reference_table(
        &self,
        name: &ReferenceName,
        (contract, own): (&sluice_contract::model::Contract, &Feed),
        then: Option<&Pinned>,
    ) -> Result<Found> {
        let pin = then.and_then(|then| then.references.iter().find(|pin| pin.reference == *name));
        let before = then.filter(|_| pin.is_none()).map(|then| then.at);
        if let Some(validation) = pin.and_then(|pin| pin.validation) {
            return self.batch_as_reference(name, validation).await;
        }
        let feed = match name {
            // Before all else, so that nobody outside the contract can put a table in its place.
            ReferenceName::Plain(plain) if is_sibling(plain, contract, &own.dataset) => {
                self.feed_if_known(&own.contract, Some(plain), Some(&own.line)).await?
            }
            ReferenceName::Plain(plain) => {
                if let Some(stored) =
                    self.database.reference_versions(plain, pin.and_then(|pin| pin.version), before, 1).await?.pop()
                {
                    let Reference { version, digest, sheet, .. } = stored.reference;
                    if self.database.is_reference_erased(stored.file).await? {
                        return Ok(Err(format!("version {version} of the reference `{name}` was erased")));
                    }
                    let parts =
                        vec![Part::file(&self.local_copy(&self.references, stored.file, &digest).await?, stored.label)];
                    let pin = PinnedReference {
                        reference: name.clone(),
                        version: Some(version),
                        validation: None,
                        digest: digest.clone(),
                    };
                    return Ok(Ok((
                        ReferenceTable {
                            parts,
                            digest,
                            read: ReadOptions { sheet, ..ReadOptions::default() },
                            ..Default::default()
                        },
                        pin,
                    )));
                }
                let feed = self.feed_if_known(plain, None, None).await?;
                // A missing reference that has the contract's name must not be taken for its own last batch.
                feed.filter(|feed| (&feed.contract, &feed.dataset) != (&own.contract, &own.dataset))
            }
            ReferenceName::Feed { contract, dataset, version } => {
                self.feed_if_known(contract, dataset.as_deref(), version.as_deref()).await?
            }
        };
        let Some(feed) = feed else { return Ok(Err(format!("there is no reference, dataset or contract `{name}`"))) };
        match self.last_accepted(&feed, before).await? {
            Some(last) => self.batch_as_reference(name, last).await,
            None => Ok(Err(format!("`{name}` has no accepted delivery"))),
        }
    }

    /// Until a major version has an accepted delivery, it is that of the one before.
    async fn last_accepted(&self, feed: &Feed, before: Option<DateTime<Utc>>) -> Result<Option<Uuid>> {
        if let Some(last) = self.database.last_acceptance(feed, None, before).await? {
            return Ok(Some(last.validation_id));
        }
        let keys = self.known_versions(&feed.contract).await?;
        let Some(own) = keys.iter().rfind(|key| version::line_of(&key.version) == feed.line) else { return Ok(None) };
        for earlier in self.earlier_feeds(feed, &self.stored_version(own.id).await?.contract).await? {
            if let Some(last) = self.database.last_acceptance(&earlier.feed, None, before).await? {
                return Ok(Some(last.validation_id));
            }
        }
        Ok(None)
    }

    pub async fn feed_if_known(
        &self,
        contract: &str,
        dataset: Option<&str>,
        wanted: Option<&str>,
    ) -> Result<Option<Feed>> {
        match self.feed(contract, dataset, wanted).await {
            Ok((feed, _)) => Ok(Some(feed)),
            Err(ServiceError::NotFound(_) | ServiceError::Invalid(_)) => Ok(None),
            Err(other) => Err(other),
        }
    }

    async fn batch_as_reference(&self, name: &ReferenceName, validation: Uuid) -> Result<Found> {
        let report = self.report(validation).await?;
        let (summary, gone) =
            (&report.summary, || Ok(Err(format!("the last accepted batch of `{name}` is no longer kept"))));
        let digest = summary.batch.digest.clone().unwrap_or_default();
        let Some((kept, _)) = self.database.kept_batch(summary.primary.unwrap_or(validation)).await? else {
            return gone();
        };
        let path = match self.cache.find(&digest) {
            Some(path) => path,
            None => {
                let (Some((batch, _)), cache, digest) =
                    (self.kept_batch(summary).await?, self.cache.clone(), digest.clone())
                else {
                    return gone();
                };
                off_thread(move || cache.add(&digest, batch.path())).await?.map_err(anyhow::Error::from)?
            }
        };
        let version = self.version_of(summary).await?;
        let dataset = version.stored.contract.dataset(Some(&summary.contract.dataset))?;
        let table = ReferenceTable {
            parts: kept.contents.parts(&path),
            digest: digest.clone(),
            read: dataset.read.clone(),
            names: dataset.headerless_columns().map(str::to_owned).collect(),
            dropped: self.database.dropped_rows(validation).await?,
        };
        Ok(Ok((
            table,
            PinnedReference { reference: name.clone(), version: None, validation: Some(validation), digest },
        )))
    }
}
