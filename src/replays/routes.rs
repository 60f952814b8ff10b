//! Handlers that replay stored batches against a candidate contract.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::Deserialize;
use sluice_contract::model::Dialect;
use sluice_contract::report::State as RunState;
use sluice_contract::report::replay::{Replay, ReplayOutcome, ReplayedBatch};
use utoipa::IntoParams;

use super::Replays;
use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{ContractPath, IdPath, Path, Query};
use crate::http::page::{PageRequest, page_of};
use crate::http::pending::DocumentPermit;
use crate::http::problem::{Answer, Problem};
use crate::http::schemas::{ContractDocument, ContractText};
use crate::http::wait::{self, WaitQuery};
use crate::registry::registration::Text;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReplayQuery {
    /// The batches submitted from then on: a time, or a length of time before now.
    #[param(default = "30 days")]
    since: Option<String>,
    /// Only the batches that this version or major version validated.
    version: Option<String>,
    /// The candidate's; detected if it is not given.
    dialect: Option<Dialect>,
    /// Seconds to wait for the result before answering 202.
    #[param(default = 30, minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

/// Replay stored batches through a candidate contract
///
/// Each batch is validated as of its original time. Nothing is registered, no history changes, and nobody is alerted.
#[utoipa::path(
    post, path = "/v1/contracts/{name}/replays", tag = "lifecycle",
    params(ContractPath, ReplayQuery),
    request_body(content((ContractText = "application/yaml"), (ContractDocument = "application/json"))),
    responses(
        (status = 201, description = "The finished replay", body = Replay, headers(("Location" = String))),
        (status = 202, description = "Accepted and stored, but not done within `wait`", body = Replay, headers(("Location" = String))),
        (status = 404, description = "No such contract or version"),
        (status = 409, description = "The replay was cancelled"),
        (status = 422, description = "The candidate has errors, or another name"),
        (status = 429, description = "Too many replays are waiting", headers(("Retry-After" = u32))),
    ),
)]
pub async fn start_replay(
    State(replays): State<Arc<Replays>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(ContractPath { name }): Path<ContractPath>,
    Query(query): Query<ReplayQuery>,
    permit: DocumentPermit,
    request: Request,
) -> Answer {
    let wait = wait::wait(query.wait.unwrap_or(wait::DEFAULT_WAIT_SECONDS))?;
    let since = wait::since(query.since.as_deref())?;
    let text = Text { source: body::document(&blobs, request).await?, dialect: query.dialect, ..Text::default() };
    let id = replays.start_replay(&name, text, since, query.version, &caller).await?;
    drop(permit);
    let replay = replays.await_replay(id, wait).await?;
    let answer = match replay.state {
        RunState::Finished => Ok((StatusCode::CREATED, Json(replay))),
        RunState::Cancelled => {
            Err(Problem::new(StatusCode::CONFLICT, "validation-cancelled", "the replay was cancelled"))
        }
        _ => Ok((StatusCode::ACCEPTED, Json(replay))),
    };
    Ok(([(LOCATION, format!("/v1/replays/{id}"))], answer).into_response())
}

/// Get a replay
#[utoipa::path(
    get, path = "/v1/replays/{id}", tag = "lifecycle", params(IdPath, WaitQuery),
    responses((status = 200, description = "The replay, as far as it has got", body = Replay), (status = 404, description = "No such replay")),
)]
pub async fn get_replay(
    State(replays): State<Arc<Replays>>,
    Path(path): Path<IdPath>,
    Query(query): Query<WaitQuery>,
) -> Answer<Json<Replay>> {
    Ok(Json(replays.await_replay(path.of("replay")?, query.length()?).await?))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BatchQuery {
    outcome: Option<ReplayOutcome>,
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

page_of!(ReplayedBatchPage, ReplayedBatch);

/// List a replay's batches
#[utoipa::path(
    get, path = "/v1/replays/{id}/batches", tag = "lifecycle", params(IdPath, BatchQuery),
    responses((status = 200, description = "Those that are done, newest first", body = ReplayedBatchPage), (status = 404, description = "No such replay")),
)]
pub async fn list_replayed_batches(
    State(replays): State<Arc<Replays>>,
    Path(path): Path<IdPath>,
    Query(query): Query<BatchQuery>,
) -> Answer<Json<ReplayedBatchPage>> {
    Ok(Json(
        replays
            .replayed_batches(
                path.of("replay")?,
                query.outcome,
                &PageRequest { limit: query.limit, cursor: query.cursor },
            )
            .await?
            .into(),
    ))
}

/// Cancel a replay
#[utoipa::path(
    post, path = "/v1/replays/{id}/cancel", tag = "lifecycle", params(IdPath),
    responses(
        (status = 200, description = "The replay, now `cancelled`", body = Replay),
        (status = 404, description = "No such replay"),
        (status = 409, description = "It has finished"),
    ),
)]
pub async fn cancel_replay(State(replays): State<Arc<Replays>>, Path(path): Path<IdPath>) -> Answer<Json<Replay>> {
    Ok(Json(replays.cancel_replay(path.of("replay")?).await?))
}
