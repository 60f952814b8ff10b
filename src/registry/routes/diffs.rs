//! The HTTP handlers that compare two contracts or versions.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use sluice_contract::model::diff::Diff;
use utoipa::{IntoParams, ToSchema};

use crate::blob::Blobs;
use crate::error::ServiceError;
use crate::http::body;
use crate::http::extract::{ContractPath, Path, Query};
use crate::http::pending::DocumentPermit;
use crate::http::problem::{Answer, Problem};
use crate::registry::Registry;
use crate::registry::registration::Text;

/// Two contracts in any dialects, each as its text or as a JSON object.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DiffRequest {
    #[schema(value_type = serde_json::Value, example = "name: trades\nschema: {price: Float64}")]
    old: Box<RawValue>,
    #[schema(value_type = serde_json::Value, example = "name: trades\nschema: {price: Float64, venue: String}")]
    new: Box<RawValue>,
}

/// Compare two contracts
///
/// Nothing is stored.
#[utoipa::path(
    post, path = "/v1/diff", tag = "contracts",
    request_body(content((DiffRequest = "application/json"), (DiffRequest = "multipart/form-data"))),
    responses(
        (status = 200, description = "The changes from `old` to `new`", body = Diff),
        (status = 413, description = "A contract is too large"),
        (status = 422, description = "A contract has errors, all listed under `errors`"),
    ),
)]
pub async fn diff_contracts(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    _permit: DocumentPermit,
    request: Request,
) -> Answer<Json<Diff>> {
    let [old, new] = if body::is_form(request.headers()) {
        body::documents(&blobs, request, ["old", "new"]).await?
    } else {
        // The limit is higher because escaping quotes and line breaks in JSON makes a text longer.
        let body = body::document_with_limit(&blobs, request, 4 * blobs.limits.contract_bytes).await?;
        let asked: DiffRequest = serde_json::from_slice(&body)
            .map_err(|error| Problem::invalid(format!("the body must be JSON with `old` and `new`: {error}")))?;
        [asked.old, asked.new].map(|contract| Bytes::from(body::embedded_text(&contract)))
    };
    let read = async |what, source| {
        Ok::<_, ServiceError>(Arc::new(
            ServiceError::require_valid(what, registry.lint(Text { source, ..Text::default() }).await?)?.0,
        ))
    };
    let (old, new) = (read("old contract", old).await?, read("new contract", new).await?);
    Ok(Json(registry.diff(old, new).await?))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VersionsQuery {
    /// An exact version, `latest`, or a major version.
    #[param(example = "1")]
    old: String,
    #[param(example = "latest")]
    new: String,
}

/// Compare two versions of a contract
#[utoipa::path(
    get, path = "/v1/contracts/{name}/diff", tag = "contracts",
    params(ContractPath, VersionsQuery),
    responses(
        (status = 200, description = "The changes from `old` to `new`", body = Diff),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn diff_versions(
    State(registry): State<Arc<Registry>>,
    Path(ContractPath { name }): Path<ContractPath>,
    Query(query): Query<VersionsQuery>,
) -> Answer<Json<Diff>> {
    let (old, new) = (registry.find_version(&name, &query.old).await?, registry.find_version(&name, &query.new).await?);
    Ok(Json(registry.diff(old.stored.contract.clone(), new.stored.contract.clone()).await?))
}
