//! The HTTP handlers that register, list and lint contracts.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use sluice_contract::dialect::Linted;
use sluice_contract::model::diff::{Change, Party};
use sluice_contract::model::versions::lifecycle::Status;
use sluice_contract::model::versions::version::Bump;
use sluice_contract::model::{Contract, Diagnostic, Dialect};
use utoipa::{IntoParams, ToSchema};

use super::versions;
use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{ContractPath, Path, Query};
use crate::http::page::{PageRequest, page_of};
use crate::http::pending::DocumentPermit;
use crate::http::problem::Answer;
use crate::http::schemas::{ContractDocument, ContractText};
use crate::registry::Registry;
use crate::registry::registration::{Registration, RegistrationOptions, Text};
use crate::registry::store::contracts::VersionInfo;
use crate::registry::versions::ContractOverview;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LintQuery {
    /// Detected if it is not given.
    dialect: Option<Dialect>,
    /// For a contract that states no name.
    name: Option<String>,
    /// For a contract that states no version.
    version: Option<String>,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RegisterQuery {
    /// Detected if it is not given.
    dialect: Option<Dialect>,
    /// For a contract that states no name.
    name: Option<String>,
    /// For a contract that states no version. With neither, the registry counts up from 1.
    version: Option<String>,
    /// `draft` or `active`; by default, active unless the text calls itself a draft.
    status: Option<Status>,
    /// Register a draft that is run beside each of the contract's validations.
    #[param(default = false)]
    shadow: Option<bool>,
    /// Answer as if, and store nothing.
    #[param(default = false)]
    dry_run: Option<bool>,
}

/// A version that is in the registry, or after a dry run would be.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Registered {
    #[serde(flatten)]
    pub version: VersionInfo,
    #[schema(example = false)]
    pub dry_run: bool,
    /// False if the same text was registered before.
    #[serde(default)]
    pub is_new: bool,
    pub warnings: Vec<Diagnostic>,
    /// The version that this one follows.
    #[schema(example = "1.1.0")]
    pub predecessor: Option<String>,
    /// The highest level among the changes.
    pub bump: Bump,
    /// Against the predecessor, the gravest first.
    pub changes: Vec<Change>,
    /// The predecessor's consumers and the subscribers to its major version, if they lose a promise.
    pub affected_consumers: Vec<String>,
}

impl Registered {
    pub fn new(Registration { is_new, version, warnings, diff }: Registration, dry_run: bool) -> Self {
        let first = Self {
            version,
            dry_run,
            is_new,
            warnings,
            predecessor: None,
            bump: Bump::None,
            changes: Vec::new(),
            affected_consumers: Vec::new(),
        };
        let Some(diff) = diff else { return first };
        let affects_consumers = diff.changes.iter().any(|change| change.affects.contains(&Party::Consumers));
        let affected_consumers = if affects_consumers { diff.consumers } else { Vec::new() };
        Self { predecessor: diff.old_version, bump: diff.bump, changes: diff.changes, affected_consumers, ..first }
    }
}

/// Register a contract version
///
/// The text is kept byte for byte, and a version never changes. A semantic version must be as far from its
/// predecessor as its changes demand.
#[utoipa::path(
    post, path = "/v1/contracts", tag = "contracts", params(RegisterQuery),
    request_body(content((ContractText = "application/yaml"), (ContractDocument = "application/json"))),
    responses(
        (status = 201, description = "Registered", body = Registered, headers(("Location" = String, description = "The version"))),
        (status = 200, description = "The same text was registered before, or this was a dry run", body = Registered),
        (status = 409, description = "The version is registered with other content, or its number is too small for its `changes`"),
        (status = 413, description = "The contract is too large"),
        (status = 422, description = "The contract has errors, all listed under `errors`"),
    ),
)]
pub async fn register_contract(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<RegisterQuery>,
    _permit: DocumentPermit,
    request: Request,
) -> Answer {
    let RegisterQuery { dialect, name, version, status, shadow, dry_run } = query;
    let text = Text { source: body::document(&blobs, request).await?, dialect, name, version };
    let options = RegistrationOptions { status, shadow: shadow.unwrap_or(false), dry_run: dry_run.unwrap_or(false) };
    let registration = registry.register(text, options, &caller).await?;
    let status = if registration.is_new && !options.dry_run { StatusCode::CREATED } else { StatusCode::OK };
    let location = (!options.dry_run).then(|| [(LOCATION, registration.version.summary.route())]);
    let notices = versions::notices(&registration.version.standing);
    Ok((status, location, notices, Json(Registered::new(registration, options.dry_run))).into_response())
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
    post, path = "/v1/lint", tag = "contracts", params(LintQuery),
    request_body(content((ContractText = "application/yaml"), (ContractDocument = "application/json"))),
    responses(
        (status = 200, description = "The problems found, if any", body = LintResult),
        (status = 413, description = "The contract is too large"),
    ),
)]
pub async fn lint_contract(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Query(LintQuery { dialect, name, version }): Query<LintQuery>,
    _permit: DocumentPermit,
    request: Request,
) -> Answer<Json<LintResult>> {
    let source = body::document(&blobs, request).await?;
    Ok(Json(registry.lint(Text { source, dialect, name, version }).await?.into()))
}

/// A contract, as its latest version describes it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ContractSummary {
    #[serde(flatten)]
    pub latest: VersionInfo,
    /// Newest first.
    #[schema(example = json!(["1.2.0", "1.1.0"]))]
    pub versions: Vec<String>,
}

impl From<ContractOverview> for ContractSummary {
    fn from(overview: ContractOverview) -> Self {
        Self { latest: overview.latest, versions: overview.versions.into_iter().rev().collect() }
    }
}

page_of!(ContractPage, ContractSummary);

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ContractQuery {
    /// The owner that a contract's latest version names.
    owner: Option<String>,
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// List contracts
#[utoipa::path(
    get, path = "/v1/contracts", tag = "contracts", params(ContractQuery),
    responses((status = 200, description = "Contracts, newest first", body = ContractPage)),
)]
pub async fn list_contracts(
    State(registry): State<Arc<Registry>>,
    Authenticated(caller): Authenticated,
    Query(ContractQuery { owner, limit, cursor }): Query<ContractQuery>,
) -> Answer<Json<ContractPage>> {
    Ok(Json(registry.list_contracts(&caller, owner.as_deref(), &PageRequest { limit, cursor }).await?.into()))
}

/// Get a contract
#[utoipa::path(
    get, path = "/v1/contracts/{name}", tag = "contracts",
    params(ContractPath),
    responses(
        (status = 200, description = "The contract's latest version, and the list of all", body = ContractSummary),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn get_contract(
    State(registry): State<Arc<Registry>>,
    Path(ContractPath { name }): Path<ContractPath>,
) -> Answer {
    let contract = ContractSummary::from(registry.contract_overview(&name).await?);
    Ok((versions::notices(&contract.latest.standing), Json(contract)).into_response())
}
