//! The HTTP handler that exports a contract version to another format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use sluice_contract::dialect::export::{Export, Target};
use utoipa::IntoParams;

use super::versions::{self, VersionPath};
use crate::http::extract::{Path, Query};
use crate::http::problem::{Answer, Problem};
use crate::http::schemas::{ContractDocument, ContractYaml};
use crate::registry::Registry;

const REPORT_MEDIA_TYPE: &str = "application/vnd.sluice.export+json";

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    dialect: Target,
    /// Only this dataset. Pointblank and JSON Schema need it if the contract has several.
    dataset: Option<String>,
    /// Answer with the text inside a JSON object, beside the list of what was left out.
    #[param(default = false)]
    report: Option<bool>,
}

/// Export a contract version
///
/// A rule that the format cannot express with the same meaning is left out, and listed in a comment in the text.
#[utoipa::path(
    get, path = "/v1/contracts/{name}/versions/{version}/export", tag = "contracts",
    params(VersionPath, ExportQuery, ("If-None-Match" = Option<String>, Header, description = "An `ETag` from an earlier answer")),
    responses(
        (status = 200, description = "The contract in that format",
            content((ContractYaml = "application/yaml"), (ContractDocument = "application/json"), (Export = "application/vnd.sluice.export+json")),
            headers(("ETag" = String), ("Sluice-Left-Out" = u32, description = "How many things were left out"))),
        (status = 304, description = "It still has that `ETag`"),
        (status = 404, description = "No such contract or version"),
    ),
)]
pub async fn export_version(
    State(registry): State<Arc<Registry>>,
    Path(path): Path<VersionPath>,
    Query(query): Query<ExportQuery>,
    uri: axum::http::Uri,
    headers: HeaderMap,
) -> Answer {
    let version = registry.find_version(&path.name, &path.version).await?;
    let export = registry.export(version.stored.contract.clone(), query.dialect, query.dataset).await?;
    let left_out = export.left_out.len();
    let (media_type, text) = match query.report {
        Some(true) => {
            (REPORT_MEDIA_TYPE, serde_json::to_string(&export).map_err(|error| Problem::internal(&error.to_string()))?)
        }
        _ => (versions::media_type(export.text.as_bytes()), export.text),
    };
    let route = format!("/export?{}", uri.query().unwrap_or_default());
    let mut response = versions::conditional_response(&headers, &version, &route, media_type, text.into());
    response.headers_mut().insert("sluice-left-out", left_out.into());
    Ok(response)
}
