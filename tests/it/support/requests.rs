//! Requests that many tests make.

use serde_json::{Value, json};

use super::server::{Reply, Server};

pub async fn decide(server: &Server, validation: &Reply, action: &str) -> Reply {
    let decision = json!({"action": action, "reason": "The desk has looked at it."});
    server.post(&format!("{}/decisions", validation.location()), decision.to_string()).await
}

pub async fn list_items(server: &Server, route: &str) -> Vec<Value> {
    serde_json::from_value(server.get(route).await.expect(200).json["items"].take()).unwrap()
}

/// One member of each item.
pub fn pluck(items: &[Value], pointer: &str) -> Value {
    items.iter().map(|item| item.pointer(pointer).unwrap_or_else(|| panic!("no {pointer} in {item}")).clone()).collect()
}

pub async fn put_reference(server: &Server, name: &str, table: impl Into<reqwest::Body>) -> Reply {
    Reply::send(server.request(reqwest::Method::PUT, &format!("/v1/references/{name}")).body(table)).await
}

/// The verdict, and the id of each check that failed or could not run.
pub fn verdict_and_failures(report: &Value) -> String {
    let checks = report["checks"].as_array().unwrap_or_else(|| panic!("{report}")).iter();
    let unmet = checks.filter(|check| check["status"] == "failed" || check["status"] == "not_evaluated");
    let words = [&report["verdict"]].into_iter().chain(unmet.map(|check| &check["id"]));
    words.map(|word| word.as_str().unwrap_or_else(|| panic!("{report}"))).collect::<Vec<_>>().join(" ")
}
