//! The database and the object store go away, and come back.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::large_batch;
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::file_server::FileServer;
use crate::support::relay::{Relay, RelayState};
use crate::support::requests::list_items;
use crate::support::s3::{KEY, SECRET, SMALL_BATCHES_TOO, endpoint};
use crate::support::server::{ADMIN, BAD, Server, eventually};

#[tokio::test]
async fn an_outage_of_the_database_is_a_503_and_loses_no_running_job() {
    let (mut host, file_server) = (Server::start(&[]).await, FileServer::start().await);
    let (database, sources) = (host.new_database("outage").await, file_server.url_prefix());
    let server = Server::with_trades(&[
        ADMIN,
        ("DATABASE_URL", &database),
        ("SLUICE_SOURCES", &sources),
        ("SLUICE_LEASE_SECONDS", "2"),
    ])
    .await;
    let scraper = server.create_key(json!({"name": "scraper", "role": "reader"})).await;
    server.call_as(&scraper, "GET /metrics", "").await.expect(200);
    let running = server.submit_url("wait=0", &format!("{sources}held")).await.location();
    server.await_state(&running, "running").await;

    host.signal(Signal::SIGTERM);
    file_server.release();
    let (ready, upload, listed) =
        tokio::join!(server.get("/readyz"), server.upload("", BAD), server.call_as(&scraper, "GET /v1/holds", ""));
    for refused in [ready, upload, listed] {
        refused.problem(503);
        assert_eq!(refused.header("retry-after"), "2");
    }
    server.get("/healthz").await.expect(200);
    server.call_as(&scraper, "GET /metrics", "").await.expect(200);
    server.call_as("another", "GET /metrics", "").await.problem(503);

    host.restart(&[]).await;
    assert_eq!(server.await_state(&running, "finished").await["verdict"], "failed");
    server.upload("", BAD).await.expect(201);
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}

#[tokio::test]
#[ignore = "needs an S3 server: run `make test-all`"]
async fn a_store_that_fails_or_hangs_loses_no_acknowledged_batch() {
    let relay = Relay::to(endpoint().trim_start_matches("http://")).await;
    let endpoint = format!("http://{}", relay.address);
    let settings =
        [("AWS_ENDPOINT", &*endpoint), ("SLUICE_STORE_URL", "s3://batches/outage"), SMALL_BATCHES_TOO, KEY, SECRET];
    let mut server = Server::with_trades(&[&settings[..], &[("SLUICE_WORKERS", "0")]].concat()).await;
    let queued = server.upload("wait=0", large_batch()).await.expect(202).location();

    relay.set(RelayState::Cut);
    assert_contains(server.upload("", large_batch()).await.problem(503), "could not be stored");
    assert_eq!(list_items(&server, "/v1/validations").await.len(), 1);
    server.signal(Signal::SIGTERM);
    server.restart(&settings).await;
    // The outage lasts for more retries than a job has attempts.
    let retries = async || server.get("/metrics").await.text().contains("sluice_job_retries_total 4").then_some(());
    eventually(retries).await;
    relay.set(RelayState::Open);
    assert_eq!(server.await_state(&queued, "finished").await["verdict"], "failed");

    relay.set(RelayState::Stuck);
    let (slow, ()) = tokio::join!(server.upload("wait=100", large_batch()), async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        server.get("/readyz").await.expect(200);
        server.get(&queued).await.expect(200);
        relay.set(RelayState::Open);
    });
    assert_eq!(slow.expect(201).json["rows"]["invalid"], 1);
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}
