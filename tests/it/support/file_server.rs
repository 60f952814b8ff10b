//! A web server on loopback for batches to be fetched from.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use tokio_util::sync::CancellationToken;

use super::server::BAD;

/// Serves [`BAD`] at every path, but for those that end in `held`, `moved`, `missing` or `broken`.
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

    /// The prefix to allow.
    pub fn url_prefix(&self) -> String {
        format!("{}/feeds/", self.url)
    }

    /// Answers the requests for `held`, now and from now on.
    pub fn release(&self) {
        self.released.cancel();
    }

    pub fn requested(&self) -> Vec<String> {
        self.requested.lock().unwrap().clone()
    }
}
