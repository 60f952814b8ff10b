//! Handlers for erasures, and for the legal holds that block them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;

use crate::auth::middleware::Authenticated;
use crate::auth::rights::Right;
use crate::blob::Blobs;
use crate::compliance::Compliance;
use crate::compliance::erasure::{Erasure, ErasureRequest};
use crate::compliance::legal_holds::NewLegalHold;
use crate::compliance::store::legal_holds::LegalHold;
use crate::http::body;
use crate::http::extract::{ContractFilter, IdPath, Path, Query};
use crate::http::page::{PageRequest, page_of};
use crate::http::problem::Answer;
use crate::registry::Registry;

/// Erase cell values
///
/// Samples, kept batches, dead letters and remembered values go. Counts, verdicts and digests stay, and the log still
/// verifies. A search by `value` also needs `values`.
#[utoipa::path(
    post, path = "/v1/erasures", tag = "audit", request_body = ErasureRequest,
    responses(
        (status = 201, description = "What was erased, and what was left", body = Erasure),
        (status = 200, description = "The same for a dry run", body = Erasure),
        (status = 404, description = "No such validation or contract"),
        (status = 409, description = "The validation has not ended, or is under a legal hold"),
    ),
)]
pub async fn erase(
    State(compliance): State<Arc<Compliance>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    request: Request,
) -> Answer<(StatusCode, Json<Erasure>)> {
    let erasure = compliance.erase(body::json(&blobs, request).await?, &caller).await?;
    Ok((if erasure.dry_run { StatusCode::OK } else { StatusCode::CREATED }, Json(erasure)))
}

/// Place a legal hold
///
/// Neither retention nor an erasure touches what it covers.
#[utoipa::path(
    post, path = "/v1/legal-holds", tag = "audit", request_body = NewLegalHold,
    responses(
        (status = 201, description = "The hold", body = LegalHold),
        (status = 404, description = "No such validation or contract"),
    ),
)]
pub async fn place_legal_hold(
    State(compliance): State<Arc<Compliance>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    request: Request,
) -> Answer<(StatusCode, Json<LegalHold>)> {
    Ok((
        StatusCode::CREATED,
        Json(compliance.place_legal_hold(body::json(&blobs, request).await?, &caller.name).await?),
    ))
}

page_of!(LegalHoldPage, LegalHold);

/// List legal holds
#[utoipa::path(
    get, path = "/v1/legal-holds", tag = "audit", params(ContractFilter),
    responses((status = 200, description = "Newest first, the lifted ones too", body = LegalHoldPage)),
)]
pub async fn list_legal_holds(
    State(registry): State<Arc<Registry>>,
    State(compliance): State<Arc<Compliance>>,
    Authenticated(caller): Authenticated,
    Query(ContractFilter { contract, limit, cursor }): Query<ContractFilter>,
) -> Answer<Json<LegalHoldPage>> {
    let contracts = registry.permitted_contracts(&caller, Right::Audit, contract).await?;
    Ok(Json(compliance.list_legal_holds(contracts.as_deref(), &PageRequest { limit, cursor }).await?.into()))
}

/// Lift a legal hold
#[utoipa::path(
    delete, path = "/v1/legal-holds/{id}", tag = "audit", params(IdPath),
    responses((status = 200, description = "The hold, which stays on record", body = LegalHold), (status = 404, description = "No such hold")),
)]
pub async fn lift_legal_hold(
    State(compliance): State<Arc<Compliance>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
) -> Answer<Json<LegalHold>> {
    Ok(Json(compliance.lift_legal_hold(path.of("legal hold")?, &caller.name).await?))
}
