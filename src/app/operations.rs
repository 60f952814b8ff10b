//! The health, readiness and metrics routes.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use crate::compliance::store::log::{oldest_unsealed, unsealed_span};
use crate::error::ServiceError;
use crate::http::body::text_of;
use crate::http::problem::Answer;
use crate::queue;
use crate::queue::job::JobKind;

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
        (status = 503, description = "The database does not answer or is read-only, or the server is shutting down"),
    ),
)]
pub async fn get_readiness(State(app): State<App>) -> Answer<Json<Health>> {
    const PING_TIMEOUT: Duration = Duration::from_secs(2);
    if app.queue.stopping.is_cancelled() {
        return Err(ServiceError::Unavailable("the server is shutting down").into());
    }
    let answer = tokio::time::timeout(PING_TIMEOUT, app.database.require_writable()).await;
    answer.or(Err(ServiceError::Unavailable("the database does not answer")))?.map_err(ServiceError::from)?;
    Ok(Json(Health { status: "ok" }))
}

/// Prometheus metrics
///
/// The format is OpenMetrics. It is labelled as plain text for a client whose `Accept` names only that.
#[utoipa::path(
    get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The metrics", content(
        (String = "application/openmetrics-text", example = "sluice_queue_length 0"),
        (String = "text/plain", example = "sluice_queue_length 0"),
    ))),
)]
pub async fn get_metrics(State(app): State<App>, headers: HeaderMap) -> impl IntoResponse {
    // While the database is down, the gauges keep their last values.
    let counts = futures::future::try_join3(
        queue::store::count(&app.database, JobKind::Validation),
        unsealed_span(&app.database),
        oldest_unsealed(&app.database),
    );
    if let Ok(Ok((jobs, unsealed, oldest))) = tokio::time::timeout(Duration::from_secs(1), counts).await {
        let waited = oldest.map(|event| app.compliance.clock.now() - event.at);
        app.metrics.set_backlog(jobs, unsealed, waited.unwrap_or_default());
    }

    let media_type = match text_of(&headers, ACCEPT) {
        "text/plain" => "text/plain; charset=utf-8",
        _ => "application/openmetrics-text; version=1.0.0; charset=utf-8",
    };
    ([(CONTENT_TYPE, media_type)], app.metrics.text())
}
