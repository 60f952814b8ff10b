//! Finds the feed that a request means, and the same feed in the contract's earlier major versions.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use sluice_contract::model::versions::lifecycle::Versions;
use sluice_contract::model::versions::version;
use sluice_contract::model::{Contract, Dataset};
use sluice_contract::report::state::Feed;

use super::Registry;
use super::versions::FoundVersion;
use crate::error::{Result, ServiceError};

impl Registry {
    /// Finds a feed and its contract version. The defaults are the contract's only dataset and its latest version.
    pub async fn feed(&self, name: &str, dataset: Option<&str>, wanted: Option<&str>) -> Result<(Feed, FoundVersion)> {
        let found = self.find_version(name, wanted.unwrap_or(version::LATEST)).await?;
        let (dataset, line) =
            (found.stored.contract.dataset(dataset)?.name.clone(), version::line_of(&found.stored.summary.version));
        Ok((Feed { contract: name.to_owned(), dataset, line }, found))
    }

    /// Finds a feed like [`Self::feed`], but returns None if the arguments name none.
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

    /// Returns the same feed in earlier major versions, the most recent first. `contract` is any version within the
    /// major version of `feed`.
    pub async fn earlier_feeds(&self, feed: &Feed, contract: &Contract) -> Result<Vec<EarlierFeed>> {
        let (keys, mut feeds) = (self.version_keys.ask(feed.contract.to_owned()).await?, Vec::new());
        for key in Versions(&keys).earlier_lines(&feed.line) {
            let (earlier, line) = (self.stored_version(key.id).await?, version::line_of(&key.version));
            // If both versions have a single dataset, its name is ignored, since it may have been renamed.
            let name =
                Some(&*feed.dataset).filter(|_| contract.datasets.len() > 1 || earlier.contract.datasets.len() > 1);
            if let Ok(dataset) = earlier.contract.dataset(name) {
                let went_live = Versions(&keys).went_live(&line);
                let feed = Feed { contract: feed.contract.clone(), dataset: dataset.name.clone(), line };
                feeds.push(EarlierFeed { feed, dataset: dataset.clone(), went_live });
            }
        }
        Ok(feeds)
    }
}

/// The same dataset in an earlier major version.
pub struct EarlierFeed {
    pub feed: Feed,
    /// The dataset as the last release of that major version defines it.
    pub dataset: Arc<Dataset>,
    pub went_live: Option<DateTime<Utc>>,
}
