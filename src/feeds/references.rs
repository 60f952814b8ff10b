//! Stores reference tables, and finds the table that a check names.

use chrono::{DateTime, Utc};
use sluice_contract::dialect::{self, Identity};
use sluice_contract::model::rules::stateful::ReferenceName;
use sluice_contract::model::versions::version;
use sluice_contract::model::{Contract, Dialect, ReadOptions, Scope, label_problem};
use sluice_contract::report::Verdict;
use sluice_contract::report::state::{Feed, Pinned, PinnedReference};
use sluice_engine::history::prior_state::ReferenceTable;
use sluice_engine::input::Part;
use uuid::Uuid;

use super::store::references::{Reference, StoredReference};
use super::{Feeds, store};
use crate::auth::rights::{Caller, Right};
use crate::blob;
use crate::blob::store::loose_files::BlobKind;
use crate::blob::upload::Upload;
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::require_storable;
use crate::registry::reference_rights::is_sibling;
use crate::runner::task::Task;

/// A reference table and its pin, or the reason why the table is unavailable.
type ReferenceLookup = std::result::Result<(ReferenceTable, PinnedReference), String>;

impl Feeds {
    /// Stores an upload as the reference's next version. Also returns whether the version is new, which it is not if
    /// the latest version has the same bytes and sheet.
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
        // The single `rows_complete` step makes the engine read every column.
        let reading =
            serde_json::json!({"name": "reference", "read": {"sheet": sheet}, "steps": [{"rows_complete": {}}]});
        let identity = Identity::known(Dialect::Native, "reference", None);
        let contract = dialect::open_stored_contract(reading.to_string().as_bytes(), identity).into();
        let prepared = self.runner.prepare(contract, None, Scope::default()).await?;
        let (upload, settings) = (self.blobs.spooled(upload).await?, self.runner.engine_settings(self.clock.now(), 0));
        let run = prepared.into_run(upload.parts(), settings);
        let (validation_result, upload) = self.runner.run(run.holding(upload)).await?;
        let broken = validation_result.findings.read_errors.iter().find(|errors| errors.column.is_none());
        let problem = match broken {
            _ if validation_result.verdict == Verdict::Unreadable => Some(validation_result.reasons.join("; ")),
            Some(errors) => Some(format!("{} of its {} rows cannot be split into cells", errors.failed, errors.units)),
            None => (validation_result.rows.total == 0).then(|| "it has no rows".to_owned()),
        };
        problem.map_or(Ok(()), |problem| Err(ServiceError::UnusableReference(problem)))?;

        let reference = Reference {
            name,
            version: 0,
            digest: upload.spooled.digest.clone(),
            bytes: upload.spooled.bytes,
            rows: validation_result.rows.total,
            columns: validation_result.findings.columns,
            sheet,
            stored_by: caller.to_owned(),
            stored_at: self.clock.now(),
        };
        let (mut stored, mut unstored) =
            (StoredReference { reference, file: Uuid::now_v7(), label: upload.label }, Some(upload.spooled));
        loop {
            let new = &mut stored.reference;
            let latest = store::references::reference_versions(&self.database, &new.name, None, None, 1).await?;
            match latest.into_iter().next().map(|latest| latest.reference) {
                Some(latest) if (&latest.digest, &latest.sheet) == (&new.digest, &new.sheet) => {
                    self.blobs.references.remove(stored.file).await?;
                    return Ok((latest, false));
                }
                latest => new.version = latest.map_or(1, |latest| latest.version + 1),
            }
            if let Some(spooled) = unstored.take() {
                self.blobs.store_file(BlobKind::References, stored.file, spooled).await?;
            }
            stored.reference.stored_at = self.clock.now();
            if store::references::add_reference(&self.database, &stored).await? {
                return Ok((stored.reference, true));
            }
        }
    }

    pub async fn list_references(&self, caller: &Caller, request: &PageRequest) -> Result<Page<Reference>> {
        let after = request.after()?;
        require_storable(&[], &[&after])?;
        let all = store::references::references(
            &self.database,
            &caller.patterns(Right::Read).collect::<Vec<_>>(),
            after,
            request.rows_to_fetch()?,
        )
        .await?;
        Ok(request.page(all.into_iter().map(|stored| (stored.reference.name.clone(), stored.reference)).collect()))
    }

    pub async fn reference_versions(&self, name: &str, request: &PageRequest) -> Result<Page<Reference>> {
        require_storable(&[], &[&Some(name.to_owned())])?;
        let latest = request.after::<u64>()?.map(|last| last.saturating_sub(1));
        let all =
            store::references::reference_versions(&self.database, name, latest, None, request.rows_to_fetch()?).await?;
        if all.is_empty() {
            return Err(ServiceError::NotFound(format!("no reference is stored under the name {name:?}")));
        }
        Ok(request.page(all.into_iter().map(|stored| (stored.reference.version, stored.reference)).collect()))
    }

    /// Resolves `name` to a sibling dataset's batch, a stored reference or another feed's batch. `own` is the feed
    /// whose check names the reference.
    pub async fn reference_table(
        &self,
        name: &ReferenceName,
        contract: &Contract,
        own: &Feed,
        original_pin: Option<&Pinned>,
    ) -> Result<ReferenceLookup> {
        let pin = original_pin.and_then(|pinned| pinned.references.iter().find(|pin| pin.reference == *name));
        let before = original_pin.filter(|_| pin.is_none()).map(|pinned| pinned.at);
        if let Some(validation) = pin.and_then(|pin| pin.validation) {
            return self.batch_as_reference(name, validation).await;
        }
        let feed = match name {
            // A sibling dataset takes precedence, so that nobody outside the contract can substitute a table.
            ReferenceName::Plain(plain) if is_sibling(plain, contract, &own.dataset) => {
                self.registry.feed_if_known(&own.contract, Some(plain), Some(&own.line)).await?
            }
            ReferenceName::Plain(plain) => {
                if let Some(stored) = store::references::reference_versions(
                    &self.database,
                    plain,
                    pin.and_then(|pin| pin.version),
                    before,
                    1,
                )
                .await?
                .pop()
                {
                    let Reference { version, digest, sheet, .. } = stored.reference;
                    if store::references::is_reference_erased(&self.database, stored.file).await? {
                        return Ok(Err(format!("version {version} of the reference `{name}` was erased")));
                    }
                    let parts = vec![Part::file(
                        &self.blobs.local_copy(BlobKind::References, stored.file, &digest).await?,
                        stored.label,
                    )];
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
                let feed = self.registry.feed_if_known(plain, None, None).await?;
                // If the missing reference has the contract's name, it must not resolve to the feed's own last batch.
                feed.filter(|feed| (&feed.contract, &feed.dataset) != (&own.contract, &own.dataset))
            }
            ReferenceName::Feed { contract, dataset, version } => {
                self.registry.feed_if_known(contract, dataset.as_deref(), version.as_deref()).await?
            }
        };
        let Some(feed) = feed else { return Ok(Err(format!("there is no reference, dataset or contract `{name}`"))) };
        match self.last_accepted(&feed, before).await? {
            Some(last) => self.batch_as_reference(name, last).await,
            None => Ok(Err(format!("`{name}` has no accepted delivery"))),
        }
    }

    /// Returns the validation id of the feed's last accepted delivery. A major version that has none yet falls back to
    /// the earlier major versions.
    async fn last_accepted(&self, feed: &Feed, before: Option<DateTime<Utc>>) -> Result<Option<Uuid>> {
        if let Some(last) = store::acceptances::last_acceptance(&self.database, feed, None, before).await? {
            return Ok(Some(last.validation_id));
        }
        let keys = self.registry.known_versions(&feed.contract).await?;
        let Some(own) = keys.iter().rfind(|key| version::line_of(&key.version) == feed.line) else { return Ok(None) };
        for earlier in self.registry.earlier_feeds(feed, &self.registry.stored_version(own.id).await?.contract).await? {
            if let Some(last) = store::acceptances::last_acceptance(&self.database, &earlier.feed, None, before).await?
            {
                return Ok(Some(last.validation_id));
            }
        }
        Ok(None)
    }

    /// Opens the stored batch of an accepted delivery as a reference table.
    async fn batch_as_reference(&self, name: &ReferenceName, validation: Uuid) -> Result<ReferenceLookup> {
        let summary = &store::acceptances::accepted_summary(&self.database, validation).await?;
        let gone = || Ok(Err(format!("the last accepted batch of `{name}` is no longer kept")));
        let digest = summary.batch.digest.clone().unwrap_or_default();
        let Some((kept, _)) =
            blob::store::kept_batches::stored_batch(&self.database, summary.primary.unwrap_or(validation)).await?
        else {
            return gone();
        };
        let path = match self.blobs.cache.find(&digest) {
            Some(path) => path,
            None => {
                let batch = match self.blobs.stored_batch(summary).await {
                    Err(changed @ ServiceError::TableGone(_)) => return Ok(Err(format!("`{name}`: {changed}"))),
                    stored => stored?,
                };
                let (Some((batch, _)), cache, digest) = (batch, self.blobs.cache.clone(), digest.clone()) else {
                    return gone();
                };
                run_blocking(move || cache.add(&digest, batch.path())).await?.map_err(anyhow::Error::from)?
            }
        };
        let version = self.registry.version_of(summary).await?;
        let dataset = version.stored.contract.dataset(Some(&summary.contract.dataset))?;
        let table = ReferenceTable {
            parts: kept.contents.parts(&path),
            digest: digest.clone(),
            read: dataset.read.clone(),
            names: dataset.headerless_columns().map(str::to_owned).collect(),
            dropped: store::acceptances::dropped_rows(&self.database, validation).await?,
        };
        Ok(Ok((
            table,
            PinnedReference { reference: name.clone(), version: None, validation: Some(validation), digest },
        )))
    }
}
