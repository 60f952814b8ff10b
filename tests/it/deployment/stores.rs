//! Object stores that hide missing objects, and downloads that break off.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use futures::StreamExt;
use serde_json::json;

use crate::support::command::Workdir;
use crate::support::s3::{KEY, SECRET, SMALL_BATCHES_TOO};
use crate::support::server::{BAD, Server, eventually, large_batch};
use crate::support::{assert_contains, project_file};

const MODIFIED: (&str, &str) = ("last-modified", "Tue, 31 Mar 2026 12:00:00 GMT");

async fn serve(routes: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// MinIO answers 404 for a missing key whatever the policy is, so this plays Amazon's S3 without `s3:ListBucket`.
#[tokio::test]
async fn a_role_that_cannot_list_the_bucket_still_signs_and_erases() {
    let (objects, may_write) =
        (Arc::new(Mutex::new(HashMap::<String, Bytes>::new())), Arc::new(AtomicBool::new(false)));
    let (stored, is_writable) = (objects.clone(), may_write.clone());
    let bucket = async move |method: Method, uri: Uri, body: Bytes| {
        let (mut objects, headers) = (stored.lock().unwrap(), [("etag", "\"1\""), MODIFIED]);
        match (method, objects.get(uri.path()).cloned()) {
            (Method::PUT, _) if is_writable.load(Ordering::SeqCst) => {
                objects.insert(uri.path().to_owned(), body);
                headers.into_response()
            }
            (Method::POST, _) => {
                let request = String::from_utf8_lossy(&body);
                let key = request.split(['<', '>']).skip_while(|piece| *piece != "Key").nth(1).unwrap();
                objects.remove(&format!("/bucket/{key}"));
                format!("<DeleteResult><Deleted><Key>{key}</Key></Deleted></DeleteResult>").into_response()
            }
            (Method::GET | Method::HEAD, Some(object)) => (headers, object).into_response(),
            _ => StatusCode::FORBIDDEN.into_response(),
        }
    };
    let endpoint = serve(Router::new().fallback(bucket)).await;
    let server = Server::with_trades(&[
        ("AWS_ENDPOINT", &endpoint),
        ("SLUICE_STORE_URL", "s3://bucket"),
        SMALL_BATCHES_TOO,
        KEY,
        SECRET,
    ])
    .await;
    let metric = async |name: &str| {
        let text = server.get("/metrics").await.text();
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<u64>().ok()).unwrap()
    };
    eventually(async || (metric("sluice_audit_unsealed_age_seconds").await > 1).then_some(())).await;
    assert!(metric("sluice_audit_seal_failures_total").await > 0);

    may_write.store(true, Ordering::SeqCst);
    eventually(async || (metric("sluice_audit_unsealed").await == 0).then_some(())).await;
    assert_eq!(metric("sluice_audit_unsealed_age_seconds").await, 0);
    let (lost, kept) = (server.upload("", BAD).await.json["id"].take(), server.upload("", BAD).await.json["id"].take());
    objects.lock().unwrap().remove(&format!("/bucket/{}", lost.as_str().unwrap())).unwrap();
    let erasure = server.call("POST /v1/erasures", json!({"value": "c", "reason": "Request 2"})).await.expect(201).json;
    assert_eq!((&erasure["validations"], &erasure["exempt"][0]["subject"]), (&json!([kept]), &lost));
    server.call("POST /v1/erasures", json!({"validation": lost, "reason": "Request 2"})).await.expect(201);
    assert_eq!(objects.lock().unwrap().keys().collect::<Vec<_>>(), ["/bucket/audit-key"]);
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}

#[tokio::test]
async fn a_download_resumes_as_often_as_it_gets_further_and_never_mixes_two_objects() {
    const PIECE_BYTES: usize = 25_000;
    let (batch, requests) = (Bytes::from(large_batch()), Arc::new(Mutex::new(Vec::new())));
    let (object, seen) = (batch.clone(), requests.clone());
    let breaks_off = async move |uri: Uri, headers: HeaderMap| {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
        let start =
            header("range").map_or(0, |range| range["bytes=".len()..].split('-').next().unwrap().parse().unwrap());
        seen.lock().unwrap().push((start, header("if-match")));
        let tag = if uri.path().ends_with("replaced") && start > 5 * PIECE_BYTES { "\"2\"" } else { "\"1\"" };
        let (size, end) = (object.len(), object.len().min(start + PIECE_BYTES));
        // The pause lets the piece reach the client before the connection closes.
        let failure = futures::stream::once(async {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            Err(std::io::Error::other("the connection broke"))
        });
        let body = futures::stream::iter([Ok(object.slice(start..end))]).chain(failure);
        let range = [
            ("content-length", (size - start).to_string()),
            ("content-range", format!("bytes {start}-{}/{size}", size - 1)),
        ];
        let status = if start == 0 { StatusCode::OK } else { StatusCode::PARTIAL_CONTENT };
        (status, [("etag", tag), MODIFIED], range, Body::from_stream(body))
    };
    let url = serve(Router::new().fallback(breaks_off)).await;
    let server = Server::with_trades(&[("SLUICE_SOURCES", &url)]).await;
    let report = server.submit_url("wait=100", &format!("{url}/batch.csv")).await.expect(201).json;
    assert_eq!(report["batch"]["digest"], sluice_contract::model::digest_of(&batch));
    let requests = requests.lock().unwrap().clone();
    assert_eq!(requests.iter().filter(|(start, _)| *start == 0).count(), 1);
    assert!(requests.iter().any(|(_, tag)| tag.as_deref() == Some("\"1\"")));

    let replaced = server.submit_url("wait=100", &format!("{url}/replaced")).await;
    assert_eq!(replaced.json["report"]["state"], "errored", "{}", replaced.text());
    assert_contains(replaced.problem(500), "an object changed");
}

#[test]
fn every_image_of_the_compose_file_names_a_version() {
    let compose = project_file("docker-compose.yml");
    let images: Vec<_> = compose.lines().filter_map(|line| line.trim().strip_prefix("image: ")).collect();
    assert_eq!(images.len(), 2);
    for image in images {
        assert!(image.rsplit(':').next().unwrap().contains(|c: char| c.is_ascii_digit()), "{image}");
    }
}
