//! The middleware that authenticates requests. While no key exists, it accepts any caller on this machine. After that,
//! a caller needs a key, a token or a session.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, VIA, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version};
use axum::middleware::Next;
use axum::response::IntoResponse;
use cookie::Cookie;

use super::Auth;
use super::authentication::Identity;
use super::rights::Caller;
use crate::http::layers::HEALTH_CHECKS;
use crate::http::problem::{Answer, Failure, Problem};
use crate::net::is_loopback;

pub const SIGN_IN: &str = "/sign-in";
pub const SIGN_IN_WITH_ISSUER: &str = "/sign-in/oidc";
pub const SIGN_IN_CALLBACK: &str = "/sign-in/callback";
pub const COOKIE_NAME: &str = "sluice_session";

#[derive(Debug, Clone)]
pub struct Authenticated(pub Arc<Caller>);

impl<S: Sync> FromRequestParts<S> for Authenticated {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(|| Problem::internal("a route is outside the authentication middleware"))
    }
}

pub async fn identify_caller(State(auth): State<Arc<Auth>>, mut request: Request, next: Next) -> Answer {
    let (secret, path) = (bearer_token(&request), request.uri().path());
    let cookie = session_cookie(request.headers()).filter(|_| secret.is_none());
    // This prevents cross-site request forgery: a browser also sends its cookie with requests that other sites trigger.
    let is_signing_in = [SIGN_IN, SIGN_IN_WITH_ISSUER, SIGN_IN_CALLBACK].contains(&path);
    if (cookie.is_some() || is_signing_in) && !request.method().is_safe() && !is_same_origin(&request, &auth) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "foreign-request",
            "a form must be sent from one of Sluice's own pages",
        ));
    }
    let identity = match (path, cookie) {
        _ if is_signing_in || HEALTH_CHECKS.contains(&path) => return Ok(next.run(request).await),
        (_, Some(cookie)) => auth.identify_browser(&cookie).await?,
        ("/metrics", _) => auth.identify_scraper(secret.as_deref()).await?,
        _ => auth.identify(secret.as_deref()).await?,
    };
    let caller = match identity {
        Identity::Known(caller) => caller,
        Identity::Keyless if has_come_through_a_proxy(&request) => {
            let detail =
                "while no key exists, Sluice answers no request that came through a proxy; set SLUICE_ADMIN_KEY";
            return Err(Problem::new(StatusCode::FORBIDDEN, "foreign-request", detail));
        }
        Identity::Keyless if is_local(&request) => Caller::administrator(Caller::LOCAL),
        Identity::Keyless => {
            let detail = "while no key exists, Sluice answers only requests whose Host and Origin are this machine";
            return Err(Problem::new(StatusCode::FORBIDDEN, "foreign-request", detail));
        }
        Identity::Unknown(cause) => {
            // RFC 6750 names an error only if the request had a credential.
            let mut challenge = "Bearer".to_owned();
            if secret.is_some() {
                tracing::warn!(cause, "refused a credential");
                challenge += &format!(r#" error="invalid_token", error_description="{cause}""#);
            }
            let problem = Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", cause);
            return Ok(([(WWW_AUTHENTICATE, challenge)], problem).into_response());
        }
    };
    auth.check_rate_limit(&caller)?;
    request.extensions_mut().insert(Authenticated(caller.into()));
    let mut response = next.run(request).await;
    if secret.is_some() && response.extensions().get::<Failure>().is_some_and(|problem| problem.is_of_type("forbidden"))
    {
        response
            .headers_mut()
            .insert(WWW_AUTHENTICATE, HeaderValue::from_static(r#"Bearer error="insufficient_scope""#));
    }
    Ok(response)
}

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Whether the request shows signs of a proxy. A proxy on this machine would make every caller look local.
fn has_come_through_a_proxy(request: &Request) -> bool {
    /// Parts of the names of the headers that proxies, tunnels and load balancers add.
    const PROXY_HEADER_PARTS: [&str; 11] = [
        "forward",
        "real-ip",
        "client-ip",
        "connecting-ip",
        "x-original",
        "x-envoy",
        "cf-ray",
        "cdn-loop",
        "tailscale",
        "x-amzn-trace",
        "proxy",
    ];
    let is_proxy_header =
        |name: &HeaderName| name == VIA || PROXY_HEADER_PARTS.iter().any(|part| name.as_str().contains(part));
    // By default, nginx adds no header, but it uses HTTP/1.0.
    request.version() < Version::HTTP_11 || request.headers().keys().any(is_proxy_header)
}

/// Whether `Host` and any `Origin` name this machine. Another site can make a browser call a loopback address, but
/// cannot forge these two headers.
fn is_local(request: &Request) -> bool {
    let Some(host) = header(request, HOST).and_then(|host| host.parse::<Authority>().ok()) else { return false };
    is_loopback(host.host())
        && header(request, ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host.as_str()))
}

/// Whether the request came from one of Sluice's own pages. Browsers send `Sec-Fetch-Site` only to HTTPS and loopback
/// hosts, so `Origin` is the fallback.
fn is_same_origin(request: &Request, auth: &Auth) -> bool {
    match (header(request, HeaderName::from_static("sec-fetch-site")), header(request, ORIGIN)) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            url::Url::parse(&auth.public_url).is_ok_and(|url| url.origin().ascii_serialization() == origin)
                || origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(request, HOST))
        }
        (None, None) => false,
    }
}

fn bearer_token(request: &Request) -> Option<String> {
    let (scheme, credentials) = header(request, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credentials.trim().to_owned())
}

pub fn session_cookie(headers: &HeaderMap) -> Option<String> {
    cookie_value(headers, COOKIE_NAME)
}

pub fn cookie_value(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
}
