//! Validates past batches against a candidate contract.

pub mod batch;
pub mod requests;
pub mod routes;
pub mod store;
pub mod worker;

use std::sync::Arc;

use crate::blob::Blobs;
use crate::clock::Clock;
use crate::feeds::Feeds;
use crate::postgres::Database;
use crate::queue::Queue;
use crate::registry::Registry;
use crate::runner::Runner;
use crate::validations::Validations;

/// Starts replays, and works through them.
pub struct Replays {
    pub database: Database,
    pub clock: Clock,
    pub queue: Arc<Queue>,
    pub blobs: Arc<Blobs>,
    pub runner: Arc<Runner>,
    pub registry: Arc<Registry>,
    pub feeds: Arc<Feeds>,
    pub validations: Arc<Validations>,
    /// How many replays may be queued or running.
    pub queue_length: u64,
}
