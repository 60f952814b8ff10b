//! The HTTP handlers for waivers.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use serde::Deserialize;
use sluice_contract::report::state::Waiver;
use utoipa::IntoParams;

use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::gate::Gate;
use crate::gate::waivers::NewWaiver;
use crate::http::body;
use crate::http::extract::{ContractPath, Path, Query, id_of};
use crate::http::page::{PageRequest, page_of};
use crate::http::problem::Answer;

/// Waive a check
///
/// Until the waiver expires, the check only warns.
#[utoipa::path(
    post, path = "/v1/contracts/{name}/waivers", tag = "gate", params(ContractPath), request_body = NewWaiver,
    responses((status = 201, description = "The waiver", body = Waiver), (status = 404, description = "No such contract")),
)]
pub async fn add_waiver(
    State(gate): State<Arc<Gate>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<ContractPath>,
    request: Request,
) -> Answer<(StatusCode, Json<Waiver>)> {
    Ok((
        StatusCode::CREATED,
        Json(gate.add_waiver(&path.name, body::json(&blobs, request).await?, &caller.name).await?),
    ))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaiverQuery {
    /// Also those that have expired or were revoked.
    #[param(default = false)]
    ended: Option<bool>,
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

page_of!(WaiverPage, Waiver);

/// List a contract's waivers
#[utoipa::path(
    get, path = "/v1/contracts/{name}/waivers", tag = "gate", params(ContractPath, WaiverQuery),
    responses((status = 200, description = "Newest first", body = WaiverPage), (status = 404, description = "No such contract")),
)]
pub async fn list_waivers(
    State(gate): State<Arc<Gate>>,
    Path(path): Path<ContractPath>,
    Query(WaiverQuery { ended, limit, cursor }): Query<WaiverQuery>,
) -> Answer<Json<WaiverPage>> {
    Ok(Json(gate.list_waivers(&path.name, ended.unwrap_or(false), &PageRequest { limit, cursor }).await?.into()))
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct WaiverPath {
    /// The contract's name.
    #[param(example = "trades")]
    name: String,
    /// The waiver's id.
    #[param(value_type = Uuid)]
    id: String,
}

/// Be a waiver's second approver
#[utoipa::path(
    post, path = "/v1/contracts/{name}/waivers/{id}/approve", tag = "gate", params(WaiverPath),
    responses(
        (status = 200, description = "The waiver", body = Waiver),
        (status = 404, description = "No such waiver"),
        (status = 409, description = "The caller is the one who made it"),
    ),
)]
pub async fn approve_waiver(
    State(gate): State<Arc<Gate>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<WaiverPath>,
) -> Answer<Json<Waiver>> {
    Ok(Json(gate.approve_waiver(&path.name, id_of("waiver", &path.id)?, &caller.name).await?))
}

/// Revoke a waiver
#[utoipa::path(
    delete, path = "/v1/contracts/{name}/waivers/{id}", tag = "gate", params(WaiverPath),
    responses((status = 200, description = "The waiver, which stays on record", body = Waiver), (status = 404, description = "No such waiver")),
)]
pub async fn revoke_waiver(
    State(gate): State<Arc<Gate>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<WaiverPath>,
) -> Answer<Json<Waiver>> {
    Ok(Json(gate.revoke_waiver(&path.name, id_of("waiver", &path.id)?, &caller.name).await?))
}
