//! The HTTP handlers that change a version's status and list lifecycle events.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use serde::Deserialize;
use sluice_contract::model::versions::lifecycle::Status;
use utoipa::ToSchema;

use super::versions::VersionPath;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::Right;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{ContractPath, PageQuery, Path, Query};
use crate::http::page::page_of;
use crate::http::problem::Answer;
use crate::parameters::optional_time;
use crate::registry::Registry;
use crate::registry::lifecycle::StatusChange;
use crate::registry::lines::Line;
use crate::registry::store::lifecycle::Event;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusRequest {
    #[schema(example = "deprecated")]
    status: Status,
    /// For `deprecated`: a date or a time.
    #[schema(example = "2030-06-30")]
    sunset: Option<String>,
    /// For `draft`: run it beside each validation.
    #[serde(default)]
    #[schema(example = false)]
    shadow: bool,
    reason: Option<String>,
    /// An administrator's word against subscribers and promised notice. It needs a `reason`, and is recorded.
    #[serde(default, rename = "override")]
    #[schema(example = false)]
    overrides: bool,
}

/// Change a version's status
///
/// A major version in place of the exact one means all of its live versions.
#[utoipa::path(
    post, path = "/v1/contracts/{name}/versions/{version}/status", tag = "lifecycle", params(VersionPath),
    request_body = StatusRequest,
    responses(
        (status = 200, description = "The major version, after the change", body = Line),
        (status = 404, description = "No such contract or version"),
        (status = 409, description = "There is no such step; subscribers or the promised notice stand against it; or a draft's bump has become too small"),
    ),
)]
pub async fn change_status(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<VersionPath>,
    request: Request,
) -> Answer<Json<Line>> {
    let StatusRequest { status, sunset, shadow, reason, overrides } = body::json(&blobs, request).await?;
    if overrides {
        caller.require(Right::Administer, None)?;
    }
    let change =
        StatusChange { status, sunset: optional_time("sunset", sunset.as_deref())?, shadow, reason, overrides };
    let line = registry.change_status(&path.name, &path.version, change, &caller.name).await?;
    Ok(Json(registry.line(&path.name, &line).await?))
}

page_of!(EventPage, Event);

/// List a contract's lifecycle events
#[utoipa::path(
    get, path = "/v1/contracts/{name}/events", tag = "lifecycle",
    params(ContractPath, PageQuery),
    responses(
        (status = 200, description = "Registrations, changes of status, overrides and subscriptions, newest first", body = EventPage),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn list_events(
    State(registry): State<Arc<Registry>>,
    Path(ContractPath { name }): Path<ContractPath>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<EventPage>> {
    Ok(Json(registry.lifecycle_events(&name, &page.into()).await?.into()))
}
