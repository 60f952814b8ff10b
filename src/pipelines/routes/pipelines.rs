//! Handlers that register, list and read pipelines.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use sluice_contract::dialect;
use sluice_contract::model::Diagnostic;
use sluice_contract::report::segment;
use utoipa::{IntoParams, ToSchema};

use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{PageQuery, Path, Query};
use crate::http::page::page_of;
use crate::http::pending::DocumentPermit;
use crate::http::problem::Answer;
use crate::http::schemas::{ContractText, JsonDocument};
use crate::pipelines::Pipelines;
use crate::pipelines::registration::PipelineRegistration;
use crate::pipelines::store::pipelines::PipelineVersion;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PipelinePath {
    /// The pipeline's name.
    #[param(example = "daily-orders")]
    pub name: String,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NameQuery {
    /// For a pipeline that states none. By default, its last contract's.
    name: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct RegisteredPipeline {
    #[serde(flatten)]
    version: PipelineVersion,
    warnings: Vec<Diagnostic>,
}

/// Register a pipeline
///
/// Its inline contracts are registered too. It needs `manage` on its own name and on each of its contracts.
#[utoipa::path(
    post, path = "/v1/pipelines", tag = "pipelines", params(NameQuery),
    request_body(content((ContractText = "application/yaml"), (JsonDocument = "application/json"))),
    responses(
        (status = 201, description = "Its new version", body = RegisteredPipeline, headers(("Location" = String))),
        (status = 200, description = "Its latest version has this very text", body = RegisteredPipeline),
        (status = 404, description = "It names a contract that is not registered"),
        (status = 409, description = "An inline contract has changed, and its version has not, or not enough"),
        (status = 422, description = "It has errors, or its transform cannot give its target's schema"),
    ),
)]
pub async fn register_pipeline(
    State(pipelines): State<Arc<Pipelines>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<NameQuery>,
    _permit: DocumentPermit,
    request: Request,
) -> Answer {
    let text = body::document(&blobs, request).await?;
    let PipelineRegistration { is_new, version, warnings } =
        pipelines.register_pipeline(text, query.name, &caller).await?;
    let location = [(LOCATION, format!("/v1/pipelines/{}", segment(&version.name)))];
    Ok((
        if is_new { StatusCode::CREATED } else { StatusCode::OK },
        location,
        Json(RegisteredPipeline { version, warnings }),
    )
        .into_response())
}

page_of!(PipelinePage, PipelineVersion);

/// List pipelines
#[utoipa::path(
    get, path = "/v1/pipelines", tag = "pipelines", params(PageQuery),
    responses((status = 200, description = "The latest version of each, newest first", body = PipelinePage)),
)]
pub async fn list_pipelines(
    State(pipelines): State<Arc<Pipelines>>,
    Authenticated(caller): Authenticated,
    Query(page): Query<PageQuery>,
) -> Answer<Json<PipelinePage>> {
    Ok(Json(pipelines.list_pipelines(&caller, &page.into()).await?.into()))
}

#[derive(Serialize, ToSchema)]
pub struct PipelineWithText {
    #[serde(flatten)]
    version: PipelineVersion,
    /// As it was registered.
    text: String,
}

/// Get a pipeline
#[utoipa::path(
    get, path = "/v1/pipelines/{name}", tag = "pipelines", params(PipelinePath),
    responses((status = 200, description = "Its latest version", body = PipelineWithText), (status = 404, description = "No such pipeline")),
)]
pub async fn get_pipeline(
    State(pipelines): State<Arc<Pipelines>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<PipelinePath>,
) -> Answer<Json<PipelineWithText>> {
    let (version, text) = pipelines.readable_pipeline(&path.name, &caller).await?;
    Ok(Json(PipelineWithText { version, text: dialect::decode(&text).unwrap_or_default().into_owned() }))
}
