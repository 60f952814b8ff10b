//! Signing in and out, with a key or with the OpenID Connect issuer.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, Request, State};
use axum::http::header::{CACHE_CONTROL, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use serde::Deserialize;
use sluice_contract::report::segment;

use super::Pages;
use super::page::{self, local_route, page};
use crate::auth::Auth;
use crate::auth::code_flow::Attempt;
use crate::auth::middleware::{COOKIE_NAME, SIGN_IN_CALLBACK, SIGN_IN_WITH_ISSUER, cookie_value, session_cookie};
use crate::auth::oidc::Issuer;
use crate::auth::sessions::SESSION_LENGTH;
use crate::blob::Blobs;
use crate::error::ServiceError;
use crate::http::base_path;
use crate::http::problem::{Answer, Problem};

const ATTEMPT_COOKIE: &str = "sluice_sign_in";
const ATTEMPT_SECONDS: i64 = 900;
/// A longer route would make the attempt's cookie too large for browsers.
const MAX_NEXT_BYTES: usize = 2000;

#[derive(Template)]
#[template(path = "sign-in.html")]
struct SignIn<'s> {
    next: &'s str,
    /// The address at which signing in with the issuer starts, if there is one.
    with_issuer: Option<String>,
    refusal: Option<&'s str>,
}

#[derive(Deserialize)]
pub struct Next {
    #[serde(default)]
    next: String,
}

impl Pages {
    pub fn sign_in_form(&self, next: &str, refusal: Option<&str>) -> Answer {
        // The issuer sends the browser back to the public URL, so the attempt's cookie has to be set for that host.
        let start = format!("{}?next={}", self.public_route(SIGN_IN_WITH_ISSUER), segment(local_route(next)));
        page("Sign in", "", None, &SignIn { next, with_issuer: self.auth.issuer.is_some().then_some(start), refusal })
    }

    fn public_route(&self, route: &str) -> String {
        format!("{}{route}", self.public_url.trim_end_matches('/'))
    }

    fn refuse_sign_in(&self, next: &str, cause: &str) -> Answer {
        Ok((StatusCode::UNAUTHORIZED, self.sign_in_form(next, Some(cause))?).into_response())
    }

    /// Sets cookies, each given by its name, value and lifetime in seconds, and redirects. They are `SameSite=Lax`, so
    /// that a link in an alert opens signed in.
    fn redirect_with_cookies(&self, target: &str, cookies: &[(&str, &str, i64)]) -> Response {
        let path =
            Some(base_path::current()).filter(|base| !base.is_empty()).map_or("/".to_owned(), |base| base.to_string());
        let headers = cookies.iter().map(|&(name, value, seconds)| {
            let cookie = Cookie::build((name, value)).path(&path).http_only(true).same_site(SameSite::Lax);
            let cookie = cookie.max_age(Duration::seconds(seconds)).secure(self.public_url.starts_with("https:"));
            (SET_COOKIE, cookie.to_string())
        });
        (AppendHeaders(headers), [(CACHE_CONTROL, "no-store")], Redirect::to(target)).into_response()
    }
}

fn issuer_of(auth: &Auth) -> Answer<&Issuer> {
    auth.issuer.as_ref().ok_or_else(|| Problem::plain(StatusCode::NOT_FOUND, "SLUICE_OIDC_ISSUER is not set"))
}

pub async fn show(State(pages): State<Arc<Pages>>, Query(Next { next }): Query<Next>) -> Answer {
    if pages.auth.needs_no_key().await? {
        return Ok(Redirect::to(local_route(&next)).into_response());
    }
    pages.sign_in_form(&next, None)
}

pub async fn sign_in(State(blobs): State<Arc<Blobs>>, State(pages): State<Arc<Pages>>, request: Request) -> Answer {
    #[derive(Deserialize)]
    struct SignInFields {
        key: String,
        #[serde(default)]
        next: String,
    }
    let SignInFields { key, next } = page::form(&blobs, request).await?;
    let Some(session) = pages.auth.sign_in(&key).await? else {
        return pages.refuse_sign_in(&next, "That key is unknown, has expired or was revoked.");
    };
    Ok(pages.redirect_with_cookies(local_route(&next), &[(COOKIE_NAME, &session, SESSION_LENGTH.num_seconds())]))
}

pub async fn go_to_issuer(State(pages): State<Arc<Pages>>, Query(Next { next }): Query<Next>) -> Answer {
    let (url, attempt) = issuer_of(&pages.auth)?.begin_sign_in(&pages.public_route(SIGN_IN_CALLBACK)).await?;
    let next = if next.len() > MAX_NEXT_BYTES { "/" } else { local_route(&next) };
    let cookie = BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!([attempt, next]).to_string());
    Ok(pages.redirect_with_cookies(url.as_str(), &[(ATTEMPT_COOKIE, &cookie, ATTEMPT_SECONDS)]))
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Callback {
    state: String,
    code: Option<String>,
    error: String,
    error_description: Option<String>,
}

pub async fn return_from_issuer(
    State(pages): State<Arc<Pages>>,
    Query(callback): Query<Callback>,
    headers: HeaderMap,
) -> Answer {
    let issuer = issuer_of(&pages.auth)?;
    let cookie = cookie_value(&headers, ATTEMPT_COOKIE).and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text).ok());
    let attempt = cookie.and_then(|json| serde_json::from_slice::<(Attempt, String)>(&json).ok());
    // Without this comparison, another site could sign the visitor in as someone else.
    let Some((attempt, next)) = attempt.filter(|(attempt, _)| attempt.state == callback.state) else {
        return pages.refuse_sign_in("/", "That sign-in has expired, or was not started in this browser. Try again.");
    };
    let Some(code) = callback.code else {
        let cause = callback.error_description.unwrap_or(callback.error);
        return pages.refuse_sign_in(&next, &format!("The issuer refused: {cause}"));
    };
    let session = match issuer.finish_sign_in(attempt, code, &pages.public_route(SIGN_IN_CALLBACK)).await {
        Err(ServiceError::Denied(cause)) => return pages.refuse_sign_in(&next, &format!("Not signed in: {cause}.")),
        person => pages.auth.sign_in_person(person?).await?,
    };
    let cookies = [(COOKIE_NAME, session.as_str(), SESSION_LENGTH.num_seconds()), (ATTEMPT_COOKIE, "", 0)];
    Ok(pages.redirect_with_cookies(local_route(&next), &cookies))
}

pub async fn sign_out(State(pages): State<Arc<Pages>>, headers: HeaderMap) -> Answer {
    pages.auth.sign_out(&session_cookie(&headers).unwrap_or_default()).await?;
    Ok(pages.redirect_with_cookies("/", &[(COOKIE_NAME, "", 0)]))
}
