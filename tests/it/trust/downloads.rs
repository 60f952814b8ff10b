//! Whoever is given unmasked data is in the audit log.

use serde_json::json;

use super::seeded_server;
use crate::support::command::Workdir;
use crate::support::requests::{list_items, pluck};

#[tokio::test]
async fn each_download_is_logged_with_who_got_what() {
    let (server, feed, _receiver) = seeded_server().await;
    let key = server.create_key(json!({"name": "loader", "role": "reader", "values": true})).await;
    let without_values = server.create_key(json!({"name": "viewer", "role": "reader"})).await;
    for route in [
        format!("validations/{}/rows?check=positive", feed.held),
        format!("validations/{}/dead-letters", feed.held),
        format!("pipeline-runs/{}/output", feed.run),
        "contracts/trades/values?column=price&key=a".to_owned(),
    ] {
        server.call_as(&key, &format!("GET /v1/{route}"), "").await.expect(200);
        server.call_as(&without_values, &format!("GET /v1/{route}"), "").await.problem(403);
    }
    let entries = list_items(&server, "/v1/audit?kind=download&contract=trades").await;
    assert_eq!(
        pluck(&entries, "/details/what"),
        json!(["remembered_values", "pipeline_output", "dead_letters", "rows"])
    );
    assert_eq!(pluck(&entries, "/subject"), json!(["trades", feed.run, feed.held, feed.held]));
    assert_eq!(
        (pluck(&entries, "/by"), &entries[3]["details"]["check"]),
        (json!(vec!["loader"; 4]), &json!("positive"))
    );
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
}
