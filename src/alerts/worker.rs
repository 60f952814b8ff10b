//! Sends the messages to webhooks, at least once each.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::sleep;
use uuid::Uuid;

use super::client::TIMEOUT;
use super::store::messages::ClaimedMessage;
use crate::app::service::Service;
use crate::app::workers::POLL;

const MOST_AT_ONCE: usize = 32;
/// With these waits, about three days.
const MAX_ATTEMPTS: i32 = 84;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const GONE: u16 = 410;

/// One message to a webhook at a time, so that a slow receiver holds up no other.
pub async fn send_until_stopped(service: &Service) {
    let (mut sending, mut busy) = (FuturesUnordered::new(), Vec::<Uuid>::new());
    while !service.stopping.is_cancelled() {
        let has_room = busy.len() < MOST_AT_ONCE;
        let (known, lease) = (busy.clone(), TIMEOUT + Duration::from_secs(3));
        let mut next = std::pin::pin!(async {
            match has_room.then(|| service.database.claim_message(&known, lease)) {
                Some(claim) => {
                    claim.await.inspect_err(|error| tracing::warn!(%error, "cannot claim a message")).ok().flatten()
                }
                None => None,
            }
        });
        // A claim is never dropped half done, and the attempts under way go on meanwhile.
        let claimed = loop {
            tokio::select! {
                claimed = &mut next => break claimed,
                Some(webhook) = sending.next() => busy.retain(|other| *other != webhook),
            }
        };
        match claimed {
            Some(message) => {
                busy.push(message.webhook);
                sending.push(attempt(service, message));
            }
            None if busy != known => {}
            None => tokio::select! {
                Some(webhook) = sending.next() => busy.retain(|other| *other != webhook),
                () = service.message_arrived.notified() => {}
                () = service.stopping.cancelled() => {}
                () = sleep(POLL) => {}
            },
        }
    }
    let _ = tokio::time::timeout(service.config.shutdown_grace, sending.count()).await;
}

/// Returns the webhook.
async fn attempt(service: &Service, ClaimedMessage { id, webhook, attempt, address, body }: ClaimedMessage) -> Uuid {
    let receipt = service.webhook_client.send(&address, &id.to_string(), body).await;
    let is_gone = receipt.status == Some(GONE);
    let wait = (attempt < MAX_ATTEMPTS && !is_gone)
        .then(|| backoff(attempt, id).max(receipt.retry_after.unwrap_or_default().min(LONGEST_WAIT)));
    if let Some(error) = &receipt.error {
        tracing::warn!(%webhook, delivery = %id, attempt, error, will_retry = wait.is_some(), "a message was not delivered");
    }
    let recorded = async {
        service.database.record_attempt(id, &receipt, wait).await?;
        if is_gone { service.database.disable_webhook(webhook).await } else { Ok(()) }
    };
    if let Err(error) = recorded.await {
        tracing::warn!(%error, "cannot record an attempt; its message is sent again");
    }
    webhook
}

/// From a second, doubling. The id's random end spreads the messages that failed together over a fifth more.
fn backoff(attempt: i32, id: Uuid) -> Duration {
    let plain = Duration::from_secs(1 << (attempt - 1).clamp(0, 12)).min(LONGEST_WAIT);
    plain.mul_f64(1.0 + f64::from(id.as_bytes()[15]) / 1275.0)
}
