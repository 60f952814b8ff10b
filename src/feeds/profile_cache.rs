//! Keeps profiles parsed, since each delivery is compared with nearly the same sixty as the one before it.
//!
//! Any replica may erase a profile's values, so every use asks the database which profiles have changed.

use std::collections::HashMap;
use std::time::Duration;

use moka::sync::Cache;
use sluice_contract::history::profile::ProfiledDelivery;
use uuid::Uuid;

use super::store::history::Standing;
use super::store::profiles::{StoredProfile, changed_profiles};
use crate::postgres::{Database, Result};

/// The profiles' size as they are stored.
const MAX_BYTES: u64 = 8 << 20;
/// Only a busy feed gains from the cache, and erased values should not linger in it.
const MAX_IDLE: Duration = Duration::from_secs(10);

pub struct ProfileCache(Cache<Uuid, StoredProfile>);

impl Default for ProfileCache {
    fn default() -> Self {
        let weight = |_: &Uuid, stored: &StoredProfile| u32::try_from(stored.bytes).unwrap_or(u32::MAX);
        let builder = Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Self(builder.weigher(weight).max_capacity(MAX_BYTES).time_to_idle(MAX_IDLE).build())
    }
}

impl ProfileCache {
    /// Frees the entries that have expired, which otherwise only the next use of the cache would do.
    pub fn sweep(&self) {
        self.0.run_pending_tasks();
    }

    /// Returns those of the `deliveries` that have a profile, in the same order.
    pub async fn with_profiles(&self, database: &Database, deliveries: Vec<Standing>) -> Result<Vec<ProfiledDelivery>> {
        if deliveries.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<_> = deliveries.iter().map(|delivery| delivery.validation_id).collect();
        let mut profiles: HashMap<_, _> = ids.iter().filter_map(|id| Some((*id, self.0.get(id)?))).collect();
        let revisions: Vec<_> = ids.iter().map(|id| profiles.get(id).map(|cached| cached.revision)).collect();
        for (id, stored) in changed_profiles(database, &ids, &revisions).await? {
            self.0.insert(id, stored.clone());
            profiles.insert(id, stored);
        }
        let with_profile = |Standing { validation_id, partition, date, .. }| {
            let StoredProfile { profile, is_released, .. } = profiles.remove(&validation_id)?;
            Some(ProfiledDelivery { partition, date, is_released, profile })
        };
        Ok(deliveries.into_iter().filter_map(with_profile).collect())
    }
}
