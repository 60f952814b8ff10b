//! What clears a held partition, and what does not.

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;

use super::{decide, list_items, partition, pluck};
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::server::{BAD, GOOD, Reply, Server, TRADES};

#[tokio::test]
async fn a_weakened_run_clears_no_partition() {
    let server = Server::start(&[]).await;
    let contract =
        format!("{TRADES}  - data_freshness: {{column: at, max_age: 1 day}}\n").replace("{id:", "{at: Datetime, id:");
    server.post("/v1/contracts", contract).await.expect(201);
    let batch = |at: &str, price| format!("at,id,price\n{at},a,1\n{at},b,{price}\n");
    let (now, long_ago) = (chrono::Utc::now().format("%FT%T").to_string(), "2020-01-01T00:00:00");
    server.upload("partition=held", batch(&now, -1)).await.expect(201);
    for (query, batch, weakening) in [
        ("validate=false", batch(&now, -1), "`validate` is off"),
        ("quality=false", batch(long_ago, 1), "`quality` is off"),
        ("on_error=warn", batch(&now, -1), "`on_error` is warn, not fail"),
        ("on_error=skip", batch(&now, -1), "`on_error` is skip, not fail"),
        ("tag=priority:high&tag_match=any", batch(long_ago, 1), "the tag filter leaves checks out"),
        ("as_of=2020-01-01T01:00:00Z", batch(long_ago, 1), "`as_of` is backdated"),
    ] {
        for (key, status) in [("held", "held"), ("new", "missing")] {
            let report = server.upload(&format!("partition={key}&{query}"), batch.clone()).await.expect(201).json;
            assert_ne!(report["verdict"], "failed", "{query}");
            assert_eq!(report["weakened"], json!([weakening]));
            assert_eq!(report["backdated"], query.starts_with("as_of"));
            assert_eq!(partition(&server, key).await["status"], status, "{query}");
        }
    }
    let report = server.upload("partition=held&annotate=true&samples=0", batch(&now, 1)).await.json;
    assert_eq!((&report["gate"]["annotate"], &report["weakened"]), (&json!(true), &json!([])));
    assert_eq!(partition(&server, "held").await["status"], "clear");
}

#[tokio::test]
async fn a_contracts_own_lenient_policy_degrades_the_partition() {
    let server = Server::start(&[]).await;
    server.post("/v1/contracts", format!("{TRADES}gate: {{on_error: skip}}")).await.expect(201);
    server.upload("partition=p&enforce=true", BAD).await.expect(201);
    assert_eq!(partition(&server, "p").await["status"], "degraded");
    let gate = |more: &str| Workdir::with_files(&[]).run(&format!("gate trades p --url {} {more}", server.url));
    assert_eq!((gate("--wait=5").status, gate("--strict").status, gate("--version=7").status), (0, 1, 2));
    assert_eq!(gate("--json").json()["status"], "degraded");

    // A run that is stricter than its contract does not count as weakened.
    server.upload("partition=q&on_error=fail", GOOD).await.expect(201);
    assert_eq!(partition(&server, "q").await["status"], "clear");
}

#[tokio::test]
async fn only_deliveries_of_its_own_major_version_affect_a_partition() {
    let server = Server::with_trades(&[]).await;
    let loose = server.upload("", BAD).await;
    assert_contains(decide(&server, &loose, "release").await.problem(409), "has no partition");
    server.upload("partition=a%2Fb", "id,price\n\"a,1\n").await.problem(422);
    assert_eq!(partition(&server, "a%2Fb").await["batch"]["verdict"], "unreadable");
    assert_eq!(pluck(&list_items(&server, "/v1/holds?contract=trades").await, "/partition"), json!(["a/b"]));
    assert_eq!(list_items(&server, "/v1/holds?contract=other").await.len(), 0);

    server.post("/v1/contracts", TRADES.replace("1.0.0", "2.0.0")).await.expect(201);
    assert_eq!(partition(&server, "a%2Fb?version=2").await["status"], "missing");
    server.upload("partition=a%2Fb", GOOD).await.expect(201);
    assert_eq!(partition(&server, "a%2Fb").await["status"], "clear");
    assert_eq!(partition(&server, "a%2Fb?version=1&wait=0.1").await["status"], "held");
    server.get("/v1/contracts/absent/partitions/p").await.problem(404);
}

#[tokio::test]
async fn a_rejection_brings_back_the_last_accepted_batch() {
    let server = Server::with_trades(&[]).await;
    let first = server.upload("partition=p", BAD).await;
    assert_eq!(decide(&server, &first, "reject").await.expect(201).json["partition"]["status"], "held");
    assert_eq!(list_items(&server, "/v1/holds").await.len(), 0);
    assert_contains(decide(&server, &first, "release").await.problem(409), "decided on already");

    let good = server.upload("partition=p", GOOD).await;
    assert_contains(decide(&server, &good, "reject").await.problem(409), "not held");
    let (older, newer) = (server.upload("partition=p", BAD).await, server.upload("partition=p", BAD).await);
    assert_eq!(pluck(&list_items(&server, "/v1/holds").await, "/validation"), json!([newer.json["id"]]));
    assert_contains(decide(&server, &older, "release").await.problem(409), "superseded");
    let after = &decide(&server, &newer, "reject").await.expect(201).json["partition"];
    assert_eq!((&after["status"], &after["validation"]), (&json!("clear"), &good.json["id"]));
}

#[tokio::test]
async fn a_decision_needs_a_reason_and_may_mark_a_false_alarm() {
    let server = Server::with_trades(&[]).await;
    let route = format!("{}/decisions", server.upload("partition=p", BAD).await.location());
    for (decision, complaint) in [
        (json!({"action": "release"}), "reason"),
        (json!({"action": "release", "reason": " "}), "reason"),
        (json!({"action": "release", "reason": "x", "decided_by": "the boss"}), "decided_by"),
        (json!({"action": "reject", "reason": "x", "false_alarm": true}), "false alarm"),
    ] {
        assert_contains(server.post(&route, decision.to_string()).await.problem(400), complaint);
    }
    let decision = json!({"action": "release", "reason": "Prices may be\u{0} negative.", "false_alarm": true});
    let (one, other) =
        tokio::join!(server.post(&route, decision.to_string()), server.post(&route, decision.to_string()));
    assert_eq!((one.status.min(other.status), one.status.max(other.status)), (201, 409));
    let clear = partition(&server, "p").await;
    assert_eq!((&clear["status"], &clear["batch"]["decisions"][0]["reason"]), (&json!("clear"), &decision["reason"]));
}

#[tokio::test]
async fn a_second_approver_is_someone_else() {
    const KEY: &str = "a-key-that-is-long-enough-to-be-one";
    let mut server = Server::start(&[]).await;
    server.post("/v1/contracts", format!("{TRADES}gate: {{second_approver: true}}")).await.expect(201);
    let bad = server.upload("partition=p", BAD).await;
    let first = decide(&server, &bad, "release").await.expect(201).json;
    assert_eq!((&first["effective"], &first["partition"]["status"]), (&json!(false), &json!("held")));
    assert_contains(decide(&server, &bad, "release").await.problem(409), "someone else");

    server.signal(Signal::SIGTERM);
    server.restart(&[("SLUICE_ADMIN_KEY", KEY)]).await;
    let request = server.request(Method::POST, &format!("{}/decisions", bad.location())).bearer_auth(KEY);
    let second = Reply::send(request.body(r#"{"action": "release", "reason": "Agreed."}"#)).await.expect(201).json;
    assert_eq!((&second["decided_by"], &second["partition"]["status"]), (&json!("admin"), &json!("degraded")));
}
