//! A web server on loopback for batches to be fetched from.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use tokio_util::sync::CancellationToken;

use super::server::BAD;

/// Serves [`BAD`] at every path, but treats four last segments specially: `held` blocks until [`Self::release`],
/// `moved` redirects, `missing` returns 404 and `broken` returns 502.
pub struct FileServer {
    pub url: String,
    requested: Arc<Mutex<Vec<String>>>,
    released: CancellationToken,
}

impl FileServer {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let file_server = Self { url, requested: Arc::default(), released: CancellationToken::new() };
        let (requested, released) = (file_server.requested.clone(), file_server.released.clone());
        let handler = async move |uri: Uri| {
            requested.lock().unwrap().push(uri.to_string());
            match uri.path().rsplit('/').next() {
                Some("held") => released.cancelled().await,
                Some("moved") => return Redirect::temporary("/feeds/target").into_response(),
                Some("missing") => return StatusCode::NOT_FOUND.into_response(),
                Some("broken") => return (StatusCode::BAD_GATEWAY, uri.to_string()).into_response(),
                _ => {}
            }
            let version = [("x-goog-generation", "7"), ("x-ms-version-id", "7")];
            ([("etag", "\"1\""), ("last-modified", "Tue, 31 Mar 2026 12:00:00 GMT")], version, BAD).into_response()
        };
        tokio::spawn(async { axum::serve(listener, Router::new().fallback(handler)).await });
        file_server
    }

    /// Returns the URL prefix to allow in `SLUICE_SOURCES`.
    pub fn url_prefix(&self) -> String {
        format!("{}/feeds/", self.url)
    }

    /// Unblocks the current and all future requests for `held`.
    pub fn release(&self) {
        self.released.cancel();
    }

    /// Returns the path and query of every request so far.
    pub fn requested(&self) -> Vec<String> {
        self.requested.lock().unwrap().clone()
    }
}
