//! Every route of the OpenAPI document, called with no key, with each role, and from outside its scope.

use serde_json::{Value, json};

use super::seeded_server;
use crate::support::assert_contains;
use crate::support::fixtures::{self, BROKEN, CLEAN, SECRET_CELLS, SeededFeed};
use crate::support::requests::put_reference;
use crate::support::server::{Reply, Server};

const ROLES: [&str; 5] = ["reader", "producer", "owner", "auditor", "admin"];

/// Which roles may call which operations. The table is written from the manual, not from the routes' own declarations.
/// The admin may call every operation.
const ALLOWED: [(&str, &str); 7] = [
    (
        "reader producer owner auditor",
        "get_health get_readiness get_metrics list_checks lint_contract diff_contracts list_contracts get_contract \
         list_versions get_version get_version_source export_version list_version_checks diff_versions list_events \
         list_lines get_replay list_replayed_batches list_validations get_validation get_trend get_partition list_holds list_partitions list_check_results \
         list_waivers list_windows get_field_history get_alarms list_references get_reference list_reference_versions \
         list_verifications get_verification list_pipelines get_pipeline list_pipeline_runs get_pipeline_run",
    ),
    ("reader producer owner", "subscribe unsubscribe agree_to_retirement"),
    (
        "producer owner",
        "validate_upload validate_url cancel_validation preview_validation infer_contract \
         verify_transformation run_pipeline run_pipeline_on_urls submit_target submit_target_url",
    ),
    (
        "owner",
        "register_contract dry_run_registrations change_status start_replay cancel_replay decide add_waiver approve_waiver revoke_waiver \
         put_reference add_webhook list_webhooks get_webhook delete_webhook list_webhook_alerts \
         retry_webhook_alert erase get_erasure register_pipeline",
    ),
    ("auditor", "list_audit_entries get_audit_checkpoint export_evidence rerun_validation list_legal_holds"),
    ("", "add_key list_keys get_key rotate_key revoke_key place_legal_hold lift_legal_hold"),
    ("values", "get_validation_rows get_dead_letters get_values get_pipeline_output"),
];

/// Returns each operation's id with a call of it, which uses the records of `feed` wherever it can.
fn calls(feed: &SeededFeed) -> Vec<(String, String)> {
    let (document, mut calls) = (json!(sluice::app::openapi::document()), Vec::new());
    for (path, operations) in document["paths"].as_object().unwrap() {
        let id = match path.split('/').nth(2) {
            Some("validations") => &feed.held,
            Some("replays") => &feed.replay,
            Some("webhooks") => &feed.webhook,
            Some("verifications") => &feed.verification,
            Some("pipeline-runs") => &feed.run,
            _ => &feed.waiver,
        };
        let name = if path.starts_with("/v1/references") { "trades-venues" } else { "trades" };
        let values = [
            ("name", name),
            ("id", id),
            ("version", "1.0.0"),
            ("line", "1"),
            ("key", "2026-03-05"),
            ("consumer", "nobody"),
            ("alert", id),
        ];
        let route = values.iter().fold(path.clone(), |route, (key, value)| route.replace(&format!("{{{key}}}"), value));
        for (method, operation) in operations.as_object().unwrap() {
            calls.push((
                operation["operationId"].as_str().unwrap().to_owned(),
                format!("{} {route}", method.to_uppercase()),
            ));
        }
    }
    calls
}

fn assert_no_cell(reply: &Reply, call: &str) {
    assert!(SECRET_CELLS.iter().all(|cell| !reply.text().contains(cell)), "{call} shows a cell:\n{}", reply.text());
}

#[tokio::test]
async fn each_route_answers_just_the_roles_that_it_is_for() {
    let (server, feed, _receiver) = seeded_server().await;
    let mut keys = Vec::new();
    for role in ROLES {
        keys.push((role, server.create_key(json!({"name": format!("a-{role}"), "role": role})).await));
    }
    let seeing = server.create_key(json!({"name": "seeing", "role": "reader", "values": true})).await;
    for (operation, call) in calls(&feed) {
        let lists = |(_, operations): &&(&str, &str)| operations.split_whitespace().any(|listed| listed == operation);
        let (allowed, _) = ALLOWED.iter().find(lists).unwrap_or_else(|| panic!("who may call {operation}?"));
        let (method, route) = call.split_once(' ').unwrap();
        let is_open = ["get_health", "get_readiness"].contains(&operation.as_str());
        for key in [None, Some("sluice_made-up"), Some("a.b.c")] {
            let status = Reply::send(server.request_as(key, method.parse().unwrap(), route)).await.status;
            assert_eq!(status, if is_open { 200 } else { 401 }, "{call} with {key:?}");
        }
        for (role, key) in &keys {
            let reply = server.call_as(key, &call.replace("nobody", role), "").await;
            let may = *role == "admin" || allowed.contains(role);
            assert!(
                reply.status < 500 && reply.status != 401 && may != (reply.status == 403),
                "{role}: {call}: {}",
                reply.text()
            );
            if *role != "admin" {
                assert_no_cell(&reply, &call);
            }
        }
        if *allowed == "values" {
            assert_ne!(server.call_as(&seeing, &call, "").await.status, 403, "{call}");
        }
    }
    for page in ["/docs/", "/openapi.json", "/nowhere"] {
        Reply::send(server.request_as(None, reqwest::Method::GET, page)).await.problem(401);
    }
}

#[tokio::test]
async fn no_route_ignores_a_query_parameter() {
    let (server, feed, _receiver) = seeded_server().await;
    for (_, call) in calls(&feed).into_iter().filter(|(_, call)| call.contains(" /v1/")) {
        let reply = server.call(&format!("{call}?dry_rn=true"), "").await;
        assert!(
            ["dry_rn", "no query"].iter().any(|cause| reply.problem(400).contains(cause)),
            "{call}: {}",
            reply.text()
        );
    }
}

#[tokio::test]
async fn nothing_of_a_feed_reaches_a_key_for_another() {
    let (server, feed, receiver) = seeded_server().await;
    fixtures::seed_feed(&server, "fx", &receiver).await;
    server.call("POST /v1/legal-holds", json!({"contract": "trades", "reason": "A case."})).await.expect(201);
    let before = server.get("/v1/audit?contract=trades").await.json;
    for role in ["owner", "auditor"] {
        let key =
            server.create_key(json!({"name": role, "role": role, "contracts": ["fx", "fx-*"], "values": true})).await;
        for (_, call) in calls(&feed) {
            let reply = server.call_as(&key, &call, "").await;
            let is_about_it = ["trades", &feed.held, &feed.replay, &feed.webhook, &feed.verification, &feed.run]
                .iter()
                .any(|part| call.contains(part));
            if is_about_it || call.ends_with("/metrics") || call.ends_with("/audit/export") {
                assert!([403, 404].contains(&reply.status), "{role}: {call}: {}", reply.text());
            } else if !call.ends_with("/v1/checks") {
                assert!(!reply.text().contains("trades"), "{role}: {call}: {}", reply.text());
            }
        }
        for list in ["validations", "check-results", "holds", "references", "contracts"] {
            assert_contains(&server.call_as(&key, &format!("GET /v1/{list}"), "").await.text(), "fx");
        }
        for list in ["validations", "check-results", "holds"] {
            assert_eq!(
                server.call_as(&key, &format!("GET /v1/{list}?contract=trades"), "").await.json["items"],
                json!([])
            );
        }
    }
    assert_eq!(server.get("/v1/audit?contract=trades").await.json, before);
}

async fn post_form(server: &Server, key: &str, route: &str, parts: &[(&'static str, &str)]) -> Reply {
    let form =
        parts.iter().fold(reqwest::multipart::Form::new(), |form, (name, text)| form.text(*name, (*text).to_owned()));
    Reply::send(server.request_as(Some(key), reqwest::Method::POST, route).multipart(form)).await
}

#[tokio::test]
async fn names_in_a_request_body_are_checked_against_the_scope_too() {
    let (server, feed, receiver) = seeded_server().await;
    fixtures::seed_feed(&server, "fx", &receiver).await;
    let key = server.create_key(json!({"name": "fx", "role": "owner", "contracts": ["fx*"], "values": true})).await;
    let probing = fixtures::contract("fx").replace("fx-venues", "trades-venues").replace("1.0.0", "2.0.0");
    let calls: [(&str, String, u16); 10] = [
        ("/v1/pipelines?name=fx", "source: trades".to_owned(), 403),
        ("/v1/contracts", fixtures::contract("trades"), 403),
        ("/v1/contracts?dry_run=true", fixtures::contract("trades"), 403),
        ("/v1/contracts", probing.clone(), 403),
        ("/v1/contracts/fx/replays", probing.clone(), 403),
        ("/v1/webhooks", json!({"url": receiver.url}).to_string(), 403),
        ("/v1/webhooks", json!({"url": receiver.url, "contract": "trades"}).to_string(), 403),
        ("/v1/erasures", json!({"validation": feed.held, "reason": "x"}).to_string(), 404),
        ("/v1/erasures", json!({"value": "a", "contract": "trades", "reason": "x"}).to_string(), 403),
        (
            "/v1/contracts/fx/versions/1/status",
            json!({"status": "retired", "override": true, "reason": "x"}).to_string(),
            403,
        ),
    ];
    for (route, body, status) in calls {
        server.call_as(&key, &format!("POST {route}"), body).await.problem(status);
    }
    server.call_as(&key, "DELETE /v1/contracts/fx/lines/1/subscribers/risk", "").await.problem(403);
    post_form(&server, &key, "/v1/previews", &[("contract", &probing), ("file", CLEAN)]).await.problem(403);
    let steps = "- col_vals_in_reference: {columns: venue, reference: trades-venues}";
    post_form(&server, &key, "/v1/contracts/fx/validations", &[("steps", steps), ("file", CLEAN)]).await.problem(403);
    put_reference(&server, "fx-other", "venue\nXPAR\n").await.expect(201);
    let own = steps.replace("trades-venues", "fx-other");
    post_form(&server, &key, "/v1/contracts/fx/validations", &[("steps", &own), ("file", CLEAN)]).await.expect(201);
    let found = server
        .call_as(&key, "POST /v1/erasures", json!({"value": SECRET_CELLS[0], "reason": "x", "dry_run": true}))
        .await;
    assert!(!found.expect(200).text().contains(&feed.held));
}

#[tokio::test]
async fn without_the_right_to_values_a_report_keeps_its_counts_and_row_numbers() {
    let (server, feed, _) = seeded_server().await;
    let blind = server.create_key(json!({"name": "blind", "role": "owner"})).await;
    let call = format!("GET /v1/validations/{}", feed.held);
    let (whole, masked) = (server.call(&call, "").await, server.call_as(&blind, &call, "").await);
    SECRET_CELLS.iter().for_each(|cell| assert_contains(&whole.text(), cell));
    let counts = |report: &Value| {
        (
            report["rows"].clone(),
            report["checks"][1]["failed"].clone(),
            report["checks"][1]["samples"][0]["row"].clone(),
        )
    };
    assert_eq!((counts(&masked.json), &counts(&whole.json).2), (counts(&whole.json), &json!(2)));
    for query in ["", "enforce=true", "wait=0"] {
        assert_no_cell(
            &server.call_as(&blind, &format!("POST /v1/contracts/trades/validations?{query}"), BROKEN).await,
            query,
        );
    }

    let receiver = crate::support::receiver::Receiver::up();
    server.call_as(&blind, "POST /v1/webhooks", json!({"url": receiver.url})).await.expect(201);
    server.upload("", BROKEN).await.expect(201);
    let alert = receiver.messages(1).await[0].json.to_string();
    assert!(alert.contains("positive") && SECRET_CELLS.iter().all(|cell| !alert.contains(cell)), "{alert}");
}
