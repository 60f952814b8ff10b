//! Two replicas under mixed load, while workers are killed, connections go silent and the database fails over.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::producers::Producers;
use crate::support::postgres::{Postgres, database_url};
use crate::support::relay::Relay;
use crate::support::s3::{KEY, SECRET, SMALL_BATCHES_TOO, endpoint};
use crate::support::server::{Server, eventually};

const ROUNDS: usize = 18;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "is slow, and needs an S3 server: run `make test-all`"]
async fn after_kills_silence_and_failovers_each_acknowledged_batch_has_one_report() {
    let mut primary = Postgres::primary();
    let (mut standby, relay) = (primary.synchronous_standby().await, Relay::to(&primary.address).await);
    let (url, endpoint) = (database_url(&relay.address), endpoint());
    let settings = [
        ("DATABASE_URL", &*url),
        ("AWS_ENDPOINT", &endpoint),
        ("SLUICE_STORE_URL", "s3://batches/soak"),
        SMALL_BATCHES_TOO,
        ("SLUICE_LEASE_SECONDS", "2"),
        ("SLUICE_DATABASE_TIMEOUT_SECONDS", "2"),
        KEY,
        SECRET,
    ];
    let mut replicas = [Server::with_trades(&settings).await, Server::start(&settings).await];
    let (producers, mut random) = (Producers::start(&replicas), fastrand::Rng::with_seed(20));
    let pause = async |milliseconds| tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    for round in 0..ROUNDS {
        pause(random.u64(500..1500)).await;
        let victim = random.usize(..2);
        match round % 6 {
            0 | 3 => {
                replicas[victim].signal(Signal::SIGKILL);
                replicas[victim].restart(&settings).await;
                producers.follow(victim, &replicas[victim]);
            }
            1 | 4 => relay.silence_connections(),
            // The worker wakes up with leases that have gone to the other replica.
            2 => {
                replicas[victim].send(Signal::SIGSTOP);
                pause(3000).await;
                replicas[victim].send(Signal::SIGCONT);
            }
            _ => {
                relay.redirect(&standby.address);
                drop(primary);
                pause(500).await;
                standby.promote();
                // The promoted server has inherited the setting, and has no standby yet.
                standby.configure("synchronous_standby_names", "").await;
                (standby, primary) = (standby.synchronous_standby().await, standby);
            }
        }
        // Other work shares the queue and the locks with the batches.
        let search = json!({"value": "nobody", "reason": "A routine request."});
        let status = replicas[victim].call("POST /v1/erasures?wait=0", search).await.status;
        assert!([201, 202, 503].contains(&status), "{status}");
    }
    eventually(async || (replicas[0].get("/readyz").await.status == 200).then_some(())).await;
    let reports = producers.stop_and_verify(&replicas[0]).await;
    assert!(reports.len() > ROUNDS);
    let errored = reports.iter().filter(|report| report["state"] == "errored").count();
    super::print_uncaptured(&format!("{ROUNDS} faults: {} batches, {errored} out of attempts", reports.len()));
}
