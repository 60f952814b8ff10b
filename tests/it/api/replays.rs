//! Replays of stored batches against a candidate contract.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::command::Workdir;
use crate::support::server::{BAD, GOOD, Server, TRADES};
use crate::support::{accessible_tempdir, assert_contains};

const REPLAYS: &str = "/v1/contracts/trades/replays";

/// Returns a contract that fails `GOOD` and passes `BAD`.
fn candidate() -> String {
    TRADES.replace("col_vals_gt", "col_vals_ne").replace("value: 0", "value: 2")
}

fn counts(replay: &Value) -> [u64; 4] {
    ["replayed", "newly_failing", "newly_passing", "unavailable"].map(|count| replay[count].as_u64().unwrap())
}

#[tokio::test]
async fn a_replay_reports_what_would_change_and_changes_nothing() {
    let server = Server::with_trades(&[]).await;
    let good = server.upload("partition=monday", GOOD).await.json;
    server.upload("", BAD).await.expect(201);
    let [_, damaged] = [server.upload("wait=0", "id,price\na,7\n").await, server.upload("wait=0", GOOD).await];
    let damaged = server.await_state(&damaged.location(), "finished").await;
    crate::support::server::eventually(async || {
        (server.get("/v1/validations?state=finished").await.json["items"][3].is_object()).then_some(())
    })
    .await;
    std::fs::write(server.data_folder().join("batches").join(damaged["id"].as_str().unwrap()), BAD).unwrap();
    let history = server.get("/v1/validations").await.json;

    let answer = server.post(REPLAYS, candidate()).await.expect(201);
    assert_eq!(counts(&answer.json), [3, 1, 1, 1]);
    let failing = &answer.json["batches"][2];
    assert_eq!(
        (&failing["validation"], &failing["partition"], &failing["after"]),
        (&good["id"], &json!("monday"), &json!("failed"))
    );
    assert_eq!((&failing["checks"][0]["method"], &failing["checks"][0]["failed"]), (&json!("col_vals_ne"), &json!(1)));
    assert_eq!(answer.json["checks"].as_array().unwrap().len(), 2);
    assert_eq!(server.get(&answer.location()).await.json, answer.json);
    assert_eq!(
        server.get(&format!("{}/batches?outcome=unchanged", answer.location())).await.json["items"][0]["before"],
        "passed"
    );
    assert_eq!(server.get("/v1/validations").await.json, history);

    assert_eq!(
        counts(
            &server
                .post(&format!("{REPLAYS}?since={}", damaged["submitted_at"].as_str().unwrap()), candidate())
                .await
                .json
        ),
        [0, 0, 0, 1]
    );
    server.post(REPLAYS, candidate().replace("trades", "other")).await.problem(422);
    server.post(&format!("{REPLAYS}?since=soon"), candidate()).await.problem(400);
    server.post(&format!("{}/cancel", answer.location()), "").await.problem(409);
}

#[tokio::test]
async fn each_batch_is_replayed_at_its_own_time_and_with_its_own_steps() {
    let server = Server::start(&[]).await;
    let fresh = |age: &str| {
        format!("name: trades\nschema: {{at: Datetime}}\nsteps: [{{data_freshness: {{column: at, max_age: {age}}}}}]")
    };
    server.post("/v1/contracts", fresh("1 day")).await.expect(201);
    for as_of in ["2026-01-05T09:30:00Z", "2026-01-05T12:00:00Z"] {
        server.upload(&format!("as_of={as_of}"), "at\n2026-01-05T09:00:00Z\n").await.expect(201);
    }
    let form = reqwest::multipart::Form::new()
        .text("file", format!("at\n{:?}\n", chrono::Utc::now()))
        .text("steps", "[row_count_match: {count: 9}]");
    let request = server.request(reqwest::Method::POST, crate::support::server::VALIDATIONS).multipart(form);
    assert_eq!(crate::support::server::Reply::send(request).await.json["verdict"], "failed");
    assert_eq!(counts(&server.post(REPLAYS, fresh("1 hour")).await.json), [3, 1, 0, 0]);
}

#[tokio::test]
async fn a_batch_from_a_url_counts_only_while_its_digest_matches() {
    let feeds = accessible_tempdir();
    let prefix = format!("file://{}/", feeds.path().display());
    let server = Server::with_trades(&[("SLUICE_SOURCES", &prefix)]).await;
    for name in ["kept.csv", "changed.csv", "gone.csv"] {
        std::fs::write(feeds.path().join(name), GOOD).unwrap();
        server.submit_url("", &format!("{prefix}{name}")).await.expect(201);
    }
    std::fs::write(feeds.path().join("changed.csv"), BAD).unwrap();
    std::fs::remove_file(feeds.path().join("gone.csv")).unwrap();
    let replay = server.post(REPLAYS, candidate()).await.json;
    assert_eq!(counts(&replay), [1, 1, 0, 2]);
    assert_contains(replay["batches"][1]["reasons"][0].as_str().unwrap(), "digest");
}

#[tokio::test]
async fn a_replay_is_durable_and_the_command_follows_it() {
    let mut server = Server::with_trades(&[]).await;
    server.upload("partition=monday", GOOD).await.expect(201);
    server.signal(Signal::SIGTERM);
    server.restart(&[("SLUICE_WORKERS", "0")]).await;
    let [waiting, unwanted] = [
        server.post(&format!("{REPLAYS}?wait=0"), candidate()).await.expect(202),
        server.post(&format!("{REPLAYS}?wait=0"), TRADES).await,
    ];
    assert_eq!((&waiting.json["state"], &waiting.json["total"]), (&json!("queued"), &json!(1)));
    assert_eq!(server.post(&format!("{}/cancel", unwanted.location()), "").await.json["state"], "cancelled");
    server.signal(Signal::SIGKILL);
    server.restart(&[]).await;
    assert_eq!(counts(&server.await_state(&waiting.location(), "finished").await), [1, 1, 0, 0]);

    let workdir = Workdir::with_files(&[("new.yaml", &candidate()), ("same.yaml", TRADES)]);
    let output = workdir.run(&format!("replay new.yaml --since 7d --url {}", server.url));
    assert_eq!(output.status, 1);
    assert_contains(&output.stdout, "1 of 1 batches replayed, 1 newly failing");
    assert_contains(&output.stdout, "monday: col_vals_ne on price");
    assert_eq!(workdir.run(&format!("replay trades same.yaml --url {}", server.url)).status, 0);
}
