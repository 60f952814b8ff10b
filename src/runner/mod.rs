//! Runs the engine's work on a bounded pool of threads, or in a child process.

pub mod draft;
pub mod execution;
pub mod inference;

pub mod options;
pub mod plan;
pub mod plan_text;
pub mod pool;
pub mod search;
pub mod spark;
pub mod task;
pub mod transform;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sluice_contract::limits::Limits;
use sluice_engine::Settings;
use tokio::sync::Semaphore;

use spark::SparkSettings;

const RESERVED_SLOTS: usize = 2;

/// Runs tasks, each in a slot of the pool and within a time limit.
pub struct Runner {
    pub limits: Limits,
    pub time_limit: Duration,
    pub spark: SparkSettings,
    /// How many queued validations this process runs at a time. It may be zero.
    pub size: usize,
    slots: Arc<Semaphore>,
    /// Further slots for small batches, which would otherwise wait for large ones to end.
    reserved_slots: Arc<Semaphore>,
    /// One permit for each request that may wait for a slot outside the durable queue.
    waiting: Semaphore,
    max_waiting: u64,
    spill_folder: PathBuf,
}

impl Runner {
    pub fn new(
        size: usize,
        max_waiting: u64,
        time_limit: Duration,
        limits: Limits,
        spark: SparkSettings,
        spill_folder: PathBuf,
    ) -> Self {
        // Previews need a slot even in a process that takes no jobs.
        let slots = Arc::new(Semaphore::new(size.max(1)));
        let waiting = Semaphore::new((max_waiting as usize).min(Semaphore::MAX_PERMITS));
        let reserved_slots = Arc::new(Semaphore::new(RESERVED_SLOTS));
        Self { limits, time_limit, spark, size, slots, reserved_slots, waiting, max_waiting, spill_folder }
    }

    /// Returns the engine's settings for a run that has no prior state.
    pub fn engine_settings(&self, as_of: DateTime<Utc>, samples: usize) -> Settings {
        Settings { samples, limits: self.limits, spill_folder: self.spill_folder.clone(), ..Settings::at(as_of) }
    }
}
