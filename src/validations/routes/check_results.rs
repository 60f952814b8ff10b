//! The handler that lists the results of single checks.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use sluice_contract::report::Status;
use utoipa::IntoParams;
use uuid::Uuid;

use crate::auth::middleware::Authenticated;
use crate::auth::rights::{Caller, Right};
use crate::http::extract::Query;
use crate::http::page::{Page, PageRequest, page_of};
use crate::http::problem::Answer;
use crate::http::wait;
use crate::parameters::optional_time;
use crate::validations::Validations;
use crate::validations::check_results::{CheckResultFilter, ListedCheckResult};

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CheckResultQuery {
    /// The owner that a contract's latest version names.
    owner: Option<String>,
    /// A contract's name.
    contract: Option<String>,
    /// The column that a check tests.
    column: Option<String>,
    /// It may be repeated.
    #[serde(default)]
    #[param(required = false)]
    status: Vec<Status>,
    /// A validation's id.
    validation: Option<Uuid>,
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

impl CheckResultQuery {
    pub async fn run(self, validations: &Validations, caller: &Caller) -> Answer<Page<ListedCheckResult>> {
        let registry = &validations.registry;
        let filter = CheckResultFilter {
            contracts: match registry.readable_contracts(caller, self.contract, self.owner).await? {
                Some(names) => names,
                None => registry.contract_names(caller, Right::Read).await?,
            },
            validation: self.validation,
            column: self.column,
            statuses: self.status,
            since: wait::since(self.since.as_deref())?,
            until: optional_time("until", self.until.as_deref())?,
        };
        let request = PageRequest { limit: self.limit, cursor: self.cursor };
        Ok(validations.list_check_results(&filter, &request, caller).await?)
    }
}

page_of!(CheckResultPage, ListedCheckResult);

/// List the results of single checks
///
/// They come from the reports of all contracts that the caller may read, except shadow runs.
#[utoipa::path(
    get, path = "/v1/check-results", tag = "validations", params(CheckResultQuery),
    responses((status = 200, description = "Those of the newest report first", body = CheckResultPage)),
)]
pub async fn list_check_results(
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<CheckResultQuery>,
) -> Answer<Json<CheckResultPage>> {
    Ok(Json(query.run(&validations, &caller).await?.into()))
}
