//! Handlers that verify a transformation before it runs.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::Deserialize;
use sluice_contract::dialect;
use sluice_contract::model::versions::version;
use sluice_contract::report::Verdict;
use sluice_contract::verify::{Options, Verification};
use utoipa::IntoParams;

use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{ContractPath, IdPath, PageQuery, Path, Query};
use crate::http::page::page_of;
use crate::http::pending::DocumentPermit;
use crate::http::problem::{Answer, Problem};
use crate::http::schemas::{BatchBytes, JsonDocument};
use crate::pipelines::verifications::Verifications;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VerifyQuery {
    /// An exact version, `latest`, or a major version.
    #[param(default = "latest")]
    version: Option<String>,
    /// The only output that must be written, and the one that a bare SELECT is for.
    dataset: Option<String>,
    #[param(default = false)]
    allow_undeclared_inputs: Option<bool>,
    #[param(default = false)]
    reject_undeclared_fields: Option<bool>,
    /// Whatever would be listed under `not_checked` fails, and so does a CONTROL input that feeds a column.
    #[param(default = false)]
    strict: Option<bool>,
    /// `id=place`, for a location written as `ref://id`.
    #[serde(default)]
    #[param(required = false)]
    location: Vec<String>,
    /// Answer 2xx only if it passes.
    #[param(default = false)]
    enforce: Option<bool>,
}

/// Verify a transformation
///
/// The body is SQL, or the OpenLineage events of one run. No data is read, and what cannot be proved fails.
#[utoipa::path(
    post, path = "/v1/contracts/{name}/verifications", tag = "pipelines", params(ContractPath, VerifyQuery),
    request_body(content((BatchBytes = "application/octet-stream"), (JsonDocument = "application/json"))),
    responses(
        (status = 201, description = "The verification, whatever its verdict", body = Verification, headers(("Location" = String))),
        (status = 404, description = "No such contract or version"),
        (status = 422, description = "With `enforce`, it failed; see `verification`"),
    ),
)]
pub async fn verify_transformation(
    State(blobs): State<Arc<Blobs>>,
    State(verifications): State<Arc<Verifications>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<ContractPath>,
    Query(query): Query<VerifyQuery>,
    _permit: DocumentPermit,
    request: Request,
) -> Answer {
    let pair = |text: &String| text.split_once('=').map(|(id, place)| (id.to_owned(), place.to_owned()));
    let options = Options {
        dataset: query.dataset,
        allow_undeclared_inputs: query.allow_undeclared_inputs.unwrap_or(false),
        reject_undeclared_fields: query.reject_undeclared_fields.unwrap_or(false),
        strict: query.strict.unwrap_or(false),
        locations: query
            .location
            .iter()
            .map(pair)
            .collect::<Option<_>>()
            .ok_or_else(|| Problem::invalid("a `location` is id=place"))?,
    };
    let body = body::document(&blobs, request).await?;
    let text = dialect::decode(&body).map_err(|_| Problem::invalid("the body is not UTF-8 text"))?.into_owned();
    let version = query.version.as_deref().unwrap_or(version::LATEST);
    let verification = verifications.verify(&path.name, version, text, options, &caller.name).await?;
    let location = [(LOCATION, format!("/v1/verifications/{}", verification.id))];
    if query.enforce == Some(true) && verification.verdict != Verdict::Passed {
        let problem = Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "contract-violated",
            &verification.findings.violations[0].message,
        );
        return Ok(
            (location, Box::new(Problem { verification: Some(verification.into()), ..*problem })).into_response()
        );
    }
    Ok((StatusCode::CREATED, location, Json(verification)).into_response())
}

page_of!(VerificationPage, Verification);

/// List a contract's verifications
#[utoipa::path(
    get, path = "/v1/contracts/{name}/verifications", tag = "pipelines", params(ContractPath, PageQuery),
    responses((status = 200, description = "Newest first", body = VerificationPage), (status = 404, description = "No such contract")),
)]
pub async fn list_verifications(
    State(verifications): State<Arc<Verifications>>,
    Path(path): Path<ContractPath>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<VerificationPage>> {
    Ok(Json(verifications.list_verifications(&path.name, &page.into()).await?.into()))
}

/// Get a verification
#[utoipa::path(
    get, path = "/v1/verifications/{id}", tag = "pipelines", params(IdPath),
    responses((status = 200, description = "The verification", body = Verification), (status = 404, description = "No such verification")),
)]
pub async fn get_verification(
    State(verifications): State<Arc<Verifications>>,
    Path(path): Path<IdPath>,
) -> Answer<Json<Verification>> {
    Ok(Json(verifications.verification(path.of("verification")?).await?))
}
