//! Access, evidence, erasure and restoring.

mod downloads;
mod erasure;
mod evidence;
mod headings;
mod keys;
mod restore;
mod routes;
mod tokens;

use crate::support::fixtures::{self, SeededFeed};
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::server::{ADMIN, Server};

/// Starts a server with an admin key, and seeds the feed `trades`.
async fn seeded_server() -> (Server, SeededFeed, Receiver) {
    let (server, receiver) = (Server::start(&[ADMIN, LOOPBACK_ALLOWED]).await, Receiver::up());
    let feed = fixtures::seed_feed(&server, "trades", &receiver).await;
    (server, feed, receiver)
}
