//! The bounded pool on which batches are judged.

use std::sync::Arc;

use sluice_engine::{Control, Fault};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Tokio's blocking pool is all but unbounded, so a slot must be taken first.
pub struct Pool {
    slots: Arc<Semaphore>,
    /// Places for previews, which wait for a slot outside the durable queue.
    waiting_room: Semaphore,
}

pub struct Slot(#[expect(dead_code, reason = "held for its drop")] OwnedSemaphorePermit);

impl Pool {
    pub fn new(size: usize, max_waiting: usize) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(size)),
            waiting_room: Semaphore::new(max_waiting.min(Semaphore::MAX_PERMITS)),
        }
    }

    /// None if too many are waiting already.
    pub async fn slot_unless_crowded(&self) -> Option<Slot> {
        let _place = self.waiting_room.try_acquire().ok()?;
        Some(self.slot().await)
    }

    pub async fn slot(&self) -> Slot {
        Slot(self.slots.clone().acquire_owned().await.expect("the semaphore is never closed"))
    }
}

impl Slot {
    /// Dropping the future cancels the work, and the slot is free once that has really stopped.
    pub async fn run<T: Send + 'static>(
        self,
        control: Arc<Control>,
        work: impl FnOnce(&Control) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let _cancel = CancelOnDrop(control.clone());
        let task = tokio::task::spawn_blocking(move || {
            let _slot = self;
            work(&control)
        });
        task.await.unwrap_or_else(|_| Err(std::io::Error::other("the engine panicked").into()))
    }
}

struct CancelOnDrop(Arc<Control>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
