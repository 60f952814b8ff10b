//! Turns every error into an RFC 9457 problem response.

use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use sluice_contract::model::Diagnostic;
use sluice_contract::report::Report;
use utoipa::ToSchema;

use crate::error::{Denied, Refusal, ServiceError};
use crate::net::guard::HostRefusal;

pub const MEDIA_TYPE: &str = "application/problem+json";
const TYPE_PREFIX: &str = "urn:sluice:problem:";
const RETRY_SECONDS: u64 = 2;

/// What went wrong (RFC 9457).
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// What clients switch on; `about:blank` where the status says it all.
    #[serde(rename = "type")]
    #[schema(example = "urn:sluice:problem:not-found")]
    pub kind: String,
    #[schema(example = "Not found")]
    pub title: String,
    #[schema(example = 404)]
    pub status: u16,
    #[schema(example = "no contract is registered under the name \"trdaes\"")]
    pub detail: String,
    /// The path that was requested.
    #[schema(example = "/v1/contracts/trdaes")]
    pub instance: String,
    /// Also in the `X-Request-Id` header and in the server's log.
    #[schema(example = "4f7b0c0e-5b0a-4d7e-9a51-0f6d2c3b1a90")]
    pub request_id: String,
    /// Every error of an unusable contract.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Diagnostic>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Diagnostic>,
    /// The validation, where the problem is its outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Box<Report>>,
    /// Likewise, a verification.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verification: Option<Box<sluice_contract::verify::Verification>>,
    /// Likewise, a pipeline's run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Box<sluice_contract::report::pipeline::PipelineRun>>,
    /// For a version whose number is too small: the bump that it needs, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bump: Option<sluice_contract::model::versions::version::Bump>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<sluice_contract::model::diff::Change>,
    /// In seconds, where it is known.
    #[serde(skip)]
    pub retry_after: Option<u64>,
}

/// The error type of handlers. It is boxed so that their results stay small.
pub type Failure = Box<Problem>;
pub type Answer<T = Response> = Result<T, Failure>;

impl Problem {
    /// Creates a problem of the type `name`. The title is derived from `name`, so it is the same for all of that type.
    pub fn new(status: StatusCode, name: &str, detail: impl Into<String>) -> Failure {
        let words = name.replace('-', " ");
        let title = words[..1].to_uppercase() + &words[1..];
        Box::new(Self { kind: format!("{TYPE_PREFIX}{name}"), title, ..*Self::plain(status, detail) })
    }

    /// Creates a problem of the type `about:blank`, which adds nothing to its status.
    pub fn plain(status: StatusCode, detail: impl Into<String>) -> Failure {
        Box::new(Self {
            kind: "about:blank".to_owned(),
            title: status.canonical_reason().unwrap_or("Error").to_owned(),
            status: status.as_u16(),
            detail: detail.into(),
            instance: String::new(),
            request_id: String::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
            report: None,
            verification: None,
            run: None,
            bump: None,
            changes: Vec::new(),
            retry_after: None,
        })
    }

    pub fn is_of_type(&self, name: &str) -> bool {
        self.kind.strip_prefix(TYPE_PREFIX) == Some(name)
    }

    pub fn invalid(detail: impl Into<String>) -> Failure {
        Self::new(StatusCode::BAD_REQUEST, "invalid-request", detail)
    }

    /// Creates a 500 problem. The cause goes only to the log, under the request id that the caller gets.
    pub fn internal(cause: &str) -> Failure {
        tracing::error!(cause, "a request failed");
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "internal-error",
            "Sluice failed; its log has the cause under this request's id",
        )
    }
}

impl From<Denied> for Failure {
    fn from(denied: Denied) -> Self {
        ServiceError::from(denied).into()
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        let detail = error.to_string();
        let (status, name) = match error {
            ServiceError::Internal(cause) => return Problem::internal(&format!("{cause:#}")),
            ServiceError::Unusable { errors, warnings, .. } => {
                let first = errors.first().map(|first| format!("; the first is at {first}")).unwrap_or_default();
                let problem = Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid-contract", detail + &first);
                return Box::new(Problem { errors, warnings, ..*problem });
            }
            ServiceError::Invalid(_)
            | ServiceError::HostRefused(HostRefusal::Malformed)
            | ServiceError::SourceRefused(Refusal::Malformed(_) | Refusal::AmbiguousVersion(_)) => {
                return Problem::invalid(detail);
            }
            ServiceError::NotFound(_) => (StatusCode::NOT_FOUND, "not-found"),
            ServiceError::VersionTaken { .. } => (StatusCode::CONFLICT, "version-conflict"),
            ServiceError::BumpTooSmall(diff) => {
                let problem = Problem::new(StatusCode::CONFLICT, "bump-too-small", detail);
                return Box::new(Problem { bump: Some(diff.bump), changes: diff.changes, ..*problem });
            }
            ServiceError::WrongStatus(_) => (StatusCode::CONFLICT, "wrong-status"),
            ServiceError::NameTaken(_) => (StatusCode::CONFLICT, "name-taken"),
            ServiceError::UnilateralChange(_) => (StatusCode::CONFLICT, "one-sided-break"),
            ServiceError::Retired { .. } => (StatusCode::GONE, "version-retired"),
            ServiceError::AlreadyEnded(_) => (StatusCode::CONFLICT, "already-ended"),
            ServiceError::NoRows(_) => (StatusCode::CONFLICT, "no-rows"),
            ServiceError::BatchGone | ServiceError::TableGone(_) => (StatusCode::GONE, "batch-gone"),
            ServiceError::UnreadableSample(_) | ServiceError::UnusableReference(_) => {
                (StatusCode::UNPROCESSABLE_ENTITY, "unreadable-batch")
            }
            ServiceError::InvalidPipeline(_) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid-contract"),
            ServiceError::NotHeld(_) => (StatusCode::CONFLICT, "not-held"),
            ServiceError::SinkRefused | ServiceError::HostRefused(_) => {
                (StatusCode::FORBIDDEN, "destination-not-allowed")
            }
            ServiceError::IdempotencyKeyReused | ServiceError::SourceChanged => {
                (StatusCode::UNPROCESSABLE_ENTITY, "idempotency-key-reused")
            }
            ServiceError::SourceRefused(_) => (StatusCode::FORBIDDEN, "source-not-allowed"),
            ServiceError::TooLarge { .. } => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            ServiceError::Denied(_) => (StatusCode::FORBIDDEN, "forbidden"),
            ServiceError::LegalHold(_) => (StatusCode::CONFLICT, "legal-hold"),
            ServiceError::RateLimited { wait, .. } => {
                let problem = Problem::new(StatusCode::TOO_MANY_REQUESTS, "rate-limited", detail);
                return Box::new(Problem { retry_after: Some(wait.as_secs() + 1), ..*problem });
            }
            ServiceError::TooManyDocuments | ServiceError::QueueFull(_) | ServiceError::QueueShareExceeded(_) => {
                (StatusCode::TOO_MANY_REQUESTS, "queue-full")
            }
            ServiceError::ValidationTimedOut(_) => (StatusCode::GATEWAY_TIMEOUT, "no-verdict-yet"),
            ServiceError::Unavailable(_) | ServiceError::HistoryConflict => {
                (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
            }
        };
        Problem::new(status, name, detail)
    }
}

/// The body is written by [`add_problem_body`], which knows the request.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, axum::Extension(self)).into_response()
    }
}

/// Gives an error response its problem body, even if axum or a layer made the response.
pub fn add_problem_body(
    response: Response,
    path: &str,
    request_id: &str,
    write: impl FnOnce(Problem) -> Response,
) -> Response {
    let status = response.status();
    let is_page = super::body::text_of(response.headers(), CONTENT_TYPE).starts_with("text/html");
    if is_page || !status.is_client_error() && !status.is_server_error() {
        return response;
    }
    let (mut head, _) = response.into_parts();
    let problem = head.extensions.remove::<Failure>().unwrap_or_else(|| match status {
        StatusCode::METHOD_NOT_ALLOWED => {
            Problem::plain(status, "the route does not take this method; the Allow header lists those it does")
        }
        _ => Problem::plain(status, status.canonical_reason().unwrap_or_default().to_lowercase()),
    });
    head.headers.remove(CONTENT_LENGTH);
    if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        head.headers.insert(RETRY_AFTER, problem.retry_after.unwrap_or(RETRY_SECONDS).into());
    }
    let (written, body) =
        write(Problem { instance: path.to_owned(), request_id: request_id.to_owned(), ..*problem }).into_parts();
    head.headers.extend(written.headers);
    Response::from_parts(head, body)
}
