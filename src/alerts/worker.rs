//! Sends the messages in the outbox to their webhooks, at least once each.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uuid::Uuid;

use super::Alerts;
use super::client::TIMEOUT;
use super::store::messages::{self, OutgoingMessage};
use crate::error::Result;
use crate::queue::job::{Attempt, Job, JobKind, Lease};
use crate::queue::{self, WorkerOptions};

const MAX_CONCURRENT_MESSAGES: usize = 32;
/// With the delays of `backoff`, this many attempts take about three days.
const MAX_ATTEMPTS: i32 = 84;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3600);
const GONE: u16 = 410;

impl Alerts {
    /// Sends messages until shutdown. Each webhook gets one message at a time, so that a slow receiver delays no other.
    pub async fn work(self: &Arc<Self>) {
        let options = WorkerOptions {
            one_per_group: true,
            lease: Some(TIMEOUT + Duration::from_secs(3)),
            ..WorkerOptions::new(JobKind::WebhookMessage, Semaphore::new(MAX_CONCURRENT_MESSAGES).into())
        };
        self.queue.work(options, |job, permit| self.clone().run_job(job, permit)).await;
    }

    async fn run_job(self: Arc<Self>, job: Job, _permit: OwnedSemaphorePermit) {
        tokio::select! {
            sent = self.send(job.lease) => if let Err(error) = sent {
                tracing::warn!(%error, "cannot record an attempt; its message is sent again");
            },
            () = self.queue.shutdown_deadline() => {}
        }
    }

    async fn send(&self, lease: Lease) -> Result<()> {
        let id = lease.id;
        if let Some(pause) = messages::remaining_pause(&self.database, id).await? {
            queue::store::release(&self.database, lease, pause, Attempt::Refunded).await?;
            return Ok(());
        }
        let Some(OutgoingMessage { webhook, attempt, address, body }) =
            messages::start_attempt(&self.database, id).await?
        else {
            // The message was enqueued just as its webhook was deleted or disabled.
            return Ok(queue::store::remove(&mut self.database.acquire().await?, id).await?);
        };
        let outcome = self.webhook_client.send(&address, &id.to_string(), body).await;
        let pause = outcome.retry_after.filter(|_| outcome.error.is_some()).map(|pause| pause.min(MAX_RETRY_DELAY));
        if let Some(pause) = pause {
            messages::pause_webhook(&self.database, webhook, pause).await?;
        }
        let is_gone = outcome.status == Some(GONE);
        let retry_in =
            (attempt < MAX_ATTEMPTS && !is_gone).then(|| backoff(attempt, id).max(pause.unwrap_or_default()));
        if let Some(error) = &outcome.error {
            tracing::warn!(%webhook, delivery = %id, attempt, error, will_retry = retry_in.is_some(), "a message was not delivered");
        }
        messages::record_attempt(&self.database, lease, &outcome, retry_in).await?;
        if is_gone {
            messages::disable_webhook(&self.database, webhook).await?;
        }
        Ok(())
    }
}

/// The delay before a retry, which starts at a second and doubles. The id's last byte, which is random, adds up to 20%
/// of jitter, so that messages that failed together are not retried together.
fn backoff(attempt: i32, id: Uuid) -> Duration {
    let base = Duration::from_secs(1 << (attempt - 1).clamp(0, 12)).min(MAX_RETRY_DELAY);
    base.mul_f64(1.0 + f64::from(id.as_bytes()[15]) / 1275.0)
}
