//! Routes for whoever runs the service.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::routes::App;
use crate::http::problem::Answer;

#[derive(Debug, Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Liveness
///
/// Touches neither the database nor the workers, so it answers under any load.
#[utoipa::path(
    get, path = "/healthz", tag = "operations", security(()),
    responses((status = 200, description = "The process is alive", body = Health)),
)]
pub async fn get_health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Readiness
#[utoipa::path(
    get, path = "/readyz", tag = "operations", security(()),
    responses(
        (status = 200, description = "Requests can be served", body = Health),
        (status = 503, description = "The database does not answer, or the server is shutting down"),
    ),
)]
pub async fn get_readiness(State(service): State<App>) -> Answer<Json<Health>> {
    service.readiness().await?;
    Ok(Json(Health { status: "ok" }))
}

/// Prometheus metrics
#[utoipa::path(
    get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The metrics", body = String, content_type = "text/plain", example = "sluice_queue_length 0")),
)]
pub async fn get_metrics(State(service): State<App>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], service.metrics_text().await)
}
