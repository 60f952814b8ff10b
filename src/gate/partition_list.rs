//! Lists a feed's partitions with their status, the missing ones included.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::calendar::Calendar;
use sluice_contract::model::versions::lifecycle::Versions;
use sluice_contract::report::partition::{Delivery, Partition, PartitionKey, PartitionStatus};
use utoipa::ToSchema;
use uuid::Uuid;

use super::missing_days::FeedDays;
use super::partitions::AskedFeed;
use super::{Gate, store};
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};

/// How many partitions are loaded at once while a page is filled.
const CHUNK: usize = 501;

#[derive(Debug, Default)]
pub struct PartitionFilter {
    /// If it is empty, every status matches.
    pub statuses: Vec<PartitionStatus>,
    pub from: Option<NaiveDate>,
    pub to: Option<NaiveDate>,
}

/// A partition without its superseded deliveries.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ListedPartition {
    #[serde(flatten)]
    pub key: PartitionKey,
    /// The date in its name, or else the day of its first delivery.
    pub date: NaiveDate,
    pub status: PartitionStatus,
    /// The validation of the partition's current, held or pending batch.
    pub validation: Option<Uuid>,
    /// That batch's digest.
    pub digest: Option<String>,
    /// That batch, once its validation has ended.
    pub batch: Option<Delivery>,
}

impl Gate {
    /// Lists partitions by date and then by name, both descending. Each has the status that asking for it would give.
    pub async fn list_partitions(
        &self,
        asked: &AskedFeed,
        filter: &PartitionFilter,
        request: &PageRequest,
    ) -> Result<Page<ListedPartition>> {
        if filter.from.zip(filter.to).is_some_and(|(from, to)| from > to) {
            return Err(ServiceError::Invalid("`from` is after `to`".to_owned()));
        }
        let (after, wanted): (Option<(NaiveDate, String)>, _) = (request.after()?, request.rows_to_fetch()?);
        let is_in_range = |candidate: &&(NaiveDate, String)| {
            filter.from.is_none_or(|from| candidate.0 >= from)
                && filter.to.is_none_or(|to| candidate.0 <= to)
                && after.as_ref().is_none_or(|after| *candidate < after)
        };
        let all = self.dated_names(asked, filter).await?;
        let (candidates, mut rows): (Vec<_>, _) = (all.iter().rev().filter(is_in_range).collect(), Vec::new());
        for chunk in candidates.chunks(if filter.statuses.is_empty() { wanted } else { CHUNK }) {
            let names: Vec<_> = chunk.iter().map(|(_, name)| name.as_str()).collect();
            for (position, partition) in chunk.iter().zip(self.load_partitions(asked, &names, None).await?) {
                let Partition { key, status, validation, digest, batch, .. } = partition;
                if filter.statuses.is_empty() || filter.statuses.contains(&status) {
                    rows.push((position, ListedPartition { key, date: position.0, status, validation, digest, batch }));
                }
            }
            if rows.len() >= wanted {
                break;
            }
        }
        Ok(request.page(rows))
    }

    /// Returns the date and name of every partition that was delivered or is missing.
    async fn dated_names(&self, asked: &AskedFeed, filter: &PartitionFilter) -> Result<BTreeSet<(NaiveDate, String)>> {
        let dataset = asked.version.stored.contract.dataset(Some(&asked.feed.dataset))?;
        let (names, calendar) = (self.delivered_names(asked).await?, dataset.calendar());
        let (mut all, mut delivered) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
        for (name, first_submission) in &names {
            // A name from before the contract had its pattern may not fit it.
            let date = dataset.partition_date(name).unwrap_or_else(|_| Calendar::date_in(name));
            date.iter().for_each(|date| delivered.entry(*date).or_default().push(name.as_str()));
            all.insert((date.unwrap_or_else(|| calendar.day_at(*first_submission)), name.clone()));
        }
        let went_live =
            Versions(&self.registry.known_versions(&asked.feed.contract).await?).went_live(&asked.feed.line);
        let missing = FeedDays { dataset, delivered, went_live, now: self.clock.now() }.missing(filter.from, filter.to);
        all.extend(missing.into_iter().filter(|(_, name)| !names.contains_key(name)));
        Ok(all)
    }

    /// Returns the names of the partitions with a delivery, each with the time of the first.
    async fn delivered_names(&self, asked: &AskedFeed) -> Result<BTreeMap<String, DateTime<Utc>>> {
        let mut names = BTreeMap::from_iter(store::partitions::partition_names(&self.database, &asked.feed).await?);
        if asked.falls_back {
            for earlier in self.registry.earlier_feeds(&asked.feed, &asked.version.stored.contract).await? {
                names.extend(store::partitions::partition_names(&self.database, &earlier.feed).await?);
            }
        }
        Ok(names)
    }
}
