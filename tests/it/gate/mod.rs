//! Row policies, holds, alerts and scores.

mod alerts;
mod dead_letters;
mod holds;
mod policies;
mod scores;
mod story;

use serde_json::{Value, json};

use crate::support::server::{Reply, Server};

/// A partition of the contract `trades`. `key` may end in a query.
async fn partition(server: &Server, key: &str) -> Value {
    server.get(&format!("/v1/contracts/trades/partitions/{key}")).await.expect(200).json
}

async fn decide(server: &Server, validation: &Reply, action: &str) -> Reply {
    let decision = json!({"action": action, "reason": "The desk has looked at it."});
    server.post(&format!("{}/decisions", validation.route()), decision.to_string()).await
}

async fn items(server: &Server, route: &str) -> Vec<Value> {
    serde_json::from_value(server.get(route).await.expect(200).json["items"].take()).unwrap()
}

/// One member of each item.
fn each(items: &[Value], pointer: &str) -> Value {
    items.iter().map(|item| item.pointer(pointer).unwrap_or_else(|| panic!("no {pointer} in {item}")).clone()).collect()
}
