//! The history that a major version inherits from earlier ones, so that registering it does not reset the feed.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use sluice_contract::model::{Contract, Dataset};
use sluice_contract::report::state::{Feed, InheritedHistory};

use super::store::history::{History, ValueHistoryFile};
use super::{Feeds, store};
use crate::error::Result;
use crate::registry::feeds::EarlierFeed;

/// The first `length` accepted deliveries of an earlier major version's feed.
pub struct Inheritance {
    pub feed: Feed,
    pub dataset: Arc<Dataset>,
    pub length: u64,
}

impl Inheritance {
    /// Returns the record of this inheritance that is stored in a report.
    pub fn pin(&self) -> InheritedHistory {
        InheritedHistory { dataset: self.feed.dataset.clone(), line: self.feed.line.clone(), history: self.length }
    }

    /// Whether the inherited values of these columns can be compared with those of the dataset `now`. Values of another
    /// kind or in another unit would all look changed.
    fn is_compatible_with(&self, columns: &[&String], now: &Dataset) -> bool {
        columns.iter().copied().all(|column| {
            let units = [&*self.dataset, now].map(|dataset| dataset.columns.get(column)?.unit.as_ref());
            let kinds = self.dataset.kind_of(column).zip(now.kind_of(column));
            kinds.is_none_or(|(then, now)| then.admits_loosely(now) || now.admits_loosely(then))
                && (units.contains(&None) || units[0] == units[1])
        })
    }
}

impl Feeds {
    /// Returns what `feed` inherits for a batch submitted at `until`, most recent first. If `pinned` is given, it
    /// decides how much of each history is inherited.
    pub async fn inheritances(
        &self,
        feed: &Feed,
        contract: &Contract,
        until: DateTime<Utc>,
        pinned: Option<&[InheritedHistory]>,
    ) -> Result<Vec<Inheritance>> {
        let earlier = self.registry.earlier_feeds(feed, contract).await?;
        let histories = match pinned {
            Some(pinned) => pinned.to_vec(),
            None if earlier.is_empty() => Vec::new(),
            None => {
                let feeds: Vec<_> = earlier.iter().map(|earlier| earlier.feed.clone()).collect();
                store::acceptances::inherited_histories(&self.database, feed, &feeds, until).await?
            }
        };
        let with_length = |EarlierFeed { feed, dataset, .. }| {
            let length = histories.iter().find(|history| history.feed(&feed.contract) == feed)?.history;
            Some(Inheritance { feed, dataset, length })
        };
        Ok(earlier.into_iter().filter_map(with_length).collect())
    }

    /// Returns the files of the value history named `memory`, grouped by major version, oldest first.
    pub async fn value_history_files(&self, histories: &[History], memory: &str) -> Result<Vec<Vec<ValueHistoryFile>>> {
        let mut files = Vec::new();
        for history in histories.iter().rev() {
            files.push(store::history::value_history_files(&self.database, history, memory).await?);
        }
        Ok(files)
    }
}

/// Returns `own`, and then the inherited histories up to the first whose `columns` are not compatible with `dataset`.
pub fn compatible_histories(
    own: &History,
    inheritances: &[Inheritance],
    columns: &[&String],
    dataset: &Dataset,
) -> Vec<History> {
    let compatible = inheritances.iter().take_while(|one| one.is_compatible_with(columns, dataset));
    let inherited = compatible.map(|one| History {
        feed: one.feed.clone(),
        length: one.length.cast_signed(),
        recalls: own.recalls,
    });
    [own.clone()].into_iter().chain(inherited).collect()
}
