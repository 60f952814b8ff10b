//! Registering, listing and linting contracts.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::extract::{PageQuery, Path, Query};
use super::openapi::{ContractDocument, ContractText};
use super::problem::Answer;
use super::{App, body, versions};
use crate::contract::changes::Change;
use crate::contract::{Contract, Diagnostic, Dialect};
use crate::dialect::Linted;
use crate::service::registry::{ContractOverview, Draft, VersionSummary};

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DraftQuery {
    /// Detected if it is not given.
    dialect: Option<Dialect>,
    /// For a contract that states no name.
    name: Option<String>,
    /// For a contract that states no version. With neither, the registry counts up from 1.
    version: Option<String>,
}

impl DraftQuery {
    async fn with_body(self, service: &App, request: Request) -> Answer<Draft> {
        let source = body::document(service, request).await?;
        Ok(Draft { source, dialect: self.dialect, name: self.name, version: self.version })
    }
}

/// A version that is now in the registry.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Registered {
    #[serde(flatten)]
    pub summary: VersionSummary,
    pub warnings: Vec<Diagnostic>,
    /// Against the version that this one follows.
    pub changes: Vec<Change>,
}

/// Register a contract version
///
/// The text is kept byte for byte, and a version never changes.
#[utoipa::path(
    post, path = "/v1/contracts", tag = "contracts", params(DraftQuery),
    request_body(content((ContractText = "application/yaml"), (ContractDocument = "application/json"))),
    responses(
        (status = 201, description = "Registered", body = Registered, headers(("Location" = String, description = "The version"))),
        (status = 200, description = "The same text was registered before", body = Registered),
        (status = 409, description = "The version is registered with other content"),
        (status = 413, description = "The contract is too large"),
        (status = 422, description = "The contract has errors, all listed under `errors`"),
    ),
)]
pub async fn register_contract(
    State(service): State<App>,
    Extension(Caller(caller)): Extension<Caller>,
    Query(query): Query<DraftQuery>,
    request: Request,
) -> Answer {
    let registration = service.register(query.with_body(&service, request).await?, caller).await?;
    let summary = registration.summary;
    let location = versions::location(&summary);
    let status = if registration.is_new { StatusCode::CREATED } else { StatusCode::OK };
    let registered = Registered { summary, warnings: registration.warnings, changes: registration.changes };
    Ok((status, [(LOCATION, location)], Json(registered)).into_response())
}

/// Everything that is wrong with a contract.
#[derive(Debug, Serialize, ToSchema)]
pub struct LintResult {
    /// Whether the contract can be registered and run.
    #[schema(example = false)]
    pub valid: bool,
    pub name: Option<String>,
    pub version: Option<String>,
    pub dialect: Option<Dialect>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl From<Linted<Contract>> for LintResult {
    fn from(Linted { value, errors, warnings }: Linted<Contract>) -> Self {
        let dialect = value.as_ref().map(|contract| contract.dialect);
        let (name, version) = value.map(|contract| (contract.name, contract.version)).unzip();
        Self { valid: name.is_some(), name, version: version.flatten(), dialect, errors, warnings }
    }
}

/// Lint a contract
///
/// Lists every error and warning at once, and stores nothing.
#[utoipa::path(
    post, path = "/v1/lint", tag = "contracts", params(DraftQuery),
    request_body(content((ContractText = "application/yaml"), (ContractDocument = "application/json"))),
    responses(
        (status = 200, description = "The problems found, if any", body = LintResult),
        (status = 413, description = "The contract is too large"),
    ),
)]
pub async fn lint_contract(
    State(service): State<App>,
    Query(query): Query<DraftQuery>,
    request: Request,
) -> Answer<Json<LintResult>> {
    Ok(Json(service.lint(query.with_body(&service, request).await?).await?.into()))
}

/// A contract, as its latest version describes it.
#[derive(Debug, Serialize, ToSchema)]
pub struct ContractSummary {
    #[serde(flatten)]
    latest: VersionSummary,
    /// Newest first.
    #[schema(example = json!(["1.2.0", "1.1.0"]))]
    versions: Vec<String>,
}

impl From<ContractOverview> for ContractSummary {
    fn from(overview: ContractOverview) -> Self {
        Self { latest: overview.latest, versions: overview.versions.into_iter().rev().collect() }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ContractPage {
    items: Vec<ContractSummary>,
    /// The `cursor` for the next page; null on the last.
    next: Option<String>,
}

/// List contracts
#[utoipa::path(
    get, path = "/v1/contracts", tag = "contracts", params(PageQuery),
    responses((status = 200, description = "Contracts, newest first", body = ContractPage)),
)]
pub async fn list_contracts(State(service): State<App>, Query(page): Query<PageQuery>) -> Answer<Json<ContractPage>> {
    let page = service.list_contracts(&page.into()).await?;
    Ok(Json(ContractPage { items: page.items.into_iter().map(Into::into).collect(), next: page.next }))
}

/// Get a contract
#[utoipa::path(
    get, path = "/v1/contracts/{name}", tag = "contracts",
    params(("name" = String, Path, description = "The contract's name", example = "trades")),
    responses(
        (status = 200, description = "The contract's latest version, and the list of all", body = ContractSummary),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn get_contract(State(service): State<App>, Path(name): Path<String>) -> Answer<Json<ContractSummary>> {
    Ok(Json(service.contract_overview(&name).await?.into()))
}
