//! Keeps profiles parsed, since each delivery is compared with nearly the same sixty as the one before it.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use sluice_contract::history::profile::Profile;

use crate::postgres::{Result, from_bytes};

/// The profiles' size as they are stored.
const MAX_BYTES: u64 = 8 << 20;
/// Only a busy feed gains from the cache, and erased values should not linger in it.
const MAX_IDLE: Duration = Duration::from_secs(10);

/// The key is the stored profile itself, so an entry cannot be out of date, whichever replica has erased values.
#[derive(Clone)]
pub struct ProfileCache(Cache<Vec<u8>, Arc<Profile>>);

impl Default for ProfileCache {
    fn default() -> Self {
        let weight = |stored: &Vec<u8>, _: &_| u32::try_from(stored.len()).unwrap_or(u32::MAX);
        let builder = Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Self(builder.weigher(weight).max_capacity(MAX_BYTES).time_to_idle(MAX_IDLE).build())
    }
}

impl ProfileCache {
    /// Frees the entries that have expired, which otherwise only the next use of the cache would do.
    pub fn sweep(&self) {
        self.0.run_pending_tasks();
    }

    pub fn parse(&self, stored: &[u8]) -> Result<Arc<Profile>> {
        if let Some(profile) = self.0.get(stored) {
            return Ok(profile);
        }
        let profile: Arc<Profile> = from_bytes(stored)?;
        self.0.insert(stored.to_vec(), profile.clone());
        Ok(profile)
    }
}
