//! Reading and cancelling validations.

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Deserialize;
use sluice_contract::report::{self, Report, Summary, Verdict};
use utoipa::IntoParams;

use super::run_query;
use crate::app::routes::App;
use crate::app::service::Filter;
use crate::auth::middleware::Known;
use crate::auth::rights::Right;
use crate::auth::scope::shown_to;
use crate::http::extract::{IdPath, Path, Query};
use crate::http::page::PageRequest;
use crate::http::problem::Answer;
use crate::runner::options::optional_time;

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
    /// Submitted at or after this time, or within a length of time such as `7d`.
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

crate::app::routes::page_of!(ValidationPage, Summary);

/// List validations
#[utoipa::path(
    get, path = "/v1/validations", tag = "validations", params(ListQuery),
    responses((status = 200, description = "Reports without their checks, newest first", body = ValidationPage)),
)]
pub async fn list_validations(
    State(service): State<App>,
    Known(caller): Known,
    Query(query): Query<ListQuery>,
) -> Answer<Json<ValidationPage>> {
    let filter = Filter {
        contracts: service.contracts_within(&caller, Right::Read, query.contract).await?,
        version: query.version,
        state: query.state,
        verdict: query.verdict,
        partition: query.partition,
        shadow: query.shadow.unwrap_or(false),
        since: super::run_query::since(query.since.as_deref())?,
        until: optional_time("until", query.until.as_deref())?,
    };
    Ok(Json(service.list_validations(&filter, &PageRequest { limit: query.limit, cursor: query.cursor }).await?.into()))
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
    get, path = "/v1/validations/{id}", tag = "validations", params(IdPath, WaitQuery),
    responses(
        (status = 200, description = "The report, or the progress towards it", body = Report),
        (status = 404, description = "No such validation"),
    ),
)]
pub async fn get_validation(
    State(service): State<App>,
    Known(caller): Known,
    Path(path): Path<IdPath>,
    Query(query): Query<WaitQuery>,
) -> Answer {
    let report = service.await_report(path.of("validation")?, query.length()?).await?;
    let contract = &report.summary.contract;
    let standing = service.standing_of(&contract.name, contract.version.as_deref().unwrap_or_default()).await?;
    Ok((crate::registry::routes::lifecycle::notices(&standing), Json(shown_to(&caller, report))).into_response())
}

/// Cancel a validation
#[utoipa::path(
    post, path = "/v1/validations/{id}/cancel", tag = "validations", params(IdPath),
    responses(
        (status = 200, description = "The validation, now `cancelled`", body = Report),
        (status = 404, description = "No such validation"),
        (status = 409, description = "It has ended otherwise"),
    ),
)]
pub async fn cancel_validation(
    State(service): State<App>,
    Known(caller): Known,
    Path(path): Path<IdPath>,
) -> Answer<Json<Report>> {
    Ok(Json(shown_to(&caller, service.cancel(path.of("validation")?, &caller.name).await?)))
}
