//! The HTTP handlers for partitions and open holds.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use chrono::NaiveDate;
use serde::Deserialize;
use sluice_contract::report::partition::{Partition, PartitionStatus};
use utoipa::IntoParams;

use crate::auth::middleware::Authenticated;
use crate::auth::rights::Caller;
use crate::gate::Gate;
use crate::gate::partition_list::{ListedPartition, PartitionFilter};
use crate::gate::partitions::GateQuery;
use crate::gate::store::holds::Hold;
use crate::http::extract::{ContractPath, Path, Query};
use crate::http::page::{Page, PageRequest, page_of};
use crate::http::problem::Answer;
use crate::http::wait;
use crate::parameters::optional_time;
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
    /// A major version, or any version within it. `latest` falls back to what was delivered before it went live.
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
        (status = 200, description = "Its status, and its current batch", body = Partition),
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

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PartitionListQuery {
    /// Needed if the contract has several.
    pub dataset: Option<String>,
    /// A major version, or any version within it. `latest` falls back to what was delivered before it went live.
    #[param(default = "latest")]
    pub version: Option<String>,
    /// It may be repeated.
    #[serde(default)]
    #[param(required = false)]
    status: Vec<PartitionStatus>,
    /// The first day.
    from: Option<NaiveDate>,
    /// The last day.
    to: Option<NaiveDate>,
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

impl PartitionListQuery {
    pub async fn run(self, gate: &Gate, contract: &str) -> Answer<Page<ListedPartition>> {
        let asked = gate.asked_feed(contract, self.dataset.as_deref(), self.version.as_deref()).await?;
        let filter = PartitionFilter { statuses: self.status, from: self.from, to: self.to };
        Ok(gate.list_partitions(&asked, &filter, &PageRequest { limit: self.limit, cursor: self.cursor }).await?)
    }
}

page_of!(PartitionPage, ListedPartition);

/// List a contract's partitions
///
/// The days that should have a partition and have none are listed as `missing`.
#[utoipa::path(
    get, path = "/v1/contracts/{name}/partitions", tag = "gate", params(ContractPath, PartitionListQuery),
    responses(
        (status = 200, description = "The latest date first", body = PartitionPage),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn list_partitions(
    State(gate): State<Arc<Gate>>,
    Path(ContractPath { name }): Path<ContractPath>,
    Query(query): Query<PartitionListQuery>,
) -> Answer<Json<PartitionPage>> {
    Ok(Json(query.run(&gate, &name).await?.into()))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HoldQuery {
    /// A contract's name.
    contract: Option<String>,
    /// The owner that a contract's latest version names.
    owner: Option<String>,
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

impl HoldQuery {
    pub async fn run(self, gate: &Gate, caller: &Caller) -> Answer<Page<Hold>> {
        let contracts = gate.registry.readable_contracts(caller, self.contract, self.owner).await?;
        Ok(gate.open_holds(contracts.as_deref(), &PageRequest { limit: self.limit, cursor: self.cursor }).await?)
    }
}

page_of!(HoldPage, Hold);

/// List the open holds
#[utoipa::path(
    get, path = "/v1/holds", tag = "gate", params(HoldQuery),
    responses((status = 200, description = "The deliveries that wait for a decision, newest first", body = HoldPage)),
)]
pub async fn list_holds(
    State(gate): State<Arc<Gate>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<HoldQuery>,
) -> Answer<Json<HoldPage>> {
    Ok(Json(query.run(&gate, &caller).await?.into()))
}
