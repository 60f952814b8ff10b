//! Access, evidence, erasure and restoring.

mod downloads;
mod erasure;
mod evidence;
mod headings;
mod keys;
mod restore;
mod routes;
mod tokens;

use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::server::{ADMIN, Server};
use crate::support::world::{self, Feed};

/// With an admin key, and the feed `trades`.
async fn furnished() -> (Server, Feed, Receiver) {
    let (server, receiver) = (Server::start(&[ADMIN, LOOPBACK_ALLOWED]).await, Receiver::up());
    let feed = world::feed(&server, "trades", &receiver).await;
    (server, feed, receiver)
}
