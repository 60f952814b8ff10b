//! Handlers for reference tables.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::feeds::Feeds;
use crate::feeds::store::references::Reference;
use crate::http::body;
use crate::http::extract::{PageQuery, Path, Query};
use crate::http::page::{PageRequest, page_of};
use crate::http::problem::Answer;
use crate::http::schemas::{BatchBytes, SampleForm};

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct ReferencePath {
    /// The reference's name.
    #[param(example = "instruments")]
    name: String,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReferenceQuery {
    /// The sheet of a workbook that has several.
    sheet: Option<String>,
}

/// Store a new version of a reference
#[utoipa::path(
    put, path = "/v1/references/{name}", tag = "feeds", params(ReferencePath, ReferenceQuery),
    request_body(content((BatchBytes = "application/octet-stream"), (SampleForm = "multipart/form-data"))),
    responses(
        (status = 201, description = "The new version", body = Reference),
        (status = 200, description = "The latest version has these very bytes", body = Reference),
        (status = 413, description = "The body is too large"),
        (status = 422, description = "The table is unreadable, has broken rows, or has none"),
    ),
)]
pub async fn put_reference(
    State(feeds): State<Arc<Feeds>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<ReferencePath>,
    Query(query): Query<ReferenceQuery>,
    request: Request,
) -> Answer<(StatusCode, Json<Reference>)> {
    let upload = body::batch(&blobs, request, &["file"]).await?.upload;
    let (reference, is_new) = feeds.put_reference(path.name, upload, query.sheet, &caller.name).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(reference)))
}

/// Describe a reference's latest version
#[utoipa::path(
    get, path = "/v1/references/{name}", tag = "feeds", params(ReferencePath),
    responses((status = 200, description = "The version", body = Reference), (status = 404, description = "No such reference")),
)]
pub async fn get_reference(
    State(feeds): State<Arc<Feeds>>,
    Path(path): Path<ReferencePath>,
) -> Answer<Json<Reference>> {
    let first = PageRequest { limit: Some(1), cursor: None };
    Ok(Json(feeds.reference_versions(&path.name, &first).await?.items.remove(0)))
}

page_of!(ReferencePage, Reference);

/// List references
#[utoipa::path(
    get, path = "/v1/references", tag = "feeds", params(PageQuery),
    responses((status = 200, description = "The latest version of each, by name", body = ReferencePage)),
)]
pub async fn list_references(
    State(feeds): State<Arc<Feeds>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<PageQuery>,
) -> Answer<Json<ReferencePage>> {
    Ok(Json(feeds.list_references(&caller, &query.into()).await?.into()))
}

/// List a reference's versions
#[utoipa::path(
    get, path = "/v1/references/{name}/versions", tag = "feeds", params(ReferencePath, PageQuery),
    responses((status = 200, description = "Newest first", body = ReferencePage), (status = 404, description = "No such reference")),
)]
pub async fn list_reference_versions(
    State(feeds): State<Arc<Feeds>>,
    Path(path): Path<ReferencePath>,
    Query(query): Query<PageQuery>,
) -> Answer<Json<ReferencePage>> {
    Ok(Json(feeds.reference_versions(&path.name, &query.into()).await?.into()))
}
