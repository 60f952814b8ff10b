//! Runs each erasure by value as a durable job, since its search reads every stored batch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluice_contract::report::State;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::erasure::{Erasure, OnLegalHold, SearchScope};
use super::subject_search::Subject;
use super::{Compliance, store};
use crate::auth::rights::{Caller, Right};
use crate::blob::objects::is_outage;
use crate::error::{Result, ServiceError};
use crate::postgres::{from_bytes, to_bytes};
use crate::queue::job::{Attempt, Job, JobKind, Lease, MAX_ATTEMPTS};
use crate::queue::{self, WorkerOptions};

const MAX_CONCURRENT_ERASURES: usize = 4;
const MAX_OUTAGE: Duration = Duration::from_secs(24 * 3600);
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// What is left to do. The type is not `Debug`, since it holds the subject's value.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Search { value: String, scope: SearchScope },
    DeleteFiles(BTreeMap<Uuid, String>),
}

impl Compliance {
    /// Queues an erasure. The caller's rights are checked now, and the job searches only where they allowed it.
    pub async fn start_erasure(
        &self,
        erasure: &Erasure,
        value: String,
        only: Option<String>,
        caller: &Caller,
    ) -> Result<()> {
        Subject::new(value.clone())?;
        let step = Step::Search { value, scope: self.search_scope(only, caller).await? };
        let mut tx = self.database.begin().await?;
        store::erasure_jobs::put_record(&mut tx, erasure.id, erasure).await?;
        queue::store::enqueue(&mut tx, JobKind::Erasure, erasure.id, "").await?;
        queue::store::set_instructions(&mut tx, erasure.id, &to_bytes(&step)?).await?;
        tx.commit().await?;
        self.queue.wake(JobKind::Erasure);
        Ok(())
    }

    /// Returns an erasure once it has ended, or as it is after `wait`. It reveals where a value occurs, so only its own
    /// caller and administrators see it.
    pub async fn await_erasure(&self, id: Uuid, caller: &Caller, wait: Duration) -> Result<Erasure> {
        let load = || async {
            let erasure = self.erasure(id).await?;
            let is_visible = erasure.erased_by == caller.name || caller.may_everywhere(Right::Administer);
            is_visible.then_some(erasure).ok_or_else(|| ServiceError::no_such("erasure", id))
        };
        self.queue.await_end(&[id], wait, load, |erasure| erasure.state.is_final()).await
    }

    async fn erasure(&self, id: Uuid) -> Result<Erasure> {
        store::erasure_jobs::record(&self.database, id).await?.ok_or_else(|| ServiceError::no_such("erasure", id))
    }

    /// Runs erasures until shutdown.
    pub async fn work(self: &Arc<Self>) {
        let run = |job: Job, permit| {
            let compliance = self.clone();
            async move {
                let _permit = permit;
                if let Err(error) = compliance.attempt_erasure(&job).await {
                    tracing::warn!(erasure = %job.lease.id, error = format!("{error:#}"), "an erasure resumes when its lease expires");
                }
            }
        };
        let permits = Semaphore::new(MAX_CONCURRENT_ERASURES);
        self.queue.work(WorkerOptions::new(JobKind::Erasure, permits.into()), run).await;
    }

    async fn attempt_erasure(&self, job: &Job) -> Result<()> {
        let lease = job.lease;
        let outcome = tokio::select! {
            outcome = self.advance_erasure(job) => outcome,
            () = self.queue.hold_lease(lease, Default::default) => Ok(()),
            () = self.queue.shutdown_deadline() => Err(ServiceError::Unavailable("the server is shutting down")),
        };
        self.queue.announce_end(lease.id);
        let Err(error) = outcome else { return Ok(()) };
        tracing::warn!(erasure = %lease.id, error = format!("{error:#}"), "an attempt at an erasure failed");
        // A statement that always exceeds its deadline looks like an outage too, so those cannot be free for ever.
        let age = (self.clock.now() - self.erasure(lease.id).await?.erased_at).to_std().unwrap_or_default();
        let attempt = match error {
            _ if age > MAX_OUTAGE => Attempt::Counted,
            ServiceError::Unavailable(_) => Attempt::Refunded,
            ServiceError::Internal(cause) if cause.chain().any(is_outage) => Attempt::Refunded,
            _ => Attempt::Counted,
        };
        queue::store::release(&self.database, lease, RETRY_DELAY, attempt).await?;
        Ok(())
    }

    async fn advance_erasure(&self, &Job { lease, attempt, ref instructions, .. }: &Job) -> Result<()> {
        let mut erasure = self.erasure(lease.id).await?;
        let files = match from_bytes(instructions)? {
            Step::Search { .. } if attempt > MAX_ATTEMPTS => {
                return self.end_erasure(lease, &Erasure { state: State::Errored, ..erasure }).await;
            }
            Step::Search { value, scope } => {
                let found = self.find_by_subject(&Subject::new(value)?, scope, &mut erasure).await?;
                let (files, mut tx) = (found.files(), self.database.begin().await?);
                if !queue::store::lock(&mut tx, lease).await? {
                    return Ok(());
                }
                erasure.erased_at = self.clock.now();
                self.erase_found(&mut tx, found, &mut erasure, OnLegalHold::Exempt).await?;
                store::erasure_jobs::put_record(&mut tx, erasure.id, &erasure).await?;
                queue::store::set_instructions(&mut tx, lease.id, &to_bytes(&Step::DeleteFiles(files.clone()))?)
                    .await?;
                tx.commit().await?;
                files
            }
            Step::DeleteFiles(files) => files,
        };
        self.delete_files(&files, &mut erasure).await?;
        self.end_erasure(lease, &erasure).await
    }

    async fn end_erasure(&self, lease: Lease, erasure: &Erasure) -> Result<()> {
        let mut tx = self.database.begin().await?;
        if queue::store::lock(&mut tx, lease).await? {
            store::erasure_jobs::put_record(&mut tx, erasure.id, erasure).await?;
            queue::store::remove(&mut tx, lease.id).await?;
        }
        Ok(tx.commit().await?)
    }
}
