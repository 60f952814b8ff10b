//! Reading and cancelling validations.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::access::Caller;
use super::extract::{Path, Query};
use super::problem::Answer;
use super::{App, run_query};
use crate::report::{self, Report, Summary, Verdict};
use crate::service::page::PageRequest;
use crate::service::{Filter, ServiceError};

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// A contract's name.
    #[param(example = "trades")]
    contract: Option<String>,
    /// An exact version, or a line such as `1` or `1.2`.
    version: Option<String>,
    state: Option<report::State>,
    verdict: Option<Verdict>,
    partition: Option<String>,
    /// List shadow runs, in place of the others.
    #[param(default = false)]
    shadow: Option<bool>,
    /// Submitted at or after this time.
    #[param(value_type = Option<String>, format = DateTime)]
    since: Option<String>,
    /// Submitted before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    until: Option<String>,
    /// How many items a page holds.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ValidationPage {
    items: Vec<Summary>,
    /// The `cursor` for the next page; null on the last.
    next: Option<String>,
}

/// List validations
#[utoipa::path(
    get, path = "/v1/validations", tag = "validations", params(ListQuery),
    responses((status = 200, description = "Reports without their checks, newest first", body = ValidationPage)),
)]
pub async fn list_validations(
    State(service): State<App>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<ValidationPage>> {
    let filter = Filter {
        contract: query.contract,
        version: query.version,
        state: query.state,
        verdict: query.verdict,
        partition: query.partition,
        shadow: query.shadow.unwrap_or(false),
        since: run_query::time("since", query.since.as_deref())?,
        until: run_query::time("until", query.until.as_deref())?,
    };
    let page = service.list_validations(&filter, &PageRequest { limit: query.limit, cursor: query.cursor }).await?;
    Ok(Json(ValidationPage { items: page.items, next: page.next }))
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct ValidationPath {
    /// The validation's id.
    #[param(value_type = Uuid)]
    id: String,
}

impl ValidationPath {
    pub fn id(&self) -> Result<Uuid, ServiceError> {
        super::extract::id_of("validation", &self.id)
    }
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Seconds to wait for its end.
    #[param(default = 0, minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

impl WaitQuery {
    pub fn length(&self) -> Answer<std::time::Duration> {
        run_query::wait(self.wait.unwrap_or(0.0))
    }
}

/// Get a validation
#[utoipa::path(
    get, path = "/v1/validations/{id}", tag = "validations", params(ValidationPath, WaitQuery),
    responses(
        (status = 200, description = "The report, or the progress towards it", body = Report),
        (status = 404, description = "No such validation"),
    ),
)]
pub async fn get_validation(
    State(service): State<App>,
    Path(path): Path<ValidationPath>,
    Query(query): Query<WaitQuery>,
) -> Answer {
    let report = service.await_report(path.id()?, query.length()?).await?;
    let contract = &report.summary.contract;
    let standing = service.standing_of(&contract.name, contract.version.as_deref().unwrap_or_default()).await?;
    Ok((super::lifecycle::notices(&standing), Json(report)).into_response())
}

/// Cancel a validation
#[utoipa::path(
    post, path = "/v1/validations/{id}/cancel", tag = "validations", params(ValidationPath),
    responses(
        (status = 200, description = "The validation, now `cancelled`", body = Report),
        (status = 404, description = "No such validation"),
        (status = 409, description = "It has ended otherwise"),
    ),
)]
pub async fn cancel_validation(
    State(service): State<App>,
    Extension(Caller(caller)): Extension<Caller>,
    Path(path): Path<ValidationPath>,
) -> Answer<Json<Report>> {
    Ok(Json(service.cancel(path.id()?, caller).await?))
}
