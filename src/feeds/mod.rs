//! A feed's history, reference tables and service-level windows.

pub mod check_history;
pub mod deliveries;
pub mod earlier_partitions;
pub mod inheritance;
pub mod late_arrivals;
pub mod prior_state;
pub mod profile_cache;
pub mod recalls;
pub mod reference_lookup;
pub mod references;
pub mod routes;
pub mod standing_cache;
pub mod store;
pub mod value_history;
pub mod windows;

use std::sync::Arc;

use crate::alerts::Alerts;
use crate::blob::Blobs;
use crate::clock::Clock;
use crate::postgres::Database;
use crate::queue::Queue;
use crate::registry::Registry;
use crate::runner::Runner;
use profile_cache::ProfileCache;
use standing_cache::StandingCache;

/// Keeps each feed's history, and loads the prior state that a validation needs.
pub struct Feeds {
    pub database: Database,
    pub clock: Clock,
    pub queue: Arc<Queue>,
    pub blobs: Arc<Blobs>,
    pub runner: Arc<Runner>,
    pub alerts: Arc<Alerts>,
    pub registry: Arc<Registry>,
    pub standing_cache: StandingCache,
    pub profile_cache: ProfileCache,
}
