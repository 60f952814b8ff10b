//! The path under which a proxy serves Sluice, as in `https://example.org/sluice`.
//!
//! Handlers work with routes that start at `/`. The path is added to `Location` headers here, and pages get it from
//! [`current`].

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_LOCATION, LOCATION};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;

/// If the base path starts with one of these, a request's path does not show whether the proxy has removed it.
const FIRST_SEGMENTS_OF_ROUTES: [&str; 9] =
    ["v1", "contracts", "validations", "check-results", "references", "holds", "try", "docs", "sign-in"];

tokio::task_local! {
    static CURRENT: BasePath;
}

/// It is empty, or starts with a slash and does not end with one.
#[derive(Debug, Clone, Default)]
pub struct BasePath(Arc<str>);

/// Returns the base path of the server that is answering the current request. It is empty outside a request.
pub fn current() -> BasePath {
    CURRENT.try_with(BasePath::clone).unwrap_or_default()
}

impl BasePath {
    pub fn of(public_url: &str) -> Self {
        let url = url::Url::parse(public_url).ok().filter(|url| !url.cannot_be_a_base());
        Self(url.as_ref().map_or("", |url| url.path().trim_end_matches('/')).into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn wrap(&self, routes: Router) -> Router {
        if self.is_empty() {
            return routes;
        }
        // As a fallback, the routes are matched only after the middleware has changed the path.
        Router::new().fallback_service(routes).layer(from_fn_with_state(self.clone(), translate))
    }

    /// Returns what follows the base path in a request's path and query, if a proxy has left it there.
    fn strip(&self, target: &str) -> Option<String> {
        let is_ambiguous = FIRST_SEGMENTS_OF_ROUTES.contains(&self.0.split('/').nth(1)?);
        match target.strip_prefix(&*self.0).filter(|_| !is_ambiguous)? {
            rest if rest.starts_with('/') => Some(rest.to_owned()),
            rest if rest.is_empty() || rest.starts_with('?') => Some(format!("/{rest}")),
            _ => None,
        }
    }
}

impl std::fmt::Display for BasePath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

async fn translate(State(base): State<BasePath>, mut request: Request, next: Next) -> Response {
    if let Some(route) = request.uri().path_and_query().and_then(|target| base.strip(target.as_str())?.parse().ok()) {
        *request.uri_mut() = route;
    }
    let mut response = CURRENT.scope(base.clone(), next.run(request)).await;
    for name in [LOCATION, CONTENT_LOCATION] {
        let route = response.headers().get(&name).and_then(|value| value.to_str().ok());
        let public =
            route.filter(|route| route.starts_with('/')).and_then(|route| format!("{base}{route}").parse().ok());
        if let Some(public) = public {
            response.headers_mut().insert(name, public);
        }
    }
    response
}
