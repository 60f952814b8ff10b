//! The HTTP handlers that list checks: all check methods, and the checks that a contract version would run.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use sluice_contract::model::catalogue::reference::{self, CatalogueEntry};
use sluice_contract::model::{Plan, Scope, Tag, TagFilter, TagMatch};
use sluice_contract::report::CheckInfo;
use utoipa::{IntoParams, ToSchema};

use super::versions::{VersionPath, notices};
use crate::error::ServiceError;
use crate::http::extract::{Path, Query};
use crate::http::problem::Answer;
use crate::registry::Registry;
use crate::runner::Runner;

/// Every step method, on one page.
#[derive(Debug, Serialize, ToSchema)]
pub struct Catalogue {
    pub items: Vec<CatalogueEntry>,
    /// Always null.
    next: Option<String>,
}

impl Catalogue {
    pub fn whole() -> Self {
        Self { items: reference::entries(), next: None }
    }
}

/// List the check methods
#[utoipa::path(
    get, path = "/v1/checks", tag = "contracts",
    responses((status = 200, description = "The methods that a step can use, by category", body = Catalogue)),
)]
pub async fn list_checks() -> Json<Catalogue> {
    Json(Catalogue::whole())
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SelectionQuery {
    /// Needed if the contract has several.
    dataset: Option<String>,
    /// Select only the steps with these tags. Needs `tag_match`.
    #[serde(default)]
    #[param(required = false)]
    tag: Vec<Tag>,
    tag_match: Option<TagMatch>,
}

/// What a run would check.
#[derive(Debug, Serialize, ToSchema)]
pub struct CheckSelection {
    #[schema(example = "trades")]
    pub dataset: String,
    pub checks: Vec<CheckInfo>,
    pub filtered_out: Vec<CheckInfo>,
}

impl From<&Plan> for CheckSelection {
    fn from(plan: &Plan) -> Self {
        Self {
            dataset: plan.dataset.name.clone(),
            checks: plan.checks().map(Into::into).collect(),
            filtered_out: plan.filtered_out().map(Into::into).collect(),
        }
    }
}

/// List a contract version's checks
///
/// Tells what a validation with the same `dataset` and tag filter would check, without a batch.
#[utoipa::path(
    get, path = "/v1/contracts/{name}/versions/{version}/checks", tag = "contracts", params(VersionPath, SelectionQuery),
    responses(
        (status = 200, description = "The checks, in the order of a report", body = CheckSelection),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn list_version_checks(
    State(registry): State<Arc<Registry>>,
    State(runner): State<Arc<Runner>>,
    Path(path): Path<VersionPath>,
    Query(query): Query<SelectionQuery>,
) -> Answer {
    let version = registry.find_version(&path.name, &path.version).await?;
    let contract = version.stored.contract.clone();
    let tag_filter = TagFilter::new(query.tag, query.tag_match).map_err(ServiceError::from)?;
    let plan =
        runner.prepare(contract, None, Scope { dataset: query.dataset, tag_filter, ..Scope::default() }).await?.plan;
    Ok((notices(&version.standing), Json(CheckSelection::from(&plan))).into_response())
}
