//! Handlers for erasures, and for the legal holds that block them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use sluice_contract::report::State as RunState;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::audit::Attribution;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::Right;
use crate::blob::Blobs;
use crate::compliance::Compliance;
use crate::compliance::erasure::Erasure;
use crate::compliance::legal_holds::NewLegalHold;
use crate::compliance::store::legal_holds::LegalHold;
use crate::http::body;
use crate::http::extract::{ContractFilter, IdPath, Path, Query};
use crate::http::page::{PageRequest, page_of};
use crate::http::problem::{Answer, Problem};
use crate::http::wait::{self, WaitQuery};
use crate::parameters::require_reason;
use crate::registry::Registry;

// Not `Debug`, since it may hold a subject's value.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    /// Either this or `value`.
    validation: Option<Uuid>,
    /// The cell value to erase, in any letter case and as whole words. It is stored only until the search ends.
    #[schema(example = "ada@example.org")]
    value: Option<String>,
    /// With `value`: search only this contract or reference. By default, all that the caller manages.
    contract: Option<String>,
    /// It is on record for good, so it should not name the subject.
    #[schema(example = "Request 2026-0412")]
    reason: String,
    /// Answer as if, and erase nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ErasureQuery {
    /// Seconds to wait for a search by `value`.
    #[param(default = 30, minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

/// An erasure by value that is running or has errored. It has no lists, so that it cannot be taken for one that found nothing.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UnfinishedErasure {
    id: Uuid,
    #[schema(example = "running")]
    state: RunState,
    dry_run: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum ErasureStatus {
    Finished(Erasure),
    Unfinished(UnfinishedErasure),
}

impl From<Erasure> for ErasureStatus {
    fn from(erasure: Erasure) -> Self {
        match erasure {
            Erasure { state: RunState::Finished, .. } => Self::Finished(erasure),
            Erasure { id, state, dry_run, .. } => Self::Unfinished(UnfinishedErasure { id, state, dry_run }),
        }
    }
}

/// Erase cell values
///
/// Deletes samples, batches, dead letters and remembered values. Counts, verdicts and digests stay, and the log still
/// verifies. A search by `value` also needs `values`, and goes on if the request ends.
#[utoipa::path(
    post, path = "/v1/erasures", tag = "audit", params(ErasureQuery), request_body = ErasureRequest,
    responses(
        (status = 201, description = "What was erased, and what was left", body = Erasure),
        (status = 200, description = "The same for a dry run", body = Erasure),
        (status = 202, description = "The search is not done within `wait`", body = UnfinishedErasure,
            headers(("Location" = String, description = "The erasure"))),
        (status = 404, description = "No such validation or contract"),
        (status = 409, description = "The validation has not ended, or is under a legal hold"),
    ),
)]
pub async fn erase(
    State(compliance): State<Arc<Compliance>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<ErasureQuery>,
    request: Request,
) -> Answer {
    let wait = wait::wait(query.wait.unwrap_or(wait::DEFAULT_WAIT_SECONDS))?;
    let ErasureRequest { validation, value, contract, reason, dry_run } = body::json(&blobs, request).await?;
    require_reason(&reason)?;
    let erasure = Erasure::new(reason, dry_run, Attribution { at: compliance.clock.now(), by: &caller.name });
    let (erasure, location) = match (validation, value) {
        (Some(id), None) if contract.is_none() => (compliance.erase_validation(id, erasure, &caller).await?, None),
        (None, Some(value)) => {
            compliance.start_erasure(&erasure, value, contract, &caller).await?;
            let location = [(LOCATION, format!("/v1/erasures/{}", erasure.id))];
            (compliance.await_erasure(erasure.id, &caller, wait).await?, Some(location))
        }
        _ => return Err(Problem::invalid("name either a `validation`, or a `value` and any `contract`")),
    };
    let status = match erasure.state {
        RunState::Finished if dry_run => StatusCode::OK,
        RunState::Finished => StatusCode::CREATED,
        RunState::Errored => return Err(Problem::internal(&format!("the erasure {} ran out of attempts", erasure.id))),
        _ => StatusCode::ACCEPTED,
    };
    Ok((status, location, Json(ErasureStatus::from(erasure))).into_response())
}

/// Get an erasure by value
///
/// Only its own caller and administrators see it, for 35 days.
#[utoipa::path(
    get, path = "/v1/erasures/{id}", tag = "audit", params(IdPath, WaitQuery),
    responses(
        (status = 200, description = "The erasure. If it has errored, nothing was erased", body = ErasureStatus),
        (status = 404, description = "No such erasure"),
    ),
)]
pub async fn get_erasure(
    State(compliance): State<Arc<Compliance>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
    Query(wait): Query<WaitQuery>,
) -> Answer<Json<ErasureStatus>> {
    Ok(Json(compliance.await_erasure(path.of("erasure")?, &caller, wait.length()?).await?.into()))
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
