//! Which webhooks receive which alerts, and in which format.

use reqwest::Method;
use serde_json::json;

use super::{list_items, pluck};
use crate::support::assert_contains;
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::server::{BAD, GOOD, Reply, Server, TRADES, eventually};

#[tokio::test]
async fn a_webhook_receives_only_the_events_it_subscribed_to() {
    let (server, receiver) = (Server::start(&[LOOPBACK_ALLOWED]).await, Receiver::up());
    let mut routes = Vec::new();
    for options in [json!({"contract": "trades"}), json!({"events": ["failed"]}), json!({"owner": "treasury"})] {
        routes.push(receiver.subscribe(&server, options).await.0 + "/alerts");
    }
    server.post("/v1/contracts", TRADES).await.expect(201);
    server.post("/v1/contracts", TRADES).await.expect(200);
    for (query, batch) in [("", GOOD), ("", BAD), ("on_error=warn", BAD), ("partition=p", BAD)] {
        server.upload(query, batch).await.expect(201);
    }
    server.post("/v1/contracts?status=draft", TRADES.replace("1.0.0", "2.0.0")).await.expect(201);
    server.upload("version=2.0.0&partition=p", BAD).await.expect(201);
    for (version, status) in [
        ("2.0.0", json!({"status": "active"})),
        ("1.0.0", json!({"status": "deprecated", "sunset": "2200-01-01T00:00:00Z"})),
    ] {
        server.post(&format!("/v1/contracts/trades/versions/{version}/status"), status.to_string()).await.expect(200);
    }

    let all = list_items(&server, &routes[0]).await;
    let newest_first = [
        "version.deprecated",
        "version.registered",
        "partition.held",
        "validation.degraded",
        "validation.failed",
        "version.registered",
    ];
    assert_eq!(pluck(&all, "/body/type"), json!(newest_first));
    assert_eq!(all[0]["body"]["data"]["sunset"], "2200-01-01T00:00:00Z");
    assert_eq!(
        pluck(&list_items(&server, &routes[1]).await, "/event"),
        json!(["validation.failed", "validation.failed"])
    );
    assert_eq!(list_items(&server, &routes[2]).await.len(), 0);
    assert_eq!(receiver.messages(8).await.len(), 8);
}

#[tokio::test]
async fn samples_in_alerts_are_masked_and_escaped() {
    let (server, plain, slack) = (Server::start(&[LOOPBACK_ALLOWED]).await, Receiver::up(), Receiver::up());
    let contract = "name: trades\nversion: 1.0.0\ncolumns: {iban: {sensitive: true}}\nsteps: [col_vals_null: {columns: [iban, note]}]";
    server.post("/v1/contracts", contract).await.expect(201);
    plain.subscribe(&server, json!({})).await;
    let (route, secret) = slack.subscribe(&server, json!({"format": "slack"})).await;
    server.upload("partition=@channel", "iban,note\nDE02120300,<!here> <http://x.example|pay>\n").await.expect(201);

    let (plain, slack) = (plain.messages(1).await.remove(0).json, slack.messages(1).await.remove(0).json);
    assert_eq!(plain["data"]["checks"][0]["samples"][0]["values"]["iban"], sluice_contract::report::MASK);
    let text = slack["text"].as_str().unwrap();
    assert_contains(text, "note = &lt;!here&gt;");
    assert_eq!((text.matches('<').count(), text.matches("://").count(), text.contains("@channel")), (1, 1, false));
    assert!(!format!("{plain}{slack}").contains("DE02120300"));
    // A Slack URL's path is its secret.
    let shown = server.get(&route).await.expect(200).text() + &server.get("/v1/webhooks").await.text();
    assert!(!shown.contains(&secret) && !server.log().contains(&secret));
    assert!(!server.get(&route).await.text().contains("/hook"));
}

#[tokio::test]
async fn an_openlineage_webhook_receives_every_run() {
    let (server, receiver) = (Server::with_trades(&[LOOPBACK_ALLOWED]).await, Receiver::up());
    receiver.subscribe(&server, json!({"format": "openlineage", "bearer_token": "t0ken"})).await;
    server.upload("", GOOD).await.expect(201);
    let id = &server.upload("", BAD).await.json["id"];
    let received = receiver.messages(4).await;
    assert_eq!(received[0].headers["authorization"], "Bearer t0ken");
    let events: Vec<_> = received.into_iter().map(|message| message.json).collect();
    assert_eq!(pluck(&events, "/eventType"), json!(["START", "COMPLETE", "START", "COMPLETE"]));
    assert_eq!(&events[3]["run"]["runId"], id);
    let assertions = events[3]["inputs"][0]["inputFacets"]["dataQualityAssertions"]["assertions"].as_array().unwrap();
    assert_eq!(pluck(assertions, "/success"), json!([true, false, true]));
    assert_eq!(json!([assertions[1]["assertion"], assertions[1]["column"]]), json!(["col_vals_gt", "price"]));
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_410_disables_the_webhook_until_a_retry() {
    let (server, receiver) = (Server::with_trades(&[LOOPBACK_ALLOWED]).await, Receiver::up());
    let (route, _) = receiver.subscribe(&server, json!({})).await;
    let deliveries = format!("{route}/alerts");
    let answered = async |status: u16| {
        eventually(async || list_items(&server, &deliveries).await.pop().filter(|it| it["last_status"] == status)).await
    };
    receiver.respond_with(307);
    server.upload("", BAD).await.expect(201);
    assert_eq!(answered(307).await["state"], "pending");
    receiver.respond_with(410);
    let gone = answered(410).await;
    assert_eq!((&gone["state"], &gone["attempts"]), (&json!("failed"), &json!(receiver.messages(2).await.len())));
    eventually(async || server.get(&route).await.json["disabled_at"].as_str().map(drop)).await;

    receiver.respond_with(200);
    server.post(&format!("{deliveries}/{}/retry", gone["id"].as_str().unwrap()), "").await.expect(200);
    assert_eq!(answered(200).await["state"], "delivered");
    assert!(server.get(&route).await.json["disabled_at"].is_null());
    Reply::send(server.request(Method::DELETE, &route)).await.expect(200);
    server.get(&deliveries).await.problem(404);
}

#[tokio::test]
async fn a_private_host_needs_the_operators_permission() {
    let (server, receiver) = (Server::start(&[]).await, Receiver::down());
    let add = async |body: serde_json::Value| server.post("/v1/webhooks", body.to_string()).await;
    assert_contains(add(json!({"url": receiver.url})).await.problem(403), "SLUICE_WEBHOOK_HOSTS");
    assert_contains(add(json!({"url": "ftp://example.org"})).await.problem(400), "http or https");
    assert_contains(add(json!({"url": receiver.url, "secret": "short"})).await.problem(400), "whsec_");
    assert_contains(add(json!({"url": receiver.url, "events": ["faild"]})).await.problem(400), "faild");
    assert_eq!(list_items(&server, "/v1/webhooks").await.len(), 0);
}
