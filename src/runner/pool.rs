//! The bounded pool on which tasks run, and their time limits.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sluice_contract::report::ValidationResult;
use sluice_engine::{Control, EngineError, Run};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Runner;
use super::task::Task;
use crate::clock::Clock;
use crate::error::ServiceError;

/// How long the inline validation of a small upload may take, including the wait for a slot.
pub const INLINE_TIMEOUT: Duration = Duration::from_millis(500);

impl Runner {
    /// Runs a task for a caller who waits for it. It is refused if too many are waiting for a slot already.
    pub async fn run<T: Task>(&self, task: T) -> Result<T::Output, ServiceError> {
        let waiting = self.waiting.try_acquire().or(Err(ServiceError::QueueFull(self.max_waiting)))?;
        let slot = self.slot().await;
        drop(waiting);
        self.run_in(slot, task).await
    }

    /// Runs a task for a background job, however long it has to wait for a slot.
    pub async fn run_in_background<T: Task>(&self, task: T) -> Result<T::Output, ServiceError> {
        self.run_in(self.slot().await, task).await
    }

    /// Validates a small text batch, and returns the time at which that began. Returns None if it has to be queued.
    pub async fn run_inline(&self, run: Run, clock: Clock) -> Option<(ValidationResult, DateTime<Utc>)> {
        let running = async {
            let slot = tokio::select! {
                biased;
                slot = self.slot() => slot,
                Ok(permit) = self.reserved_slots().acquire_owned() => Slot(permit),
            };
            slot.run(TextOnly(run).timed(clock), Arc::default()).await
        };
        let (result, started_at) = tokio::time::timeout(INLINE_TIMEOUT, running).await.ok()?.ok()?;
        Some((result?, started_at))
    }

    /// Returns the pool's slots. The queue's worker takes one before it claims a job.
    pub fn slots(&self) -> Arc<Semaphore> {
        self.slots.clone()
    }

    pub fn reserved_slots(&self) -> Arc<Semaphore> {
        self.reserved_slots.clone()
    }

    /// Returns once the time limit of one validation has passed.
    pub async fn wait_for_time_limit(&self) -> ServiceError {
        tokio::time::sleep(self.time_limit).await;
        ServiceError::ValidationTimedOut(self.time_limit.as_secs())
    }

    async fn slot(&self) -> Slot {
        Slot(self.slots().acquire_owned().await.expect("the semaphore is never closed"))
    }

    async fn run_in<T: Task>(&self, slot: Slot, task: T) -> Result<T::Output, ServiceError> {
        tokio::select! {
            output = slot.run(task, Arc::default()) => Ok(output.map_err(anyhow::Error::from)?),
            error = self.wait_for_time_limit() => Err(error),
        }
    }
}

/// A permit to use one of the pool's threads. It is needed because Tokio's blocking pool has almost no bound.
pub struct Slot(pub OwnedSemaphorePermit);

impl Slot {
    /// Dropping the future cancels the task. The slot is free once the task has really stopped.
    pub async fn run<T: Task>(self, task: T, control: Arc<Control>) -> Result<T::Output, EngineError> {
        let _cancel = CancelOnDrop(control.clone());
        let running = tokio::task::spawn_blocking(move || {
            let _permit = self.0;
            task.run(&control)
        });
        running.await.unwrap_or_else(|_| Err(std::io::Error::other("the engine panicked").into()))
    }
}

struct CancelOnDrop(Arc<Control>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Validates a batch only if it is text. A binary batch needs a child process, which cannot read a batch that is only
/// in this process's memory.
struct TextOnly(Run);

impl Task for TextOnly {
    type Output = Option<ValidationResult>;

    fn run(self, control: &Control) -> Result<Self::Output, EngineError> {
        let is_binary = self.0.input.iter().any(|part| part.is_binary(&self.0.settings.scratch(control)));
        (!is_binary).then(|| self.0.execute(control)).transpose()
    }
}
