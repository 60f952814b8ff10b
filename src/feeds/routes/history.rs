//! Handlers for a feed's history: its service-level windows, its past values, and its checks' outcomes.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use sluice_contract::report::window::{WindowRecord, WindowStatus};
use utoipa::{IntoParams, ToSchema};

use crate::auth::middleware::Authenticated;
use crate::feeds::Feeds;
use crate::feeds::check_history::{Alarms, FieldHistory};
use crate::feeds::store::marks::Subject;
use crate::feeds::value_history::{FeedSelector, RememberedValue};
use crate::http::extract::{ContractPath, Path, Query};
use crate::http::page::{PageRequest, page_of};
use crate::http::problem::{Answer, Problem};

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WindowQuery {
    status: Option<WindowStatus>,
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

page_of!(WindowPage, WindowRecord);

/// List the windows of a contract's service level
#[utoipa::path(
    get, path = "/v1/contracts/{name}/windows", tag = "feeds", params(ContractPath, WindowQuery),
    responses((status = 200, description = "Those that are over, newest first", body = WindowPage), (status = 404, description = "No such contract")),
)]
pub async fn list_windows(
    State(feeds): State<Arc<Feeds>>,
    Path(path): Path<ContractPath>,
    Query(WindowQuery { status, limit, cursor }): Query<WindowQuery>,
) -> Answer<Json<WindowPage>> {
    Ok(Json(feeds.list_windows(&path.name, status, &PageRequest { limit, cursor }).await?.into()))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// Either this or `check`.
    column: Option<String>,
    /// A check's id.
    check: Option<String>,
    /// Needed if the contract has several.
    dataset: Option<String>,
}

/// Find where a column or a check last passed and first failed
#[utoipa::path(
    get, path = "/v1/contracts/{name}/history", tag = "feeds", params(ContractPath, HistoryQuery),
    responses(
        (status = 200, description = "Among the deliveries to all versions", body = FieldHistory),
        (status = 404, description = "No such contract, or no delivery has been checked on it"),
    ),
)]
pub async fn get_field_history(
    State(feeds): State<Arc<Feeds>>,
    Path(path): Path<ContractPath>,
    Query(query): Query<HistoryQuery>,
) -> Answer<Json<FieldHistory>> {
    let subject = match (&query.column, &query.check) {
        (Some(column), None) => Subject::Column(column),
        (None, Some(check)) => Subject::Check(check),
        _ => return Err(Problem::invalid("name either a `column` or a `check`")),
    };
    Ok(Json(feeds.field_history(&path.name, query.dataset.as_deref(), subject).await?))
}

/// Count each check's stops and false alarms
#[utoipa::path(
    get, path = "/v1/contracts/{name}/alarms", tag = "feeds", params(ContractPath),
    responses(
        (status = 200, description = "Over the budget's days, or else 30", body = Alarms),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn get_alarms(State(feeds): State<Arc<Feeds>>, Path(path): Path<ContractPath>) -> Answer<Json<Alarms>> {
    Ok(Json(feeds.alarms(&path.name).await?))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ValueQuery {
    #[param(example = "price")]
    column: String,
    /// One for each of the key's columns: numbers without needless zeros, dates and UTC times in ISO form.
    #[param(example = json!(["XS0000000001", "2026-03-31"]))]
    key: Vec<String>,
    /// Needed if the contract has several.
    dataset: Option<String>,
    /// A major version, or any version within it.
    #[param(default = "latest")]
    version: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RememberedValues {
    items: Vec<RememberedValue>,
}

/// Get the values that one key has had
#[utoipa::path(
    get, path = "/v1/contracts/{name}/values", tag = "feeds", params(ContractPath, ValueQuery),
    responses(
        (status = 200, description = "Newest first, each with the time at which it became known", body = RememberedValues),
        (status = 404, description = "No such contract, or none of its steps remembers the column"),
    ),
)]
pub async fn get_values(
    State(feeds): State<Arc<Feeds>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<ContractPath>,
    Query(ValueQuery { column, key, dataset, version }): Query<ValueQuery>,
) -> Answer<Json<RememberedValues>> {
    let feed = FeedSelector { contract: &path.name, dataset: dataset.as_deref(), version: version.as_deref() };
    let items = feeds.value_history(feed, &column, key, &caller).await?;
    Ok(Json(RememberedValues { items }))
}
