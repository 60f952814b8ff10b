//! The durable queue.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::assert_contains;
use crate::support::file_server::FileServer;
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::server::{BAD, GOOD, Server, TRADES, eventually, large_batch};

const NO_WORKERS: (&str, &str) = ("SLUICE_WORKERS", "0");

#[tokio::test]
async fn an_accepted_upload_survives_kill_9() {
    let mut server = Server::with_trades(&[NO_WORKERS]).await;
    let accepted = server.upload("wait=0", BAD).await.expect(202);
    assert_eq!(accepted.json["state"], "queued");
    server.signal(Signal::SIGKILL);
    server.restart(&[]).await;
    let report = server.get(&format!("{}?wait=100", accepted.location())).await.json;
    assert_eq!((&report["verdict"], &report["rows"]["invalid"]), (&json!("failed"), &json!(1)));
}

#[tokio::test]
async fn a_stored_batch_that_has_changed_gets_no_verdict() {
    let mut server = Server::with_trades(&[NO_WORKERS]).await;
    let accepted = server.upload("wait=0", BAD).await.expect(202);
    server.signal(Signal::SIGTERM);
    std::fs::write(server.data_folder().join("batches").join(accepted.json["id"].as_str().unwrap()), GOOD).unwrap();
    server.restart(&[]).await;
    server.await_state(&accepted.location(), "errored").await;
    assert_contains(&server.log(), "the stored batch differs");
}

#[tokio::test]
async fn a_small_batch_that_skips_the_queue_gets_the_same_report_and_is_as_durable() {
    let mut server = Server::with_trades(&[]).await;
    let (inline, queued) = (server.upload("", BAD).await.expect(201), server.upload("wait=0", BAD).await.location());
    server.await_state(&queued, "finished").await;
    assert_eq!([was_inline(&server, &inline.location()).await, was_inline(&server, &queued).await], [true, false]);
    server.signal(Signal::SIGKILL);
    server.restart(&[]).await;
    assert_eq!(server.get(&inline.location()).await.json, inline.json);
    let of_queued = server.get(&queued).await.json;
    for field in ["verdict", "rows", "batch", "checks", "read"] {
        assert_eq!(inline.json[field], of_queued[field], "{field}");
    }
    let rows = async |route: &str| server.get(&format!("{route}/rows")).await.expect(200).text();
    assert_eq!(rows(&inline.location()).await, rows(&queued).await);
}

#[tokio::test]
async fn a_job_whose_worker_is_killed_or_stopped_runs_again() {
    let file_server = FileServer::start().await;
    let settings = [("SLUICE_SOURCES", &*file_server.url_prefix()), ("SLUICE_LEASE_SECONDS", "1")];
    let mut server = Server::with_trades(&settings).await;
    let route = server.submit_url("wait=0", &format!("{}held", file_server.url_prefix())).await.expect(202).location();
    // A graceful stop uses up no attempt, so the job survives more restarts than its attempt limit allows.
    for (fetches, signal) in (1..).zip([Signal::SIGKILL, Signal::SIGTERM, Signal::SIGINT]) {
        eventually(async || (file_server.requested().len() >= fetches).then_some(())).await;
        assert_eq!(server.signal(signal).success(), signal != Signal::SIGKILL);
        server.restart(&settings).await;
    }
    file_server.release();
    assert_eq!(server.await_state(&route, "finished").await["verdict"], "failed");
}

#[tokio::test]
async fn a_job_that_keeps_killing_its_worker_runs_out_of_attempts() {
    let (file_server, receiver) = (FileServer::start().await, Receiver::up());
    let settings = [("SLUICE_SOURCES", &*file_server.url_prefix()), ("SLUICE_LEASE_SECONDS", "1"), LOOPBACK_ALLOWED];
    let mut server = Server::with_trades(&settings).await;
    receiver.subscribe(&server, json!({})).await;
    let route = server.submit_url("wait=0", &format!("{}held", file_server.url_prefix())).await.location();
    for attempt in 1..=3 {
        eventually(async || (file_server.requested().len() >= attempt).then_some(())).await;
        server.signal(Signal::SIGKILL);
        server.restart(&settings).await;
    }
    let report = server.await_state(&route, "errored").await;
    assert_eq!(
        (file_server.requested().len(), &receiver.messages(1).await[0].json["type"]),
        (3, &json!("validation.errored"))
    );
    let next = server.upload("wait=0", GOOD).await.location();
    assert_eq!(server.await_state(&next, "finished").await["verdict"], "passed");
    assert!(!was_inline(&server, &next).await);
    assert!(report["verdict"].is_null());
    assert_contains(report["reasons"][0].as_str().unwrap(), "3 attempts");
}

#[tokio::test]
async fn a_full_pool_and_queue_refuse_work_until_a_job_is_cancelled() {
    let file_server = FileServer::start().await;
    let settings = [("SLUICE_SOURCES", &*file_server.url_prefix()), ("SLUICE_WORKERS", "1"), ("SLUICE_MAX_QUEUE", "2")];
    let server = Server::with_trades(&settings).await;
    let running = server.submit_url("wait=0", &format!("{}held", file_server.url_prefix())).await.location();
    assert_eq!(server.await_state(&running, "running").await["progress"]["rows"], 0);
    let waiting = server.upload("wait=0.2&enforce=true", large_batch()).await;
    waiting.problem(504);
    assert_eq!(waiting.json["report"]["state"], "queued");

    let refused = server.upload("wait=0", GOOD).await;
    assert_contains(refused.problem(429), "SLUICE_MAX_QUEUE");
    assert_eq!(refused.header("retry-after"), "2");
    server.get("/healthz").await.expect(200);

    assert_eq!(server.post(&format!("{running}/cancel"), "").await.expect(200).json["state"], "cancelled");
    assert_eq!(server.await_state(&waiting.location(), "finished").await["verdict"], "failed");
    server.post(&format!("{}/cancel", waiting.location()), "").await.problem(409);
    assert!(server.get(&running).await.json["verdict"].is_null());
}

#[tokio::test]
async fn a_flood_from_one_contract_does_not_starve_the_others() {
    let mut server = Server::with_trades(&[NO_WORKERS, ("SLUICE_MAX_QUEUE", "8")]).await;
    server.post("/v1/contracts", TRADES.replace("trades", "quiet")).await.expect(201);
    let mut routes = Vec::new();
    for _ in 0..4 {
        routes.push(server.upload("wait=0", large_batch()).await.expect(202).location());
    }
    assert_contains(server.upload("wait=0", GOOD).await.problem(429), "its share of the queue");
    let quiet = server.post("/v1/contracts/quiet/validations?wait=0", large_batch()).await.expect(202).location();
    server.signal(Signal::SIGTERM);
    server.restart(&[("SLUICE_WORKERS", "1")]).await;
    // Start times are compared, because a job may finish before an earlier one that is still storing its report.
    let start_of = async |route: &str| {
        let report = server.get(&format!("{route}?wait=100")).await.json;
        chrono::DateTime::parse_from_rfc3339(report["started_at"].as_str().unwrap()).unwrap()
    };
    let (quiet_start, mut is_earlier) = (start_of(&quiet).await, Vec::new());
    for route in &routes {
        is_earlier.push(start_of(route).await < quiet_start);
    }
    assert_eq!(is_earlier, [true, false, false, false]);
}

#[tokio::test]
async fn a_validation_past_its_time_limit_has_no_verdict() {
    let file_server = FileServer::start().await;
    let server =
        Server::with_trades(&[("SLUICE_SOURCES", &file_server.url_prefix()), ("SLUICE_MAX_VALIDATION_SECONDS", "1")])
            .await;
    let reply = server.submit_url("", &format!("{}held", file_server.url_prefix())).await;
    assert_contains(reply.problem(500), "SLUICE_MAX_VALIDATION_SECONDS");
    assert_eq!(reply.json["report"]["state"], "errored");
}

#[tokio::test]
async fn a_small_batch_is_kept_with_its_report_unless_the_operator_wants_it_in_the_store() {
    for in_store in [false, true] {
        let store = tempfile::tempdir().unwrap();
        let (url, setting) = (format!("file://{}", store.path().display()), in_store.to_string());
        let server = Server::with_trades(&[("SLUICE_STORE_URL", &url), ("SLUICE_STORE_SMALL_BATCHES", &setting)]).await;
        let reply = server.upload("", BAD).await.expect(201);
        assert_eq!(store.path().join(reply.json["id"].as_str().unwrap()).exists(), in_store);
        let rows = server.get(&format!("{}/rows?kind=invalid&format=ndjson", reply.location())).await.expect(200);
        assert_eq!(rows.text().lines().count(), 1);
    }
}

#[tokio::test]
async fn another_process_works_the_same_queue() {
    let front = Server::with_trades(&[NO_WORKERS]).await;
    let store = format!("file://{}", front.data_folder().join("batches").display());
    let _replica = Server::start(&[("DATABASE_URL", &front.database_url()), ("SLUICE_STORE_URL", &store)]).await;
    assert_eq!(front.upload("wait=100", BAD).await.expect(201).json["verdict"], "failed");
}

/// Only a batch that skipped the queue is stored in the database.
async fn was_inline(server: &Server, route: &str) -> bool {
    let query = sqlx::query_scalar("SELECT content IS NOT NULL FROM kept_batches WHERE validation_id::text = $1");
    query.bind(route.rsplit('/').next()).fetch_one(&mut server.database().await).await.unwrap()
}
