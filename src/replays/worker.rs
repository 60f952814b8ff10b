//! Works through replays one batch at a time, so that they never take more than one of the pool's slots.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sluice_contract::report::State;
use sluice_contract::report::replay::ReplayedBatch;
use tokio::sync::Semaphore;

use super::{Replays, store};
use crate::error::Result;
use crate::queue::job::{Attempt, Job, JobKind, MAX_ATTEMPTS};
use crate::queue::{self, WorkerOptions};

/// How long a replay runs before it yields to the next one.
const TIME_SLICE: Duration = Duration::from_secs(5);

impl Replays {
    pub async fn work(self: &Arc<Self>) {
        let run = |job, permit| {
            let replays = self.clone();
            async move {
                let _permit = permit;
                if let Err(error) = replays.run_time_slice(job).await {
                    tracing::warn!(error = format!("{error:#}"), "a replay failed; it resumes when its lease expires");
                }
            }
        };
        self.queue.work(WorkerOptions::new(JobKind::Replay, Semaphore::new(1).into()), run).await;
    }

    async fn run_time_slice(&self, job: Job) -> Result<()> {
        tokio::select! {
            replayed = self.replay_batches(&job) => replayed?,
            () = self.queue.hold_lease(job.lease, Default::default) => {}
            () = self.queue.stopping.cancelled() => {}
        }
        queue::store::release(&self.database, job.lease, Duration::ZERO, Attempt::Refunded).await?;
        Ok(())
    }

    /// Replays batches until the time slice is over, or ends the replay if no batch is left.
    async fn replay_batches(&self, &Job { lease, attempt, .. }: &Job) -> Result<()> {
        if let Some((request, candidate)) = store::start_replay(&self.database, lease.id).await? {
            let (candidate, started) = (self.read_candidate(request.candidate, candidate).await?, Instant::now());
            // Attempts are counted per batch, so only the first batch of this time slice can have run out of them.
            let mut is_out_of_attempts = attempt > MAX_ATTEMPTS;
            while let Some(id) = store::next_to_replay(&self.database, lease.id).await? {
                let original = self.validations.report(id).await?;
                let batch = match std::mem::take(&mut is_out_of_attempts) {
                    true => ReplayedBatch::unavailable(
                        &original.summary,
                        format!("Sluice failed on it in each of {MAX_ATTEMPTS} attempts"),
                    ),
                    false => self.replay_batch(&candidate, &original).await?,
                };
                if !store::record_replayed(&self.database, lease, &batch).await? || started.elapsed() > TIME_SLICE {
                    return Ok(());
                }
            }
        }
        self.end_replay(lease.id, State::Finished).await
    }
}
