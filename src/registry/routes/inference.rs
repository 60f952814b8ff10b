//! The HTTP handler that drafts a contract from a sample.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::Query;
use crate::http::problem::Answer;
use crate::http::schemas::{BatchBytes, ContractYaml, SampleForm};
use crate::registry::Registry;
use crate::runner::inference::Inference;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InferQuery {
    /// The contract's name; by default the sample file's.
    name: Option<String>,
    /// The sheet of a workbook that has several.
    sheet: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct DraftedContract {
    /// In YAML, with its comments.
    #[schema(example = "contract:\n  name: trades\n  schema:\n    price: Float64\n")]
    contract: String,
}

/// Draft a contract
///
/// Gives types, `read` options and modest rules that the sample passes, and stores nothing. A form may repeat its
/// part `file`, with one sample in each.
#[utoipa::path(
    post, path = "/v1/infer", tag = "contracts", params(InferQuery),
    request_body(content((BatchBytes = "application/octet-stream"), (SampleForm = "multipart/form-data"))),
    responses(
        (status = 200, description = "The draft: YAML, or inside JSON if `Accept` asks for that",
            content((ContractYaml = "application/yaml"), (DraftedContract = "application/json"))),
        (status = 413, description = "The body is too large"),
        (status = 422, description = "The sample is unreadable"),
        (status = 429, description = "Too much is waiting for a worker", headers(("Retry-After" = u32))),
    ),
)]
pub async fn infer_contract(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Query(query): Query<InferQuery>,
    request: Request,
) -> Answer {
    let wants_json = body::text_of(request.headers(), ACCEPT).starts_with("application/json");
    let uploads = body::samples(&blobs, request).await?;
    let file_name = uploads.first().and_then(|first| first.file_name.as_deref());
    let contract = registry.infer(Inference::new(query.name, file_name, query.sheet)?, uploads).await?;
    Ok(if wants_json {
        Json(DraftedContract { contract }).into_response()
    } else {
        ([(CONTENT_TYPE, "application/yaml")], contract).into_response()
    })
}
