//! Two replicas under load, killed again and again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::producers::{Producers, all_pages, sorted_ids};
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::s3::{KEY, SECRET, SMALL_BATCHES_TOO, endpoint};
use crate::support::server::{Server, eventually};

const ROUNDS: usize = 50;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "is slow, and needs an S3 server: run `make test-all`"]
async fn after_many_kills_each_acknowledged_batch_has_one_report_and_one_alert() {
    let (host, receiver) = (Server::start(&[]).await, Receiver::up());
    let (database, endpoint) = (host.new_database("crashes").await, endpoint());
    let settings = [
        ("DATABASE_URL", &*database),
        ("AWS_ENDPOINT", &endpoint),
        ("SLUICE_STORE_URL", "s3://batches/crashes"),
        SMALL_BATCHES_TOO,
        ("SLUICE_LEASE_SECONDS", "2"),
        KEY,
        SECRET,
        LOOPBACK_ALLOWED,
    ];
    let mut replicas = [Server::with_trades(&settings).await, Server::start(&settings).await];
    let (webhook, _) = receiver.subscribe(&replicas[0], json!({})).await;
    let producers = Producers::start(&replicas);

    let mut random = fastrand::Rng::with_seed(9);
    for round in 1..=ROUNDS {
        tokio::time::sleep(Duration::from_millis(random.u64(50..500))).await;
        let victims = if round % 10 == 0 { vec![0, 1] } else { vec![random.usize(..2)] };
        victims.iter().for_each(|one| assert!(!replicas[*one].signal(Signal::SIGKILL).success()));
        for one in victims {
            replicas[one].restart(&settings).await;
            producers.follow(one, &replicas[one]);
        }
    }
    let server = &replicas[0];
    let reports = producers.stop_and_verify(server).await;
    let acknowledged = sorted_ids(&reports, "id");
    assert!(acknowledged.len() > ROUNDS);

    let deliveries = format!("{webhook}/alerts?");
    eventually(async || {
        all_pages(server, &deliveries).await.iter().all(|one| one["state"] == "delivered").then_some(())
    })
    .await;
    let (messages, mut alerts) = (receiver.messages(0).await, BTreeMap::<_, BTreeSet<_>>::new());
    for message in &messages {
        let validation = message.json["data"]["validation"].as_str().unwrap().to_owned();
        alerts.entry(validation).or_default().insert(message.headers["webhook-id"].clone());
    }
    assert!(alerts.values().all(|ids| ids.len() == 1) && alerts.keys().eq(&acknowledged));
    let (errored, repeats) =
        (reports.iter().filter(|report| report["state"] == "errored").count(), messages.len() - alerts.len());
    super::print_uncaptured(&format!(
        "{ROUNDS} rounds of kill -9: {} batches, {errored} out of attempts, {repeats} alerts sent again",
        reports.len()
    ));
}
