//! The lifecycle of a validation, from the submitted batch to its stored report.

pub mod check_results;
pub mod completion;
pub mod dead_letters;
pub mod decisions;
pub mod downloads;
pub mod previews;
pub mod reports;
pub mod routes;
pub mod rows;
pub mod shared_commits;
pub mod store;
pub mod stored_runs;
pub mod submission;
pub mod worker;

use std::sync::Arc;

use sluice_contract::report::state::Feed;

use crate::alerts::Alerts;
use crate::blob::Blobs;
use crate::clock::Clock;
use crate::error::Result;
use crate::feeds::Feeds;
use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::postgres::Database;
use crate::postgres::batcher::QueryBatcher;
use crate::postgres::keyed_batcher::KeyedBatcher;
use crate::queue::Queue;
use crate::registry::Registry;
use crate::runner::Runner;
use shared_commits::Completion;
use store::reports::FinalReport;

/// Takes batches in, validates them and stores their reports.
pub struct Validations {
    pub database: Database,
    pub clock: Clock,
    pub metrics: Arc<Metrics>,
    pub queue: Arc<Queue>,
    pub blobs: Arc<Blobs>,
    pub runner: Arc<Runner>,
    pub alerts: Arc<Alerts>,
    pub registry: Arc<Registry>,
    pub gate: Arc<Gate>,
    pub feeds: Arc<Feeds>,
    pub report_writer: QueryBatcher<FinalReport, bool>,
    pub completions: KeyedBatcher<Feed, Completion, Result<bool>>,
    /// How many validations may be queued or running.
    pub queue_length: u64,
    /// Whether a small upload may skip the queue.
    pub allows_inline: bool,
    /// Whether a batch from a URL is stored after its validation.
    pub keeps_batches: bool,
}
