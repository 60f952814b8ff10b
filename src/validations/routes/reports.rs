//! Handlers that list, read and cancel validations.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Deserialize;
use sluice_contract::report::{self, Report, Summary, Verdict};
use utoipa::IntoParams;

use crate::auth::middleware::Authenticated;
use crate::auth::rights::Caller;
use crate::http::extract::{IdPath, Path, Query};
use crate::http::page::{Page, PageRequest, page_of};
use crate::http::problem::Answer;
use crate::http::wait::{self, WaitQuery};
use crate::parameters::optional_time;
use crate::registry::Registry;
use crate::registry::routes::versions;
use crate::validations::Validations;
use crate::validations::reports::shown_to;
use crate::validations::store::history::Filter;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// A contract's name.
    contract: Option<String>,
    /// The owner that a contract's latest version names.
    owner: Option<String>,
    /// An exact version, or a prefix such as `1` or `1.2`.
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
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

impl ListQuery {
    pub async fn run(self, validations: &Validations, caller: &Caller) -> Answer<Page<Summary>> {
        let filter = Filter {
            contracts: validations.registry.readable_contracts(caller, self.contract, self.owner).await?,
            version: self.version,
            state: self.state,
            verdict: self.verdict,
            partition: self.partition,
            shadow: self.shadow.unwrap_or(false),
            since: wait::since(self.since.as_deref())?,
            until: optional_time("until", self.until.as_deref())?,
        };
        Ok(validations.list_validations(&filter, &PageRequest { limit: self.limit, cursor: self.cursor }).await?)
    }
}

page_of!(ValidationPage, Summary);

/// List validations
#[utoipa::path(
    get, path = "/v1/validations", tag = "validations", params(ListQuery),
    responses((status = 200, description = "Reports without their checks, newest first", body = ValidationPage)),
)]
pub async fn list_validations(
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<ListQuery>,
) -> Answer<Json<ValidationPage>> {
    Ok(Json(query.run(&validations, &caller).await?.into()))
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
    State(registry): State<Arc<Registry>>,
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
    Query(query): Query<WaitQuery>,
) -> Answer {
    let report = validations.await_report(path.of("validation")?, query.length()?).await?;
    let contract = &report.summary.contract;
    let standing = registry.standing_of(&contract.name, contract.version.as_deref().unwrap_or_default()).await?;
    Ok((versions::notices(&standing), Json(shown_to(&caller, report))).into_response())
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
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
) -> Answer<Json<Report>> {
    Ok(Json(shown_to(&caller, validations.cancel(path.of("validation")?, &caller.name).await?)))
}
