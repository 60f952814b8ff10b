//! The server, with a private PostgreSQL at its default durability.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::feed::{Feed, SCHEMA, STEPS};
use crate::support::server::{BAD, Server, TRADES, VALIDATIONS};
use crate::{RUNS, files, quantile};

async fn timed<T>(work: impl Future<Output = T>) -> (f64, T) {
    let started = Instant::now();
    let outcome = work.await;
    (started.elapsed().as_secs_f64(), outcome)
}

pub async fn upload(feed: &Feed) {
    let local = files::measure("csv", &feed.workdir, ["contract.yaml", "feed.csv"], (feed.rows, feed.invalid));
    let server = Server::start(&[]).await;
    server.post("/v1/contracts", format!("{SCHEMA}{STEPS}")).await.expect(201);
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let mut curl = tokio::process::Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", "--request", "POST", "--upload-file"])
            .arg(feed.workdir.path("feed.csv"));
        let (seconds, output) = timed(curl.arg(format!("{}{VALIDATIONS}?wait=600", server.url)).output()).await;
        let report: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        assert_eq!(report["rows"]["invalid"], feed.invalid);
        std::fs::remove_file(server.data_folder().join("batches").join(report["id"].as_str().unwrap())).unwrap();
        times.push(seconds);
    }
    let seconds = quantile(times, 0.5);
    println!("upload to stored report: {seconds:.2} s, {:.2} times the command line", seconds / local);
}

pub async fn small_batches() {
    const CLIENTS: usize = 16;
    const LENGTH: Duration = Duration::from_secs(10);
    let server = Server::with_trades(&[]).await;
    let records: Value =
        (0..100).map(|row| json!({"id": format!("trade-{row}"), "price": f64::from(row) * 1.25})).collect();
    let (batch, started) = (bytes::Bytes::from(records.to_string()), Instant::now());
    let client = async |_| {
        let mut times = Vec::new();
        while started.elapsed() < LENGTH {
            let (seconds, reply) = timed(server.upload("", batch.clone())).await;
            assert_eq!(reply.json["rows"]["invalid"], 1);
            times.push(seconds * 1000.0);
        }
        times
    };
    let times = join_all((0..CLIENTS).map(client)).await.concat();
    let rate = times.len() as f64 / started.elapsed().as_secs_f64();
    let stored: i64 =
        sqlx::query_scalar("SELECT count(*) FROM validations").fetch_one(&mut server.database().await).await.unwrap();
    assert_eq!(stored as usize, times.len());
    println!("100-row batches from {CLIENTS} clients: {rate:.0} a second, p99 {:.1} ms", quantile(times, 0.99));
}

/// Copies one real report a million times: half under one version, the rest over 200 contracts, and few of them failed.
const FILL: &str = "
    INSERT INTO validations (id, version_id, contract, version, partition, state, verdict, submitted_by, submitted_at,
                             summary, findings, dataset, in_full)
    SELECT gen_random_uuid(), cv.id, c.name, cv.version, 'day-' || n / 2000, 'finished',
           CASE WHEN n % 4999 = 0 THEN 'failed' WHEN n % 19 = 0 THEN 'degraded' ELSE 'passed' END,
           'local', timestamptz '2025-01-01' + n * interval '30 seconds', model.summary, model.findings, c.name, true
    FROM generate_series(1, 1000000) AS n
    JOIN contract_versions cv ON cv.id = CASE WHEN n % 2 = 0 THEN 1 ELSE 2 + n / 2 % 600 END
    JOIN contracts c ON c.id = cv.contract_id
    CROSS JOIN (SELECT summary, findings FROM validations) AS model";

pub async fn history() {
    let server = Server::with_trades(&[]).await;
    server.upload("", BAD).await.expect(201);
    for (feed, minor) in (0..200).flat_map(|feed| (0..3).map(move |minor| (feed, minor))) {
        let contract = TRADES.replace("trades", &format!("feed-{feed}")).replace("1.0.0", &format!("1.{minor}.0"));
        server.post("/v1/contracts", contract).await.expect(201);
    }
    let mut database = server.database().await;
    for statement in [FILL, "VACUUM ANALYZE", "CHECKPOINT"] {
        sqlx::raw_sql(statement).execute(&mut database).await.unwrap();
    }

    let choices: [&[&str]; 5] = [
        &["", "&contract=trades", "&contract=feed-7", "&contract=absent"],
        &["", "&version=1", "&version=1.2.0", "&version=9"],
        &["", "&verdict=passed", "&verdict=failed", "&state=errored"],
        &["", "&partition=day-3"],
        &["", "&since=2025-01-02&until=2025-01-20"],
    ];
    let queries = choices.iter().fold(vec![String::new()], |queries, choices| {
        queries.iter().flat_map(|query| choices.iter().map(move |choice| format!("{query}{choice}"))).collect()
    });
    let mut medians = Vec::new();
    for query in queries {
        let mut times = Vec::new();
        for _ in 0..5 {
            let (seconds, reply) = timed(server.get(&format!("/v1/validations?limit=50{query}"))).await;
            reply.expect(200);
            times.push(seconds * 1000.0);
        }
        medians.push((quantile(times, 0.5), query));
    }
    medians.sort_by(|one, other| other.0.total_cmp(&one.0));
    let ((slowest, query), count) = (&medians[0], medians.len());
    println!(
        "{count} filters on a million reports: median {:.1} ms, slowest {slowest:.1} ms ({query})",
        medians[count / 2].0
    );
}
