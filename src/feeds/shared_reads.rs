//! Lets the deliveries that start together share their reads of a feed's history, since they nearly all need the same rows.
//!
//! Nothing is kept between reads. A caller gets the result of a query that began after it asked, so it misses no erasure.

use std::collections::HashMap;
use std::sync::Arc;

use sluice_contract::history::profile::ProfiledDelivery;
use uuid::Uuid;

use super::profile_cache::ProfileCache;
use super::store::history::{History, Partitions, Standing, standing_deliveries};
use super::store::profiles::{StoredProfile, profiles_of};
use crate::error::Result;
use crate::postgres::keyed_batcher::KeyedBatcher;
use crate::postgres::{self, Database};

type Shared<Key, Rows> = KeyedBatcher<Key, (), postgres::Result<Arc<Rows>>>;

pub struct SharedReads {
    database: Database,
    pub profile_cache: ProfileCache,
    latest: Shared<(History, usize), Vec<Standing>>,
    profiles: Shared<Vec<Uuid>, HashMap<Uuid, StoredProfile>>,
}

impl SharedReads {
    pub fn new(database: Database) -> Self {
        Self {
            database,
            profile_cache: ProfileCache::default(),
            latest: Shared::default(),
            profiles: Shared::default(),
        }
    }

    /// Returns what [`standing_deliveries`] does.
    pub async fn standing(&self, history: &History, wanted: Partitions<'_>, limit: usize) -> Result<Vec<Standing>> {
        let database = self.database.clone();
        let read = move |(history, limit): (History, usize)| {
            let database = database.clone();
            async move { standing_deliveries(&database, &history, Partitions::default(), limit).await.map(Arc::new) }
        };
        let latest = self.latest.share((history.clone(), limit), read).await.ok_or_else(panicked)??;
        // A new partition comes after all of these. A correction or a backfill needs a query of its own.
        match latest.iter().all(|delivery| wanted.surely_includes(delivery)) {
            true => Ok(Arc::unwrap_or_clone(latest)),
            false => Ok(standing_deliveries(&self.database, history, wanted, limit).await?),
        }
    }

    /// Returns those of the `deliveries` that have a profile, in the same order.
    pub async fn with_profiles(&self, deliveries: Vec<Standing>) -> Result<Vec<ProfiledDelivery>> {
        if deliveries.is_empty() {
            return Ok(Vec::new());
        }
        let (database, cache) = (self.database.clone(), self.profile_cache.clone());
        let read = move |ids: Vec<Uuid>| {
            let (database, cache) = (database.clone(), cache.clone());
            async move { profiles_of(&database, &ids, &cache).await.map(Arc::new) }
        };
        let ids = deliveries.iter().map(|delivery| delivery.validation_id).collect();
        let profiles = self.profiles.share(ids, read).await.ok_or_else(panicked)??;
        let with_profile = |Standing { validation_id, partition, date, .. }| {
            let StoredProfile { profile, is_released } = profiles.get(&validation_id)?.clone();
            Some(ProfiledDelivery { partition, date, is_released, profile })
        };
        Ok(deliveries.into_iter().filter_map(with_profile).collect())
    }
}

fn panicked() -> anyhow::Error {
    anyhow::anyhow!("reading a feed's history panicked")
}
