//! The HTTP handlers for partitions and open holds.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Deserialize;
use sluice_contract::report::partition::Partition;
use utoipa::IntoParams;

use crate::auth::middleware::Authenticated;
use crate::auth::rights::Right;
use crate::gate::Gate;
use crate::gate::partitions::GateQuery;
use crate::gate::store::partitions::Hold;
use crate::http::extract::{ContractFilter, Path, Query};
use crate::http::page::{PageRequest, page_of};
use crate::http::problem::Answer;
use crate::http::wait;
use crate::parameters::optional_time;
use crate::registry::Registry;
use crate::registry::routes::versions;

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
    State(gate): State<Arc<Gate>>,
    Path(path): Path<PartitionPath>,
    Query(query): Query<PartitionQuery>,
) -> Answer {
    let (as_of, wait) = (optional_time("as_of", query.as_of.as_deref())?, wait::wait(query.wait.unwrap_or(0.0))?);
    let query =
        GateQuery { contract: path.name, partition: path.key, dataset: query.dataset, version: query.version, as_of };
    let (partition, version) = gate.await_partition(&query, wait).await?;
    Ok(([("cache-control", "no-store")], versions::notices(&version.standing), Json(partition)).into_response())
}

page_of!(HoldPage, Hold);

/// List the open holds
#[utoipa::path(
    get, path = "/v1/holds", tag = "gate", params(ContractFilter),
    responses((status = 200, description = "The deliveries that wait for a decision, newest first", body = HoldPage)),
)]
pub async fn list_holds(
    State(registry): State<Arc<Registry>>,
    State(gate): State<Arc<Gate>>,
    Authenticated(caller): Authenticated,
    Query(ContractFilter { contract, limit, cursor }): Query<ContractFilter>,
) -> Answer<Json<HoldPage>> {
    let contracts = registry.permitted_contracts(&caller, Right::Read, contract).await?;
    Ok(Json(gate.open_holds(contracts.as_deref(), &PageRequest { limit, cursor }).await?.into()))
}
