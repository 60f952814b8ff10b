//! The checks that need a reference or a feed's history.

mod alarms;
mod changes;
mod drift;
mod like_history;
mod major_versions;
mod month;
mod partition_dates;
mod profiles;
mod recalls;
mod references;
mod restatements;
mod schedules;

use crate::support::server::{Reply, Server};

/// Starts a server with a contract `trades` that has these further keys.
async fn server_with(keys: &str) -> Server {
    let server = Server::start(&[crate::support::receiver::LOOPBACK_ALLOWED]).await;
    server.post("/v1/contracts", format!("name: trades\nversion: 1.0.0\n{keys}")).await.expect(201);
    server
}

async fn deliver(server: &Server, partition: &str, batch: impl Into<reqwest::Body>) -> Reply {
    server.upload(&format!("partition={partition}"), batch).await.expect(201)
}
