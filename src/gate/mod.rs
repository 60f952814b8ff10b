//! The gate tells consumers whether a partition may be loaded, and manages deliveries, holds and waivers.

pub mod missing_days;
pub mod partition_list;
pub mod partitions;
pub mod routes;
pub mod store;
pub mod waivers;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use sluice_contract::report::state::Waiver;

use crate::clock::Clock;
use crate::postgres::Database;
use crate::postgres::batcher::QueryBatcher;
use crate::queue::Queue;
use crate::registry::Registry;

/// Answers whether a partition may be loaded, and manages waivers.
pub struct Gate {
    pub database: Database,
    pub clock: Clock,
    pub queue: Arc<Queue>,
    pub registry: Arc<Registry>,
    pub waiver_lookups: QueryBatcher<(String, DateTime<Utc>), Vec<Waiver>>,
}
