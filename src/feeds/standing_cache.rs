//! Keeps the list of a history's latest deliveries, since all batches that start between two commits need the same one.
//!
//! A history's deliveries never change. A new delivery or a recall makes another [`History`], and so another key.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::OnceCell;

use super::store::history::{History, Partitions, Standing, standing_deliveries};
use crate::postgres::{Database, Result};

const MAX_LISTS: u64 = 256;
/// Only a busy feed gains from the cache, and no list should outlast a restore of the database.
const MAX_AGE: Duration = Duration::from_secs(1);

/// Callers that ask at the same time wait for one query to fill the cell.
type List = Arc<OnceCell<Vec<Standing>>>;

pub struct StandingCache(Cache<(History, usize), List>);

impl Default for StandingCache {
    fn default() -> Self {
        let builder = Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Self(builder.max_capacity(MAX_LISTS).time_to_live(MAX_AGE).build())
    }
}

impl StandingCache {
    /// Returns what [`standing_deliveries`] does.
    pub async fn get(
        &self,
        database: &Database,
        history: &History,
        wanted: Partitions<'_>,
        limit: usize,
    ) -> Result<Vec<Standing>> {
        if history.is_fixed() {
            let list = self.0.get_with((history.clone(), limit), List::default);
            let read_latest = || standing_deliveries(database, history, Partitions::default(), limit);
            let latest = list.get_or_try_init(read_latest).await?;
            // A new partition comes after all of these. A correction or a backfill needs a query of its own.
            if latest.iter().all(|delivery| wanted.surely_includes(delivery)) {
                return Ok(latest.clone());
            }
        }
        standing_deliveries(database, history, wanted, limit).await
    }
}
