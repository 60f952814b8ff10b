//! Answers whether a partition may be loaded, and lists the open holds.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sluice_contract::model::label_problem;
use sluice_contract::model::versions::lifecycle::Versions;
use sluice_contract::model::versions::version;
use sluice_contract::report::partition::{Partition, PartitionKey, PartitionStatus};
use sluice_contract::report::state::Feed;
use sluice_contract::report::{Summary, Verdict};

use super::store::holds::Hold;
use super::{Gate, store};
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::require_storable;
use crate::registry::versions::FoundVersion;

pub struct GateQuery {
    pub contract: String,
    pub partition: String,
    pub dataset: Option<String>,
    pub version: Option<String>,
    pub as_of: Option<DateTime<Utc>>,
}

/// The feed that a question is about.
pub struct AskedFeed {
    pub feed: Feed,
    pub version: FoundVersion,
    /// Whether a partition that the feed lacks is looked for in earlier major versions.
    pub falls_back: bool,
}

impl Gate {
    /// Returns the partition as soon as it may be loaded, or in its current state once `wait` is over. Also returns the
    /// contract version that the query resolved to.
    pub async fn await_partition(&self, query: &GateQuery, wait: Duration) -> Result<(Partition, FoundVersion)> {
        if let Some(problem) = label_problem(&query.partition) {
            return Err(ServiceError::Invalid(format!("the partition {problem}")));
        }
        require_storable(&[query.as_of], &[])?;
        let wait = if query.as_of.is_some_and(|moment| moment <= self.clock.now()) { Duration::ZERO } else { wait };
        self.queue
            .await_end(&[], wait, || self.load_partition(query), |(partition, _)| partition.status.may_be_loaded())
            .await
    }

    async fn load_partition(&self, query: &GateQuery) -> Result<(Partition, FoundVersion)> {
        let asked = self.asked_feed(&query.contract, query.dataset.as_deref(), query.version.as_deref()).await?;
        Ok((self.load_partitions(&asked, &[&query.partition], query.as_of).await?.remove(0), asked.version))
    }

    pub async fn asked_feed(&self, contract: &str, dataset: Option<&str>, wanted: Option<&str>) -> Result<AskedFeed> {
        let (feed, version) = self.registry.feed(contract, dataset, wanted).await?;
        Ok(AskedFeed { feed, version, falls_back: wanted.is_none_or(|wanted| wanted == version::LATEST) })
    }

    /// Returns a partition for each of the `names`, in the same order.
    pub async fn load_partitions(
        &self,
        asked: &AskedFeed,
        names: &[&str],
        as_of: Option<DateTime<Utc>>,
    ) -> Result<Vec<Partition>> {
        let mut partitions = self.partitions_in_feed(&asked.feed, names, as_of).await?;
        if asked.falls_back && !missing_names(&partitions).is_empty() {
            self.fill_from_earlier_majors(asked, &mut partitions, as_of).await?;
        }
        Ok(partitions)
    }

    async fn partitions_in_feed(
        &self,
        feed: &Feed,
        names: &[&str],
        as_of: Option<DateTime<Utc>>,
    ) -> Result<Vec<Partition>> {
        // The order of these two queries matters: a validation that ends between them is seen twice instead of missed.
        let in_progress = store::partitions::in_progress_deliveries(&self.database, feed, names, as_of).await?;
        let mut deliveries = store::partitions::deliveries_by_partition(&self.database, feed, names, as_of).await?;
        let partition = |name: &&str| {
            let key = feed.partition_key(name);
            let own = in_progress.iter().filter(|summary| PartitionKey::of(summary).as_ref() == Some(&key));
            Partition::of(key.clone(), deliveries.remove(*name).unwrap_or_default())
                .with_in_progress(own.map(|summary| (summary.submitted_at, summary.id)))
        };
        Ok(names.iter().map(partition).collect())
    }

    /// Replaces each missing partition with that of an earlier major version, if it was first delivered there before
    /// the next one went live.
    ///
    /// Later deliveries to that major version count too, since they have replaced the file.
    async fn fill_from_earlier_majors(
        &self,
        AskedFeed { feed, version, .. }: &AskedFeed,
        partitions: &mut [Partition],
        as_of: Option<DateTime<Utc>>,
    ) -> Result<()> {
        let mut superseded_at = Versions(&self.registry.known_versions(&feed.contract).await?).went_live(&feed.line);
        for earlier in self.registry.earlier_feeds(feed, &version.stored.contract).await? {
            let mut names = missing_names(partitions);
            let first_times = store::partitions::first_submissions(&self.database, &feed.contract, &names).await?;
            names.retain(|name| {
                first_times.get(&earlier.feed.partition_key(name)).is_some_and(|first| Some(*first) <= superseded_at)
            });
            let found = self.partitions_in_feed(&earlier.feed, &names, as_of).await?;
            for found in found.into_iter().filter(|found| found.status != PartitionStatus::Missing) {
                if let Some(slot) = partitions.iter_mut().find(|slot| slot.key.partition == found.key.partition) {
                    *slot = found;
                }
            }
            superseded_at = earlier.went_live;
        }
        Ok(())
    }

    /// Returns why a run is weakened, if its `where` may leave out the rows for which its partition is held.
    pub async fn evaded_hold(&self, summary: &Summary) -> Result<Option<String>> {
        let Some(key) = PartitionKey::of(summary).filter(|_| summary.batch.condition.is_some()) else {
            return Ok(None);
        };
        let partition = store::partitions::partition(&self.database, &key).await?;
        let is_evaded = partition.open_hold().and(partition.batch).is_some_and(|held| {
            held.verdict == Some(Verdict::Failed)
                && held.source == summary.batch.source
                && held.condition != summary.batch.condition
        });
        Ok(is_evaded.then(|| "`where` is not that of the batch that holds the partition".to_owned()))
    }

    pub async fn open_holds(&self, contracts: Option<&[String]>, request: &PageRequest) -> Result<Page<Hold>> {
        let holds =
            store::holds::open_holds(&self.database, contracts, request.after()?, request.rows_to_fetch()?).await?;
        Ok(request.page(holds.into_iter().map(|hold| (hold.delivery.validation, hold)).collect()))
    }
}

fn missing_names(partitions: &[Partition]) -> Vec<&str> {
    let missing = partitions.iter().filter(|partition| partition.status == PartitionStatus::Missing);
    missing.map(|partition| partition.key.partition.as_str()).collect()
}
