//! Uploads and their reports.

use futures::future::join_all;
use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};
use sluice_contract::model::digest_of;

use crate::support::assert_contains;
use crate::support::server::{BAD, GOOD, Reply, Server, TRADES, VALIDATIONS};

#[tokio::test]
async fn a_report_carries_its_governance_metadata_and_is_stored() {
    let server = Server::with_trades(&[]).await;
    let reply = server.upload("partition=2026-03-31&context=job%3D7&as_of=2026-03-31T16:00:00Z", BAD).await.expect(201);
    let report = &reply.json;
    assert_eq!((&report["state"], &report["verdict"]), (&json!("finished"), &json!("failed")));
    let contract = json!({
        "name": "trades", "version": "1.0.0", "digest": digest_of(TRADES.as_bytes()), "dialect": "native", "dataset": "trades", "direction": "source",
        "owner": "market-data", "consumers": ["risk", "finance"], "on_violation": null,
    });
    assert_eq!(report["contract"], contract);
    assert_eq!(report["batch"]["digest"], digest_of(BAD.as_bytes()));
    assert_eq!((&report["batch"]["bytes"], &report["batch"]["partition"]), (&json!(BAD.len()), &json!("2026-03-31")));
    assert_eq!((&report["context"], &report["submitted_by"]), (&json!({"job": "7"}), &json!("local")));
    assert_eq!(report["as_of"], "2026-03-31T16:00:00Z");
    assert!(report["started_at"].is_string() && report["finished_at"].is_string());
    assert_eq!(report["checks"][1]["samples"], json!([{"row": 2, "line": 3, "values": {"price": "-2.50"}}]));
    assert_eq!(server.get(&reply.location()).await.json, *report);
}

#[tokio::test]
async fn cell_values_live_in_the_samples_table_alone() {
    let server = Server::with_trades(&[]).await;
    let reply = server.upload("", "id,price\nhush\0,1\nhush\0,hush\n").await.expect(201);
    assert_eq!(reply.json["checks"][2]["samples"][0]["values"]["id"], "hush\0");
    sqlx::query("DELETE FROM samples").execute(&mut server.database().await).await.unwrap();
    let erased = server.get(&reply.location()).await;
    assert_eq!(erased.json["checks"][2]["failed"], 2);
    assert!(!erased.text().contains("hush") && !server.log().contains("hush"));
}

#[tokio::test]
async fn a_request_adds_steps_for_its_own_run() {
    let server = Server::with_trades(&[]).await;
    let send = async |steps: &'static str| {
        let form = Form::new().part("file", Part::text(GOOD).file_name("monday.csv")).text("steps", steps);
        Reply::send(server.request(Method::POST, VALIDATIONS).multipart(form)).await
    };
    let report = send("- col_vals_lt: {columns: price, value: 2}").await.expect(201).json;
    let local: Vec<_> = report["checks"].as_array().unwrap().iter().map(|check| &check["local"]).collect();
    assert_eq!(local, [false, false, false, true]);
    assert_eq!((&report["verdict"], &report["batch"]["source"]), (&json!("failed"), &json!("monday.csv")));
    assert_contains(send("- col_vals_ltt: {}").await.problem(422), "did you mean `col_vals_lt`?");
    assert_eq!(server.upload("", GOOD).await.json["verdict"], "passed");
}

#[tokio::test]
async fn an_unreadable_batch_gets_a_422_and_is_recorded() {
    let server = Server::with_trades(&[]).await;
    let reply = server.upload("", "id,price\n\"a,1\n").await;
    assert_contains(reply.problem(422), "quote opened on line 2");
    assert_eq!(server.get(&reply.location()).await.json["verdict"], "unreadable");
}

#[tokio::test]
async fn enforce_answers_2xx_only_for_a_batch_that_may_go_through() {
    let server = Server::with_trades(&[]).await;
    server.upload("enforce=true", GOOD).await.expect(201);
    let refused = server.upload("enforce=true", BAD).await;
    refused.problem(422);
    assert_eq!(refused.json["report"]["verdict"], "failed");
    assert_contains(server.upload("enforec=true", BAD).await.problem(400), "enforec");

    server.post("/v1/contracts", TRADES.replace("1.0.0", "2.0.0\non_violation: warn")).await.expect(201);
    assert!(server.upload("enforce=true", BAD).await.expect(201).json["warnings"][0].is_string());
    server.upload("enforce=true&version=1.0", BAD).await.problem(422);
}

#[tokio::test]
async fn concurrent_requests_with_one_idempotency_key_make_one_run() {
    let server = Server::with_trades(&[]).await;
    let send = async |batch: &'static str| {
        Reply::send(server.request(Method::POST, VALIDATIONS).header("idempotency-key", "monday").body(batch)).await
    };
    let replies = join_all((0..8).map(|_| send(BAD))).await;
    assert!(replies.iter().all(|reply| reply.status == 201 && reply.json == replies[0].json));
    assert_eq!(replies.iter().filter(|reply| reply.headers.contains_key("idempotent-replayed")).count(), 7);
    send(GOOD).await.problem(422);

    server.post("/v1/contracts", TRADES.replace("1.0.0", "1.1.0")).await.expect(201);
    assert_eq!(send(BAD).await.json, replies[0].json);
    assert_eq!(server.get("/v1/validations").await.json["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn lists_filter_and_page_without_shifting() {
    let server = Server::with_trades(&[]).await;
    let mut sent = Vec::new();
    for (day, batch) in [GOOD, BAD, GOOD, BAD, GOOD].into_iter().enumerate() {
        sent.push(server.upload(&format!("partition=day{day}"), batch).await.json);
    }
    let list = async |query: &str| server.get(&format!("/v1/validations?{query}")).await.expect(200).json;
    let days = |page: &Value| {
        let index = |item: &Value| sent.iter().position(|report| report["id"] == item["id"]).unwrap();
        page["items"].as_array().unwrap().iter().map(index).collect::<Vec<_>>()
    };
    let third = sent[2]["submitted_at"].as_str().unwrap();
    for (query, expected) in [
        ("verdict=failed".to_owned(), vec![3, 1]),
        ("contract=trades&version=1.0&partition=day2".to_owned(), vec![2]),
        ("contract=other".to_owned(), vec![]),
        ("version=1.1".to_owned(), vec![]),
        (format!("since={third}"), vec![4, 3, 2]),
        (format!("until={third}"), vec![1, 0]),
    ] {
        assert_eq!(days(&list(&query).await), expected, "{query}");
    }
    let first = list("limit=3").await;
    server.upload("", GOOD).await;
    let second = list(&format!("limit=3&cursor={}", first["next"].as_str().unwrap())).await;
    assert_eq!((days(&first), days(&second), &second["next"]), (vec![4, 3, 2], vec![1, 0], &Value::Null));
    server.get("/v1/validations?cursor=nonsense").await.problem(400);
}

#[tokio::test]
async fn a_preview_stores_nothing() {
    let server = Server::start(&[]).await;
    let form = Form::new().text("contract", TRADES).text("file", BAD);
    let report = Reply::send(server.request(Method::POST, "/v1/previews").multipart(form)).await.expect(200).json;
    assert_eq!(report["rows"], json!({"total": 3, "valid": 2, "invalid": 1}));
    for list in ["/v1/contracts", "/v1/validations"] {
        assert_eq!(server.get(list).await.json["items"], json!([]));
    }
}

#[tokio::test]
async fn the_upload_limit_holds_with_or_without_a_stated_length() {
    let server = Server::with_trades(&[("SLUICE_MAX_UPLOAD_BYTES", "4MiB")]).await;
    let batch = |mebibytes: usize| format!("id,price\n{},1\n", "x".repeat(mebibytes << 20));
    server.upload("", batch(3)).await.expect(201);
    assert_contains(server.upload("", batch(5)).await.problem(413), "SLUICE_MAX_UPLOAD_BYTES");
    let chunked = reqwest::Body::wrap_stream(futures::stream::iter([std::io::Result::Ok(batch(5))]));
    assert_contains(server.upload("", chunked).await.problem(413), "SLUICE_MAX_UPLOAD_BYTES");
}
