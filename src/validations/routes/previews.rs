//! The handler that previews a contract on a batch.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use sluice_contract::report::Report;

use super::run_query::RunQuery;
use super::submission;
use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::Query;
use crate::http::pending::PreviewPermit;
use crate::http::problem::{Answer, Problem};
use crate::http::schemas::PreviewForm;
use crate::registry::registration::Text;
use crate::validations::Validations;

/// Preview a validation
///
/// Validates a batch against the contract sent with it, and stores neither. It takes a validation's
/// options, but always waits for the report, and `version` only labels a contract that states none.
#[utoipa::path(
    post, path = "/v1/previews", tag = "validations", params(RunQuery),
    request_body(content = PreviewForm, content_type = "multipart/form-data"),
    responses(
        (status = 200, description = "The report, whatever its verdict", body = Report),
        (status = 413, description = "The body is too large"),
        (status = 422, description = "The contract has errors, or the batch is unreadable or, with `enforce`, failed"),
        (status = 429, description = "Too many previews are waiting", headers(("Retry-After" = u32))),
        (status = 504, description = "The preview ran past the time limit"),
    ),
)]
pub async fn preview_validation(
    State(validations): State<Arc<Validations>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<RunQuery>,
    _permit: PreviewPermit,
    request: Request,
) -> Answer {
    if query.lines.is_some() || query.shadow_version.is_some() {
        return Err(Problem::invalid("a preview has one contract, so it takes neither `lines` nor `shadow_version`"));
    }
    let options = query.options()?;
    options.check_for_upload()?;
    let form = body::batch(&blobs, request, &["contract", "file", "steps"]).await?;
    let source = form
        .contract
        .ok_or_else(|| Problem::invalid("a preview is a multipart form with the parts `contract` and `file`"))?;
    let text = Text { source, version: query.version, ..Text::default() };
    let report = validations.preview(text, form.upload, form.steps, options, &caller).await?;
    submission::answer(report, StatusCode::OK, query.enforce.unwrap_or(false))
}
