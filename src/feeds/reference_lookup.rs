//! Finds the table that a check names: a stored reference, or the batch that stands for another feed's latest partition.

use std::cmp::Reverse;
use std::collections::HashSet;

use chrono::{DateTime, Days, NaiveDate, Utc};
use sluice_contract::model::rules::stateful::ReferenceName;
use sluice_contract::model::versions::version;
use sluice_contract::model::{Contract, ReadOptions, Rule};
use sluice_contract::report::state::{Feed, Pinned, PinnedReference};
use sluice_engine::history::prior_state::ReferenceTable;
use sluice_engine::input::Part;
use uuid::Uuid;

use super::store::history::{History, Partitions, Standing};
use super::store::references::{Reference, StoredReference};
use super::{Feeds, store};
use crate::blob;
use crate::blob::store::loose_files::BlobKind;
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::registry::reference_rights::is_sibling;

const FURTHEST_AHEAD: Days = Days::new(7);
/// How many partitions are compared if the latest is dated further ahead than [`FURTHEST_AHEAD`].
const MAX_POSTDATED: usize = 1000;

/// A reference table and its pin, or the reason why the table is unavailable.
type ReferenceLookup = std::result::Result<(ReferenceTable, PinnedReference), String>;

/// The contract and the feed whose check names a reference.
type Referrer<'a> = (&'a Contract, &'a Feed);

enum Target {
    Stored(Box<StoredReference>),
    Feed(Feed),
    Unknown,
}

/// Returns the day by which a delivery competes to be its feed's latest.
///
/// A date that is far ahead of the submission is probably a mistake. Taking it at its word would make that batch the
/// reference until the date comes.
fn effective_day(delivery: &Standing) -> NaiveDate {
    let sent = delivery.submitted_at.date_naive();
    delivery.date.filter(|date| *date <= sent + FURTHEST_AHEAD).unwrap_or(sent)
}

impl Feeds {
    /// A backfill for `backfill_date` gets another feed's batch of that time, if it is still kept.
    pub async fn reference_table(
        &self,
        name: &ReferenceName,
        referrer: Referrer<'_>,
        original_pin: Option<&Pinned>,
        backfill_date: Option<NaiveDate>,
    ) -> Result<ReferenceLookup> {
        let pin = original_pin.and_then(|pinned| pinned.references.iter().find(|pin| pin.reference == *name));
        let before = original_pin.filter(|_| pin.is_none()).map(|pinned| pinned.at);
        if let Some(validation) = pin.and_then(|pin| pin.validation) {
            return self.batch_as_reference(name, validation).await;
        }
        let feed = match self.target_of(name, referrer, pin.and_then(|pin| pin.version), before).await? {
            Target::Stored(stored) => return self.stored_as_reference(name, *stored).await,
            Target::Feed(feed) => feed,
            Target::Unknown => return Ok(Err(format!("there is no reference, dataset or contract `{name}`"))),
        };
        if backfill_date.is_some()
            && let Some(of_that_time) = self.latest_delivery(&feed, before, backfill_date).await?
            && let found @ Ok(_) = self.batch_as_reference(name, of_that_time).await?
        {
            return Ok(found);
        }
        match self.latest_delivery(&feed, before, None).await? {
            Some(latest) => self.batch_as_reference(name, latest).await,
            None => Ok(Err(format!("`{name}` has no accepted delivery; submit a batch of it with a partition first"))),
        }
    }

    /// Returns the validations whose batches stand as a reference for any live version of a contract.
    pub async fn batches_in_use_as_references(&self) -> Result<Vec<Uuid>> {
        let mut referenced = HashSet::new();
        for (id, name) in store::windows::live_versions(&self.database).await? {
            let version = self.registry.stored_version(id).await?;
            for dataset in &version.contract.datasets {
                let own = Feed {
                    contract: name.clone(),
                    dataset: dataset.name.clone(),
                    line: version::line_of(&version.summary.version),
                };
                for check in dataset.checks.iter().filter(|check| check.active) {
                    if let Rule::ForeignKey(key) = check.rule.innermost()
                        && let Some(reference) = &key.reference
                        && let Target::Feed(feed) =
                            self.target_of(reference, (&version.contract, &own), None, None).await?
                    {
                        referenced.insert(feed);
                    }
                }
            }
        }
        let mut batches = Vec::new();
        for feed in referenced {
            if let Some(latest) = self.latest_delivery(&feed, None, None).await? {
                batches.push(
                    store::acceptances::accepted_summary(&self.database, latest).await?.primary.unwrap_or(latest),
                );
            }
        }
        Ok(batches)
    }

    /// `version` and `before` limit which version of a stored reference is found.
    async fn target_of(
        &self,
        name: &ReferenceName,
        (contract, own): Referrer<'_>,
        version: Option<u64>,
        before: Option<DateTime<Utc>>,
    ) -> Result<Target> {
        let feed = match name {
            // A sibling dataset takes precedence, so that nobody outside the contract can substitute a table.
            ReferenceName::Plain(plain) if is_sibling(plain, contract, &own.dataset) => {
                self.registry.feed_if_known(&own.contract, Some(plain), Some(&own.line)).await?
            }
            ReferenceName::Plain(plain) => {
                if let Some(stored) =
                    store::references::reference_versions(&self.database, plain, version, before, 1).await?.pop()
                {
                    return Ok(Target::Stored(stored.into()));
                }
                let feed = self.registry.feed_if_known(plain, None, None).await?;
                // If the missing reference has the contract's name, it must not resolve to the feed's own last batch.
                feed.filter(|feed| (&feed.contract, &feed.dataset) != (&own.contract, &own.dataset))
            }
            ReferenceName::Feed { contract, dataset, version } => {
                self.registry.feed_if_known(contract, dataset.as_deref(), version.as_deref()).await?
            }
        };
        Ok(feed.map_or(Target::Unknown, Target::Feed))
    }

    /// Returns the delivery that stood for the feed's latest partition at the time `before`, among the partitions up to the
    /// date `until`. A major version that has none falls back to the earlier ones.
    async fn latest_delivery(
        &self,
        feed: &Feed,
        before: Option<DateTime<Utc>>,
        until: Option<NaiveDate>,
    ) -> Result<Option<Uuid>> {
        let recalls = store::recalls::recall_count(&self.database, &feed.contract, before).await?;
        let (mut feeds, keys) = (vec![feed.clone()], self.registry.known_versions(&feed.contract).await?);
        if let Some(own) = keys.iter().rfind(|key| version::line_of(&key.version) == feed.line) {
            let earlier =
                self.registry.earlier_feeds(feed, &self.registry.stored_version(own.id).await?.contract).await?;
            feeds.extend(earlier.into_iter().map(|earlier| earlier.feed));
        }
        for feed in feeds {
            let last = store::acceptances::last_acceptance(&self.database, &feed, None, before).await?;
            let history = History { feed, length: last.map_or(0, |last| last.place), recalls };
            let (histories, partitions) = ([history], Partitions { other_than: None, before: until });
            let mut candidates = self.standing(&histories, partitions, 1).await?;
            if candidates.iter().any(|latest| latest.date.is_some_and(|date| date != effective_day(latest))) {
                candidates = self.standing(&histories, partitions, MAX_POSTDATED).await?;
            }
            // Of several with the same day, this takes the first, which has the latest date.
            if let Some(latest) = candidates.iter().min_by_key(|delivery| Reverse(effective_day(delivery))) {
                return Ok(Some(latest.validation_id));
            }
        }
        Ok(None)
    }

    async fn stored_as_reference(&self, name: &ReferenceName, stored: StoredReference) -> Result<ReferenceLookup> {
        let Reference { version, digest, sheet, .. } = stored.reference;
        if store::references::is_reference_erased(&self.database, stored.file).await? {
            return Ok(Err(format!("version {version} of the reference `{name}` was erased")));
        }
        let parts =
            vec![Part::file(&self.blobs.local_copy(BlobKind::References, stored.file, &digest).await?, stored.label)];
        let pin = PinnedReference {
            reference: name.clone(),
            version: Some(version),
            validation: None,
            digest: digest.clone(),
        };
        let read = ReadOptions { sheet, ..ReadOptions::default() };
        Ok(Ok((ReferenceTable { parts, digest, read, ..ReferenceTable::default() }, pin)))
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
