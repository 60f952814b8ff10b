//! Clients that keep two replicas under load, and the check that nothing which they were promised is lost.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::support::command::Workdir;
use crate::support::server::{BAD, Server, VALIDATIONS, eventually};

pub struct Producers {
    urls: Arc<Mutex<[String; 2]>>,
    stop: CancellationToken,
    tasks: [JoinHandle<Vec<String>>; 4],
}

impl Producers {
    pub fn start(replicas: &[Server; 2]) -> Self {
        let (urls, stop) =
            (Arc::new(Mutex::new([0, 1].map(|one| replicas[one].url.clone()))), CancellationToken::new());
        let tasks = [1, 2, 3, 4].map(|name| {
            let (urls, stop, runtime) = (urls.clone(), stop.clone(), tokio::runtime::Handle::current());
            tokio::task::spawn_blocking(move || runtime.block_on(produce(name, urls, stop)))
        });
        Self { urls, stop, tasks }
    }

    /// Tells the producers the new address of a replica that was restarted.
    pub fn follow(&self, index: usize, replica: &Server) {
        self.urls.lock().unwrap()[index].clone_from(&replica.url);
    }

    /// Stops the load, and asserts that each acknowledged batch has exactly one report and one entry in a log that verifies.
    /// Returns the reports.
    pub async fn stop_and_verify(mut self, server: &Server) -> Vec<Value> {
        self.stop.cancel();
        let mut acknowledged = futures::future::try_join_all(&mut self.tasks).await.unwrap().concat();
        acknowledged.sort();
        let has_ended = |report: &Value| report["verdict"] == "failed" || report["state"] == "errored";
        let reports = eventually(async || {
            Some(all_pages(server, "/v1/validations?").await).filter(|all| all.iter().all(has_ended))
        })
        .await;
        assert_eq!(sorted_ids(&reports, "id"), acknowledged);
        assert_eq!(sorted_ids(&all_pages(server, "/v1/audit?kind=report&").await, "subject"), acknowledged);
        assert_eq!(server.run_cli(&Workdir::with_files(&[]), "audit verify").status, 0);
        reports
    }
}

/// Otherwise a test that fails would wait for its producers for ever.
impl Drop for Producers {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

pub fn sorted_ids(items: &[Value], member: &str) -> Vec<String> {
    let mut ids: Vec<_> = items.iter().map(|item| item[member].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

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

pub async fn all_pages(server: &Server, route: &str) -> Vec<Value> {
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
