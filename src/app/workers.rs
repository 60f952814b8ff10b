//! Takes jobs from the queue and sees each through to its report.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::maintenance as chores;
use super::service::Service;
use crate::alerts::worker as messages;
use crate::pipelines::worker as pipelines;
use crate::replays::worker as replay;
use crate::validations::worker as attempt;

/// How soon a job from another replica, or one whose lease ran out, is noticed.
pub const POLL: Duration = Duration::from_millis(500);

pub const MAX_ATTEMPTS: i32 = 3;

/// Works until the service stops, and returns once no job is left in this process.
pub async fn run(service: Arc<Service>) {
    let running = TaskTracker::new();
    let stopping = &service.stopping;
    tokio::join!(
        stopping.run_until_cancelled(chores::do_for_ever(&service)),
        replay::work_until_stopped(&service),
        pipelines::work_until_stopped(&service),
        messages::send_until_stopped(&service),
        async {
            // The slot comes first, so that a claimed job never waits with its lease running.
            while service.config.workers > 0
                && !stopping.is_cancelled()
                && let Some(slot) = stopping.run_until_cancelled(service.pool.slot()).await
            {
                match service.database.claim_job(service.config.lease).await {
                    Ok(Some(job)) => {
                        let span = tracing::info_span!("job", validation = %job.lease.id, attempt = job.attempt);
                        running.spawn(attempt::run_job(service.clone(), job, slot).instrument(span));
                        continue;
                    }
                    Ok(None) => drop(slot),
                    Err(error) => {
                        drop(slot);
                        tracing::warn!(%error, "cannot claim a job");
                    }
                }
                tokio::select! {
                    () = service.work_arrived.notified() => {}
                    () = stopping.cancelled() => {}
                    () = sleep(POLL) => {}
                }
            }
        }
    );
    running.close();
    running.wait().await;
}

/// Renews a lease until `renew` says that the work is no longer this worker's.
pub async fn hold_lease<F: Future<Output = Result<bool, crate::postgres::StoreError>>>(
    service: &Service,
    renew: impl Fn() -> F,
) {
    loop {
        sleep(Duration::from_millis(500).min(service.config.lease / 4)).await;
        match renew().await {
            Ok(true) => {}
            Ok(false) => return,
            // The work may as well go on: a result without the lease cannot be stored.
            Err(error) => tracing::warn!(%error, "cannot renew a lease"),
        }
    }
}
