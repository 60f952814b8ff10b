//! The HTTP handlers for major versions and their subscribers.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{ContractPath, Path};
use crate::http::problem::Answer;
use crate::registry::Registry;
use crate::registry::lines::Line;
use crate::registry::store::lifecycle::Subscription;

#[derive(Debug, Serialize, ToSchema)]
pub struct Lines {
    items: Vec<Line>,
    /// Always null.
    next: Option<String>,
}

/// List a contract's major versions
#[utoipa::path(
    get, path = "/v1/contracts/{name}/lines", tag = "lifecycle",
    params(ContractPath),
    responses(
        (status = 200, description = "Each one with its versions and subscribers, the highest first", body = Lines),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn list_lines(
    State(registry): State<Arc<Registry>>,
    Path(ContractPath { name }): Path<ContractPath>,
) -> Answer<Json<Lines>> {
    Ok(Json(Lines { items: registry.lines(&name).await?, next: None }))
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct SubscriberPath {
    /// The contract's name.
    #[param(example = "trades")]
    name: String,
    /// A major number.
    #[param(example = "1")]
    line: String,
    #[param(example = "risk")]
    consumer: String,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscriptionRequest {
    /// How the owner can reach the consumer.
    #[schema(example = "risk-oncall@example.org")]
    contact: Option<String>,
}

/// Subscribe to a major version
///
/// The major version then cannot be retired before its sunset without this consumer's agreement.
#[utoipa::path(
    put, path = "/v1/contracts/{name}/lines/{line}/subscribers/{consumer}", tag = "lifecycle", params(SubscriberPath),
    request_body = Option<SubscriptionRequest>,
    responses(
        (status = 201, description = "Subscribed", body = Subscription),
        (status = 200, description = "It was subscribed already", body = Subscription),
        (status = 404, description = "No such contract or major version"),
        (status = 409, description = "The major version has no live version"),
    ),
)]
pub async fn subscribe(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<SubscriberPath>,
    request: Request,
) -> Answer<(StatusCode, Json<Subscription>)> {
    let SubscriptionRequest { contact } = body::json(&blobs, request).await?;
    let (subscription, is_new) = registry.subscribe(&path.name, &path.line, &path.consumer, contact, &caller).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(subscription)))
}

/// Unsubscribe from a major version
#[utoipa::path(
    delete, path = "/v1/contracts/{name}/lines/{line}/subscribers/{consumer}", tag = "lifecycle", params(SubscriberPath),
    responses(
        (status = 200, description = "The subscription that has ended", body = Subscription),
        (status = 404, description = "No such subscription"),
    ),
)]
pub async fn unsubscribe(
    State(registry): State<Arc<Registry>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<SubscriberPath>,
) -> Answer<Json<Subscription>> {
    Ok(Json(registry.unsubscribe(&path.name, &path.line, &path.consumer, &caller).await?))
}

/// Agree to a major version's early retirement
#[utoipa::path(
    post, path = "/v1/contracts/{name}/lines/{line}/subscribers/{consumer}/agreement", tag = "lifecycle", params(SubscriberPath),
    responses(
        (status = 200, description = "The subscription, with its agreement", body = Subscription),
        (status = 404, description = "No such subscription"),
    ),
)]
pub async fn agree_to_retirement(
    State(registry): State<Arc<Registry>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<SubscriberPath>,
) -> Answer<Json<Subscription>> {
    Ok(Json(registry.agree(&path.name, &path.line, &path.consumer, &caller).await?))
}
