//! Who is calling: anyone on this machine while there is no key, and otherwise whoever bears one.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::App;
use super::problem::{Answer, Failure, Problem};
use crate::access::Caller;
use crate::service::authentication::Identity;

pub const HEALTH_CHECKS: [&str; 2] = ["/healthz", "/readyz"];

#[derive(Debug, Clone)]
pub struct Known(pub Arc<Caller>);

impl<S: Sync> FromRequestParts<S> for Known {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        parts.extensions.get().cloned().ok_or_else(|| Problem::internal("a route lies outside the check for a key"))
    }
}

pub async fn identify_caller(State(service): State<App>, mut request: Request, next: Next) -> Answer {
    let secret = offered_key(&request);
    let identity = match request.uri().path() {
        path if HEALTH_CHECKS.contains(&path) => return Ok(next.run(request).await),
        "/metrics" => service.identify_scraper(secret.as_deref()).await?,
        _ => service.identify(secret.as_deref()).await?,
    };
    let caller = match identity {
        Identity::Known(caller) => caller,
        Identity::Keyless if is_local(&request) => Caller::administrator(Caller::LOCAL),
        Identity::Keyless => {
            let detail = "while no key exists, Sluice answers only requests whose Host and Origin are this machine";
            return Err(Problem::new(StatusCode::FORBIDDEN, "foreign-request", detail));
        }
        Identity::Unknown => {
            let challenge =
                if is_documentation(&request) { "Basic realm=\"Sluice: the key is the password\"" } else { "Bearer" };
            let detail = "send a valid key or token as `Authorization: Bearer …`";
            let problem = Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
            return Ok(([(WWW_AUTHENTICATE, challenge)], problem).into_response());
        }
    };
    service.pace(&caller)?;
    request.extensions_mut().insert(Known(caller.into()));
    // The routes' guards are made before there is a service.
    request.extensions_mut().insert(service);
    Ok(next.run(request).await)
}

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A page from elsewhere can make a browser call loopback, but cannot forge these two headers.
fn is_local(request: &Request) -> bool {
    let Some(host) = header(request, HOST).and_then(|host| host.parse::<Authority>().ok()) else { return false };
    let name = host.host().trim_matches(['[', ']']);
    let is_loopback =
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    is_loopback && header(request, ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host.as_str()))
}

fn is_documentation(request: &Request) -> bool {
    let path = request.uri().path();
    matches!(path, "/" | "/docs" | "/openapi.json") || path.starts_with("/docs/")
}

/// Browsers resend Basic credentials for any site that asks, so those open the documentation only.
fn offered_key(request: &Request) -> Option<String> {
    let (scheme, credentials) = header(request, AUTHORIZATION)?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(credentials.trim().into());
    }
    let pair = BASE64_STANDARD
        .decode(credentials)
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic") && is_documentation(request))?;
    Some(String::from_utf8(pair).ok()?.split_once(':')?.1.to_owned())
}
