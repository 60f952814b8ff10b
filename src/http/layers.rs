//! The middleware that every request passes through.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Method};
use axum::middleware::{Next, from_fn_with_state, map_request};
use axum::response::{IntoResponse, Response};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use tower_http::sensitive_headers::SetSensitiveRequestHeadersLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use tower_http::trace::TraceLayer;

use super::problem::{self, Problem};
use super::{base_path, body};
use crate::metrics::Metrics;

const REQUEST_ID: &str = "x-request-id";
/// How long a request body may go without sending any bytes.
const BODY_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Adds the middleware around the routes and their authentication, the outermost first.
pub fn wrap(routes: Router, metrics: Arc<Metrics>, problem_page: ProblemPage) -> Router {
    // The query is not logged, since it holds the caller's context.
    let span = |request: &Request| tracing::info_span!("request", request_id = request_id(request), method = %request.method(), path = request.uri().path());
    routes.layer((
        map_request(drop_invalid_request_id),
        SetRequestIdLayer::x_request_id(MakeRequestUuid),
        PropagateRequestIdLayer::x_request_id(),
        SetSensitiveRequestHeadersLayer::new([AUTHORIZATION, COOKIE]),
        SetResponseHeaderLayer::overriding(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        TraceLayer::new_for_http().make_span_with(span).on_request(()).on_response(()).on_failure(()),
        from_fn_with_state(metrics, observe),
        from_fn_with_state(problem_page, write_problems),
        CatchPanicLayer::custom(|_| Problem::internal("a handler panicked").into_response()),
        map_request(body::drain_if_unread),
        // Each handler counts the bytes that it reads against its own limit.
        DefaultBodyLimit::disable(),
        RequestBodyTimeoutLayer::new(BODY_IDLE_TIMEOUT),
    ))
}

fn request_id(request: &Request) -> &str {
    request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()).unwrap_or_default()
}

/// Removes a request id that the caller sent, unless it is safe to put in a log.
async fn drop_invalid_request_id(mut request: Request) -> Request {
    let id = request_id(&request);
    if !(1..=128).contains(&id.len())
        || !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:=/+".contains(&byte))
    {
        request.headers_mut().remove(REQUEST_ID);
    }
    request
}

/// Renders error responses as an HTML page for a browser outside `/v1/`, and otherwise as JSON.
async fn write_problems(State(problem_page): State<ProblemPage>, request: Request, next: Next) -> Response {
    let (path, id) = (request.uri().path().to_owned(), request_id(&request).to_owned());
    let is_page = !path.starts_with("/v1/") && body::text_of(request.headers(), ACCEPT).starts_with("text/html");
    let instance = format!("{}{path}", base_path::current());
    let requested = request.uri().path_and_query().filter(|_| request.method() == Method::GET).map(ToString::to_string);
    problem::add_problem_body(next.run(request).await, &instance, &id, |problem| match is_page {
        true => problem_page(&problem, &requested.unwrap_or_default()),
        false => ([(CONTENT_TYPE, problem::MEDIA_TYPE)], axum::Json(problem)).into_response(),
    })
}

/// Logs each request and records its metrics.
async fn observe(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    const KNOWN_METHODS: [Method; 6] =
        [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
    let method =
        KNOWN_METHODS.iter().find(|known| *known == request.method()).map_or("other", Method::as_str).to_owned();
    let route = request.extensions().get::<MatchedPath>().map_or("unmatched", MatchedPath::as_str).to_owned();
    let started = Instant::now();
    let response = next.run(request).await;
    let (status, elapsed) = (response.status().as_u16(), started.elapsed());
    metrics.request_answered(&method, &route, status, elapsed);
    let milliseconds = elapsed.as_micros() as f64 / 1000.0;
    if HEALTH_CHECKS.contains(&route.as_str()) && status < 400 {
        tracing::debug!(status, milliseconds, "answered");
    } else {
        tracing::info!(status, milliseconds, "answered");
    }
    response
}

/// Renders a problem as an HTML page. The second argument is the path and query of a GET request, and is otherwise
/// empty.
pub type ProblemPage = Arc<dyn Fn(&Problem, &str) -> Response + Send + Sync>;

pub const HEALTH_CHECKS: [&str; 2] = ["/healthz", "/readyz"];
