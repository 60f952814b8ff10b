//! A feed's value history: stores the values that each delivery adds, and merges them into tables for lookup.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::Serialize;
use sluice_contract::model::gate::Switches;
use sluice_contract::model::{Contract, Rule, Scope, digest_of};
use sluice_contract::report::state::{Feed, Pinned, StateDelta};
use sluice_contract::report::{MASK, Report, Status, Summary, Verdict};
use sluice_engine::Settings;
use sluice_engine::history::key_table::{self, KeyTable};
use sluice_engine::history::prior_state::Location;
use sluice_engine::history::value_history::{self, KnownValue};
use tempfile::{NamedTempFile, TempDir, TempPath};
use utoipa::ToSchema;
use uuid::Uuid;

use super::inheritance::compatible_histories;
use super::store::history::{History, ValueHistoryFile};
use super::{Feeds, store};
use crate::audit::{self, Attribution};
use crate::auth::rights::Caller;
use crate::blob::spool::Spooled;
use crate::blob::store::loose_files::BlobKind;
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::runner::plan::PreparedPlan;
use crate::runner::task::Task;

/// How many tables are merged into one at each level of merging.
const MERGE_FAN_IN: usize = 4;

/// A value, from the moment at which it became known.
#[derive(Debug, Serialize, ToSchema)]
pub struct RememberedValue {
    #[schema(example = "101.25")]
    pub value: Option<String>,
    #[serde(rename = "final")]
    pub is_final: bool,
    /// Whether its row said that it is a restatement.
    pub declared: bool,
    pub known_at: DateTime<Utc>,
    pub validation: Uuid,
    pub partition: String,
}

/// What releasing a held batch adds to its feed's value history.
#[derive(Default)]
pub struct ReleaseDeltas {
    pub deltas: Vec<StateDelta>,
    /// The state that the deltas were computed against, if they depend on any.
    pub pinned: Option<Pinned>,
}

impl Feeds {
    /// Returns a few merged tables that together contain all the `files`, oldest first.
    pub async fn key_tables(&self, mut files: &[ValueHistoryFile]) -> Result<Vec<PathBuf>> {
        let mut tables = Vec::new();
        while let Some(run) =
            files.len().checked_ilog(MERGE_FAN_IN).and_then(|level| files.split_off(..MERGE_FAN_IN.pow(level)))
        {
            tables.push(self.merged_table(run).await?);
        }
        Ok(tables)
    }

    /// Returns one cached table with the contents of `run`, whose length is a power of [`MERGE_FAN_IN`].
    async fn merged_table(&self, run: &[ValueHistoryFile]) -> Result<PathBuf> {
        if let [only] = run {
            return self.blobs.local_copy(BlobKind::Remembered, only.file, &only.digest).await;
        }
        let name = digest_of(run.iter().map(|file| file.digest.as_str()).collect::<String>().as_bytes());
        if let Some(path) = self.blobs.cache.find(&name) {
            return Ok(path);
        }
        let (mut parts, cache) = (Vec::new(), self.blobs.cache.clone());
        for part in run.chunks(run.len() / MERGE_FAN_IN) {
            parts.push(Box::pin(self.merged_table(part)).await?);
        }
        let merge = move || {
            let tables = parts.iter().map(|path| KeyTable::open(path)).collect::<std::io::Result<Vec<_>>>()?;
            cache.make(&name, |file| key_table::merge(&tables, file))
        };
        Ok(run_blocking(merge).await?.map_err(anyhow::Error::from)?)
    }

    /// Does the merging that the feed's next batch would otherwise wait for.
    pub async fn premerge_key_tables(&self, feed: &Feed, deltas: &[StateDelta]) -> Result<()> {
        for delta in deltas.iter().filter(|delta| !delta.is_snapshot) {
            self.key_tables(
                &store::history::value_history_files(&self.database, &History::current(feed), &delta.memory).await?,
            )
            .await?;
        }
        Ok(())
    }

    /// Makes the run write its state deltas into a temporary folder, which is deleted when the result is dropped.
    /// Returns None if the run is no delivery or has no value history.
    pub fn request_deltas(&self, settings: &mut Settings) -> Result<Option<TempDir>> {
        let feed =
            settings.prior_state.feed.as_mut().filter(|feed| {
                feed.partition.is_some() && !(feed.remembered.is_empty() && feed.earlier_days.is_empty())
            });
        let Some(feed) = feed else { return Ok(None) };
        let folder = TempDir::new_in(self.blobs.spool.folder()).map_err(anyhow::Error::from)?;
        feed.delta_folder = Some(Location(folder.path().to_owned()));
        Ok(Some(folder))
    }

    /// Moves the delta files from `folder` into the batch store, and fills in their digests.
    pub async fn store_deltas(&self, deltas: &mut [StateDelta], folder: &Path) -> anyhow::Result<()> {
        for delta in deltas {
            let path = folder.join(delta.file.to_string());
            let measure = move || {
                Spooled::of(NamedTempFile::from_parts(std::fs::File::open(&path)?, TempPath::try_from_path(path)?))
            };
            let spooled = tokio::task::spawn_blocking(measure).await??;
            delta.digest = spooled.digest.clone();
            self.blobs.store_file(BlobKind::Remembered, delta.file, spooled).await?;
        }
        Ok(())
    }

    /// Deletes the delta files of a delivery that was not accepted after all.
    pub async fn discard_deltas(&self, deltas: &[StateDelta]) -> anyhow::Result<()> {
        for delta in deltas {
            self.blobs.remembered.remove(delta.file).await?;
        }
        Ok(())
    }

    /// Validates a held batch against the current history, and stores the deltas that its release would add. There
    /// are none if the batch is unreadable or no check remembers values.
    pub async fn deltas_for_release(&self, report: &Report, contract: &Arc<Contract>) -> Result<ReleaseDeltas> {
        let mut summary = report.summary.clone();
        let prepared = self.prepare_every_check(&summary, contract).await?;
        if summary.verdict == Some(Verdict::Unreadable) || prepared.plan.rules().all(|rule| rule.memory().is_none()) {
            return Ok(ReleaseDeltas::default());
        }
        let has_run = |id: &String| {
            report.findings.checks.iter().any(|result| result.id == *id && result.status != Status::Skipped)
        };
        let mut restatement_checks = prepared
            .plan
            .checks()
            .filter(|check| check.active && matches!(check.rule.innermost(), Rule::Restatement(_)));
        let was_checked = restatement_checks.all(|check| has_run(&check.id));
        drop(restatement_checks);
        let seen = summary.pinned.as_ref().and_then(|pinned| pinned.history).filter(|_| was_checked);

        let settings = self.settings_for(&prepared.plan, &mut summary, 0).await?;
        let (mut deltas, folder) = self.deltas_of_stored_batch(prepared, &summary, settings).await?;
        if deltas.iter().any(|delta| delta.contradicts > seen) {
            let why =
                "it would change final values that its report does not show; send it again, to be checked against them";
            return Err(ServiceError::NotHeld(why.to_owned()));
        }
        if let Some(folder) = folder {
            self.store_deltas(&mut deltas, folder.path()).await?;
        }
        Ok(ReleaseDeltas { deltas, pinned: summary.pinned })
    }

    /// Stores again the values of the deliveries that were accepted after one that has now been recalled.
    ///
    /// A delivery does not store a value that two earlier ones have stored. Without this, recalling those two would
    /// forget a value that is still accepted, and a silent change to it would pass.
    pub async fn restore_values_after_recall(&self, recalled: Uuid) -> Result<()> {
        for (place, id) in store::recalls::accepted_after_values_of(&self.database, recalled).await? {
            let mut summary = store::acceptances::accepted_summary(&self.database, id).await?;
            let version = self.registry.version_of(&summary).await?;
            let prepared = self.prepare_every_check(&summary, &version.stored.contract).await?;
            if !summary.was_read() || prepared.plan.restatements().next().is_none() {
                continue;
            }
            let Some(pinned) = &mut summary.pinned else { continue };
            pinned.history = Some(place as u64 - 1);
            pinned.recalls = store::recalls::recall_count(&self.database, &summary.contract.name, None).await? as u64;
            let settings = self.original_settings(&prepared.plan, &summary).await?;
            match self.deltas_of_stored_batch(prepared, &summary, settings).await {
                Ok((mut deltas, Some(folder))) => {
                    deltas.retain(|delta| !delta.is_snapshot);
                    self.store_deltas(&mut deltas, folder.path()).await?;
                    store::acceptances::add_values(&self.database, id, &deltas).await?;
                }
                Ok((_, None)) | Err(ServiceError::BatchGone | ServiceError::TableGone(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// A weakened run may have skipped the checks that remember values, so this plan has them all.
    async fn prepare_every_check(&self, summary: &Summary, contract: &Arc<Contract>) -> Result<PreparedPlan> {
        let switches = Switches { on_error: Some(summary.gate.on_error), ..Switches::default() };
        self.runner.prepare(contract.clone(), None, Scope { tag_filter: None, switches, ..summary.scope() }).await
    }

    /// Validates a stored batch again. Returns its deltas, and the temporary folder that has their files.
    async fn deltas_of_stored_batch(
        &self,
        prepared: PreparedPlan,
        summary: &Summary,
        mut settings: Settings,
    ) -> Result<(Vec<StateDelta>, Option<TempDir>)> {
        let (batch, kept) = self.blobs.stored_batch(summary).await?.ok_or(ServiceError::BatchGone)?;
        let folder = self.request_deltas(&mut settings)?;
        let run = prepared.into_run(kept.contents.parts(batch.path()), settings);
        let history_entry = self.runner.run(run.holding(batch)).await?.0.history_entry;
        Ok((history_entry.map(|entry| entry.deltas).unwrap_or_default(), folder))
    }

    /// Returns every value that `column` has had for one key, newest first.
    pub async fn value_history(
        &self,
        selector: FeedSelector<'_>,
        column: &str,
        key: Vec<String>,
        caller: &Caller,
    ) -> Result<Vec<RememberedValue>> {
        let name = selector.contract;
        let (feed, version) = self.registry.feed(name, selector.dataset, selector.version).await?;
        let dataset = version.stored.contract.dataset(Some(&feed.dataset))?;
        let rules = dataset
            .checks
            .iter()
            .filter_map(|check| if let Rule::Restatement(rule) = check.rule.innermost() { Some(rule) } else { None });
        let rules: Vec<_> = rules.filter(|rule| rule.column == column).collect();
        let rule = rules.iter().find(|rule| rule.key.len() == key.len()).ok_or_else(|| match rules.first() {
            Some(rule) => ServiceError::Invalid(format!("give one `key` for each of {}", rule.key.join(", "))),
            None => ServiceError::NotFound(format!("no restatement check tracks the column {column:?}")),
        })?;
        let inherited = self.inheritances(&feed, &version.stored.contract, self.clock.now(), None).await?;
        let histories = compatible_histories(&History::current(&feed), &inherited, &rule.stored_columns(), dataset);
        let lines = self.value_history_files(&histories, &rule.memory()).await?;
        let mut values = Vec::new();
        for files in lines.iter().rev() {
            values.extend(self.values_in(files, key.clone()).await?);
        }
        if dataset.is_sensitive(column) {
            values.iter_mut().for_each(|known| known.value = Some(MASK.to_owned()));
        }
        let details = serde_json::json!({"what": "remembered_values", "dataset": feed.dataset, "column": column});
        audit::log_download(
            &self.database,
            name,
            name,
            Attribution { at: self.clock.now(), by: &caller.name },
            details,
        )
        .await?;
        Ok(values)
    }

    /// Returns the key's values, newest first. The `files` must all belong to one major version.
    async fn values_in(&self, files: &[ValueHistoryFile], key: Vec<String>) -> Result<Vec<RememberedValue>> {
        let tables = self.key_tables(files).await?;
        let values =
            run_blocking(move || value_history::known_values_of(&tables, &key)).await?.map_err(anyhow::Error::from)?;
        let with_delivery = |known: KnownValue| {
            let delivery = &files.iter().find(|file| file.acceptance.place as u64 == known.place)?.acceptance;
            Some(RememberedValue {
                value: known.value,
                is_final: known.is_final,
                declared: known.is_declared,
                known_at: delivery.accepted_at,
                validation: delivery.validation_id,
                partition: delivery.partition.clone(),
            })
        };
        Ok(values.into_iter().rev().filter_map(with_delivery).collect())
    }
}

/// A feed as a request names it. The defaults are the only dataset and the latest version.
pub struct FeedSelector<'a> {
    pub contract: &'a str,
    pub dataset: Option<&'a str>,
    pub version: Option<&'a str>,
}
