//! The rate at which the server validates and stores batches of 100 rows.

use std::cell::Cell;
use std::time::{Duration, Instant};

use chrono::{Days, NaiveDate};
use futures::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::service::timed;
use crate::support::server::{Reply, Server, VALIDATIONS};
use crate::{RUNS, quantile};

const CLIENTS: usize = 16;
const RUN_LENGTH: Duration = Duration::from_secs(4);

struct Load {
    server: Server,
    /// Whether each batch is the next day's partition, and has an idempotency key.
    delivers: bool,
    sent: Cell<u64>,
}

impl Load {
    async fn start(settings: &[(&str, &str)], delivers: bool) -> Self {
        Self { server: Server::with_trades(settings).await, delivers, sent: Cell::new(0) }
    }

    /// Sends batches for as long as `goes_on`. Returns their rate, and the 99th percentile of their milliseconds.
    async fn send_while(&self, goes_on: impl Fn() -> bool) -> (f64, f64) {
        // A delivery passes, so that it joins the feed's history. Any other batch has one invalid row.
        let price = |row: u32| f64::from(row + u32::from(self.delivers)) * 1.25;
        let rows: Vec<_> =
            (0..99).map(|row| json!({"id": format!("trade-{row}"), "price": price(row)}).to_string()).collect();
        let (rows, started) = (rows.join(","), Instant::now());
        let client = async |_| {
            let mut times = Vec::new();
            while goes_on() {
                let number = self.sent.replace(self.sent.get() + 1);
                let mut request = self.server.request(Method::POST, VALIDATIONS);
                if self.delivers {
                    let day = NaiveDate::default() + Days::new(number);
                    request = self.server.request(Method::POST, &format!("{VALIDATIONS}?partition={day}"));
                    request = request.header("Idempotency-Key", number);
                }
                let batch = format!(r#"[{rows},{{"id":"batch-{number}","price":1.5}}]"#);
                let (seconds, reply) = timed(Reply::send(request.body(batch))).await;
                assert_eq!(reply.json["rows"]["invalid"], u8::from(!self.delivers), "{}", reply.text());
                times.push(seconds * 1000.0);
            }
            times
        };
        let times = join_all((0..CLIENTS).map(client)).await.concat();
        let rate = times.len() as f64 / started.elapsed().as_secs_f64();
        let count = if self.delivers { "SELECT count(*) FROM acceptances" } else { "SELECT count(*) FROM validations" };
        let stored: i64 = sqlx::query_scalar(count).fetch_one(&mut self.server.database().await).await.unwrap();
        assert_eq!(stored.cast_unsigned(), self.sent.get());
        (rate, quantile(times, 0.99))
    }

    async fn run(&self) -> (f64, f64) {
        let started = Instant::now();
        self.send_while(|| started.elapsed() < RUN_LENGTH).await
    }
}

/// Takes turns between the cases, so that each has the same share of the machine's noise.
async fn compare(cases: &[(&str, &Load)]) {
    let mut runs = vec![Vec::new(); cases.len()];
    for _ in 0..RUNS {
        for (runs, (_, load)) in runs.iter_mut().zip(cases) {
            runs.push(load.run().await);
        }
    }
    for (runs, (case, _)) in runs.into_iter().zip(cases) {
        let (rates, slowest): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        println!("{case:<34} {:>7.0} a second, p99 {:.1} ms", quantile(rates, 0.5), quantile(slowest, 0.5));
    }
}

pub async fn rates() {
    let store = tempfile::tempdir().unwrap();
    let with_store = [("SLUICE_STORE_URL", &*format!("file://{}", store.path().display()))];
    compare(&[
        ("100-row batches", &Load::start(&[], false).await),
        ("with SLUICE_STORE_URL", &Load::start(&with_store, false).await),
        ("as deliveries, with a key", &Load::start(&with_store, true).await),
    ])
    .await;
}

/// `PARTITIONS` sets how many.
pub async fn after_many_partitions() {
    let count = std::env::var("PARTITIONS").map_or(100_000, |count| count.parse().expect("PARTITIONS is a number"));
    let long = Load::start(&[], true).await;
    long.send_while(|| long.sent.get() < count).await;
    let title = format!("after {count} partitions");
    compare(&[("deliveries to a new feed", &Load::start(&[], true).await), (&title, &long)]).await;
}
