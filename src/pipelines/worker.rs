//! Sees pipelines' runs through. They mostly wait for their validations, so several go on at once.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::sleep;

use crate::app::service::{Result, Service, ServiceError};
use crate::app::workers::{MAX_ATTEMPTS, POLL, hold_lease};
use crate::validations::store::jobs::Lease;

pub async fn work_until_stopped(service: &Arc<Service>) {
    let mut runs = FuturesUnordered::new();
    while !service.stopping.is_cancelled() {
        if runs.len() < 4 * service.config.workers
            && let Ok(Some((lease, attempt))) = service.database.claim_run(service.config.lease).await
        {
            runs.push(tokio::spawn(run_job(service.clone(), lease, attempt)));
            continue;
        }
        tokio::select! {
            Some(_) = runs.next() => {}
            () = service.run_arrived.notified() => {}
            () = service.stopping.cancelled() => {}
            () = sleep(POLL) => {}
        }
    }
    runs.count().await;
}

async fn run_job(service: Arc<Service>, lease: Lease, attempt: i32) {
    if let Err(error) = attempt_run(&service, lease, attempt).await {
        tracing::warn!(run = %lease.id, error = format!("{error:#}"), "a pipeline's run failed; it goes on when its lease is over");
    }
}

async fn attempt_run(service: &Arc<Service>, lease: Lease, attempt: i32) -> Result<()> {
    if attempt > MAX_ATTEMPTS {
        return service
            .abandon_run(
                lease,
                format!("Sluice failed on it in each of {MAX_ATTEMPTS} attempts; its log has the cause"),
            )
            .await;
    }
    let outcome = tokio::select! {
        outcome = service.advance_run(lease) => outcome,
        () = hold_lease(service, || service.database.defer_run(lease, service.config.lease, false)) => return Ok(()),
        () = service.stopping.cancelled() => Err(ServiceError::Unavailable("the server is shutting down")),
    };
    match outcome {
        Err(ServiceError::Unavailable(_) | ServiceError::QueueFull(_) | ServiceError::ShareTaken(_)) => {
            Ok(service.database.defer_run(lease, Duration::from_secs(1), true).await.map(drop)?)
        }
        Ok(()) | Err(ServiceError::Internal(_)) => outcome,
        Err(refusal) => service.abandon_run(lease, refusal.to_string()).await,
    }
}
