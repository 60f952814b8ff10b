//! `col_vals_change`, and row counts by segment.

use serde_json::{Value, json};

use super::{deliver, server_with};
use crate::support::assert_contains;
use crate::support::requests::{decide, pluck};
use crate::support::server::{ADMIN, Reply, Server};

fn contract(limits: &str) -> String {
    format!("schema: {{id: String, price: Float64}}\nsteps: [col_vals_change: {{key: id, columns: price, {limits}}}]")
}

async fn send(server: &Server, partition: &str, rows: &str) -> Reply {
    deliver(server, &format!("2026-03-{partition}"), format!("id,price\n{}\n", rows.replace(' ', "\n"))).await
}

fn failing(reply: &Reply) -> Value {
    pluck(reply.json["checks"][1]["samples"].as_array().unwrap(), "/values/id")
}

#[tokio::test]
async fn a_move_is_measured_exactly_against_the_partition_before() {
    let server = server_with(&contract("max_change: 0.1")).await;
    let first = send(&server, "02", "up,1 down,1 over,1 negative,-10 zero,0 null,1 was-null, nan,1 gone,1").await;
    assert_eq!(first.json["checks"][1]["status"], "skipped");
    let second =
        send(&server, "04", "up,1.1 down,0.9 over,1.1000001 negative,-11 zero,0.01 null, was-null,9 nan,NaN new,9")
            .await;
    assert_eq!(failing(&second), json!(["over", "zero", "nan"]));
    decide(&server, &second, "release").await.expect(201);

    // A late partition is compared with the one before it, and does not become the one before a later partition.
    assert_eq!(failing(&send(&server, "03", "down,1.1 new,1").await), json!([]));
    assert_eq!(failing(&send(&server, "05", "down,1.1 new,9 gone,9").await), json!(["down"]));
    // A correction replaces its partition's values.
    send(&server, "04", "down,1.05").await;
    assert_eq!(failing(&send(&server, "05", "down,1.1").await), json!([]));
}

#[tokio::test]
async fn a_value_may_stand_still_for_so_many_partitions_however_often_they_are_sent() {
    let server = server_with(&contract("max_unchanged: 3")).await;
    for (day, rows) in
        [("01", "a,1 b,1 c,1"), ("02", "a,1 b,2"), ("02", "a,1 b,2"), ("03", "a,1 b,2 c,1"), ("03", "a,1 b,2 c,1")]
    {
        assert_eq!(send(&server, day, rows).await.json["verdict"], "passed");
    }
    assert_eq!(failing(&send(&server, "04", "a,1 b,2 c,1").await), json!(["a"]));
}

#[tokio::test]
async fn a_row_that_is_skipped_leaves_its_keys_value_as_it_was() {
    let server = server_with(&format!("{}\ngate: {{on_error: skip}}", contract("max_change: 0.1"))).await;
    for (day, price, expected) in
        [("01", 1, json!([])), ("02", 100, json!(["a"])), ("03", 100, json!(["a"])), ("04", 1, json!([]))]
    {
        assert_eq!(failing(&send(&server, day, &format!("a,{price} b,1")).await), expected, "{day}");
    }
}

#[tokio::test]
async fn a_key_is_found_in_whichever_part_of_a_day_has_it() {
    let server = server_with(&contract("max_change: 0.1")).await;
    for (partition, rows) in [("01/eu", "a,1"), ("01/us", "b,1"), ("02/eu", "a,1.1")] {
        send(&server, partition, rows).await;
    }
    assert_eq!(failing(&send(&server, "02/us", "a,1.2 b,2").await), json!(["b"]));
}

#[tokio::test]
async fn a_preview_shows_earlier_values_only_to_those_who_may_see_them() {
    let (server, text) =
        (Server::start(&[ADMIN]).await, format!("name: trades\nversion: 1.0.0\n{}", contract("max_change: 0.1")));
    server.post("/v1/contracts", text.clone()).await.expect(201);
    send(&server, "02", "a,1234.5").await;
    let producer = server.create_key(json!({"name": "job", "role": "producer"})).await;
    let preview = async |key: &str| {
        let form = reqwest::multipart::Form::new().text("contract", text.clone()).text("file", "id,price\na,1\n");
        Reply::send(server.request_as(Some(key), reqwest::Method::POST, "/v1/previews").multipart(form))
            .await
            .expect(200)
            .text()
    };
    assert_contains(&preview(ADMIN.1).await, r#""price (before)":"1234.5""#);
    assert_contains(&preview(&producer).await, r#""price (before)":"***""#);
}

#[tokio::test]
async fn each_segment_has_its_own_baseline_and_one_that_vanishes_fails() {
    let server = server_with("steps: [row_count_vs_history: {ratio: [0.5, 2], segments: desk}]").await;
    let send = async |day: u32, desks: &str| {
        let rows: String = desks.chars().map(|desk| format!("{desk}\n")).collect();
        let reply = deliver(&server, &format!("2026-03-{day:02}"), format!("desk\n{rows}")).await;
        let checks =
            reply.json["checks"].as_array().unwrap().iter().filter(|check| check["method"] == "row_count_vs_history");
        let outcome = |check: &Value| {
            format!("{} {}", check["segment"]["value"].as_str().unwrap(), check["status"].as_str().unwrap())
        };
        (checks.map(outcome).collect::<Vec<_>>().join(", "), reply)
    };
    for (day, desks) in [(2, "aaaabx"), (3, "aaaab"), (4, "aaaab")] {
        assert_eq!(send(day, desks).await.1.json["verdict"], "passed");
    }
    assert_eq!(send(5, "abbbb").await.0, "a failed, b failed");
    let (outcomes, held) = send(5, "aaaacx").await;
    assert_eq!(outcomes, "a passed, c skipped, x skipped, b failed");
    decide(&server, &held, "release").await.expect(201);
    assert_eq!(send(6, "aaaa").await.0, "a passed");
}
