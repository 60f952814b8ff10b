//! Loads what checks need of the partitions before a batch's own: their profiles, and their values by key.

use sluice_contract::history::profile::ProfiledDelivery;
use sluice_contract::history::series;

use sluice_contract::model::rules::stateful::{ValueChange, Volume};
use sluice_contract::report::BatchInfo;
use sluice_engine::history::prior_state::{EarlierDay, Location};

use super::store::history::{History, Partitions, Standing};
use super::{Feeds, store};
use crate::blob::store::loose_files::BlobKind;
use crate::error::Result;

/// How far back to look where a day may have many partitions.
const MAX_PARTITIONS: usize = 4 * Volume::MAX_WINDOW;
const MAX_SNAPSHOTS: usize = 4 * ValueChange::MAX_UNCHANGED;

fn before(batch: &BatchInfo) -> Partitions<'_> {
    Partitions { other_than: batch.partition.as_deref(), before: batch.date() }
}

impl Feeds {
    /// Returns the deliveries that stand for up to `limit` partitions, the latest first. Of the `histories`, the first
    /// that has a partition counts.
    pub async fn standing(&self, histories: &[History], wanted: Partitions<'_>, limit: usize) -> Result<Vec<Standing>> {
        let mut all = Vec::<Standing>::new();
        for history in histories.iter().filter(|history| history.length > 0) {
            let mut found = self.standing_cache.get(&self.database, history, wanted, limit).await?;
            found.retain(|earlier| all.iter().all(|later| later.partition != earlier.partition));
            all.extend(found);
        }
        // A correction under a new major version may be for a day before the last ones of the old version.
        all.sort_by_cached_key(|one| {
            let day = one.date.unwrap_or(one.submitted_at.date_naive());
            std::cmp::Reverse((day, one.date.map(|_| one.partition.clone())))
        });
        all.truncate(limit);
        Ok(all)
    }

    /// Returns the profiles of up to `count` earlier partitions of the batch's series, the latest first.
    pub async fn earlier_profiles(
        &self,
        histories: &[History],
        batch: &BatchInfo,
        count: usize,
    ) -> Result<Vec<ProfiledDelivery>> {
        let own = batch.partition.as_deref().map(|name| (name, batch.date()));
        let mut earlier = self.standing(histories, before(batch), count).await?;
        // Where other series lie between the partitions of this one, it reaches further back.
        let is_whole = |own: String| {
            own.is_empty() || earlier.iter().all(|other| series::series_of((&other.partition, other.date)) == own)
        };
        if earlier.len() == count && !own.map(series::series_of).is_some_and(is_whole) {
            earlier = self.standing(histories, before(batch), MAX_PARTITIONS).await?;
        }
        let names: Vec<_> = earlier.iter().map(|delivery| (delivery.partition.as_str(), delivery.date)).collect();
        // A batch without a partition is taken to follow the latest one.
        let comparable = own.or(names.first().copied()).map(|own| series::comparable(own, &names));
        let mut comparable = comparable.into_iter().flatten();
        earlier.retain(|_| comparable.next() == Some(true));
        earlier.truncate(count);
        Ok(self.profile_cache.with_profiles(&self.database, earlier).await?)
    }

    /// Returns the tables that `rule` reads. The first day is the batch's own.
    pub async fn earlier_days(
        &self,
        histories: &[History],
        batch: &BatchInfo,
        rule: &ValueChange,
    ) -> Result<Vec<EarlierDay<Location>>> {
        let earlier = self.standing(histories, before(batch), MAX_SNAPSHOTS).await?;
        let (own, others) =
            earlier.split_at(earlier.iter().take_while(|one| one.date.is_some() && one.date == batch.date()).count());
        let by_day = others.chunk_by(|one, next| one.date.is_some() && one.date == next.date);
        let days: Vec<_> = [own].into_iter().chain(by_day.take(rule.depth())).collect();
        let ids: Vec<_> = days.iter().copied().flatten().map(|delivery| delivery.validation_id).collect();
        let files = store::history::snapshot_files(&self.database, &ids, &rule.memory()).await?;
        let mut loaded = Vec::new();
        for day in days {
            let mut partitions = Vec::new();
            for delivery in day {
                let mut tables = Vec::new();
                for (_, file, digest) in files.iter().filter(|(owner, ..)| *owner == delivery.validation_id) {
                    tables.push(Location(self.blobs.local_copy(BlobKind::Remembered, *file, digest).await?));
                }
                partitions.push(tables);
            }
            loaded.push(EarlierDay { is_own: loaded.is_empty(), partitions });
        }
        Ok(loaded)
    }
}
