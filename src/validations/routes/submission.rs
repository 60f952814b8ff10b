//! Handlers that submit a batch for validation.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRef, FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, LOCATION};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use sluice_contract::model::OnViolation;
use sluice_contract::report::{Report, State as RunState, Summary, Verdict};
use utoipa::{IntoParams, IntoResponses, ToSchema};

use super::run_query::RunQuery;
use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::extract::{ContractPath, Path, Query};
use crate::http::problem::{Answer, Failure, Problem};
use crate::http::schemas::{BatchBytes, UploadForm};
use crate::http::{body, wait};
use crate::registry::routes::versions;
use crate::validations::Validations;
use crate::validations::submission::{Admission, BatchRef, Submission, Submitted};

/// A submission's path, query and headers, which are checked before its body is read.
pub struct SubmissionHead {
    admission: Admission,
    enforce: bool,
}

impl<S: Send + Sync> FromRequestParts<S> for SubmissionHead
where
    Arc<Validations>: FromRef<S>,
{
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let validations = Arc::<Validations>::from_ref(state);
        let Path(ContractPath { name: contract }) = Path::from_request_parts(parts, state).await?;
        let Query::<RunQuery>(query) = Query::from_request_parts(parts, state).await?;
        let Authenticated(caller) = Authenticated::from_request_parts(parts, state).await?;

        let submission = Submission {
            contract,
            options: query.options()?,
            version: query.version,
            all_lines: query.lines.is_some(),
            shadow: query.shadow_version,
            caller,
            idempotency_key: idempotency_key(parts)?,
            wait: wait::wait(query.wait.unwrap_or(wait::DEFAULT_WAIT_SECONDS))?,
        };
        let length = body::text_of(&parts.headers, CONTENT_LENGTH).parse().ok();
        Ok(Self { admission: validations.admit(submission, length).await?, enforce: query.enforce.unwrap_or(false) })
    }
}

/// Reads the `Idempotency-Key` header. Quotes are optional: the IETF draft has them, but most clients do not.
fn idempotency_key(parts: &Parts) -> Answer<Option<String>> {
    let Some(value) = parts.headers.get("idempotency-key") else { return Ok(None) };
    let written = value.to_str().unwrap_or_default();
    let key = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(written);
    if !(1..=255).contains(&key.len()) {
        return Err(Problem::invalid("an Idempotency-Key has 1 to 255 ASCII characters"));
    }
    Ok(Some(key.to_owned()))
}

impl SubmissionHead {
    async fn submit(self, validations: &Arc<Validations>, batch: BatchRef, steps: Option<String>) -> Answer {
        let notices = versions::notices(&self.admission.version.standing);
        let Submitted { report, is_replay } = validations.submit(self.admission, batch, steps).await?;
        let location = [(LOCATION, format!("/v1/validations/{}", report.summary.id))];
        let replayed = is_replay.then_some([("idempotent-replayed", "true")]);
        Ok((location, replayed, notices, answer(report, StatusCode::CREATED, self.enforce)).into_response())
    }
}

/// Builds the HTTP response for a report. `validated` is the status of a successful response with a verdict.
pub fn answer(mut report: Report, validated: StatusCode, enforce: bool) -> Answer<Response> {
    // The major version with the worst outcome decides the response.
    let leniency = |line: &Summary| {
        let tolerance = [Some(OnViolation::Warn), Some(OnViolation::Log)]
            .iter()
            .position(|lenient| *lenient == line.contract.on_violation);
        (tolerance, std::cmp::Reverse(line.verdict))
    };
    let unfinished = report.lines().find(|line| line.state != RunState::Finished);
    let stopped = report.lines().filter(|line| enforce && line.verdict >= Some(Verdict::Failed));
    let unreadable = stopped.clone().find(|line| line.verdict == Some(Verdict::Unreadable));
    let summary =
        unfinished.or(unreadable).or_else(|| stopped.min_by_key(|line| leniency(line))).unwrap_or(&report.summary);
    let (status, name) = match (summary.state, summary.verdict, summary.contract.on_violation) {
        (RunState::Queued | RunState::Running, ..) if !enforce => {
            return Ok((StatusCode::ACCEPTED, Json(report)).into_response());
        }
        (RunState::Queued | RunState::Running, ..) => (StatusCode::GATEWAY_TIMEOUT, "no-verdict-yet"),
        (RunState::Errored, ..) => (StatusCode::INTERNAL_SERVER_ERROR, "validation-errored"),
        (RunState::Cancelled, ..) => (StatusCode::CONFLICT, "validation-cancelled"),
        (_, Some(Verdict::Unreadable), _) => (StatusCode::UNPROCESSABLE_ENTITY, "unreadable-batch"),
        (_, Some(Verdict::Failed), None | Some(OnViolation::Raise)) if enforce => {
            (StatusCode::UNPROCESSABLE_ENTITY, "contract-violated")
        }
        (_, Some(Verdict::Failed), Some(OnViolation::Warn)) if enforce => {
            let warning = "the batch failed, and was let through because its contract says `on_violation: warn`";
            report.warnings.push(warning.to_owned());
            return Ok((validated, [("warning", format!("299 sluice \"{warning}\""))], Json(report)).into_response());
        }
        (_, verdict, _) => {
            if enforce && verdict == Some(Verdict::Failed) {
                tracing::warn!(validation = %summary.id, contract = summary.contract.name, "a failed batch was let through (on_violation: log)");
            }
            return Ok((validated, Json(report)).into_response());
        }
    };
    let detail = match summary.reasons.join("; ") {
        reasons if reasons.is_empty() => "the validation has not ended; poll the URL in the Location header".to_owned(),
        reasons if summary.primary.is_some() => format!("{}: {reasons}", summary.label),
        reasons => reasons,
    };
    Err(Box::new(Problem { report: Some(Box::new(report)), ..*Problem::new(status, name, detail) }))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "only describes the header")]
struct IdempotencyHeader {
    /// Repeating a request with its key gives the first one's validation, for as long as that is stored.
    #[param(rename = "Idempotency-Key", max_length = 255, nullable = false)]
    key: Option<String>,
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "only describes the answers")]
enum Answers {
    /// The report, whatever its verdict
    #[response(status = 201, headers(
        ("Location" = String, description = "The validation"),
        ("Deprecation" = String, description = "When the version was deprecated, if it is"),
        ("Sunset" = String, description = "A deprecated version's sunset"),
        ("Idempotent-Replayed" = bool, description = "Present when an earlier request started it"),
    ))]
    Finished(Report),
    /// Accepted and stored, but not done within `wait`
    #[response(status = 202, headers(("Location" = String, description = "The validation")))]
    Pending(Report),
    /// No such contract or version
    #[response(status = 404)]
    NotFound,
    /// The validation was cancelled
    #[response(status = 409)]
    Cancelled,
    /// The version is retired
    #[response(status = 410)]
    Retired,
    /// The body is too large
    #[response(status = 413)]
    TooLarge,
    /// The batch is unreadable or, with `enforce`, failed (see `report`); or the steps have errors; or the key was used for another request
    #[response(status = 422)]
    Refused,
    /// The queue is full
    #[response(status = 429, headers(("Retry-After" = u32)))]
    QueueFull,
    /// With `enforce`, there was no verdict within `wait`
    #[response(status = 504)]
    NoVerdict,
}

/// Validate an uploaded batch
///
/// The body is the batch, or a form with the batch as `file` and this run's own checks as `steps`.
/// A batch is CSV, NDJSON, JSON, Parquet, Arrow, Avro or xlsx. It may be sent under that format's own media type;
/// where the media type or file name is generic, the content decides. It may be in gzip or zstd,
/// as a file or as `Content-Encoding`.
#[utoipa::path(
    post, path = "/v1/contracts/{name}/validations", tag = "validations",
    params(ContractPath, RunQuery, IdempotencyHeader),
    // Generators cannot tell several types of bytes apart, and would label each batch as the last one.
    request_body(content((BatchBytes = "application/octet-stream"), (UploadForm = "multipart/form-data"))),
    responses(Answers),
)]
pub async fn validate_upload(
    State(validations): State<Arc<Validations>>,
    State(blobs): State<Arc<Blobs>>,
    head: SubmissionHead,
    request: Request,
) -> Answer {
    let form = body::batch(&blobs, request, &["file", "steps"]).await?;
    head.submit(&validations, BatchRef::Upload(form.upload), form.steps).await
}

/// Where a batch is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UrlRequest {
    /// An object, a prefix with many, or a Delta or Iceberg table, under one of the prefixes that the operator allows.
    #[schema(example = "s3://feeds/trades/2026-03-31.parquet")]
    url: String,
    /// Checks for this run alone, written like a contract's steps.
    #[schema(value_type = Option<Vec<HashMap<String, serde_json::Value>>>, example = json!([{"row_count_match": {"count": 1000}}]))]
    steps: Option<Box<serde_json::value::RawValue>>,
}

/// Validate a batch at a URL
#[utoipa::path(
    post, path = "/v1/contracts/{name}/validations/from-url", tag = "validations",
    params(ContractPath, RunQuery, IdempotencyHeader),
    request_body = UrlRequest,
    responses(Answers, (status = 403, description = "The URL is not under an allowed prefix")),
)]
pub async fn validate_url(
    State(validations): State<Arc<Validations>>,
    State(blobs): State<Arc<Blobs>>,
    head: SubmissionHead,
    request: Request,
) -> Answer {
    let asked: UrlRequest = body::sensitive_json(&blobs, request, "`url` and, if wanted, `steps`").await?;
    let steps = asked.steps.as_deref().map(body::embedded_text);
    head.submit(&validations, BatchRef::Url(asked.url), steps).await
}
