//! Partitions, holds and decisions.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use sluice_contract::report::partition::{Action, Decision, Partition};
use utoipa::{IntoParams, ToSchema};

use crate::app::routes::App;
use crate::auth::middleware::Known;
use crate::gate::partitions::GateQuery;
use crate::http::body;
use crate::http::extract::{ContractFilter, IdPath, Path, Query};
use crate::http::page::PageRequest;
use crate::http::problem::Answer;
use crate::registry::routes::lifecycle;
use crate::runner::options::optional_time;
use crate::validations::decisions::Hold;
use crate::validations::routes::run_query;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PartitionPath {
    /// The contract's name.
    #[param(example = "trades")]
    name: String,
    #[param(example = "2026-03-31")]
    key: String,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PartitionQuery {
    /// Needed if the contract has several.
    dataset: Option<String>,
    /// A major line, or any version of it. `latest` falls back to what was delivered before its line went live.
    #[param(default = "latest")]
    version: Option<String>,
    /// Answer as of this past moment.
    #[param(value_type = Option<String>, format = DateTime)]
    as_of: Option<String>,
    /// Seconds to wait for it to be `clear` or `degraded`.
    #[param(default = 0, minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

/// Ask whether a partition may be loaded
#[utoipa::path(
    get, path = "/v1/contracts/{name}/partitions/{key}", tag = "gate", params(PartitionPath, PartitionQuery),
    responses(
        (status = 200, description = "Its status, and the batch that stands", body = Partition),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn get_partition(
    State(service): State<App>,
    Path(path): Path<PartitionPath>,
    Query(query): Query<PartitionQuery>,
) -> Answer {
    let (as_of, wait) = (optional_time("as_of", query.as_of.as_deref())?, run_query::wait(query.wait.unwrap_or(0.0))?);
    let query =
        GateQuery { contract: path.name, partition: path.key, dataset: query.dataset, version: query.version, as_of };
    let (partition, version) = service.await_partition(&query, wait).await?;
    Ok(([("cache-control", "no-store")], lifecycle::notices(&version.standing), Json(partition)).into_response())
}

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
    State(service): State<App>,
    Known(caller): Known,
    Path(path): Path<IdPath>,
    request: Request,
) -> Answer<(StatusCode, Json<Decided>)> {
    let DecisionRequest { action, reason, false_alarm } = body::json(&service, request).await?;
    let (decision, partition) =
        service.decide(path.of("validation")?, action, reason, false_alarm, &caller.name).await?;
    Ok((StatusCode::CREATED, Json(Decided { decision, partition })))
}

crate::app::routes::page_of!(HoldPage, Hold);

/// List the open holds
#[utoipa::path(
    get, path = "/v1/holds", tag = "gate", params(ContractFilter),
    responses((status = 200, description = "The deliveries that wait for a decision, newest first", body = HoldPage)),
)]
pub async fn list_holds(
    State(service): State<App>,
    Known(caller): Known,
    Query(ContractFilter { contract, limit, cursor }): Query<ContractFilter>,
) -> Answer<Json<HoldPage>> {
    let contracts = service.contracts_within(&caller, crate::auth::rights::Right::Read, contract).await?;
    Ok(Json(service.open_holds(contracts.as_deref(), &PageRequest { limit, cursor }).await?.into()))
}
