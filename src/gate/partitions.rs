//! Answers whether a partition may be loaded, and lists the open holds.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sluice_contract::model::label_problem;
use sluice_contract::model::versions::lifecycle::Versions;
use sluice_contract::model::versions::version;
use sluice_contract::report::partition::{Partition, PartitionKey, PartitionStatus};
use sluice_contract::report::state::Feed;
use sluice_contract::report::{Summary, Verdict};

use super::store::partitions::Hold;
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

impl GateQuery {
    fn key_in(&self, Feed { contract, dataset, line }: Feed) -> PartitionKey {
        PartitionKey { contract, dataset, line, partition: self.partition.clone() }
    }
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
        let (feed, found) =
            self.registry.feed(&query.contract, query.dataset.as_deref(), query.version.as_deref()).await?;
        let own = self.partition_in_feed(query, feed.clone()).await?;
        let names_a_version = query.version.as_deref().is_some_and(|wanted| wanted != version::LATEST);
        if names_a_version || own.status != PartitionStatus::Missing {
            return Ok((own, found));
        }
        Ok((self.partition_in_earlier_major(query, &feed, &found).await?.unwrap_or(own), found))
    }

    async fn partition_in_feed(&self, query: &GateQuery, feed: Feed) -> Result<Partition> {
        let key = query.key_in(feed);
        // The order of these two queries matters: a validation that ends between them is seen twice instead of missed.
        let in_progress = store::partitions::in_progress_deliveries(&self.database, &key, query.as_of).await?;
        Ok(store::partitions::partition(&self.database, &key, query.as_of).await?.with_in_progress(in_progress))
    }

    /// Finds the partition in an earlier major version, if it was first delivered there before the next one went live.
    ///
    /// Later deliveries to that major version count too, since they have replaced the file.
    async fn partition_in_earlier_major(
        &self,
        query: &GateQuery,
        feed: &Feed,
        latest: &FoundVersion,
    ) -> Result<Option<Partition>> {
        let mut superseded_at = Versions(&self.registry.known_versions(&feed.contract).await?).went_live(&feed.line);
        let first_submissions =
            store::partitions::first_submissions(&self.database, &query.key_in(feed.clone())).await?;
        for earlier in self.registry.earlier_feeds(feed, &latest.stored.contract).await? {
            let first = first_submissions.get(&(earlier.feed.dataset.clone(), earlier.feed.line.clone()));
            if first.is_some_and(|first| Some(*first) <= superseded_at) {
                let partition = self.partition_in_feed(query, earlier.feed).await?;
                if partition.status != PartitionStatus::Missing {
                    return Ok(Some(partition));
                }
            }
            superseded_at = earlier.went_live;
        }
        Ok(None)
    }

    /// Returns why a run is weakened, if its `where` may leave out the rows for which its partition is held.
    pub async fn evaded_hold(&self, summary: &Summary) -> Result<Option<String>> {
        let Some(key) = PartitionKey::of(summary).filter(|_| summary.batch.condition.is_some()) else {
            return Ok(None);
        };
        let partition = store::partitions::partition(&self.database, &key, None).await?;
        let is_evaded = partition.open_hold().and(partition.batch).is_some_and(|held| {
            held.verdict == Some(Verdict::Failed)
                && held.source == summary.batch.source
                && held.condition != summary.batch.condition
        });
        Ok(is_evaded.then(|| "`where` is not that of the batch that holds the partition".to_owned()))
    }

    pub async fn open_holds(&self, contracts: Option<&[String]>, request: &PageRequest) -> Result<Page<Hold>> {
        let holds =
            store::partitions::open_holds(&self.database, contracts, request.after()?, request.rows_to_fetch()?)
                .await?;
        Ok(request.page(holds.into_iter().map(|hold| (hold.delivery.validation, hold)).collect()))
    }
}
