//! Field history, false alarms and waivers.

use reqwest::Method;
use serde_json::{Value, json};

use super::{deliver, server_with};
use crate::support::assert_contains;
use crate::support::receiver::Receiver;
use crate::support::replica::Replicas;
use crate::support::requests::{decide, list_items, pluck, verdict_and_failures};
use crate::support::server::{BAD, GOOD, Reply};

const STEPS: &str =
    "schema: {id: String, price: Float64}\nsteps: [col_vals_gt: {columns: price, value: 0, id: positive}]\n";
const WAIVERS: &str = "/v1/contracts/trades/waivers";

fn waiver(check: &str, expires_at: &str) -> String {
    json!({"check": check, "owner": "market-data", "reason": "The vendor is on it.", "expires_at": expires_at})
        .to_string()
}

#[tokio::test]
async fn a_history_says_where_a_column_or_check_broke() {
    let server = server_with(STEPS).await;
    for (partition, batch) in [("1", BAD), ("2", GOOD), ("3", GOOD), ("4", "id,price\na,x\n")] {
        deliver(&server, partition, batch).await;
    }
    server.post("/v1/contracts", format!("name: trades\nversion: 1.0.1\n{STEPS}")).await.expect(201);
    let last = deliver(&server, "5", BAD).await.json;
    server.upload("", GOOD).await.expect(201);
    let history = async |query: &str| server.get(&format!("/v1/contracts/trades/history?{query}")).await;
    let summary = |it: &Value| {
        json!([
            it["failing"],
            it["last_passed"]["partition"],
            it["first_failed"]["partition"],
            it["first_failed"]["version"]
        ])
    };
    let of_column = history("column=price").await.json;
    assert_eq!(summary(&of_column), json!([true, "3", "4", "1.0.0"]));
    assert_eq!(
        json!([of_column["first_failed"]["failing"], of_column["last_failed"]["digest"]]),
        json!([["read:price"], last["batch"]["digest"]])
    );
    assert_eq!(summary(&history("check=positive").await.json), json!([true, "4", "5", "1.0.1"]));
    assert_eq!(summary(&history("column=id").await.json), json!([false, "5", null, null]));
    history("column=absent").await.problem(404);
    history("").await.problem(400);
}

#[tokio::test]
async fn a_check_over_its_budget_is_reported_to_its_owner() {
    let server = server_with(&format!("owner: desk\n{STEPS}gate: {{false_alarm_budget: {{max: 1}}}}")).await;
    let receiver = Receiver::up();
    let (webhook, _) = receiver.subscribe(&server, json!({"owner": "desk", "events": ["check.over_budget"]})).await;
    decide(&server, &deliver(&server, "real", BAD).await, "release").await.expect(201);
    for false_alarms in 1..=2 {
        let route = format!("{}/decisions", deliver(&server, "p", BAD).await.location());
        server
            .post(&route, r#"{"action": "release", "reason": "It is right.", "false_alarm": true}"#)
            .await
            .expect(201);
        let counts = json!([{"dataset": "trades", "check": "positive", "stops": false_alarms + 1, "false_alarms": false_alarms, "over_budget": false_alarms > 1}]);
        assert_eq!(json!(list_items(&server, "/v1/contracts/trades/alarms").await), counts);
        assert_eq!(list_items(&server, &format!("{webhook}/alerts")).await.len(), false_alarms - 1);
    }
    assert_eq!(receiver.messages(1).await[0].json["data"]["alarms"][0]["check"], "positive");
}

#[tokio::test]
async fn a_waiver_shows_in_each_report_until_it_ends() {
    let replicas = Replicas::at("2026-03-02T00:00:00Z").await;
    let server = &replicas.server;
    server.post("/v1/contracts", format!("name: trades\n{STEPS}")).await.expect(201);
    assert_contains(server.post(WAIVERS, waiver("positiv", "2026-03-09")).await.problem(400), "is it \"positive\"?");
    assert_contains(server.post(WAIVERS, waiver("positive", "2026-03-01")).await.problem(400), "must be a future time");
    assert_contains(server.post(WAIVERS, r#"{"check": "positive"}"#).await.problem(400), "owner");
    let granted = server.post(WAIVERS, waiver("positive", "2026-03-09")).await.expect(201).json;

    let (waived, good) = (deliver(server, "p", BAD).await, server.upload("", GOOD).await.json);
    assert_eq!([verdict_and_failures(&waived.json), verdict_and_failures(&good)], ["degraded positive", "passed"]);
    assert_eq!([&waived.json["waivers"], &good["waivers"]], [&json!([granted]); 2]);
    assert_eq!(verdict_and_failures(&server.upload("", "id,price\na,x\n").await.json), "failed");

    // Backdating brings no waiver back, and a stored report keeps its own.
    replicas.advance_to("2026-03-09T00:00:00Z").await;
    let late = server.upload("as_of=2026-03-03", BAD).await.json;
    assert_eq!((verdict_and_failures(&late), &late["waivers"]), ("failed positive".to_owned(), &json!([])));
    assert_contains(
        &server.get(&format!("{}/rows?kind=valid&format=csv", waived.location())).await.expect(200).text(),
        "-2.5",
    );

    let second = server.post(WAIVERS, waiver("positive", "2027-01-01")).await.json;
    Reply::send(server.request(Method::DELETE, &format!("{WAIVERS}/{}", second["id"].as_str().unwrap())))
        .await
        .expect(200);
    assert_eq!(
        (verdict_and_failures(&server.upload("", BAD).await.json), list_items(server, WAIVERS).await.len()),
        ("failed positive".to_owned(), 0)
    );
    assert_eq!(
        pluck(&list_items(server, &format!("{WAIVERS}?ended=true")).await, "/revoked_by"),
        json!(["local", null])
    );
}

#[tokio::test]
async fn a_waiver_is_no_way_around_a_second_approver() {
    let mut server = server_with(&format!("{STEPS}gate: {{second_approver: true}}")).await;
    let asked = server.post(WAIVERS, waiver("positive", "2200-01-01")).await.expect(201).json;
    let approval = format!("{WAIVERS}/{}/approve", asked["id"].as_str().unwrap());
    assert_contains(server.post(&approval, "").await.problem(409), "someone else");
    assert_eq!(verdict_and_failures(&server.upload("", BAD).await.json), "failed positive");

    server.signal(nix::sys::signal::Signal::SIGTERM);
    server.restart(&[("SLUICE_ADMIN_KEY", "a-key-that-is-long-enough")]).await;
    let as_admin = async |route: &str| {
        Reply::send(server.request(Method::POST, route).bearer_auth("a-key-that-is-long-enough").body(BAD)).await
    };
    as_admin(&approval).await.expect(200);
    assert_eq!(verdict_and_failures(&as_admin(crate::support::server::VALIDATIONS).await.json), "degraded positive");
}
