//! Puts validations into the queue, as far as it has room for them.

use sqlx::PgExecutor;

use super::Submission;
use crate::error::{Result, ServiceError};
use crate::postgres::{self, Tx};
use crate::queue::job::JobKind;
use crate::validations::store::jobs::BatchLocation;
use crate::validations::store::validations::{Idempotency, NewJob};
use crate::validations::{Validations, store};

impl Validations {
    /// Refuses a submission early, before its batch is stored. Others may still fill the queue before it gets there.
    pub async fn refuse_if_queue_is_full(&self, submission: &Submission) -> Result<()> {
        match self.require_room(&self.database, &submission.contract).await {
            // A repeated request adds nothing to the queue.
            Err(refusal) if is_full(&refusal) => self.find_earlier_request(submission).await?.map(drop).ok_or(refusal),
            other => other,
        }
    }

    /// Fails if the queue is full, or if other contracts exist and this one already has as many jobs as there are free
    /// places. That limit keeps one contract from shutting the others out.
    async fn require_room(&self, executor: impl PgExecutor<'_>, contract: &str) -> Result<()> {
        let load = store::jobs::queue_load(executor, contract).await?;
        let own = load.own as u64;
        match self.queue_length.saturating_sub(load.all as u64) {
            0 => Err(ServiceError::QueueFull(self.queue_length)),
            free if load.has_other_contracts && own >= free => Err(ServiceError::QueueShareExceeded(own)),
            _ => Ok(()),
        }
    }

    /// Queues validations that belong together, if there is room for the first of each contract. Returns false if the
    /// idempotency key is taken.
    pub async fn enqueue_in(&self, tx: &mut Tx, jobs: &[&NewJob], idempotency: Option<&Idempotency>) -> Result<bool> {
        // Without the lock, overlapping submissions would all see the same free place.
        postgres::lock(tx, &"queue").await?;
        for job in jobs {
            self.require_room(&mut **tx, &job.summary.contract.name).await?;
        }
        for job in jobs {
            if !store::validations::enqueue(tx, job, idempotency).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Queues the job, or else deletes its upload. Returns false if the idempotency key has been taken meanwhile.
    pub async fn enqueue(
        &self,
        job: &NewJob,
        submission: &Submission,
        idempotency: Option<&Idempotency>,
    ) -> Result<bool> {
        let mut tx = self.database.begin().await?;
        let enqueued = self.enqueue_in(&mut tx, &[job], idempotency).await;
        if matches!(enqueued, Ok(true)) {
            // If the commit gets no answer, the job may still have been stored, and then it needs its batch.
            tx.commit().await?;
            self.queue.wake(JobKind::Validation);
            return Ok(true);
        }
        drop(tx);
        if matches!(job.instructions.batch, BatchLocation::Kept(_)) {
            self.blobs.batches.remove(job.summary.id).await?;
        }
        match enqueued {
            Err(refusal) if is_full(&refusal) && self.find_earlier_request(submission).await?.is_some() => Ok(false),
            other => other,
        }
    }
}

fn is_full(error: &ServiceError) -> bool {
    matches!(error, ServiceError::QueueFull(_) | ServiceError::QueueShareExceeded(_))
}
