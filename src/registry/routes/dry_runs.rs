//! The HTTP handler that says what registering several contract versions would do.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use serde::{Deserialize, Serialize};
use sluice_contract::model::Dialect;
use sluice_contract::model::versions::lifecycle::Status;
use utoipa::{IntoParams, ToSchema};

use super::contracts::Registered;
use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::Query;
use crate::http::pending::DocumentPermit;
use crate::http::problem::{Answer, Failure, Problem};
use crate::registry::Registry;
use crate::registry::registration::{RegistrationOptions, Text};

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DryRunQuery {
    /// Detected if it is not given.
    dialect: Option<Dialect>,
    /// For contracts that state no name.
    name: Option<String>,
    /// For contracts that state no version.
    version: Option<String>,
    /// `draft` or `active`; by default, active unless a text calls itself a draft.
    status: Option<Status>,
    /// Whether they would be drafts that run in shadow.
    #[param(default = false)]
    shadow: Option<bool>,
}

/// What the registry answers to one contract. Exactly one of the two members is present.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RegistrationOutcome {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registered: Option<Registered>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Box<Problem>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DryRun {
    /// In the order of the form's parts.
    pub items: Vec<RegistrationOutcome>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only describes a body")]
struct ContractsForm {
    #[schema(inline)]
    contract: crate::http::schemas::ContractText,
}

/// Try registering several contract versions
///
/// The form repeats its part `contract`. Each is answered as if those before it had been registered, and nothing is stored.
#[utoipa::path(
    post, path = "/v1/dry-runs", tag = "contracts", params(DryRunQuery),
    request_body(content((ContractsForm = "multipart/form-data"))),
    responses(
        (status = 200, description = "What each registration would give", body = DryRun),
        (status = 413, description = "The contracts are too large"),
    ),
)]
pub async fn dry_run_registrations(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Query(DryRunQuery { dialect, name, version, status, shadow }): Query<DryRunQuery>,
    _permit: DocumentPermit,
    request: Request,
) -> Answer<Json<DryRun>> {
    let text = |source| Text { source, dialect, name: name.clone(), version: version.clone() };
    let texts = body::repeated_documents(&blobs, request, "contract").await?.into_iter().map(text).collect();
    let options = RegistrationOptions { status, shadow: shadow.unwrap_or(false), dry_run: true };
    let outcomes = registry.register_dry(texts, options, &caller).await?.into_iter().map(|outcome| match outcome {
        Ok(registration) => {
            RegistrationOutcome { registered: Some(Registered::new(registration, true)), problem: None }
        }
        Err(refusal) => RegistrationOutcome { registered: None, problem: Some(Failure::from(refusal)) },
    });
    Ok(Json(DryRun { items: outcomes.collect() }))
}
