//! What a new major version inherits.

use serde_json::{Value, json};

use super::{deliver, server_with};
use crate::support::requests::{decide, list_items, pluck, verdict_and_failures};
use crate::support::server::Server;

const LEDGER: &str = "\
schema: {k: String, v: Float64}
steps:
  - no_silent_restatement: {key: k, columns: v, id: kept}
  - col_vals_gt: {columns: v, value: 0, id: positive}
";

async fn register(server: &Server, version: &str, keys: &str) {
    server.post("/v1/contracts", format!("name: trades\nversion: {version}\n{keys}")).await.expect(201);
}

#[tokio::test]
async fn the_value_history_outlasts_major_versions() {
    let server = server_with(LEDGER).await;
    for (day, row) in ["x,1", "y,1", "a,1"].iter().enumerate() {
        deliver(&server, &day.to_string(), format!("k,v\n{row}\n")).await;
    }
    register(&server, "2.0.0", LEDGER).await;
    let restated = deliver(&server, "3", "k,v\na,2\n").await;
    assert_eq!(verdict_and_failures(&restated.json), "failed kept");
    assert_eq!(restated.json["pinned"]["inherited"], json!([{"dataset": "trades", "line": "1", "history": 3}]));

    // Until version 2 has accepted a delivery, it also inherits the deliveries that version 1 still gets.
    server.upload("partition=4&version=1", "k,v\nb,1\n").await.expect(201);
    assert_eq!(server.post(&format!("{}/rerun", restated.location()), "").await.json["matches"], true);
    assert_eq!(verdict_and_failures(&server.upload("", "k,v\nb,2\n").await.json), "failed kept");
    decide(&server, &restated, "release").await.expect(201);

    register(&server, "3.0.0", LEDGER).await;
    assert_eq!(verdict_and_failures(&server.upload("", "k,v\na,2\nx,1\n").await.json), "passed");
    assert_eq!(verdict_and_failures(&server.upload("", "k,v\nx,2\n").await.json), "failed kept");
    assert_eq!(
        pluck(&list_items(&server, "/v1/contracts/trades/values?column=v&key=a").await, "/value"),
        json!(["2", "1"])
    );
}

#[tokio::test]
async fn values_in_another_unit_are_not_inherited() {
    let server = server_with(&format!("{LEDGER}columns: {{v: {{unit: EUR}}}}")).await;
    deliver(&server, "0", "k,v\na,1\n").await;
    register(&server, "2.0.0", &format!("{LEDGER}columns: {{v: {{unit: cent}}}}")).await;
    assert_eq!(verdict_and_failures(&deliver(&server, "1", "k,v\na,100\n").await.json), "passed");
}

#[tokio::test]
async fn volumes_digests_formats_and_references_are_inherited() {
    let keys = "schema: {k: String, v: Float64}
steps: [row_count_vs_history: {ratio: [1, 1], min_history: 1, id: volume}, not_resent: {id: fresh}]";
    let server = server_with(keys).await;
    deliver(&server, "0", "k,v\na,1.5\n").await;
    register(&server, "2.0.0", keys).await;
    for (batch, expected) in [
        ("k,v\na,1.5\n", "failed fresh"),
        ("k,v\nb,1\nc,1\n", "failed volume"),
        ("k,v\nb,\"1,5\"\n", "failed format_drift"),
    ] {
        assert_eq!(verdict_and_failures(&deliver(&server, "1", batch).await.json), expected);
    }
    let orders = "name: orders\nsteps: [col_vals_in_reference: {columns: k, reference: {contract: trades}}]";
    server.post("/v1/contracts", orders).await.expect(201);
    assert_eq!(verdict_and_failures(&server.post("/v1/contracts/orders/validations", "k\na\n").await.json), "passed");
}

#[tokio::test]
async fn the_gate_falls_back_to_deliveries_from_before_the_latest_major_version() {
    let server = server_with(LEDGER).await;
    for (partition, batch) in [("good", "k,v\na,1\n"), ("bad", "k,v\nb,-1\n"), ("replaced", "k,v\nc,1\n")] {
        deliver(&server, partition, batch).await;
    }
    register(&server, "2.0.0", LEDGER).await;
    server.upload("partition=later&version=1", "k,v\nd,1\n").await.expect(201);
    server.upload("partition=replaced&version=1", "k,v\nc,-1\n").await.expect(201);
    let gate = async |query: &str| {
        let partition: Value = server.get(&format!("/v1/contracts/trades/partitions/{query}")).await.json;
        format!("{} {}", partition["status"].as_str().unwrap(), partition["line"].as_str().unwrap())
    };
    for (query, expected) in [
        ("good", "clear 1"),
        ("bad", "held 1"),
        ("replaced", "held 1"),
        ("later", "missing 2"),
        ("good?version=2", "missing 2"),
    ] {
        assert_eq!(gate(query).await, expected, "{query}");
    }
    deliver(&server, "bad", "k,v\nb,1\n").await;
    register(&server, "3.0.0", LEDGER).await;
    assert_eq!([gate("good").await, gate("bad").await, gate("later").await], ["clear 1", "clear 2", "missing 3"]);
}

#[tokio::test]
async fn a_version_that_is_nearly_a_number_is_checked_and_is_not_the_latest() {
    let server = server_with(LEDGER).await;
    let breaking = LEDGER.replace("v: Float64", "v: Int64");
    for version in ["1.0.1b", "1.01.0", "1.0.1.5"] {
        server.post("/v1/contracts", format!("name: trades\nversion: {version}\n{breaking}")).await.problem(409);
    }
    register(&server, "1.0.1b", &format!("{LEDGER}description: Prices.")).await;
    assert_eq!(server.upload("", "k,v\na,1\n").await.json["contract"]["version"], "1.0.0");
}
