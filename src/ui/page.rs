//! The layout that all pages share, the error page, and helpers for forms.

use std::sync::LazyLock;

use askama::Template;
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::response::{Html, IntoResponse, Response};

use super::Pages;
use super::html::{STYLE, policy};
use crate::auth::rights::Caller;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::problem::{Answer, Problem};

const SCRIPT: &str = include_str!("templates/script.js");
static POLICY: LazyLock<String> = LazyLock::new(|| policy(Some(SCRIPT)));

/// The route and name of each entry of the menu.
const MENU: [(&str, &str); 7] = [
    ("/", "Feeds"),
    ("/holds", "Holds"),
    ("/validations", "Validations"),
    ("/check-results", "Checks"),
    ("/references", "References"),
    ("/try", "Try"),
    ("/docs/", "API"),
];

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'p> {
    title: &'p str,
    /// The route of the menu entry that the page belongs to.
    section: &'p str,
    visitor: Option<&'p Caller>,
    content: String,
}

pub fn page(title: &str, section: &str, caller: Option<&Caller>, content: &impl Template) -> Answer {
    let html = content.render().and_then(|content| Page { title, section, visitor: caller, content }.render());
    let headers =
        [(CONTENT_SECURITY_POLICY, POLICY.as_str()), (CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "same-origin")];
    Ok((headers, Html(html.map_err(|error| Problem::internal(&error.to_string()))?)).into_response())
}

/// Renders a problem as a page. A 401 shows the sign-in form instead, which then redirects to `wanted`.
pub fn problem_page(pages: &Pages, problem: &Problem, wanted: &str) -> Response {
    #[derive(Template)]
    #[template(path = "problem.html")]
    struct ProblemPage<'p> {
        problem: &'p Problem,
    }
    match problem.status {
        401 => pages.sign_in_form(wanted, None),
        _ => page(&problem.title, "", None, &ProblemPage { problem }),
    }
    .into_response()
}

pub async fn form<T: serde::de::DeserializeOwned>(blobs: &Blobs, request: Request) -> Answer<T> {
    let body = body::document_with_limit(blobs, request, 64 << 10).await?;
    serde_html_form::from_bytes(&body).map_err(|error| Problem::invalid(format!("the form is invalid: {error}")))
}

/// Returns `route` if it is a path on this server, and `/` otherwise, which prevents open redirects.
pub fn local_route(route: &str) -> &str {
    let is_own = route.starts_with('/')
        && !route.starts_with("//")
        && route.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_own { route } else { "/" }
}

#[cfg(test)]
mod tests {
    #[test]
    fn redirects_stay_on_this_server() {
        for route in ["https://example.org", "//example.org", "/\\example.org", "/\t/example.org", ""] {
            assert_eq!(super::local_route(route), "/");
        }
        assert_eq!(super::local_route("/contracts/a%20b?version=1"), "/contracts/a%20b?version=1");
    }
}
