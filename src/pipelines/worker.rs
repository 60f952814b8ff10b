//! Takes pipeline runs from the queue and advances them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::Pipelines;
use crate::error::{Result, ServiceError};
use crate::queue::job::{Attempt, Job, JobKind, MAX_ATTEMPTS};
use crate::queue::{self, WorkerOptions};

/// A run mostly waits for its validations, so there can be more concurrent runs than engine slots.
const RUNS_PER_SLOT: usize = 4;

impl Pipelines {
    pub async fn work(self: &Arc<Self>) {
        let run = |job: Job, permit| {
            let pipelines = self.clone();
            async move {
                let _permit = permit;
                if let Err(error) = pipelines.attempt_run(&job).await {
                    tracing::warn!(run = %job.lease.id, error = format!("{error:#}"), "a pipeline's run failed; it resumes when its lease expires");
                }
            }
        };
        let permits = Semaphore::new(RUNS_PER_SLOT * self.runner.size);
        self.queue.work(WorkerOptions::new(JobKind::PipelineRun, permits.into()), run).await;
    }

    async fn attempt_run(self: &Arc<Self>, &Job { lease, attempt, .. }: &Job) -> Result<()> {
        if attempt > MAX_ATTEMPTS {
            return self
                .abandon_run(
                    lease,
                    format!("Sluice failed on it in each of {MAX_ATTEMPTS} attempts; its log has the cause"),
                )
                .await;
        }
        let outcome = tokio::select! {
            outcome = self.advance_run(lease) => outcome,
            () = self.queue.hold_lease(lease, Default::default) => return Ok(()),
            () = self.queue.stopping.cancelled() => Err(ServiceError::Unavailable("the server is shutting down")),
        };
        match outcome {
            Err(ServiceError::Unavailable(_) | ServiceError::QueueFull(_) | ServiceError::QueueShareExceeded(_)) => {
                queue::store::release(&self.database, lease, Duration::from_secs(1), Attempt::Refunded).await?;
                Ok(())
            }
            Ok(()) | Err(ServiceError::Internal(_)) => outcome,
            Err(refusal) => self.abandon_run(lease, refusal.to_string()).await,
        }
    }
}
