//! The HTTP handlers that read a contract's versions.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_LOCATION, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;
use sluice_contract::dialect;
use sluice_contract::model::digest_of;
use sluice_contract::model::versions::lifecycle::Standing;
use utoipa::IntoParams;

use super::version_view::ContractVersion;
use crate::http::extract::{ContractPath, PageQuery, Path, Query};
use crate::http::page::page_of;
use crate::http::problem::{Answer, Problem};
use crate::http::schemas::{ContractDocument, ContractYaml};
use crate::registry::Registry;
use crate::registry::store::contracts::VersionInfo;
use crate::registry::versions::FoundVersion;

const JSON: &str = "application/json";
const YAML: &str = "application/yaml";

page_of!(VersionPage, VersionInfo);

/// List a contract's versions
#[utoipa::path(
    get, path = "/v1/contracts/{name}/versions", tag = "contracts",
    params(ContractPath, PageQuery),
    responses(
        (status = 200, description = "Versions, newest first", body = VersionPage),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn list_versions(
    State(registry): State<Arc<Registry>>,
    Path(ContractPath { name }): Path<ContractPath>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<VersionPage>> {
    Ok(Json(registry.list_versions(&name, &page.into()).await?.into()))
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct VersionPath {
    /// The contract's name.
    #[param(example = "trades")]
    pub name: String,
    /// An exact version, `latest`, or a prefix such as `1` or `1.2`.
    #[param(example = "latest")]
    pub version: String,
}

/// Get a contract version
#[utoipa::path(
    get, path = "/v1/contracts/{name}/versions/{version}", tag = "contracts",
    params(VersionPath, ("If-None-Match" = Option<String>, Header, description = "An `ETag` from an earlier answer")),
    responses(
        (status = 200, description = "The version, in YAML if `Accept` asks for it",
            content((ContractVersion = "application/json"), (ContractVersion = "application/yaml")),
            headers(
                ("ETag" = String), ("Content-Location" = String, description = "The exact version"),
                ("Deprecation" = String, description = "When the version was deprecated, if it is"),
                ("Sunset" = String, description = "A deprecated version's sunset"),
            )),
        (status = 304, description = "It still has that `ETag`"),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn get_version(
    State(registry): State<Arc<Registry>>,
    Path(path): Path<VersionPath>,
    headers: HeaderMap,
) -> Answer {
    let found = registry.find_version(&path.name, &path.version).await?;
    let version = ContractVersion::from(&found);
    let accepted = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
    let (media_type, text) = if accepted.contains("yaml") && !accepted.contains("json") {
        (YAML, dialect::yaml_writer::yaml(&serde_json::json!(version)))
    } else {
        (JSON, serde_json::to_string(&version).map_err(|error| Problem::internal(&error.to_string()))?)
    };
    Ok(conditional_response(&headers, &found, "", media_type, text.into()))
}

/// Get a contract version's text
#[utoipa::path(
    get, path = "/v1/contracts/{name}/versions/{version}/source", tag = "contracts",
    params(VersionPath, ("If-None-Match" = Option<String>, Header, description = "An `ETag` from an earlier answer")),
    responses(
        (status = 200, description = "The text, byte for byte as it was registered",
            content((ContractYaml = "application/yaml"), (ContractDocument = "application/json")),
            headers(("ETag" = String, description = "The version's digest"), ("Content-Location" = String))),
        (status = 304, description = "It still has that `ETag`"),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn get_version_source(
    State(registry): State<Arc<Registry>>,
    Path(path): Path<VersionPath>,
    headers: HeaderMap,
) -> Answer {
    let found = registry.find_version(&path.name, &path.version).await?;
    Ok(conditional_response(&headers, &found, "/source", media_type(&found.stored.source), found.stored.source.clone()))
}

pub fn media_type(document: &[u8]) -> &'static str {
    if dialect::is_json(document) { JSON } else { YAML }
}

/// Builds a response with an `ETag`, or a 304 if the request already has that tag. Caches must revalidate every time,
/// since `latest` and version prefixes can resolve to another version.
pub fn conditional_response(
    request: &HeaderMap,
    version: &FoundVersion,
    route: &str,
    media_type: &str,
    body: Bytes,
) -> Response {
    let (location, notices) = (version.stored.summary.route() + route, notices(&version.standing));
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
        (StatusCode::NOT_MODIFIED, headers, notices).into_response()
    } else {
        (headers, notices, [(CONTENT_TYPE, media_type)], body).into_response()
    }
}

/// Returns the `Deprecation` (RFC 9745) and `Sunset` (RFC 8594) headers, if the version has those dates.
pub fn notices(standing: &Standing) -> AppendHeaders<Vec<(&'static str, String)>> {
    let deprecation = standing.deprecated_at.map(|time| ("deprecation", format!("@{}", time.timestamp())));
    let sunset = standing.sunset.map(|time| ("sunset", time.format("%a, %d %b %Y %H:%M:%S GMT").to_string()));
    AppendHeaders(deprecation.into_iter().chain(sunset).collect())
}
