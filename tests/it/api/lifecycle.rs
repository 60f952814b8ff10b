//! Enforced version bumps, drafts, major versions, subscribers and sunsets.

use chrono::{TimeDelta, Utc};
use futures::future::join_all;
use reqwest::Method;
use reqwest::multipart::Form;
use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::server::{BAD, GOOD, Reply, Server, TRADES, VALIDATIONS, eventually};

const CONTRACT: &str = "/v1/contracts/trades";

fn trades(version: &str, least_price: i32) -> String {
    TRADES.replace("1.0.0", version).replace("value: 0", &format!("value: {least_price}"))
}

impl Server {
    async fn set_status(&self, version: &str, change: Value) -> Reply {
        self.post(&format!("{CONTRACT}/versions/{version}/status"), change.to_string()).await
    }

    async fn subscriber(&self, method: Method, route: &str) -> Reply {
        Reply::send(self.request(method, &format!("{CONTRACT}/lines/{route}"))).await
    }

    /// Returns the version that a selector such as `latest` or `1` resolves to.
    async fn resolved(&self, wanted: &str) -> Value {
        self.get(&format!("{CONTRACT}/versions/{wanted}")).await.json["version"].clone()
    }
}

fn in_days(days: i64) -> String {
    (Utc::now() + TimeDelta::days(days)).date_naive().to_string()
}

#[tokio::test]
async fn a_vendor_splits_a_column_and_the_old_major_version_retires() {
    let v1 = "name: trades\nversion: 1.0.0\nsunset_notice: 30 days\nschema: {id: String, amount: String}\nschema_match: {complete: false}
steps: [{col_vals_regex: {columns: amount, pattern: '^[0-9.]+ [A-Z]{3}$'}}]";
    let v2 = "name: trades\nversion: 2.0.0\nsunset_notice: 30 days\nschema: {id: String, price: Float64, ccy: String}\nschema_match: {complete: false}
steps: [{col_vals_gt: {columns: price, value: 0}}]";
    let (old_layout, both, new_layout) =
        ("id,amount\na,1.5 EUR\n", "id,amount,price,ccy\na,1.5 EUR,1.5,EUR\n", "id,price,ccy\na,1.5,EUR\n");
    let server = Server::start(&[]).await;
    server.post("/v1/contracts", v1).await.expect(201);
    for consumer in ["risk", "finance"] {
        server.subscriber(Method::PUT, &format!("1/subscribers/{consumer}")).await.expect(201);
    }
    assert_eq!(server.upload("", old_layout).await.json["verdict"], "passed");

    // The split cannot pass for a minor change, and the batches so far would not meet it.
    let refused = server.post("/v1/contracts", v2.replace("2.0.0", "1.1.0")).await;
    assert_contains(refused.problem(409), "needs 2.0.0: column amount is removed");
    let trial = server.post("/v1/contracts?dry_run=true", v2).await.expect(200).json;
    assert_eq!((&trial["bump"], &trial["affected_consumers"]), (&json!("major"), &json!(["finance", "risk"])));
    server.get(&format!("{CONTRACT}/versions/2.0.0")).await.problem(404);
    assert_eq!(server.post(&format!("{CONTRACT}/replays"), v2).await.expect(201).json["newly_failing"], 1);

    // As a shadow, version 2 fails until the vendor sends both layouts, but its failures block nothing.
    server.post("/v1/contracts?shadow=true", v2).await.expect(201);
    assert_eq!(server.resolved("latest").await, "1.0.0");
    for (batch, in_shadow) in [(old_layout, "failed"), (both, "passed")] {
        let report = server.upload("enforce=true", batch).await.expect(201).json;
        assert_eq!((&report["verdict"], &report["contract"]["version"]), (&json!("passed"), &json!("1.0.0")));
        let shadow = server
            .await_state(&format!("/v1/validations/{}", report["companions"][0].as_str().unwrap()), "finished")
            .await;
        assert_eq!((&shadow["verdict"], &shadow["batch"]["digest"]), (&json!(in_shadow), &report["batch"]["digest"]));
    }
    assert_eq!(server.get("/v1/validations?verdict=failed").await.json["items"], json!([]));
    assert_eq!(server.get("/v1/validations?shadow=true").await.json["items"].as_array().unwrap().len(), 2);

    // Both major versions are live, and one upload must satisfy both.
    server.set_status("2.0.0", json!({"status": "active"})).await.expect(200);
    let report = server.upload("lines=all&enforce=true", both).await.expect(201).json;
    assert_eq!(
        (&report["contract"]["version"], &report["beside"][0]["contract"]["version"]),
        (&json!("2.0.0"), &json!("1.0.0"))
    );
    assert_contains(server.upload("lines=all&enforce=true", new_layout).await.problem(422), "trades v1.0.0");

    assert_contains(
        server.set_status("1", json!({"status": "deprecated", "sunset": in_days(10)})).await.problem(409),
        "30 days of notice",
    );
    server.set_status("1", json!({"status": "deprecated", "sunset": "2099-06-30"})).await.expect(200);
    for answer in [server.upload("version=1", both).await, server.get(&format!("{CONTRACT}/versions/1/source")).await] {
        assert_eq!(answer.header("sunset"), "Tue, 30 Jun 2099 00:00:00 GMT");
        assert!(
            answer.header("deprecation").strip_prefix('@').unwrap().parse::<i64>().unwrap() <= Utc::now().timestamp()
        );
    }
    assert!(!server.upload("", both).await.headers.contains_key("deprecation"));

    // One consumer moves to version 2, and the other agrees to the retirement.
    let retire = async || server.set_status("1", json!({"status": "retired"})).await;
    assert_contains(retire().await.problem(409), "have not agreed: finance, risk");
    server.subscriber(Method::PUT, "2/subscribers/risk").await.expect(201);
    server.subscriber(Method::DELETE, "1/subscribers/risk").await.expect(200);
    let lines = server.get(&format!("{CONTRACT}/lines")).await.json;
    assert_eq!(
        (&lines["items"][1]["status"], &lines["items"][1]["subscribers"][0]["consumer"]),
        (&json!("deprecated"), &json!("finance"))
    );
    retire().await.problem(409);
    server.subscriber(Method::POST, "1/subscribers/finance/agreement").await.expect(200);
    assert_eq!(retire().await.expect(200).json["status"], "retired");

    server.upload("version=1", both).await.problem(410);
    assert_eq!(server.upload("lines=all&enforce=true", new_layout).await.expect(201).json["companions"], json!([]));
    assert_eq!(server.get(&format!("{CONTRACT}/versions/1.0.0/source")).await.text(), v1);
    server.set_status("1.0.0", json!({"status": "active"})).await.problem(409);
    server.subscriber(Method::PUT, "1/subscribers/late").await.problem(409);
}

#[tokio::test]
async fn a_bump_is_checked_against_the_right_predecessor() {
    let server = Server::with_trades(&[]).await;
    let register = async |version, least_price| server.post("/v1/contracts", trades(version, least_price)).await;
    assert_eq!(register("1.0.1", 1).await.expect(409).json["bump"], "minor");
    register("1.9.0", 1).await.expect(201);
    assert_eq!(register("1.10.0", 2).await.expect(201).json["predecessor"], "1.9.0");
    register("2.0.0", -5).await.expect(201);
    let refused = register("1.11.0", 1).await.expect(409).json;
    assert_eq!(
        (&refused["type"], &refused["changes"][0]["kind"]),
        (&json!("urn:sluice:problem:bump-too-small"), &json!("loosened"))
    );
    assert_eq!(register("1.4.0", 1).await.expect(201).json["predecessor"], "1.0.0");
    server.post("/v1/contracts?dry_run=true", trades("2.0.1", 9)).await.problem(409);
    register("spring", -9).await.expect(201);
    assert_eq!(server.get(&format!("{CONTRACT}/diff?old=1&new=2")).await.json["bump"], "major");
}

#[tokio::test]
async fn racing_registrations_need_no_second_connection() {
    let server = Server::with_trades(&[("SLUICE_DATABASE_CONNECTIONS", "2")]).await;
    let answers =
        join_all((1..9).map(|minor| server.post("/v1/contracts", trades(&format!("1.{minor}.0"), minor)))).await;
    assert!(answers.iter().all(|answer| answer.status == 201));
}

#[tokio::test]
async fn a_draft_is_never_latest_and_is_checked_again_when_it_goes_live() {
    let server = Server::start(&[]).await;
    server.post("/v1/contracts", trades("1.2.0", 1) + "status: draft").await.expect(201);
    assert_contains(server.upload("", GOOD).await.problem(404), "the draft 1.2.0");
    assert_eq!(server.upload("version=1.2.0", GOOD).await.json["version_status"], "draft");
    server.post("/v1/contracts", trades("1.1.0", 2)).await.expect(201);
    assert_eq!((server.resolved("latest").await, server.resolved("1").await), (json!("1.1.0"), json!("1.1.0")));
    assert_eq!(server.set_status("1.2.0", json!({"status": "active"})).await.expect(409).json["bump"], "major");

    let report = server.upload("shadow_version=1.2.0", BAD).await;
    let shadow = eventually(async || {
        Some(server.get(&report.location()).await.json["beside"][0].clone()).filter(|run| run["state"] == "finished")
    })
    .await;
    let rows =
        server.get(&format!("/v1/validations/{}/rows?kind=valid&format=csv", shadow["id"].as_str().unwrap())).await;
    assert_eq!(rows.text(), "id,price\na,1.5\nc,3.0\n");
    server.post(&format!("{VALIDATIONS}?shadow_version=1.1.0"), GOOD).await.problem(400);
}

#[tokio::test]
async fn a_past_sunset_or_a_recorded_override_lets_a_major_version_retire() {
    let server = Server::with_trades(&[]).await;
    for version in ["1.1.0", "2.0.0"] {
        server.post("/v1/contracts", trades(version, 0)).await.expect(201);
        server.subscriber(Method::PUT, &format!("{}/subscribers/risk", &version[..1])).await.expect(201);
    }
    // An older version may be retired, but retiring the newest would roll the major version back for its subscribers.
    server.set_status("1.1.0", json!({"status": "retired"})).await.problem(409);
    server.set_status("1.0.0", json!({"status": "retired"})).await.expect(200);
    server.set_status("1", json!({"status": "deprecated", "sunset": in_days(-1)})).await.problem(409);
    server.set_status("1", json!({"status": "deprecated", "sunset": in_days(5)})).await.expect(200);
    let backdate = sqlx::query("UPDATE version_standings SET sunset = now() WHERE sunset IS NOT NULL");
    backdate.execute(&mut server.database().await).await.unwrap();
    server.set_status("1", json!({"status": "retired"})).await.expect(200);

    assert_contains(
        server.set_status("2", json!({"status": "retired", "override": true})).await.problem(400),
        "reason",
    );
    server
        .set_status("2", json!({"status": "retired", "override": true, "reason": "the vendor has closed"}))
        .await
        .expect(200);
    let event = server.get(&format!("{CONTRACT}/events?limit=1")).await.json["items"][0].clone();
    assert_eq!(
        (&event["action"], &event["by"], &event["reason"]),
        (&json!("retired"), &json!("local"), &json!("the vendor has closed"))
    );
    assert_contains(event["overrode"][0].as_str().unwrap(), "have not agreed: risk");
    assert_eq!(server.get(&format!("{CONTRACT}/versions")).await.json["items"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn two_contracts_are_compared_as_json_or_as_a_form() {
    let server = Server::start(&[]).await;
    let asked = json!({"old": TRADES, "new": {"name": "trades", "schema": {"id": "String"}}});
    assert_eq!(server.post("/v1/diff", asked.to_string()).await.expect(200).json["bump"], "major");
    let form = |second: &'static str| Form::new().text("old", TRADES).text(second, trades("1.0.1", 1));
    let diff = Reply::send(server.request(Method::POST, "/v1/diff").multipart(form("new"))).await.expect(200).json;
    assert_eq!(
        (&diff["bump"], &diff["declared_bump"], &diff["allowed"]),
        (&json!("minor"), &json!("patch"), &json!(false))
    );
    Reply::send(server.request(Method::POST, "/v1/diff").multipart(form("old"))).await.problem(400);
    assert_contains(
        server.post("/v1/diff", json!({"old": TRADES, "new": "stpes: []"}).to_string()).await.problem(422),
        "new contract",
    );
}
