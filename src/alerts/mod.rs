//! Webhooks, and the outbox of the messages to them.

pub mod client;
pub mod lineage;
pub mod outbox;
pub mod payload;
pub mod routes;
pub mod slack;
pub mod store;
pub mod webhooks;
pub mod worker;

use std::sync::Arc;

use crate::clock::Clock;
use crate::postgres::Database;
use crate::postgres::batcher::QueryBatcher;
use crate::queue::Queue;
use client::WebhookClient;
use store::webhooks::{ContractAndOwner, Webhook};

/// Manages webhooks, and enqueues and sends their messages.
pub struct Alerts {
    pub database: Database,
    pub clock: Clock,
    pub queue: Arc<Queue>,
    pub webhook_client: WebhookClient,
    /// The base URL of the links in alerts.
    pub public_url: String,
    pub webhook_lookups: QueryBatcher<ContractAndOwner, Arc<[Webhook]>>,
}
