//! A partition whose latest delivery has no verdict must not be loaded.

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{decide, list_items, partition, pluck};
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::file_server::FileServer;
use crate::support::server::{BAD, GOOD, Reply, Server, TRADES, VALIDATIONS};

#[tokio::test]
async fn a_running_delivery_makes_its_partition_pending_and_wait_waits_for_it() {
    let file_server = FileServer::start().await;
    let server = Server::start(&[("SLUICE_SOURCES", &file_server.url_prefix()), ("SLUICE_WORKERS", "4")]).await;
    server.post("/v1/contracts", TRADES.replace("value: 0", "value: -9")).await.expect(201);
    server.post("/v1/contracts?status=draft", TRADES.replace("1.0.0", "2.0.0")).await.expect(201);
    let slow = format!("{}held", file_server.url_prefix());
    for key in ["p", "drafted"] {
        server.upload(&format!("partition={key}"), GOOD).await.expect(201);
    }
    server.submit_url("partition=drafted&version=2.0.0&wait=0", &slow).await.expect(202);
    let second = server.submit_url("partition=p&wait=0", &slow).await.expect(202).json;

    let (pending, then) = (partition(&server, "p?wait=0.2").await, chrono::Utc::now().format("%FT%T%.6fZ"));
    assert_eq!(
        json!([pending["status"], pending["validation"], pending["digest"]]),
        json!(["pending", second["id"], null])
    );
    assert_eq!(partition(&server, "drafted").await["status"], "clear");
    let gate = server.run_cli(&Workdir::with_files(&[]), "gate trades p");
    assert_eq!((gate.status, gate.stdout.lines().next()), (1, Some("pending: trades p")));

    let (waited, ()) = tokio::join!(partition(&server, "p?wait=100"), async { file_server.release() });
    assert_eq!(json!([waited["status"], waited["validation"]]), json!(["clear", second["id"]]));
    assert_eq!(partition(&server, &format!("p?as_of={then}")).await["status"], "pending");
}

#[tokio::test]
async fn a_delivery_that_errors_or_is_cancelled_holds_its_partition() {
    let file_server = FileServer::start().await;
    let server = Server::with_trades(&[("SLUICE_SOURCES", &file_server.url_prefix())]).await;
    for key in ["errored", "cancelled"] {
        server.upload(&format!("partition={key}"), GOOD).await.expect(201);
    }
    server.submit_url("partition=errored&wait=100", &format!("{}broken", file_server.url_prefix())).await.problem(500);
    let cancelled = server.submit_url("partition=cancelled&wait=0", &format!("{}held", file_server.url_prefix())).await;
    server.post(&format!("{}/cancel", cancelled.location()), "").await.expect(200);
    for key in ["errored", "cancelled"] {
        let held = partition(&server, key).await;
        assert_eq!(json!([held["status"], held["batch"]["verdict"]]), json!(["held", null]));
    }
    assert_eq!(pluck(&list_items(&server, "/v1/holds").await, "/partition"), json!(["cancelled", "errored"]));
    assert_contains(&server.get("/holds").await.text(), "not validated");
    assert_contains(decide(&server, &cancelled, "release").await.problem(409), "nothing to release");
    assert_eq!(decide(&server, &cancelled, "reject").await.json["partition"]["status"], "clear");
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}

/// Starts a server with a waiver for the one check that `BAD` fails, and returns it with the waiver's route.
async fn server_with_waiver(settings: &[(&str, &str)]) -> (Server, String) {
    let server = Server::start(settings).await;
    server.post("/v1/contracts", TRADES.replace("value: 0,", "value: 0, id: positive,")).await.expect(201);
    let waiver = json!({"check": "positive", "owner": "desk", "reason": "Known.", "expires_at": "1 day"});
    let waiver = server.call("POST /v1/contracts/trades/waivers", waiver).await.expect(201).json;
    let route = format!("/v1/contracts/trades/waivers/{}", waiver["id"].as_str().unwrap());
    (server, route)
}

#[tokio::test]
async fn a_waiver_that_is_revoked_during_the_upload_does_not_apply() {
    let (server, waiver) = server_with_waiver(&[]).await;
    assert_eq!(server.upload("", BAD).await.json["verdict"], "degraded");
    let mut connection = tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    let head = format!(
        "POST {VALIDATIONS} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        BAD.len()
    );
    connection.write_all(head.as_bytes()).await.unwrap();
    // The server asks for the body once it has admitted the request.
    let mut invitation = [0; "HTTP/1.1 100".len()];
    connection.read_exact(&mut invitation).await.unwrap();
    assert_eq!(&invitation, b"HTTP/1.1 100");

    Reply::send(server.request(Method::DELETE, &waiver)).await.expect(200);
    let mut answer = String::new();
    connection.write_all(BAD.as_bytes()).await.unwrap();
    connection.read_to_string(&mut answer).await.unwrap();
    assert_contains(&answer, r#""verdict":"failed""#);
}

#[tokio::test]
async fn a_waiver_that_is_revoked_while_the_batch_is_queued_does_not_apply() {
    let (mut server, waiver) = server_with_waiver(&[("SLUICE_WORKERS", "0")]).await;
    let queued = server.upload("wait=0", BAD).await.expect(202).location();
    Reply::send(server.request(Method::DELETE, &waiver)).await.expect(200);
    server.signal(Signal::SIGTERM);
    server.restart(&[]).await;
    let report = server.await_state(&queued, "finished").await;
    assert_eq!(json!([report["verdict"], report["waivers"]]), json!(["failed", []]));
}
