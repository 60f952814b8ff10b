//! The HTTP handlers for API keys.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, LOCATION};
use axum::response::{IntoResponse, Response};

use super::Auth;
use super::key::Key;
use super::keys::{IssuedKey, NewKey, Rotation};
use super::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{IdPath, PageQuery, Path, Query};
use crate::http::page::page_of;
use crate::http::problem::Answer;

fn issued_key_response(issued: IssuedKey) -> Response {
    let headers = [(LOCATION, format!("/v1/keys/{}", issued.details.id)), (CACHE_CONTROL, "no-store".to_owned())];
    (StatusCode::CREATED, headers, Json(issued)).into_response()
}

/// Make a key
///
/// Only its digest is stored. From the first key on, every request needs one.
#[utoipa::path(
    post, path = "/v1/keys", tag = "access", request_body = NewKey,
    responses(
        (status = 201, description = "The key, shown this once", body = IssuedKey, headers(("Location" = String))),
        (status = 409, description = "A valid key has the name"),
    ),
)]
pub async fn add_key(
    State(auth): State<Arc<Auth>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    request: Request,
) -> Answer {
    Ok(issued_key_response(auth.add_key(body::json(&blobs, request).await?, &caller.name).await?))
}

page_of!(KeyPage, Key);

/// List keys
#[utoipa::path(
    get, path = "/v1/keys", tag = "access", params(PageQuery),
    responses((status = 200, description = "All that ever were, newest first, without their secrets", body = KeyPage)),
)]
pub async fn list_keys(State(auth): State<Arc<Auth>>, Query(page): Query<PageQuery>) -> Answer<Json<KeyPage>> {
    Ok(Json(auth.list_keys(&page.into()).await?.into()))
}

/// Get a key
#[utoipa::path(
    get, path = "/v1/keys/{id}", tag = "access", params(IdPath),
    responses((status = 200, description = "The key, without its secret", body = Key), (status = 404, description = "No such key")),
)]
pub async fn get_key(State(auth): State<Arc<Auth>>, Path(path): Path<IdPath>) -> Answer<Json<Key>> {
    Ok(Json(auth.key(path.of("key")?).await?))
}

/// Rotate a key
///
/// Its successor has the same name and rights, and both are valid for the overlap.
#[utoipa::path(
    post, path = "/v1/keys/{id}/rotate", tag = "access", params(IdPath), request_body = Option<Rotation>,
    responses(
        (status = 201, description = "The successor, shown this once", body = IssuedKey, headers(("Location" = String))),
        (status = 404, description = "No such key"),
        (status = 409, description = "The key is no longer valid, or has a successor"),
    ),
)]
pub async fn rotate_key(
    State(auth): State<Arc<Auth>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
    request: Request,
) -> Answer {
    Ok(issued_key_response(auth.rotate_key(path.of("key")?, body::json(&blobs, request).await?, &caller.name).await?))
}

/// Revoke a key
///
/// It is refused from the next request on, by every replica.
#[utoipa::path(
    delete, path = "/v1/keys/{id}", tag = "access", params(IdPath),
    responses((status = 200, description = "The key, which stays on record", body = Key), (status = 404, description = "No such key")),
)]
pub async fn revoke_key(
    State(auth): State<Arc<Auth>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
) -> Answer<Json<Key>> {
    Ok(Json(auth.revoke_key(path.of("key")?, &caller.name).await?))
}
