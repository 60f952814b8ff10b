//! Webhooks and their deliveries.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::extract::{PageQuery, Path, Query, id_of};
use super::problem::Answer;
use super::{App, body};
use crate::service::webhooks::{Message, NewWebhook, Webhook};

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
    State(service): State<App>,
    Extension(Caller(caller)): Extension<Caller>,
    request: Request,
) -> Answer {
    let (webhook, secret) = service.add_webhook(body::json(&service, request).await?, caller).await?;
    Ok((
        StatusCode::CREATED,
        [(LOCATION, format!("/v1/webhooks/{}", webhook.id))],
        Json(CreatedWebhook { webhook, secret }),
    )
        .into_response())
}

#[derive(Debug, Serialize, ToSchema)]
pub struct WebhookPage {
    items: Vec<Webhook>,
    /// The `cursor` for the next page; null on the last.
    next: Option<String>,
}

/// List webhooks
#[utoipa::path(
    get, path = "/v1/webhooks", tag = "webhooks", params(PageQuery),
    responses((status = 200, description = "Webhooks, newest first", body = WebhookPage)),
)]
pub async fn list_webhooks(State(service): State<App>, Query(page): Query<PageQuery>) -> Answer<Json<WebhookPage>> {
    let page = service.list_webhooks(&page.into()).await?;
    Ok(Json(WebhookPage { items: page.items, next: page.next }))
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct WebhookPath {
    /// The webhook's id.
    #[param(value_type = Uuid)]
    id: String,
}

/// Get a webhook
#[utoipa::path(
    get, path = "/v1/webhooks/{id}", tag = "webhooks", params(WebhookPath),
    responses((status = 200, description = "The webhook", body = Webhook), (status = 404, description = "No such webhook")),
)]
pub async fn get_webhook(State(service): State<App>, Path(path): Path<WebhookPath>) -> Answer<Json<Webhook>> {
    Ok(Json(service.webhook(id_of("webhook", &path.id)?).await?))
}

/// Delete a webhook
#[utoipa::path(
    delete, path = "/v1/webhooks/{id}", tag = "webhooks", params(WebhookPath),
    responses((status = 200, description = "The webhook that is gone, with its deliveries", body = Webhook), (status = 404, description = "No such webhook")),
)]
pub async fn delete_webhook(State(service): State<App>, Path(path): Path<WebhookPath>) -> Answer<Json<Webhook>> {
    Ok(Json(service.delete_webhook(id_of("webhook", &path.id)?).await?))
}

#[derive(Debug, Serialize, ToSchema)]
pub struct WebhookDeliveryPage {
    items: Vec<Message>,
    /// The `cursor` for the next page; null on the last.
    next: Option<String>,
}

/// List a webhook's deliveries
#[utoipa::path(
    get, path = "/v1/webhooks/{id}/deliveries", tag = "webhooks", params(WebhookPath, PageQuery),
    responses(
        (status = 200, description = "Its messages and how their attempts went, newest first", body = WebhookDeliveryPage),
        (status = 404, description = "No such webhook"),
    ),
)]
pub async fn list_webhook_deliveries(
    State(service): State<App>,
    Path(path): Path<WebhookPath>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<WebhookDeliveryPage>> {
    let page = service.list_messages(id_of("webhook", &path.id)?, &page.into()).await?;
    Ok(Json(WebhookDeliveryPage { items: page.items, next: page.next }))
}

/// Send a delivery again
///
/// This also enables a webhook that a 410 has disabled.
#[utoipa::path(
    post, path = "/v1/webhooks/{id}/deliveries/{delivery}/retry", tag = "webhooks",
    params(WebhookPath, ("delivery" = Uuid, Path, description = "The delivery's id")),
    responses((status = 200, description = "The delivery, now due", body = Message), (status = 404, description = "No such delivery")),
)]
pub async fn retry_webhook_delivery(
    State(service): State<App>,
    Path((webhook, delivery)): Path<(String, String)>,
) -> Answer<Json<Message>> {
    Ok(Json(service.resend_message(id_of("webhook", &webhook)?, id_of("delivery", &delivery)?).await?))
}
