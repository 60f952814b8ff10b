//! Who may call: anyone on this machine while there is no key, and otherwise whoever holds it.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::Problem;

pub const HEALTH_CHECKS: [&str; 2] = ["/healthz", "/readyz"];

#[derive(Clone, Copy)]
pub enum Access {
    Loopback,
    /// Digests are compared, so the time that takes says nothing about the key.
    Key([u8; 32]),
}

impl Access {
    pub fn new(admin_key: Option<&str>) -> Self {
        admin_key.map_or(Self::Loopback, |key| Self::Key(Sha256::digest(key).into()))
    }
}

/// The name under which a request's deeds are recorded.
#[derive(Debug, Clone, Copy)]
pub struct Caller(pub &'static str);

pub async fn identify_caller(State(access): State<Access>, mut request: Request, next: Next) -> Response {
    let caller = match access {
        _ if HEALTH_CHECKS.contains(&request.uri().path()) => return next.run(request).await,
        Access::Loopback if is_local(&request) => Caller("local"),
        Access::Key(digest) if offered_key(&request).is_some_and(|key| Sha256::digest(key)[..] == digest) => {
            Caller("admin")
        }
        Access::Loopback => {
            let detail =
                "without SLUICE_ADMIN_KEY, Sluice answers only requests whose Host and Origin are this machine";
            return Problem::new(StatusCode::FORBIDDEN, "foreign-request", detail).into_response();
        }
        Access::Key(_) => {
            let challenge =
                if is_documentation(&request) { "Basic realm=\"Sluice: the key is the password\"" } else { "Bearer" };
            let problem = Problem::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                "send a valid key as `Authorization: Bearer KEY`",
            );
            return ([(WWW_AUTHENTICATE, challenge)], problem).into_response();
        }
    };
    request.extensions_mut().insert(caller);
    next.run(request).await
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
fn offered_key(request: &Request) -> Option<Vec<u8>> {
    let (scheme, credentials) = header(request, AUTHORIZATION)?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(credentials.trim().into());
    }
    let pair = BASE64_STANDARD
        .decode(credentials)
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic") && is_documentation(request))?;
    pair.splitn(2, |byte| *byte == b':').nth(1).map(<[u8]>::to_vec)
}
