//! Signing in and out.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use serde::Deserialize;

use super::Pages;
use super::page::{self, local_route, page};
use crate::auth::Auth;
use crate::auth::middleware::{COOKIE_NAME, session_cookie};
use crate::auth::sessions::SESSION_LENGTH;
use crate::blob::Blobs;
use crate::http::base_path;
use crate::http::problem::Answer;

#[derive(Template)]
#[template(path = "sign-in.html")]
struct SignIn<'s> {
    next: &'s str,
    was_refused: bool,
}

pub fn form(next: &str, was_refused: bool) -> Answer {
    page("Sign in", "", None, &SignIn { next, was_refused })
}

/// Sets the session cookie and redirects to `next`. The cookie is `SameSite=Lax`, so that a link in an alert opens
/// signed in.
fn with_cookie(pages: &Pages, value: &str, seconds: i64, next: &str) -> Response {
    let path =
        Some(base_path::current()).filter(|base| !base.is_empty()).map_or("/".to_owned(), |base| base.to_string());
    let cookie = Cookie::build((COOKIE_NAME, value)).path(path).http_only(true).same_site(SameSite::Lax);
    let cookie = cookie.max_age(Duration::seconds(seconds)).secure(pages.public_url.starts_with("https:"));
    ([(SET_COOKIE, cookie.to_string())], Redirect::to(local_route(next))).into_response()
}

pub async fn sign_in(
    State(auth): State<Arc<Auth>>,
    State(blobs): State<Arc<Blobs>>,
    State(pages): State<Arc<Pages>>,
    request: Request,
) -> Answer {
    #[derive(Deserialize)]
    struct SignInFields {
        key: String,
        #[serde(default)]
        next: String,
    }
    let SignInFields { key, next } = page::form(&blobs, request).await?;
    Ok(match auth.sign_in(&key).await? {
        Some(cookie) => with_cookie(&pages, &cookie, SESSION_LENGTH.num_seconds(), &next),
        None => (StatusCode::UNAUTHORIZED, form(&next, true)?).into_response(),
    })
}

pub async fn sign_out(State(auth): State<Arc<Auth>>, State(pages): State<Arc<Pages>>, headers: HeaderMap) -> Answer {
    auth.sign_out(&session_cookie(&headers).unwrap_or_default()).await?;
    Ok(with_cookie(&pages, "", 0, "/"))
}
