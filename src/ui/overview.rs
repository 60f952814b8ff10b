//! Loads the data for the pages: the status of each feed, and its recent batches and versions.

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use sluice_contract::model::diff::Diff;
use sluice_contract::model::versions::version;
use sluice_contract::report::window::{WindowRecord, WindowStatus};
use sluice_contract::report::{Report, Summary, segment};

use super::store::{self, FeedStatus};
use super::{Pages, html};
use crate::auth::rights::{Caller, Right};
use crate::error::Result;
use crate::http::page::PageRequest;
use crate::registry::store::contracts::VersionInfo;
use crate::validations;
use crate::validations::store::history::Filter;

/// How long a late delivery is shown beside its feed.
pub const LATE_DAYS: i64 = 7;

pub struct FeedOverview {
    pub status: FeedStatus,
    pub latest: VersionInfo,
    /// The feed's recent batches, oldest first.
    pub batches: Vec<Summary>,
}

impl FeedOverview {
    /// Returns the route of a page that shows the feed's held partitions.
    pub fn held_page(&self) -> String {
        match self.status.awaiting_delivery.first() {
            Some(key) => html::feed_partitions_page(key) + "status=held",
            None => format!("/holds?contract={}", segment(&self.status.version.name)),
        }
    }
}

impl Pages {
    /// Returns the feeds that have every word of `search` in their name, owner, consumers or description. Feeds with
    /// held partitions or late deliveries come first.
    pub async fn find_feeds(&self, caller: &Caller, search: &str, owner: Option<String>) -> Result<Vec<FeedStatus>> {
        let (patterns, search): (Vec<_>, _) = (caller.patterns(Right::Read).collect(), search.to_lowercase());
        let mut feeds =
            store::feed_statuses(&self.database, &patterns, self.clock.now() - TimeDelta::days(LATE_DAYS)).await?;
        feeds.retain(|FeedStatus { version, .. }| {
            let texts =
                [&version.name].into_iter().chain(&version.owner).chain(&version.consumers).chain(&version.description);
            let text = texts.map(|text| text.to_lowercase() + " ").collect::<String>();
            search.split_whitespace().all(|word| text.contains(word))
        });
        if owner.is_some() {
            let owned = self.registry.readable_contracts(caller, None, owner).await?.unwrap_or_default();
            feeds.retain(|feed| owned.contains(&feed.version.name));
        }
        feeds.sort_by_key(|feed| (feed.open_holds == 0, feed.held() == 0, feed.late == 0));
        Ok(feeds)
    }

    pub async fn feed_overviews(&self, feeds: Vec<FeedStatus>, batches: usize) -> Result<Vec<FeedOverview>> {
        let overview = |status: FeedStatus| async move {
            let latest = self.registry.contract_overview(&status.version.name).await?.latest;
            Ok(FeedOverview {
                batches: self.recent_batches(&status.version.name, None, batches).await?,
                status,
                latest,
            })
        };
        stream::iter(feeds).map(overview).buffered(4).try_collect().await
    }

    /// Returns the last `count` primary validations that have ended, oldest first.
    pub async fn recent_batches(&self, name: &str, dataset: Option<&str>, count: usize) -> Result<Vec<Summary>> {
        let filter = Filter { contracts: Some(vec![name.to_owned()]), ..Filter::default() };
        let recent = validations::store::history::summaries(
            &self.database,
            &filter,
            None,
            count * if dataset.is_some() { 10 } else { 2 },
        )
        .await?;
        let counts = |batch: &Summary| {
            batch.state.is_final()
                && batch.primary.is_none()
                && dataset.is_none_or(|name| name == batch.contract.dataset)
        };
        let mut batches: Vec<_> = recent.into_iter().filter(counts).take(count).collect();
        batches.reverse();
        Ok(batches)
    }

    pub async fn reports_without_values(&self, batches: &[Summary]) -> Result<Vec<Report>> {
        let ids: Vec<_> = batches.iter().map(|batch| batch.id).collect();
        stream::iter(ids)
            .map(|id| async move { Ok(self.validations.report(id).await?.without_values()) })
            .buffered(4)
            .try_collect()
            .await
    }

    /// Returns the last `count` versions, newest first, each with its changes.
    pub async fn version_history(&self, name: &str, count: usize) -> Result<Vec<(VersionInfo, Option<Diff>)>> {
        let (keys, mut history) = (self.registry.known_versions(name).await?, Vec::new());
        let names: Vec<_> = keys.iter().map(|key| key.version.as_str()).collect();
        for index in (0..keys.len()).rev().take(count) {
            let new = self.registry.found(&keys[index]).await?;
            let diff = match version::predecessor(names[index], &names[..index]) {
                Some(old) => Some(
                    self.registry
                        .diff(
                            self.registry.stored_version(keys[old].id).await?.contract.clone(),
                            new.stored.contract.clone(),
                        )
                        .await?,
                ),
                None => None,
            };
            history.push((new.info(), diff));
        }
        Ok(history)
    }

    pub async fn held_partitions(&self, name: &str) -> Result<u64> {
        // As a pattern, a name that ends in `*` matches others too.
        let feeds = store::feed_statuses(&self.database, &[name], self.clock.now()).await?;
        Ok(feeds.iter().find(|feed| feed.version.name == name).map_or(0, FeedStatus::held))
    }

    /// Returns the recent delivery windows that were missed or fell short.
    pub async fn late_windows(&self, name: &str) -> Result<Vec<WindowRecord>> {
        let mut windows = self.feeds.list_windows(name, None, &PageRequest::default()).await?.items;
        windows.retain(|window| window.status != WindowStatus::Met);
        Ok(windows)
    }
}
