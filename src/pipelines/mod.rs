//! Contracts on both sides of a transformation: pipeline runs and verifications.

pub mod dry_run;
pub mod registration;
pub mod routes;
pub mod runs;
pub mod steps;
pub mod store;
pub mod verifications;
pub mod worker;

use std::sync::Arc;

use crate::blob::Blobs;
use crate::clock::Clock;
use crate::postgres::Database;
use crate::queue::Queue;
use crate::registry::Registry;
use crate::runner::Runner;
use crate::validations::Validations;

/// Registers pipelines, and runs them.
pub struct Pipelines {
    pub database: Database,
    pub clock: Clock,
    pub queue: Arc<Queue>,
    pub blobs: Arc<Blobs>,
    pub runner: Arc<Runner>,
    pub registry: Arc<Registry>,
    pub validations: Arc<Validations>,
}
