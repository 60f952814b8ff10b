//! The HTTP handlers for webhooks and their alerts.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::Alerts;
use super::store::messages::Message;
use super::store::webhooks::Webhook;
use super::webhooks::NewWebhook;
use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{IdPath, PageQuery, Path, Query, id_of};
use crate::http::page::page_of;
use crate::http::problem::Answer;

#[derive(Serialize, ToSchema)]
pub struct CreatedWebhook {
    #[serde(flatten)]
    webhook: Webhook,
    /// For verifying its messages. It is shown this once.
    #[schema(example = "whsec_…")]
    secret: String,
}

/// Add a webhook
///
/// Its messages are signed as Standard Webhooks asks, and in the `standard` format each is an `Alert`.
#[utoipa::path(
    post, path = "/v1/webhooks", tag = "webhooks", request_body = NewWebhook,
    responses(
        (status = 201, description = "The webhook, with its secret", body = CreatedWebhook, headers(("Location" = String))),
        (status = 403, description = "The host is a private one that the operator has not allowed"),
    ),
)]
pub async fn add_webhook(
    State(alerts): State<Arc<Alerts>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    request: Request,
) -> Answer {
    let (webhook, secret) = alerts.add_webhook(body::json(&blobs, request).await?, &caller).await?;
    Ok((
        StatusCode::CREATED,
        [(LOCATION, format!("/v1/webhooks/{}", webhook.id))],
        Json(CreatedWebhook { webhook, secret }),
    )
        .into_response())
}

page_of!(WebhookPage, Webhook);

/// List webhooks
#[utoipa::path(
    get, path = "/v1/webhooks", tag = "webhooks", params(PageQuery),
    responses((status = 200, description = "Webhooks, newest first", body = WebhookPage)),
)]
pub async fn list_webhooks(
    State(alerts): State<Arc<Alerts>>,
    Authenticated(caller): Authenticated,
    Query(page): Query<PageQuery>,
) -> Answer<Json<WebhookPage>> {
    Ok(Json(alerts.list_webhooks(&caller, &page.into()).await?.into()))
}

/// Get a webhook
#[utoipa::path(
    get, path = "/v1/webhooks/{id}", tag = "webhooks", params(IdPath),
    responses((status = 200, description = "The webhook", body = Webhook), (status = 404, description = "No such webhook")),
)]
pub async fn get_webhook(State(alerts): State<Arc<Alerts>>, Path(path): Path<IdPath>) -> Answer<Json<Webhook>> {
    Ok(Json(alerts.webhook(path.of("webhook")?).await?))
}

/// Delete a webhook
#[utoipa::path(
    delete, path = "/v1/webhooks/{id}", tag = "webhooks", params(IdPath),
    responses((status = 200, description = "The webhook that is gone, with its alerts", body = Webhook), (status = 404, description = "No such webhook")),
)]
pub async fn delete_webhook(
    State(alerts): State<Arc<Alerts>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
) -> Answer<Json<Webhook>> {
    Ok(Json(alerts.delete_webhook(path.of("webhook")?, &caller.name).await?))
}

page_of!(WebhookAlertPage, Message);

/// List a webhook's alerts
#[utoipa::path(
    get, path = "/v1/webhooks/{id}/alerts", tag = "webhooks", params(IdPath, PageQuery),
    responses(
        (status = 200, description = "Its messages and how their attempts went, newest first", body = WebhookAlertPage),
        (status = 404, description = "No such webhook"),
    ),
)]
pub async fn list_webhook_alerts(
    State(alerts): State<Arc<Alerts>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<WebhookAlertPage>> {
    Ok(Json(alerts.list_messages(path.of("webhook")?, &caller, &page.into()).await?.into()))
}

/// Send an alert again
///
/// This also enables a webhook that a 410 has disabled.
#[utoipa::path(
    post, path = "/v1/webhooks/{id}/alerts/{alert}/retry", tag = "webhooks",
    params(("id" = Uuid, Path, description = "The webhook's id"), ("alert" = Uuid, Path, description = "The alert's id")),
    responses((status = 200, description = "The alert, now due", body = Message), (status = 404, description = "No such alert")),
)]
pub async fn retry_webhook_alert(
    State(alerts): State<Arc<Alerts>>,
    Authenticated(caller): Authenticated,
    Path((webhook, alert)): Path<(String, String)>,
) -> Answer<Json<Message>> {
    Ok(Json(alerts.resend_message(id_of("webhook", &webhook)?, id_of("alert", &alert)?, &caller).await?))
}
