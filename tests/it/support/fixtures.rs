//! Seeds a server with one of everything that can be stored.

use serde_json::json;

use super::receiver::Receiver;
use super::requests::{decide, put_reference};
use super::server::Server;

/// Cell values that occur only in the failing row of [`BROKEN`], so that a test can search for leaks.
pub const SECRET_CELLS: [&str; 2] = ["ada@example.org", "-7345.25"];

pub fn contract(name: &str) -> String {
    format!(
        "name: {name}
version: 1.0.0
owner: {name}-desk
schema: {{id: String, price: Float64, venue: String}}
gate: {{on_error: quarantine, dead_letters: sluice}}
steps:
  - col_vals_gt: {{columns: price, value: 0, id: positive}}
  - col_vals_regex: {{columns: id, pattern: '^[a-z]$', id: short}}
  - col_vals_in_reference: {{columns: venue, reference: {name}-venues, id: listed}}
  - no_silent_restatement: {{key: id, columns: price, id: kept}}
  - col_avg_ge: {{columns: price, value: 1, id: least}}
"
    )
}

pub const CLEAN: &str = "id,price,venue\na,1.5,XPAR\nb,2,XLON\n";
pub const BROKEN: &str = "id,price,venue\nc,0.5,XPAR\nada@example.org,-7345.25,XLON\n";

/// The ids of the records that [`seed_feed`] created.
pub struct SeededFeed {
    pub passed: String,
    pub released: String,
    pub held: String,
    pub replay: String,
    pub waiver: String,
    pub webhook: String,
    pub verification: String,
    /// The id of a run of the pipeline that has the feed's name.
    pub run: String,
}

/// Registers the contract `name` with a reference and a subscriber, and creates each record of [`SeededFeed`]. The
/// server must allow webhooks to loopback.
pub async fn seed_feed(server: &Server, name: &str, receiver: &Receiver) -> SeededFeed {
    let (base, id) = (format!("/v1/contracts/{name}"), |reply: super::server::Reply| {
        reply.expect(201).json["id"].as_str().unwrap().to_owned()
    });
    put_reference(server, &format!("{name}-venues"), "venue\nXPAR\nXLON\n").await.expect(201);
    server.post("/v1/contracts", contract(name)).await.expect(201);
    let webhook = id(server.call("POST /v1/webhooks", json!({"url": receiver.url, "contract": name})).await);
    server.call(&format!("PUT {base}/lines/1/subscribers/risk"), "").await.expect(201);
    let deliver = async |day: u8, batch: &'static str| {
        server.post(&format!("{base}/validations?partition=2026-03-0{day}"), batch).await
    };
    let (passed, released) = (id(deliver(2, CLEAN).await), deliver(3, BROKEN).await);
    decide(server, &released, "release").await.expect(201);
    let held = id(deliver(5, BROKEN).await);
    let waiver = json!({"check": "listed", "owner": "desk", "reason": "A new venue.", "expires_at": "2099-01-01"});
    let waiver = id(server.call(&format!("POST {base}/waivers"), waiver).await);
    let replay = id(server.post(&format!("{base}/replays"), contract(name).replace("value: 0", "value: 2")).await);
    let verification = id(server.post(&format!("{base}/verifications"), "SELECT 1").await);
    server.post("/v1/pipelines", format!("target: {name}")).await.expect(201);
    let run = id(server.post(&format!("/v1/pipelines/{name}/runs"), CLEAN).await);
    SeededFeed { passed, released: id(released), held, replay, waiver, webhook, verification, run }
}
