//! HTTP requests that many tests make, and helpers that summarise the responses.

use serde_json::{Value, json};

use super::server::{Reply, Server};

/// Posts a decision (`release` or `reject`) on a held validation.
pub async fn decide(server: &Server, validation: &Reply, action: &str) -> Reply {
    let decision = json!({"action": action, "reason": "The desk has looked at it."});
    server.post(&format!("{}/decisions", validation.location()), decision.to_string()).await
}

/// Returns the `items` of one page of a list route.
pub async fn list_items(server: &Server, route: &str) -> Vec<Value> {
    serde_json::from_value(server.get(route).await.expect(200).json["items"].take()).unwrap()
}

/// Collects the value at a JSON pointer from each item into an array.
pub fn pluck(items: &[Value], pointer: &str) -> Value {
    items.iter().map(|item| item.pointer(pointer).unwrap_or_else(|| panic!("no {pointer} in {item}")).clone()).collect()
}

pub async fn put_reference(server: &Server, name: &str, table: impl Into<reqwest::Body>) -> Reply {
    Reply::send(server.request(reqwest::Method::PUT, &format!("/v1/references/{name}")).body(table)).await
}

/// Returns the verdict and the id of each check that failed or could not run, separated by spaces.
pub fn verdict_and_failures(report: &Value) -> String {
    let checks = report["checks"].as_array().unwrap_or_else(|| panic!("{report}")).iter();
    let unmet = checks.filter(|check| check["status"] == "failed" || check["status"] == "not_evaluated");
    let words = [&report["verdict"]].into_iter().chain(unmet.map(|check| &check["id"]));
    words.map(|word| word.as_str().unwrap_or_else(|| panic!("{report}"))).collect::<Vec<_>>().join(" ")
}
