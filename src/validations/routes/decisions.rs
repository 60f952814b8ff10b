//! The handler that releases, rejects or recalls a batch.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sluice_contract::report::partition::{Action, Decision, Partition};
use utoipa::ToSchema;

use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::feeds::recalls::Dependents;
use crate::http::body;
use crate::http::extract::{IdPath, Path};
use crate::http::problem::Answer;
use crate::validations::Validations;
use crate::validations::decisions::RecordedDecision;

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

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Decided {
    #[serde(flatten)]
    pub decision: Decision,
    /// Its current state.
    pub partition: Partition,
    /// Only for a recall.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependents: Option<Dependents>,
}

/// Release or reject a held batch, or recall an accepted one
///
/// The verdict stays as it is. Where the contract demands a second approver, a release or recall takes effect with the second caller's.
#[utoipa::path(
    post, path = "/v1/validations/{id}/decisions", tag = "gate", params(IdPath), request_body = DecisionRequest,
    responses(
        (status = 201, description = "The decision is on record", body = Decided),
        (status = 404, description = "No such validation"),
        (status = 409, description = "The batch is not held or, for a recall, not accepted; or its second approver must be someone else"),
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
    let RecordedDecision { decision, partition, recalled } =
        validations.decide(path.of("validation")?, action, reason, false_alarm, &caller).await?;
    let mut dependents = None;
    if action == Action::Recall {
        let mut deliveries = vec![validations.report(decision.validation).await?.summary];
        for copy in recalled.into_iter().filter(|id| *id != decision.validation) {
            deliveries.push(validations.report(copy).await?.summary);
        }
        dependents = Some(validations.feeds.dependents_of(&deliveries, &caller).await?);
    }
    Ok((StatusCode::CREATED, Json(Decided { decision, partition, dependents })))
}
