//! The durable queue of background work, and the loop with which every kind of worker takes jobs from it.

pub mod job;
pub mod store;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sluice_contract::report::Progress;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, broadcast};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::error::Result;
use crate::postgres::Database;
use job::{Job, JobKind, Lane, Lease};

/// How soon a worker notices a job from another replica, or one whose lease has run out.
const JOB_POLL: Duration = Duration::from_millis(500);
/// How soon a waiting request notices a result that another replica has stored.
const RESULT_POLL: Duration = Duration::from_millis(250);

pub struct Queue {
    database: Database,
    lease: Duration,
    shutdown_grace: Duration,
    /// Cancelled when the process starts to shut down.
    pub stopping: CancellationToken,
    arrivals: HashMap<JobKind, Notify>,
    /// The ids of the jobs that end in this process.
    ended: broadcast::Sender<Uuid>,
}

pub struct WorkerOptions {
    pub kind: JobKind,
    /// One permit for each job that may run at a time.
    pub permits: Arc<Semaphore>,
    /// The permits of the reserved lane, which are used while all others are taken.
    pub reserved_permits: Arc<Semaphore>,
    /// Whether this process runs only one job of a group at a time.
    pub one_per_group: bool,
    /// Replaces the configured length of a lease.
    pub lease: Option<Duration>,
}

impl WorkerOptions {
    pub fn new(kind: JobKind, permits: Arc<Semaphore>) -> Self {
        Self { kind, permits, reserved_permits: Semaphore::new(0).into(), one_per_group: false, lease: None }
    }

    async fn permit(&self) -> (OwnedSemaphorePermit, Lane) {
        tokio::select! {
            biased;
            Ok(permit) = self.permits.clone().acquire_owned() => (permit, Lane::General),
            Ok(permit) = self.reserved_permits.clone().acquire_owned() => (permit, Lane::Reserved),
        }
    }
}

impl Queue {
    pub fn new(database: Database, lease: Duration, shutdown_grace: Duration) -> Self {
        let arrivals = JobKind::ALL.map(|kind| (kind, Notify::new())).into();
        Self {
            database,
            lease,
            shutdown_grace,
            stopping: CancellationToken::new(),
            arrivals,
            ended: broadcast::Sender::new(1024),
        }
    }

    /// Tells this process's worker that a job was committed, so that it need not wait for its next poll.
    pub fn wake(&self, kind: JobKind) {
        self.arrivals[&kind].notify_one();
    }

    /// Runs `run_job` for each job until shutdown, and returns once the running ones have ended.
    pub async fn work<F>(&self, options: WorkerOptions, run_job: impl Fn(Job, OwnedSemaphorePermit) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mut running, mut groups) = (JoinSet::new(), HashMap::new());
        // The permit is acquired before the claim, so that a claimed job never waits while its lease runs.
        while !self.stopping.is_cancelled()
            && let Some((permit, lane)) = self.stopping.run_until_cancelled(options.permit()).await
        {
            while running.try_join_next().is_some() {}
            groups.retain(|_, task: &mut tokio::task::AbortHandle| !task.is_finished());
            let busy_groups: Vec<_> = groups.keys().cloned().collect();
            match store::claim(&self.database, options.kind, lane, &busy_groups, options.lease.unwrap_or(self.lease))
                .await
            {
                Ok(Some(job)) => {
                    let group = options.one_per_group.then(|| job.group.clone());
                    let task = running.spawn(run_job(job, permit));
                    groups.extend(group.map(|group| (group, task)));
                    continue;
                }
                Ok(None) => {}
                Err(error) => tracing::warn!(%error, kind = options.kind.name(), "cannot claim a job"),
            }
            drop(permit);
            tokio::select! {
                Some(_) = running.join_next() => {}
                () = self.arrivals[&options.kind].notified() => {}
                () = self.stopping.cancelled() => {}
                () = sleep(JOB_POLL) => {}
            }
        }
        while running.join_next().await.is_some() {}
    }

    /// Renews a lease periodically, and returns once it is lost.
    pub async fn hold_lease(&self, lease: Lease, progress: impl Fn() -> Progress) {
        loop {
            sleep(Duration::from_millis(500).min(self.lease / 4)).await;
            match store::renew(&self.database, lease, self.lease, progress()).await {
                Ok(true) => {}
                Ok(false) => return,
                // The work can go on, since a result cannot be stored without the lease.
                Err(error) => tracing::warn!(%error, "cannot renew a lease"),
            }
        }
    }

    /// Returns once shutdown has begun and its grace period is over.
    pub async fn shutdown_deadline(&self) {
        self.stopping.cancelled().await;
        sleep(self.shutdown_grace).await;
    }

    /// Wakes the requests in this process that wait for the job `id`.
    pub fn announce_end(&self, id: Uuid) {
        let _ = self.ended.send(id);
    }

    /// Calls `load` until its result is final or `wait` is over. It is called again whenever one of the jobs `ids`
    /// ends, and on a timer.
    pub async fn await_end<T, F: Future<Output = Result<T>>>(
        &self,
        ids: &[Uuid],
        wait: Duration,
        load: impl Fn() -> F,
        is_final: fn(&T) -> bool,
    ) -> Result<T> {
        let deadline = Instant::now() + wait;
        let mut ended = self.ended.subscribe();
        loop {
            let current = load().await?;
            if is_final(&current) || Instant::now() >= deadline || self.stopping.is_cancelled() {
                return Ok(current);
            }
            tokio::select! {
                () = async { while ended.recv().await.is_ok_and(|other| !ids.contains(&other)) {} } => {}
                () = sleep_until(deadline.min(Instant::now() + RESULT_POLL)) => {}
            }
        }
    }
}
