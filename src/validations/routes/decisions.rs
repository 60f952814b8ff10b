//! The handler that releases or rejects a held batch.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sluice_contract::report::partition::{Action, Decision, Partition};
use utoipa::ToSchema;

use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{IdPath, Path};
use crate::http::problem::Answer;
use crate::validations::Validations;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DecisionRequest {
    action: Action,
    #[schema(example = "The vendor confirmed the negative price.")]
    reason: String,
    /// With `release`: the data was right, and the check wrong. The partition is then `clear`, and not `degraded`.
    #[serde(default)]
    false_alarm: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Decided {
    #[serde(flatten)]
    decision: Decision,
    /// As it now stands.
    partition: Partition,
}

/// Release or reject a held batch
///
/// The verdict stays as it is. Where the contract demands a second approver, a release takes effect with the second caller's.
#[utoipa::path(
    post, path = "/v1/validations/{id}/decisions", tag = "gate", params(IdPath), request_body = DecisionRequest,
    responses(
        (status = 201, description = "The decision is on record", body = Decided),
        (status = 404, description = "No such validation"),
        (status = 409, description = "The batch is not held, or its second approver must be someone else"),
    ),
)]
pub async fn decide(
    State(validations): State<Arc<Validations>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
    request: Request,
) -> Answer<(StatusCode, Json<Decided>)> {
    let DecisionRequest { action, reason, false_alarm } = body::json(&blobs, request).await?;
    let (decision, partition) =
        validations.decide(path.of("validation")?, action, reason, false_alarm, &caller.name).await?;
    Ok((StatusCode::CREATED, Json(Decided { decision, partition })))
}
