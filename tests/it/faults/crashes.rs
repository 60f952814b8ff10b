//! Two replicas under load, killed again and again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::command::Workdir;
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::s3::{KEY, SECRET, endpoint};
use crate::support::server::{BAD, Server, VALIDATIONS, eventually};

const ROUNDS: usize = 50;

/// Sends failing batches (small and large, with and without a partition), and retries each until it is acknowledged.
/// Returns their validation ids.
async fn produce(name: u64, urls: Arc<Mutex<[String; 2]>>, stop: CancellationToken) -> Vec<String> {
    let (client, mut random) = (reqwest::Client::builder().no_proxy().build().unwrap(), fastrand::Rng::with_seed(name));
    let mut acknowledged = Vec::new();
    while !stop.is_cancelled() {
        let key = format!("{name}-{}", acknowledged.len());
        let batch = if random.u8(..8) == 0 { super::large_batch() } else { BAD.to_owned() };
        let query = [("wait", random.choice(["0", "1"])), ("partition", random.bool().then_some(&*key))];
        let id = eventually(async || {
            let url = format!("{}{VALIDATIONS}", urls.lock().unwrap()[random.usize(..2)]);
            let answer =
                client.post(url).query(&query).header("idempotency-key", &key).body(batch.clone()).send().await.ok()?;
            assert!(
                [201, 202, 429, 503].contains(&answer.status().as_u16()) || answer.headers().contains_key("location"),
                "{answer:?}"
            );
            Some(answer.headers().get("location")?.to_str().unwrap().rsplit('/').next().unwrap().to_owned())
        });
        acknowledged.push(id.await);
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
    acknowledged
}

async fn all_pages(server: &Server, route: &str) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = server.get(&format!("{route}limit=500{cursor}")).await.expect(200).json;
        all.extend(page["items"].as_array().unwrap().iter().cloned());
        match page["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return all,
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "is slow, and needs an S3 server: run `make test-all`"]
async fn after_many_kills_each_acknowledged_batch_has_one_report_and_one_alert() {
    let (host, receiver) = (Server::start(&[]).await, Receiver::up());
    let (database, endpoint) = (host.new_database("crashes").await, endpoint());
    let settings = [
        ("DATABASE_URL", &*database),
        ("AWS_ENDPOINT", &endpoint),
        ("SLUICE_STORE_URL", "s3://batches/crashes"),
        ("SLUICE_LEASE_SECONDS", "2"),
        KEY,
        SECRET,
        LOOPBACK_ALLOWED,
    ];
    let mut replicas = [Server::with_trades(&settings).await, Server::start(&settings).await];
    let (webhook, _) = receiver.subscribe(&replicas[0], json!({})).await;
    let (urls, stop) = (Arc::new(Mutex::new([0, 1].map(|one| replicas[one].url.clone()))), CancellationToken::new());
    let producers = [1, 2, 3, 4].map(|name| {
        let (urls, stop, runtime) = (urls.clone(), stop.clone(), tokio::runtime::Handle::current());
        tokio::task::spawn_blocking(move || runtime.block_on(produce(name, urls, stop)))
    });

    let mut random = fastrand::Rng::with_seed(9);
    for round in 1..=ROUNDS {
        tokio::time::sleep(Duration::from_millis(random.u64(50..500))).await;
        let victims = if round % 10 == 0 { vec![0, 1] } else { vec![random.usize(..2)] };
        victims.iter().for_each(|one| assert!(!replicas[*one].signal(Signal::SIGKILL).success()));
        for one in victims {
            replicas[one].restart(&settings).await;
            urls.lock().unwrap()[one] = replicas[one].url.clone();
        }
    }
    stop.cancel();
    let mut acknowledged = futures::future::try_join_all(producers).await.unwrap().concat();
    acknowledged.sort();
    assert!(acknowledged.len() > ROUNDS);

    let server = &replicas[0];
    let ids = |items: &[Value], member: &str| {
        let mut ids: Vec<_> = items.iter().map(|item| item[member].as_str().unwrap().to_owned()).collect();
        ids.sort();
        ids
    };
    let has_ended = |report: &Value| report["verdict"] == "failed" || report["state"] == "errored";
    let reports =
        eventually(async || Some(all_pages(server, "/v1/validations?").await).filter(|all| all.iter().all(has_ended)))
            .await;
    assert_eq!(ids(&reports, "id"), acknowledged);
    assert_eq!(ids(&all_pages(server, "/v1/audit?kind=report&").await, "subject"), acknowledged);
    assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);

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
