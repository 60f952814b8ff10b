//! Adds, lists and deletes webhooks, and lists and resends their messages.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Deserialize;
use sluice_contract::model::label_problem;
use utoipa::ToSchema;
use uuid::Uuid;

use super::client::{self, Address};
use super::payload::EventType;
use super::store::messages::Message;
use super::store::webhooks::{Webhook, WebhookFormat};
use super::{Alerts, store};
use crate::audit::Attribution;
use crate::auth::ownership::{FindOwner, OwnerLookup};
use crate::auth::rights::{ALL_NAMES, Caller, Right};
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::queue::job::JobKind;

// Not `Debug`, since it holds secrets.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    /// A loopback or private host must be in `SLUICE_WEBHOOK_HOSTS`.
    #[schema(example = "https://alerts.example.org/sluice")]
    url: String,
    #[serde(default)]
    format: WebhookFormat,
    /// Only this contract's events.
    #[schema(example = "trades")]
    contract: Option<String>,
    /// Only those of the contracts with this owner.
    owner: Option<String>,
    /// By default, all.
    events: Option<Vec<EventType>>,
    /// `whsec_` and the base64 of 24 to 64 bytes. By default, Sluice makes one.
    secret: Option<String>,
    /// Sent as `Authorization: Bearer`.
    bearer_token: Option<String>,
}

impl NewWebhook {
    /// Returns the first error in the request, if there is one.
    fn problem(&self) -> Option<String> {
        let is_invalid_token = |token: &String| token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic());
        let labels = [("contract", &self.contract), ("owner", &self.owner)];
        let label_error =
            labels.iter().find_map(|(what, text)| Some(format!("the {what} {}", label_problem(text.as_ref()?)?)));
        let other = match &self.events {
            Some(_) if self.format == WebhookFormat::Openlineage => {
                Some("OpenLineage receives every validation, so it takes no `events`")
            }
            Some(events) if events.is_empty() => Some("`events` is empty; leave it out for all"),
            _ if self.secret.as_ref().is_some_and(|secret| client::signing_key(secret).is_none()) => {
                Some("the `secret` must be whsec_ and the base64 of 24 to 64 bytes")
            }
            _ => self
                .bearer_token
                .as_ref()
                .is_some_and(is_invalid_token)
                .then_some("the `bearer_token` must be visible ASCII"),
        };
        label_error.or(other.map(str::to_owned))
    }
}

impl Alerts {
    /// Adds a webhook, and returns it with its secret, which is never shown again.
    pub async fn add_webhook(&self, new: NewWebhook, caller: &Caller) -> Result<(Webhook, String)> {
        caller.require(Right::Manage, new.contract.as_deref())?;
        new.problem().map_or(Ok(()), |problem| Err(ServiceError::Invalid(problem)))?;
        let (url, _) = self.webhook_client.hosts.admit(&new.url)?;
        let (is_slack, is_lineage) = (new.format == WebhookFormat::Slack, new.format == WebhookFormat::Openlineage);
        let webhook = Webhook {
            id: Uuid::now_v7(),
            url: format!("{}{}", url.origin().ascii_serialization(), if is_slack { "/" } else { url.path() }),
            format: new.format,
            values: caller.require(Right::Values, new.contract.as_deref()).is_ok(),
            contract: new.contract,
            owner: new.owner,
            events: new.events.unwrap_or_else(|| if is_lineage { Vec::new() } else { EventType::ALL.into() }),
            created_by: caller.name.clone(),
            created_at: self.clock.now(),
            disabled_at: None,
        };
        let address = Address {
            url: new.url,
            secret: new.secret.unwrap_or_else(client::new_secret),
            bearer_token: new.bearer_token,
        };
        let mut tx = self.database.begin().await?;
        store::webhooks::add_webhook(&mut tx, &webhook, &address).await?;
        tx.commit().await?;
        Ok((webhook, address.secret))
    }

    pub async fn webhook(&self, id: Uuid) -> Result<Webhook> {
        store::webhooks::webhooks(&self.database, Some(id), &[ALL_NAMES], None, 1)
            .await?
            .pop()
            .ok_or_else(|| ServiceError::no_such("webhook", id))
    }

    pub async fn list_webhooks(&self, caller: &Caller, request: &PageRequest) -> Result<Page<Webhook>> {
        let patterns: Vec<_> = caller.patterns(Right::Manage).collect();
        let webhooks =
            store::webhooks::webhooks(&self.database, None, &patterns, request.after()?, request.rows_to_fetch()?)
                .await?;
        Ok(request.page(webhooks.into_iter().map(|webhook| (webhook.id, webhook)).collect()))
    }

    /// Deletes a webhook and all of its messages, whether or not they were sent.
    pub async fn delete_webhook(&self, id: Uuid, caller: &str) -> Result<Webhook> {
        let (webhook, mut tx) = (self.webhook(id).await?, self.database.begin().await?);
        store::webhooks::delete_webhook(&mut tx, &webhook, Attribution { at: self.clock.now(), by: caller }).await?;
        tx.commit().await?;
        Ok(webhook)
    }

    /// Whether the caller may see the cell values in the webhook's messages.
    async fn may_see_values(&self, webhook: Uuid, caller: &Caller) -> Result<bool> {
        Ok(caller.require(Right::Values, self.webhook(webhook).await?.contract.as_deref()).is_ok())
    }

    pub async fn list_messages(&self, webhook: Uuid, caller: &Caller, request: &PageRequest) -> Result<Page<Message>> {
        let shows_values = self.may_see_values(webhook, caller).await?;
        let messages = store::messages::messages(
            &self.database,
            webhook,
            shows_values,
            None,
            request.after()?,
            request.rows_to_fetch()?,
        )
        .await?;
        Ok(request.page(messages.into_iter().map(|message| (message.record.id, message)).collect()))
    }

    pub async fn resend_message(&self, webhook: Uuid, id: Uuid, caller: &Caller) -> Result<Message> {
        store::messages::resend_message(&self.database, webhook, id).await?;
        self.queue.wake(JobKind::WebhookMessage);
        let shows_values = self.may_see_values(webhook, caller).await?;
        let found = store::messages::messages(&self.database, webhook, shows_values, Some(id), None, 1).await?.pop();
        found.ok_or_else(|| ServiceError::NotFound(format!("the webhook has no alert {id}")))
    }

    pub fn owner_lookup(self: &Arc<Self>) -> OwnerLookup {
        OwnerLookup { collection: "webhooks", noun: "webhook", feature: self.clone() }
    }
}

impl FindOwner for Alerts {
    fn owner_of<'a>(&'a self, id: Uuid, _: &'a Caller) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move { Ok(self.webhook(id).await?.contract) })
    }
}
