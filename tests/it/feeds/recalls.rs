//! Taking back a delivery that was accepted.

use serde_json::json;

use super::{deliver, server_with};
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::receiver::Receiver;
use crate::support::replica::Replicas;
use crate::support::requests::{decide, list_items, pluck};
use crate::support::server::{ADMIN, BAD, GOOD, Reply, Server, TRADES};

const ORDERS: &str = "name: orders\nversion: 1.0.0\nsteps: [col_vals_in_reference: {columns: id, reference: trades}]";
const FINAL_PRICES: &str = "steps: [no_silent_restatement: {key: id, columns: price}]";

#[tokio::test]
async fn the_partition_falls_back_to_the_delivery_accepted_before() {
    let (server, receiver) = (server_with("steps: [col_vals_gt: {columns: price, value: 0}]").await, Receiver::up());
    let (webhook, _) = receiver.subscribe(&server, json!({"events": ["recalled", "cleared"]})).await;
    let [first, failed] = [deliver(&server, "p", GOOD).await, deliver(&server, "p", BAD).await];
    let second = deliver(&server, "p", "id,price\nz,7\n").await;
    assert_contains(decide(&server, &failed, "recall").await.problem(409), "nothing to recall");
    let outcome = async |delivery| {
        let answer = decide(&server, delivery, "recall").await.expect(201).json;
        json!([answer["partition"]["status"], answer["partition"]["validation"]])
    };
    assert_eq!(outcome(&second).await, json!(["clear", first.json["id"]]));
    assert_eq!(outcome(&first).await, json!(["held", second.json["id"]]));
    for action in ["recall", "release"] {
        assert_contains(decide(&server, &first, action).await.problem(409), "recalled already");
    }
    assert!(list_items(&server, "/v1/holds").await.is_empty());

    let released = deliver(&server, "p", BAD).await;
    decide(&server, &released, "release").await.expect(201);
    assert_eq!(outcome(&released).await, json!(["held", released.json["id"]]));
    let events = pluck(&list_items(&server, &format!("{webhook}/alerts")).await, "/event");
    let [recalled, cleared] = ["partition.recalled", "partition.cleared"];
    assert_eq!(events, json!([recalled, cleared, recalled, recalled, cleared]));
    assert_contains(&server.get("/v1/audit").await.text(), r#""action":"recall""#);
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}

#[tokio::test]
async fn a_batch_that_was_delivered_twice_is_recalled_whole() {
    let server = server_with(FINAL_PRICES).await;
    server.post("/v1/contracts", ORDERS).await.expect(201);
    let right = deliver(&server, "p", "id,price\na,1\n").await;
    let first_copy = deliver(&server, "p", "id,price\nb,1\n").await;
    let relying = server.post("/v1/contracts/orders/validations", "id\nb\n").await;
    let second_copy = deliver(&server, "p", "id,price\nb,1\n").await;

    let workdir = Workdir::with_files(&[]);
    let id = |reply: &Reply| reply.json["id"].as_str().unwrap().to_owned();
    let printed = server.run_cli(&workdir, &format!("recall {} --reason Wrong.", id(&second_copy))).stdout;
    assert_contains(&printed, &format!("is now clear, with the batch of the validation {}.", id(&right)));
    assert_contains(&printed, &id(&relying));
    assert_contains(decide(&server, &first_copy, "recall").await.problem(409), "recalled already");
    assert_eq!(deliver(&server, "p", "id,price\nb,2\n").await.json["verdict"], "passed");
    assert_eq!(server.run_cli(&workdir, "audit verify").status, 0);
}

#[tokio::test]
async fn a_recall_needs_the_rights_and_approvals_of_a_release() {
    let server = Server::start(&[ADMIN]).await;
    server.post("/v1/contracts", format!("{TRADES}gate: {{second_approver: true}}")).await.expect(201);
    let delivery = deliver(&server, "p", GOOD).await;
    let recall_as = async |name: &str, role: &str| {
        let key = server.create_key(json!({"name": name, "role": role})).await;
        let call = format!("POST {}/decisions", delivery.location());
        server.call_as(&key, &call, json!({"action": "recall", "reason": "Wrong file."})).await
    };
    recall_as("job", "producer").await.problem(403);
    let first = decide(&server, &delivery, "recall").await.expect(201).json;
    assert_eq!(json!([first["effective"], first["partition"]["status"]]), json!([false, "clear"]));
    assert_contains(decide(&server, &delivery, "recall").await.problem(409), "someone else");
    assert_eq!(recall_as("desk", "owner").await.expect(201).json["partition"]["status"], "held");
}

#[tokio::test]
async fn a_recalled_batch_is_no_reference_but_reruns_still_see_it() {
    let server = server_with("schema: {id: String}").await;
    server.post("/v1/contracts", ORDERS).await.expect(201);
    let order = async || server.post("/v1/contracts/orders/validations", "id\nb\n").await;
    deliver(&server, "2026-03-01", "id\na\n").await;
    order().await;
    let wrong = deliver(&server, "2026-03-02", "id\nb\n").await;
    let relying = order().await;
    let dependents = decide(&server, &wrong, "recall").await.expect(201).json["dependents"]["validations"].take();
    assert_eq!(
        dependents,
        json!([{
        "validation": relying.json["id"], "contract": "orders", "dataset": "orders", "partition": null, "verdict": "passed", "as": "reference",
        }])
    );
    assert_eq!(order().await.json["verdict"], "failed");
    assert_eq!(server.post(&format!("{}/rerun", relying.location()), "").await.json["matches"], true);
}

#[tokio::test]
async fn its_values_leave_the_history_unless_another_delivery_has_them_too() {
    let server = server_with(FINAL_PRICES).await;
    let wrong = deliver(&server, "1", "id,price\na,1\nb,1\n").await;
    deliver(&server, "2", "id,price\nb,1\n").await;
    assert_eq!(list_items(&server, "/v1/contracts/trades/values?column=price&key=b").await.len(), 1);
    // The next major version inherits the history, and so the recall too.
    server.post("/v1/contracts", format!("name: trades\nversion: 2.0.0\n{FINAL_PRICES}")).await.expect(201);
    decide(&server, &wrong, "recall").await.expect(201);
    let later = deliver(&server, "3", "id,price\na,2\nb,2\n").await.json;
    assert_eq!(pluck(later["checks"][0]["samples"].as_array().unwrap(), "/values/id"), json!(["b"]));
    assert!(list_items(&server, "/v1/contracts/trades/values?column=price&key=a").await.is_empty());
}

#[tokio::test]
async fn a_value_outlives_the_recall_of_every_delivery_but_the_last_that_has_it() {
    let (server, mut deliveries) = (server_with(FINAL_PRICES).await, Vec::new());
    for partition in ["1", "2", "3", "4", "5"] {
        deliveries.push(deliver(&server, partition, "id,price\na,1\n").await);
    }
    let changed = async || server.upload("", "id,price\na,2\n").await.json["verdict"].take();
    for index in [1, 0, 2, 3] {
        decide(&server, &deliveries[index], "recall").await.expect(201);
        assert_eq!(changed().await, "failed", "after the recall of delivery {index}");
    }
    let values = list_items(&server, "/v1/contracts/trades/values?column=price&key=a").await;
    assert_eq!(pluck(&values, "/partition"), json!(["5"]));
    assert_eq!(server.post(&format!("{}/rerun", deliveries[4].location()), "").await.json["matches"], true);
    decide(&server, &deliveries[4], "recall").await.expect(201);
    assert_eq!(changed().await, "passed");
}

#[tokio::test]
async fn a_batch_under_a_date_far_ahead_is_the_reference_only_until_the_next_day_s() {
    let replicas = Replicas::at("2026-03-02T09:00:00Z").await;
    let server = &replicas.server;
    for contract in ["name: trades\nschema: {id: String}", ORDERS] {
        server.post("/v1/contracts", contract).await.expect(201);
    }
    let verdict = async |id: &str| {
        server.post("/v1/contracts/orders/validations", format!("id\n{id}\n")).await.json["verdict"].take()
    };
    deliver(server, "2026-03-01", "id\na\n").await;
    deliver(server, "2062-03-02", "id\nb\n").await;
    assert_eq!([verdict("a").await, verdict("b").await], ["failed", "passed"]);
    deliver(server, "2026-03-03", "id\nc\n").await;
    assert_eq!([verdict("b").await, verdict("c").await], ["failed", "passed"]);
}

#[tokio::test]
async fn the_answer_names_the_same_batch_under_another_major_version() {
    let server = server_with("schema: {id: String}").await;
    server.post("/v1/contracts", "name: trades\nversion: 2.0.0\nschema: {id: String}").await.expect(201);
    let delivery = deliver(&server, "p&lines=all", "id\na\n").await;
    let listed = decide(&server, &delivery, "recall").await.json["dependents"]["validations"][0].take();
    assert_eq!(json!([listed["validation"], listed["as"]]), json!([delivery.json["beside"][0]["id"], "same_batch"]));
}

#[tokio::test]
async fn its_volume_and_its_digest_leave_the_history() {
    let server = server_with("steps: [row_count_vs_history: {ratio: [1, 1], min_history: 1}, not_resent: {}]").await;
    let wrong = deliver(&server, "1", "id\na\n").await;
    assert_eq!(deliver(&server, "2", "id\na\nb\n").await.json["verdict"], "failed");
    decide(&server, &wrong, "recall").await.expect(201);
    let again = deliver(&server, "2", "id\na\n").await.json;
    assert_eq!(pluck(again["checks"].as_array().unwrap(), "/status"), json!(["skipped", "passed"]));
}

#[tokio::test]
async fn a_delivery_whose_reference_is_recalled_meanwhile_is_validated_again() {
    let server = server_with("schema: {id: String}").await;
    server.post("/v1/contracts", ORDERS).await.expect(201);
    deliver(&server, "2026-03-01", "id\na\n").await;
    let wrong = deliver(&server, "2026-03-02", "id\nb\n").await;
    // The lock stops the order after it has passed, and before its report is stored.
    let mut database = server.database().await;
    sqlx::raw_sql("BEGIN; LOCK delivery_traces IN EXCLUSIVE MODE").execute(&mut database).await.unwrap();
    let order = server.post("/v1/contracts/orders/validations?partition=p&wait=0", "id\nb\n").await;
    server
        .await_count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'delivery_traces'::regclass", 1)
        .await;
    decide(&server, &wrong, "recall").await.expect(201);
    sqlx::raw_sql("COMMIT").execute(&mut database).await.unwrap();
    assert_eq!(server.await_state(&order.location(), "finished").await["verdict"], "failed");
}
