//! Reading a contract's versions.

use axum::Json;
use axum::extract::State;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_LOCATION, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{PageQuery, Path, Query};
use super::openapi::{ContractDocument, ContractText};
use super::problem::{Answer, Problem};
use super::{App, segment};
use crate::contract::{ColumnMeaning, OnViolation, ReadOptions, SchemaMatch, Thresholds, digest_of};
use crate::dialect;
use crate::report::CheckInfo;
use crate::service::registry::{StoredVersion, VersionSummary};

const JSON: &str = "application/json";
const YAML: &str = "application/yaml";

#[derive(Debug, Serialize, ToSchema)]
pub struct VersionPage {
    items: Vec<VersionSummary>,
    /// The `cursor` for the next page; null on the last.
    next: Option<String>,
}

/// List a contract's versions
#[utoipa::path(
    get, path = "/v1/contracts/{name}/versions", tag = "contracts",
    params(("name" = String, Path, description = "The contract's name", example = "trades"), PageQuery),
    responses(
        (status = 200, description = "Versions, newest first", body = VersionPage),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn list_versions(
    State(service): State<App>,
    Path(name): Path<String>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<VersionPage>> {
    let page = service.list_versions(&name, &page.into()).await?;
    Ok(Json(VersionPage { items: page.items, next: page.next }))
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct VersionPath {
    /// The contract's name.
    #[param(example = "trades")]
    name: String,
    /// An exact version, `latest`, or a line such as `1` or `1.2`.
    #[param(example = "latest")]
    version: String,
}

/// A contract version as Sluice understands it.
#[derive(Debug, Serialize, ToSchema)]
pub struct ContractVersion {
    #[serde(flatten)]
    summary: VersionSummary,
    on_violation: Option<OnViolation>,
    allow_empty: bool,
    /// Each column's type, in order. Alternatives are joined by `or`; an empty text is any type.
    #[schema(example = json!({"trade_id": "String", "price": "Decimal(18,6)"}))]
    schema: Option<IndexMap<String, String>>,
    schema_match: Option<SchemaMatch>,
    columns: IndexMap<String, ColumnMeaning>,
    read: ReadOptions,
    thresholds: Thresholds,
    /// As written.
    #[schema(value_type = Vec<HashMap<String, serde_json::Value>>, example = json!([{"col_vals_gt": {"columns": "price", "value": 0}}]))]
    steps: serde_json::Value,
    /// What the schema and the steps come to, under the ids that reports use.
    checks: Vec<CheckInfo>,
    /// Top-level keys that Sluice does not know.
    #[schema(value_type = HashMap<String, serde_json::Value>)]
    extensions: serde_json::Map<String, serde_json::Value>,
}

impl From<&StoredVersion> for ContractVersion {
    fn from(stored: &StoredVersion) -> Self {
        let contract = &stored.contract;
        Self {
            summary: stored.summary.clone(),
            on_violation: contract.on_violation,
            allow_empty: contract.allow_empty,
            schema: contract
                .schema()
                .map(|schema| schema.columns.iter().map(|column| (column.name.clone(), column.type_names())).collect()),
            schema_match: contract.schema().map(|schema| schema.matching),
            columns: contract.columns.clone(),
            read: contract.read.clone(),
            thresholds: contract.thresholds,
            steps: contract.steps.clone(),
            checks: contract.checks.iter().map(Into::into).collect(),
            extensions: contract.extensions.clone(),
        }
    }
}

/// Get a contract version
#[utoipa::path(
    get, path = "/v1/contracts/{name}/versions/{version}", tag = "contracts",
    params(VersionPath, ("If-None-Match" = Option<String>, Header, description = "An `ETag` from an earlier answer")),
    responses(
        (status = 200, description = "The version, in YAML if `Accept` asks for it",
            content((ContractVersion = "application/json"), (ContractVersion = "application/yaml")),
            headers(("ETag" = String), ("Content-Location" = String, description = "The exact version"))),
        (status = 304, description = "It still has that `ETag`"),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn get_version(State(service): State<App>, Path(path): Path<VersionPath>, headers: HeaderMap) -> Answer {
    let stored = service.find_version(&path.name, &path.version).await?;
    let version = ContractVersion::from(&*stored);
    let accepted = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
    let (media_type, text) = if accepted.contains("yaml") && !accepted.contains("json") {
        (YAML, serde_yaml::to_string(&version).map_err(|error| error.to_string()))
    } else {
        (JSON, serde_json::to_string(&version).map_err(|error| error.to_string()))
    };
    let text = text.map_err(|cause| Problem::internal(&cause))?;
    Ok(revalidated(&headers, location(&stored.summary), media_type, text.into()))
}

/// Get a contract version's text
#[utoipa::path(
    get, path = "/v1/contracts/{name}/versions/{version}/source", tag = "contracts",
    params(VersionPath, ("If-None-Match" = Option<String>, Header, description = "An `ETag` from an earlier answer")),
    responses(
        (status = 200, description = "The text, byte for byte as it was registered",
            content((ContractText = "application/yaml"), (ContractDocument = "application/json")),
            headers(("ETag" = String, description = "The version's digest"), ("Content-Location" = String))),
        (status = 304, description = "It still has that `ETag`"),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn get_version_source(
    State(service): State<App>,
    Path(path): Path<VersionPath>,
    headers: HeaderMap,
) -> Answer {
    let stored = service.find_version(&path.name, &path.version).await?;
    let media_type = if dialect::is_json(&stored.source) { JSON } else { YAML };
    Ok(revalidated(&headers, location(&stored.summary) + "/source", media_type, stored.source.clone()))
}

pub fn location(summary: &VersionSummary) -> String {
    format!("/v1/contracts/{}/versions/{}", segment(&summary.name), segment(&summary.version))
}

/// Caches must ask each time, since `latest` and lines move; the `ETag` makes asking cheap.
fn revalidated(request: &HeaderMap, location: String, media_type: &str, body: Bytes) -> Response {
    let tag = format!("\"{}\"", digest_of(&body));
    let mut known =
        request.get_all(IF_NONE_MATCH).iter().filter_map(|tags| tags.to_str().ok()).flat_map(|tags| tags.split(','));
    let is_unchanged = known.any(|known| [&tag, "*"].contains(&known.trim().trim_start_matches("W/")));
    let headers = [
        (ETAG, tag),
        (CONTENT_LOCATION, location),
        (CACHE_CONTROL, "no-cache".to_owned()),
        (VARY, "accept".to_owned()),
    ];
    if is_unchanged {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, [(CONTENT_TYPE, media_type)], body).into_response()
    }
}
