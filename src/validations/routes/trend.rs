//! The handler for a contract's scores over time.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::extract::{ContractPath, Path, Query};
use crate::http::page::PageRequest;
use crate::http::problem::Answer;
use crate::http::wait;
use crate::parameters::optional_time;
use crate::validations::Validations;
use crate::validations::store::trend::{Bucket, BucketSize, TrendFilter};

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TrendQuery {
    bucket: Option<BucketSize>,
    /// A time, or a length of time before now.
    #[param(default = "30 days")]
    since: Option<String>,
    #[param(value_type = Option<String>, format = DateTime)]
    until: Option<String>,
    dataset: Option<String>,
    /// An exact version, or a prefix such as `1` or `1.2`.
    version: Option<String>,
    /// Only the batches that name a partition.
    #[param(default = false)]
    deliveries: Option<bool>,
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 500)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Trend {
    bucket: BucketSize,
    items: Vec<Bucket>,
    /// The `cursor` for the next page; null on the last.
    next: Option<String>,
}

/// Get a contract's trend
///
/// Weakened runs and those of drafts are left out.
#[utoipa::path(
    get, path = "/v1/contracts/{name}/trend", tag = "validations",
    params(ContractPath, TrendQuery),
    responses(
        (status = 200, description = "The buckets that have a batch, newest first", body = Trend),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn get_trend(
    State(validations): State<Arc<Validations>>,
    Path(ContractPath { name }): Path<ContractPath>,
    Query(query): Query<TrendQuery>,
) -> Answer<Json<Trend>> {
    let until = optional_time("until", query.until.as_deref())?.unwrap_or(validations.clock.now() + TimeDelta::days(1));
    let since =
        wait::since(query.since.as_deref())?.unwrap_or(until.min(validations.clock.now()) - TimeDelta::days(30));
    let filter = TrendFilter {
        dataset: query.dataset,
        version: query.version,
        deliveries_only: query.deliveries.unwrap_or(false),
        since,
        until,
    };
    let (bucket, request) =
        (query.bucket.unwrap_or_default(), PageRequest { limit: query.limit.or(Some(500)), cursor: query.cursor });
    let page = validations.trend(&name, bucket, filter, &request).await?;
    Ok(Json(Trend { bucket, items: page.items, next: page.next }))
}
