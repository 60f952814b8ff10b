//! Row policies, holds, alerts and scores.

mod alerts;
mod dead_letters;
mod end_to_end;
mod holds;
mod pending;
mod policies;
mod scores;
mod shared_commits;

use serde_json::Value;

use crate::support::requests::{decide, list_items, pluck};
use crate::support::server::Server;

/// Fetches a partition of the contract `trades`. `key` may end in a query string.
async fn partition(server: &Server, key: &str) -> Value {
    server.get(&format!("/v1/contracts/trades/partitions/{key}")).await.expect(200).json
}
